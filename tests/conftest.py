from dataclasses import dataclass
from time import time as now

import pytest
import torch

from podium.search.intake import read_and_pack
from podium.search.planning.budget import Budget, Clock, Progress
from podium.search.planning.plan import make_plan
from podium.search.runs import claim
from podium.search.runs.folder import RunFolder
from podium.search.terminal.display import Display
from podium.search.worker import Assignment, Worker
from podium.spaces.loader import load_space
from podium.trainables.data.cache import Cache
from tests.commands import TINY
from tests.photos import write_photos, write_table


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PODIUM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    return write_table(folder / "labels.csv", write_photos(folder))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return torch.device(request.param)


@dataclass
class Prepared:
    """A sweep that is planned and ready to train, without Ray."""

    plan: object
    assignment: Assignment

    @property
    def run(self):
        return self.assignment.run

    def worker(self):
        return Worker(self.assignment)


@pytest.fixture
def prepare(table, tmp_path):
    def prepare(*overrides, space="auto", data=table, name="run", time=None, trials=10):
        asked = load_space(space, [*TINY, *overrides])
        clock = Clock(Budget.of(time, trials), now(), Progress())
        cache, run = Cache(tmp_path / "cache", 10**10), RunFolder(tmp_path / name)
        samples = read_and_pack(data, asked, 0, cache, Display(clock, quiet=True))
        plan = make_plan(asked, samples.corpus(), [], clock, 0, tmp_path, print)
        claim.begin(run, data, samples, asked, plan.resolved(), 0)
        for entrant in plan.entrants:
            run.store_backbone(entrant.weights, entrant.weights_file)
        return Prepared(plan, Assignment(run, plan.corpus, cache, 0, torch.get_num_threads()))

    return prepare

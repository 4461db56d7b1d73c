import tempfile
from dataclasses import dataclass
from time import time as now

import pytest
import torch

from podium.search.intake import read_and_pack
from podium.search.job import Assignment
from podium.search.planning.budget import Budget, Clock
from podium.search.planning.plan import make_plan
from podium.search.runs import opening
from podium.search.runs.folder import RunFolder
from podium.search.runs.ledger import Ledger
from podium.search.runs.progress import Claim
from podium.search.sites.local import LocalSite
from podium.search.terminal.display import Display
from podium.search.worker import Worker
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
    def prepare(*overrides, space="auto", data=table, time=None, trials=10):
        asked, run = (
            load_space(space, [*TINY, *overrides]),
            RunFolder(tempfile.mkdtemp(dir=tmp_path)),
        )
        clock = Clock(Budget.of(time, trials), now(), 0)
        display = Display(clock, quiet=True)
        site = LocalSite(run, asked, None, display)
        site.cache = Cache(tmp_path / "cache", 10**10)
        samples, ledger = read_and_pack(str(data), site, 0, display), Ledger(run)
        plan = make_plan(asked, samples.corpus(), ledger, site, clock, 0, tmp_path, print)
        opening.begin(ledger, Claim(run, clock, None, str), str(data), samples, plan)
        return Prepared(plan, Assignment(run, plan.corpus, 0, plan.slots, None, site.cache))

    return prepare

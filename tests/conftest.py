import tempfile
from dataclasses import dataclass

import pytest
import torch

from podium.search.intake import read_and_pack
from podium.search.job import Assignment
from podium.search.planning.budget import Clock
from podium.search.planning.plan import make_plan
from podium.search.planning.wishes import Wishes
from podium.search.request import Request
from podium.search.runs import opening
from podium.search.runs.ledger import Ledger
from podium.search.runs.progress import Claim
from podium.search.sites.local import LocalSite
from podium.search.terminal.display import Display
from podium.search.worker import Worker
from podium.trainables.allocator import keep_freed_memory
from podium.trainables.data.cache import Cache
from tests.commands import TINY
from tests.photos import write_photos, write_table


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    keep_freed_memory()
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
    def prepare(*overrides, data=table, trials=10, **options):
        out = tempfile.mkdtemp(dir=tmp_path)
        request = Request.of(
            "sweep", data, set=[*TINY, *overrides], trials=trials, out=out, **options
        )
        run, clock = request.run, Clock(request.budget, request.started, 0)
        display = Display(clock, quiet=True)
        site = LocalSite(run, request.space, None, display)
        site.cache = Cache(tmp_path / "cache", 10**10)
        samples = read_and_pack(request.data, request.reading, site, 0, display)
        ledger, wishes = Ledger(run), Wishes(limits=request.limits)
        plan = make_plan(
            request.space, samples.corpus(), ledger, site, clock, 0, tmp_path, print, wishes
        )
        opening.begin(ledger, Claim(run, clock, str), request, samples, plan)
        return Prepared(plan, Assignment(run, plan.corpus, 0, plan.slots, None, site.cache))

    return prepare

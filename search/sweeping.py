"""A sweep from start to end: read, plan, race, search, ensemble, rank, report."""

import inspect
import io
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..cluster.joining import joined
from ..spaces.errors import PodiumError
from ..trainables.allocator import freed_memory_kept
from .intake import read_and_pack
from .interrupts import interruptible
from .planning.budget import Clock
from .planning.wishes import Wishes, best_settings
from .reporting.writing import report
from .request import Data, Request
from .results.board import leaderboard
from .runs import opening
from .runs.ledger import Ledger
from .runs.progress import Progress, claimed
from .runs.status import RUN_KEY
from .sites.local import LocalSite
from .sites.site import Site
from .sites.submission import submit
from .terminal.display import Display

if TYPE_CHECKING:
    from .stages import Stages


@dataclass(frozen=True)
class SweepResult:
    run: str
    # Empty after a dry run, after detaching, and where a job's run cannot be read from here.
    leaderboard: pd.DataFrame = field(default_factory=pd.DataFrame)
    # In words, if this process made one.
    plan: str = ""

    @property
    def recommended(self) -> pd.Series:
        return self.leaderboard[self.leaderboard["recommended"]].iloc[0]

    def __fspath__(self) -> str:
        return self.run


def sweep(data: Data, **options: Any) -> SweepResult:
    """Search for the best classifier of `data`, and store every model in the run folder `out`.

    `time` is in seconds, or text such as "5m"; it counts from `started`, by default from now.
    `set` overrides keys of the space. `callbacks` are Ray Tune's. The same call again resumes,
    and a larger budget extends.
    """
    request = Request.of("sweep", data, **options)
    return _submitted(request) if request.is_job else conduct(request, search_and_combine, Wishes())


# So that `help` and a notebook show the options.
_OPTIONS = list(inspect.signature(Request.of).parameters.values())[1:]
vars(sweep)["__signature__"] = inspect.signature(sweep).replace(parameters=_OPTIONS)


def search_and_combine(stages: "Stages") -> None:
    stages.search()
    stages.combine()


def conduct(request: Request, work: Callable[["Stages"], None], wishes: Wishes) -> SweepResult:
    """All that comes before and after the `work` of a sweep or an ablation."""
    request = opening.checked(request)
    run, earlier = request.run, request.earlier
    progress = Progress.of(run)
    clock = Clock(request.budget, request.started, progress.seconds)
    is_spent = progress.has_spent(request.budget) and not wishes.is_experiment
    leads = best_settings(earlier) if earlier else ()
    wishes = replace(wishes, limits=request.limits, has_callbacks=bool(request.callbacks))
    wishes = wishes if wishes.is_experiment else replace(wishes, leads=leads)

    with ExitStack() as stack:
        stack.enter_context(freed_memory_kept())
        interrupts = stack.enter_context(interruptible())
        display = stack.enter_context(Display(clock, request.quiet))
        claim = None
        if not (request.dry_run or is_spent):
            claim = stack.enter_context(claimed(run, clock, display.current_phase))
        site = _open_site(request, claim is not None, display, stack)
        interrupts.arm()

        samples = read_and_pack(request.data, request.reading, site, request.seed, display, earlier)
        opening.check_data(run, samples)
        if is_spent:
            display.note(
                f"{run.name} has spent its budget. A larger --time or --trials extends it, and "
                "`podium ensemble` picks within other limits."
            )
            return SweepResult(run.name, leaderboard(run.name))

        display.phase("plan")
        from .planning.description import describe
        from .planning.plan import make_plan
        from .stages import Stages

        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ledger, corpus = Ledger(run), samples.corpus()
        plan = make_plan(
            request.space, corpus, ledger, site, clock, request.seed, scratch, display.note, wishes
        )
        description = describe(plan, clock, site.cache)
        if claim is None:
            return SweepResult(run.name, plan=description)
        display.note(description)

        opening.begin(ledger, claim, request, samples, plan)
        with Stages(plan, ledger, site, display, interrupts, claim, request.callbacks) as stages:
            work(stages)
            stages.tidy()
        opening.finish(ledger, claim)

        display.phase("report")
        report(run, seconds=max(0, clock.left - 1))
    return SweepResult(run.name, leaderboard(run.name), description)


def _submitted(request: Request) -> SweepResult:
    name = request.run.name
    if submit(request, {}) and not request.dry_run:
        # The run may be on storage that only the cluster reaches.
        with suppress(PodiumError):
            return SweepResult(name, leaderboard(name))
    return SweepResult(name)


def _open_site(request: Request, may_write: bool, display: Display, stack: ExitStack) -> Site:
    run, space = request.run, request.space
    if request.address is None:
        return LocalSite(run, space, request.max_gpus, display)
    display.phase("join")
    log = stack.enter_context(run.log() if may_write else io.StringIO())
    session = stack.enter_context(joined(request.address, log, {RUN_KEY: run.files.root}))
    from .sites.remote import ClusterSite

    return ClusterSite(
        session, request.data, run if may_write else None, space, request.max_gpus, display
    )

"""A sweep from start to end: read, plan, race, search, ensemble, rank."""

import io
import shlex
import tempfile
import time as _time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ..cluster.jobs import Jobs
from ..cluster.joining import check_address, is_job_address, joined
from ..cluster.storage import locate
from ..spaces.errors import InputError, PodiumError
from ..spaces.loader import Overrides, load_space
from ..spaces.space import AUTO, Space
from .intake import read_and_pack
from .interrupts import Interrupted, interruptible
from .planning.budget import Budget, Clock
from .runs import opening
from .runs.folder import RunFolder
from .runs.ledger import Ledger
from .runs.progress import Progress, claimed
from .runs.reading import leaderboard
from .runs.status import RUN_KEY
from .sites.local import LocalSite
from .sites.site import Site
from .sites.submission import await_job, submit_sweep
from .terminal.display import Display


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


@dataclass(frozen=True)
class Request:
    """A sweep's arguments, checked."""

    data: str
    run: RunFolder
    space: Space
    budget: Budget
    seed: int
    address: str | None
    max_gpus: int | None
    dry_run: bool

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**31:
            raise InputError(f"--seed: {self.seed} is outside [0, {2**31})")
        if self.max_gpus is not None and self.max_gpus < 0:
            raise InputError(f"--max-gpus: {self.max_gpus} is below 0")
        if self.address is not None:
            check_address(self.address)
        # timm is slow to import, so it is asked only about the names that the user gave.
        if names := [name for name in self.space.extremes("backbone") if name != AUTO]:
            from ..trainables.models.weights import check_name

            for name in names:
                check_name(name)


def sweep(
    data: str | Path,
    *,
    space: str | Path = "auto",
    time: str | float | None = None,
    trials: int | None = None,
    out: str | Path | None = None,
    seed: int = 0,
    set: Overrides = (),
    address: str | None = None,
    max_gpus: int | None = None,
    detach: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
    started: float | None = None,
    job: str | None = None,
) -> SweepResult:
    """Search for the best classifier of `data`, and store every model in the run folder `out`.

    `time` is in seconds, or text such as "5m"; it counts from `started`, by default from now.
    `set` overrides keys of the space. The same call again resumes, and a larger budget extends.
    `job` is the Ray Job that this call runs in, if Podium submitted one.
    """
    started = started or _time.time()
    source, as_job = locate(data), bool(address and is_job_address(address))
    if detach and not as_job:
        raise InputError("--detach needs a job to leave running: give --address http://HEAD:8265")
    if address and not (out or dry_run):
        raise InputError("--address needs --out: an s3:// URI, or a folder that all nodes share")
    run = RunFolder(out or Path("results") / Path(source).stem)
    asked, budget = load_space(space, set), Budget.of(time, trials)
    request = Request(source, run, asked, budget, seed, address, max_gpus, dry_run)
    return _submit(request, detach, quiet) if as_job else _conduct(request, started, quiet, job)


def _conduct(request: Request, started: float, quiet: bool, job: str | None) -> SweepResult:
    run, space, seed = request.run, request.space, request.seed
    opening.check_request(run, space, seed)
    earlier = Progress.of(run)
    clock = Clock(request.budget, started, earlier.seconds)
    is_spent = earlier.has_spent(request.budget)

    with ExitStack() as stack:
        interrupts = stack.enter_context(interruptible())
        display = stack.enter_context(Display(clock, quiet))
        claim = None
        if not (request.dry_run or is_spent):
            claim = stack.enter_context(claimed(run, clock, job, display.current_phase))
        site = _open_site(request, claim is not None, display, stack)
        interrupts.arm()

        samples = read_and_pack(request.data, site, seed, display)
        opening.check_data(run, samples)
        if is_spent:
            display.note(
                f"{run.name} has spent its budget. A larger --time or --trials extends it."
            )
            return SweepResult(run.name, leaderboard(run.name))

        display.phase("plan")
        from .planning.description import describe
        from .planning.plan import make_plan
        from .stages import Stages

        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ledger = Ledger(run)
        plan = make_plan(space, samples.corpus(), ledger, site, clock, seed, scratch, display.note)
        description = describe(plan, clock, site.cache)
        if claim is None:
            return SweepResult(run.name, plan=description)
        display.note(description)

        opening.begin(ledger, claim, request.data, samples, plan)
        with Stages(plan, ledger, site, display, interrupts, claim) as stages:
            stages.train(request.budget.trials)
            stages.combine()
        opening.finish(ledger, claim)
    return SweepResult(run.name, leaderboard(run.name), description)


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


def _submit(request: Request, detach: bool, quiet: bool) -> SweepResult:
    run, budget, address = request.run, request.budget, str(request.address)
    arguments = {
        "data": request.data,
        "time": budget.seconds,
        "trials": budget.trials,
        "seed": request.seed,
        "max_gpus": request.max_gpus,
        "dry_run": request.dry_run,
    }
    display, jobs = Display(Clock(budget, _time.time(), 0), quiet), Jobs(address)
    job_id = submit_sweep(jobs, run, request.space, arguments)
    finding = (
        f"podium status {shlex.quote(run.files.root)} --address {shlex.quote(address)} --follow"
    )
    display.note(
        f"Submitted job {job_id}. It goes on without this command; to find it again:\n  {finding}"
    )
    if detach:
        return SweepResult(run.name)
    try:
        await_job(jobs, job_id, lambda line: display.note(line.rstrip("\n")))
    except KeyboardInterrupt:
        raise Interrupted(
            advice=f"Detached. To end the job: ray job stop {job_id} --address {address}"
        ) from None
    try:
        return (
            SweepResult(run.name)
            if request.dry_run
            else SweepResult(run.name, leaderboard(run.name))
        )
    except PodiumError:  # the run is on storage that only the cluster reaches
        return SweepResult(run.name)

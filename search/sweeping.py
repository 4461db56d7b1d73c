"""A sweep from start to end: read, plan, race, search, ensemble, rank."""

import tempfile
import time as _time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ..spaces.errors import InputError, PodiumError
from ..spaces.loader import Overrides, load_space
from ..spaces.space import AUTO, Space
from ..trainables.data.cache import Cache
from .intake import read_and_pack
from .interrupts import interruptible
from .planning.budget import Budget, Clock, Progress
from .runs import claim
from .runs.folder import RunFolder
from .runs.keeper import kept_current
from .runs.ledger import Ledger
from .runs.reading import leaderboard
from .terminal.display import Display


@dataclass(frozen=True)
class SweepResult:
    run: Path
    # Empty after a dry run.
    leaderboard: pd.DataFrame
    # In words. Empty if the run had already spent its budget.
    plan: str

    @property
    def recommended(self) -> pd.Series:
        return self.leaderboard[self.leaderboard["recommended"]].iloc[0]

    def __fspath__(self) -> str:
        return str(self.run)


def default_out(data: Path) -> Path:
    return Path("results") / data.resolve().stem


def sweep(
    data: str | Path,
    *,
    space: str | Path = "auto",
    time: str | float | None = None,
    trials: int | None = None,
    out: str | Path | None = None,
    seed: int = 0,
    set: Overrides = (),
    dry_run: bool = False,
    quiet: bool = False,
    started: float | None = None,
) -> SweepResult:
    """Search for the best classifier of `data`, and store every model in the run folder `out`.

    `time` is in seconds, or text such as "5m"; it counts from `started`, by default from now.
    `set` overrides keys of the space. The same call again resumes, and a larger budget extends.
    """
    started = started or _time.time()
    data = Path(data).expanduser()
    run = RunFolder(out or default_out(data))
    asked = load_space(space, set)
    budget = Budget.of(time, trials)
    if not 0 <= seed < 2**31:
        raise InputError(f"--seed: {seed} is outside [0, {2**31})")
    _check_backbones(asked)
    claim.check_request(run, asked, seed)
    cache = Cache.from_environment()

    with ExitStack() as stack:
        interrupts = stack.enter_context(interruptible())
        clock = Clock(budget, started, Progress.of(run))
        display = stack.enter_context(Display(clock, quiet))
        samples = read_and_pack(data, asked, seed, cache, display)
        claim.check_data(run, samples)
        if clock.was_finished:
            display.note(
                f"{run.name} has spent its budget. A larger --time or --trials extends it."
            )
            return SweepResult(Path(run.name), leaderboard(run.name), "")

        display.phase("plan")
        from .planning.description import describe
        from .planning.plan import make_plan
        from .stages import Stages

        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        earlier = Ledger(run).records
        plan = make_plan(asked, samples.corpus(), earlier, clock, seed, scratch, display.note)
        description = describe(plan, clock, cache)
        if dry_run:
            return SweepResult(Path(run.name), pd.DataFrame(), description)
        display.note(description)

        stack.enter_context(claim.claimed(run))
        claim.begin(run, data, samples, asked, plan.resolved(), seed)
        ledger = Ledger(run)

        def on_tick() -> None:
            clock.save(run)
            display.standings(ledger.records)

        with kept_current(ledger, on_tick):
            stages = Stages(plan, ledger, cache, display, interrupts)
            stages.train(budget.trials)
            stages.combine()
        _require_a_model(ledger)
        clock.save(run, finished=stages.is_whole)
    return SweepResult(Path(run.name), leaderboard(run.name), description)


def _check_backbones(space: Space) -> None:
    """timm is slow to import, so it is asked only about the names that the user gave."""
    if names := [name for name in space.extremes("backbone") if name != AUTO]:
        from ..trainables.models.weights import check_name

        for name in names:
            check_name(name)


def _require_a_model(ledger: Ledger) -> None:
    if not any(record.is_contender for record in ledger.records):
        reasons = [record.reason for record in ledger.records if record.status == "failed"]
        cause = f" {len(reasons)} failed: {max(reasons, key=reasons.count)}." if reasons else ""
        raise PodiumError(f"no model finished.{cause} Ray's log is {ledger.run.name}/ray.log.")

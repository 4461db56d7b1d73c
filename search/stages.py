"""The work of a planned sweep: train single models and members, then combine them."""

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from ..cluster.session import Session
from ..spaces.choices import ENSEMBLES
from ..spaces.errors import PodiumError, StorageError
from .ensembling.assembly import assemble, candidates
from .ensembling.members import plan_members, stored_members
from .interrupts import Interrupts
from .job import Assignment
from .planning.plan import Plan
from .runs.keeper import kept_current
from .runs.ledger import Ledger
from .runs.progress import Claim
from .sites.site import Site
from .terminal.display import Display
from .tuning.in_process import search_in_process
from .tuning.strategy import Strategy

if TYPE_CHECKING:
    from .gauges import Gauges


class Stages:
    """Inside a `with` block, the leaderboard and the display follow the records."""

    def __init__(
        self,
        plan: Plan,
        ledger: Ledger,
        site: Site,
        display: Display,
        interrupts: Interrupts,
        claim: Claim,
    ) -> None:
        self._plan, self._ledger, self._site = plan, ledger, site
        self._display, self._interrupts, self._claim = display, interrupts, claim
        self._assignment = Assignment(ledger.run, plan.corpus, plan.seed, plan.slots, site.exchange)
        self._gauges: Gauges | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(kept_current(self._ledger, self._show))
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _show(self) -> None:
        records = self._ledger.records
        self._display.standings(records)
        if gauges := self._gauges:
            gauges.update(records, self._display.clock)

    def _check(self) -> None:
        self._interrupts.check()
        self._claim.check()

    def _strategy(self, most_trials: int | None) -> Strategy:
        return Strategy(self._plan, most_trials, self._ledger, self._display.phase, self._check)

    def train(self, most_trials: int | None) -> None:
        if not self._plan.uses_ray:
            search_in_process(self._strategy(most_trials), self._assignment)
            return
        display, started = self._display, time.time()
        display.phase("start")
        with self._site.session(self._plan.slots) as session:
            self._interrupts.arm()
            self._plan = plan = self._plan.after_ray_start(time.time() - started)
            if session.dashboard:
                display.note(
                    f"Ray dashboard: {session.dashboard} (its token: `ray get-auth-token`)"
                )
            elif session.is_local:
                display.note("The Ray dashboard did not start (see ray.log); the sweep goes on.")
            # Imported only now: Ray reads its settings from the environment as it loads.
            from .gauges import Gauges
            from .tuning.tuner import search_on_ray

            self._gauges = Gauges(self._ledger.run.title, plan.corpus.train_count)
            try:
                search_on_ray(self._strategy(most_trials), self._assignment, session.scratch)
                if plan.trains_ensembles:
                    self._train_members(session)
            finally:
                self._gauges = None

    def _train_members(self, session: Session) -> None:
        from .ensembling.trainer import train_members

        self._ledger.refresh()
        if not any(record.is_contender for record in self._ledger.records):
            return
        members = plan_members(self._plan, self._ledger.records)
        if members is None:
            self._display.note("Too little time is left for bagging and boosting.")
        elif members.unfinished(self._ledger.find):
            self._display.phase("members")
            try:
                train_members(self._plan, self._assignment, members, session, self._display.note)
            except StorageError:
                raise
            except PodiumError as error:
                self._claim.is_whole = False
                self._display.note(f"Bagging and boosting stopped early (see ray.log): {error}")
            self._check()
            if unfinished := members.unfinished(self._ledger.find):
                self._display.note(
                    f"{unfinished} bagging members or boosting rounds did not finish."
                )

    def combine(self) -> None:
        self._display.phase("combine")
        self._ledger.refresh()
        plan, records = self._plan, self._ledger.records
        for kind in ENSEMBLES:
            if size := getattr(plan.space.options.ensembles, kind):
                learns = ENSEMBLES.load(kind).learns
                offers = (
                    [candidates(records, plan.corpus)]
                    if learns
                    else stored_members(plan, kind, records)
                )
                for offered in offers:
                    assemble(self._ledger.run, plan.corpus, kind, size, offered, plan.seed)

"""The work of a planned sweep: train single models and members, then combine them."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from ..cluster.session import Session
from ..spaces.choices import ENSEMBLES
from ..spaces.errors import PodiumError, StorageError
from .ensembling.assembly import Assembler
from .ensembling.lineups import next_members, stored_members
from .interrupts import Interrupts
from .job import Assignment
from .planning.plan import Plan
from .runs.keeper import kept_current
from .runs.ledger import Ledger
from .runs.progress import Claim
from .runs.trimming import trim
from .sites.site import Site
from .terminal.display import Display
from .tuning.dispatch import Dispatcher
from .tuning.in_process import search_in_process
from .tuning.strategy import Strategy

if TYPE_CHECKING:
    from .gauges import Gauges

Make = Callable[..., Dispatcher]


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
        callbacks: Sequence[Any],
    ) -> None:
        self._callbacks = callbacks
        self.plan, self.ledger, self._site = plan, ledger, site
        self._display, self._interrupts, self._claim = display, interrupts, claim
        self._assignment = Assignment(
            ledger.run,
            plan.corpus,
            plan.seed,
            plan.slots,
            site.exchange,
            plugins=plan.space.plugins,
        )
        self._gauges: Gauges | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(kept_current(self.ledger, self._show))
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _show(self) -> None:
        records = self.ledger.records
        self._display.standings(records)
        if gauges := self._gauges:
            gauges.update(records, self._display.clock)

    def _check(self) -> None:
        self._interrupts.check()
        self._claim.check()

    def search(self, dispatcher: Make = Strategy) -> None:
        """Train the dispatcher's models, and then the members of any trained ensembles."""

        def make() -> Dispatcher:
            most_trials = self._display.clock.budget.trials
            return dispatcher(self.plan, most_trials, self.ledger, self._display.phase, self._check)

        if not self.plan.uses_ray:
            search_in_process(make(), self._assignment)
            return
        display, started = self._display, time.time()
        display.phase("start")
        with self._site.session(self.plan.slots) as session:
            self._interrupts.arm()
            self.plan = plan = self.plan.after_ray_start(time.time() - started)
            if session.dashboard:
                display.note(
                    f"Ray dashboard: {session.dashboard} (its token: `ray get-auth-token`)"
                )
            elif session.is_local:
                display.note("The Ray dashboard did not start (see ray.log); the sweep goes on.")
            # Imported only now: Ray reads its settings from the environment as it loads.
            from .gauges import Gauges
            from .tuning.tuner import search_on_ray

            self._gauges = Gauges(self.ledger.run.title, plan.corpus.train_count)
            try:
                search_on_ray(make(), self._assignment, session.scratch, callbacks=self._callbacks)
                if plan.trains_ensembles:
                    self._train_members(session)
            finally:
                self._gauges = None

    def _train_members(self, session: Session) -> None:
        from .ensembling.trainer import train_members

        self.ledger.refresh()
        if not any(record.is_contender for record in self.ledger.records):
            return
        members = next_members(self.plan, self.ledger)
        if members is None:
            self._display.note("Too little time is left for bagging and boosting.")
        elif members.unfinished(self.ledger.find):
            self._display.phase("members")
            try:
                train_members(self.plan, self._assignment, members, session, self._display.note)
            except StorageError:
                raise
            except PodiumError as error:
                self._claim.is_whole = False
                self._display.note(f"Bagging and boosting stopped early (see ray.log): {error}")
            self._check()
            if unfinished := members.unfinished(self.ledger.find):
                self._display.note(
                    f"{unfinished} bagging members or boosting rounds did not finish."
                )

    def combine(self) -> None:
        self._display.phase("combine")
        self.ledger.refresh()
        plan, asked = self.plan, self.plan.space.options.ensembles
        assembler = Assembler(self.ledger, plan.corpus, asked, plan.wishes.limits, plan.seed)
        for members in stored_members(plan, self.ledger):
            assembler.of_members(
                [(kind, [job.model_id for job in jobs]) for kind, jobs in members.ensembles]
            )
        offers = [singles := assembler.candidates()]
        for entrant in plan.entrants if "each" in asked.members else ():
            offers.append([r for r in singles if r.trunk and r.trunk.backbone == entrant.name])
        for kind in asked.sizes:
            for offered in offers:
                if ENSEMBLES.load(kind).learns and len(offered) > 1:
                    assembler.of_singles(kind, offered)

    def tidy(self) -> None:
        self.ledger.refresh()
        cap = self.plan.space.options.search.weights_gb
        if (kept := trim(self.ledger, 1e3 * cap) / 1e3) > cap:
            self._display.note(
                f"The ensembles' members hold {kept:.2g} GB, more than search.weights_gb."
            )
        limits, best = self.plan.wishes.limits, self.ledger.recommended()
        if best and not limits.allow(best):
            self._display.note(f"In the end, {limits.missed(best)}.")

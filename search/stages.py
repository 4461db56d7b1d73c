"""The work of a planned sweep: train single models and members, then combine them."""

import time
from pathlib import Path

from ..cluster.local import local_ray
from ..spaces.choices import ENSEMBLES
from ..spaces.errors import PodiumError
from ..trainables.data.cache import Cache
from .ensembling.assembly import assemble, candidates
from .ensembling.members import plan_members, stored_members
from .interrupts import Interrupts
from .planning.plan import Plan
from .runs.ledger import Ledger
from .terminal.display import Display
from .tuning.in_process import search_in_process
from .tuning.strategy import Strategy
from .worker import Assignment


class Stages:
    def __init__(
        self, plan: Plan, ledger: Ledger, cache: Cache, display: Display, interrupts: Interrupts
    ) -> None:
        self._plan, self._ledger, self._run = plan, ledger, ledger.run
        self._display, self._interrupts = display, interrupts
        self._assignment = Assignment(self._run, plan.corpus, cache, plan.seed, plan.slots.cpus)
        # False if a part failed that the same command would try again.
        self.is_whole = True

    def train(self, most_trials: int | None) -> None:
        for entrant in self._plan.entrants:
            self._run.store_backbone(entrant.weights, entrant.weights_file)
        if self._plan.uses_ray:
            self._train_on_ray(most_trials)
        else:
            strategy = Strategy(self._plan, most_trials, self._ledger)
            search_in_process(strategy, self._assignment, self._display.phase)

    def _train_on_ray(self, most_trials: int | None) -> None:
        display, started = self._display, time.time()
        display.phase("start")
        with (
            Path(self._run.files.path("ray.log")).open("a", buffering=1) as log,
            local_ray(self._plan.slots, log) as ray,
        ):
            self._interrupts.arm()
            self._plan = plan = self._plan.after_ray_start(time.time() - started)
            if ray.dashboard:
                display.note(f"Ray dashboard: {ray.dashboard} (its token: `ray get-auth-token`)")
            else:
                display.note("The Ray dashboard did not start (see ray.log); the sweep goes on.")
            # Imported only now: Ray reads its settings from the environment as it loads.
            from .tuning.tuner import search_on_ray

            strategy = Strategy(plan, most_trials, self._ledger)
            search_on_ray(plan, strategy, self._assignment, ray.scratch, display.phase)
            self._interrupts.check()
            if plan.trains_ensembles:
                self._train_members(ray.scratch)

    def _train_members(self, scratch: Path) -> None:
        from .ensembling.trainer import train_members

        plan = self._plan
        self._ledger.refresh()
        members = plan_members(plan, self._ledger.records)
        if all(self._run.has(job.model_id) for job in members.bag + members.rounds):
            return
        if plan.ensembles_deadline - time.time() < plan.train_start / 2:
            self._display.note("Too little time is left for bagging and boosting.")
            return
        self._display.phase("members")
        try:
            train_members(plan, self._assignment, members, scratch)
        except PodiumError as error:
            self.is_whole = False
            self._display.note(f"Bagging and boosting stopped early (see ray.log): {error}")
        self._interrupts.check()

    def combine(self) -> None:
        self._display.phase("combine")
        self._ledger.refresh()
        plan, records = self._plan, self._ledger.records
        for kind in ENSEMBLES:
            if size := getattr(plan.space.options.ensembles, kind):
                learns = ENSEMBLES.load(kind).learns
                offers = [candidates(records)] if learns else stored_members(plan, kind, records)
                for offered in offers:
                    assemble(self._run, plan.corpus, kind, size, offered, plan.seed)

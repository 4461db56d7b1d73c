"""The work of a planned sweep: train single models and members on Ray, then combine them."""

import time
from pathlib import Path

from ..cluster.local import LocalRay, local_ray
from ..spaces.choices import ENSEMBLES
from ..spaces.errors import PodiumError
from ..trainables.data.cache import Cache
from .ensembling.assembly import assemble, candidates
from .ensembling.members import Members, plan_members
from .interrupts import Interrupts
from .planning.plan import RAY_START, TRAIN_START, Plan
from .runs.ledger import Ledger
from .runs.record import SINGLE, Record
from .terminal.display import Display
from .tuning.strategy import Strategy
from .worker import Assignment, Job


class Stages:
    def __init__(
        self, plan: Plan, ledger: Ledger, cache: Cache, display: Display, interrupts: Interrupts
    ) -> None:
        self._plan, self._ledger, self._run = plan, ledger, ledger.run
        self._display, self._interrupts = display, interrupts
        self._assignment = Assignment(self._run, plan.corpus, cache, plan.seed, plan.slots.cpus)
        self._members = Members([], [])
        # False if a part failed that the same command would try again.
        self.is_whole = True

    def train(self, most_trials: int | None) -> None:
        plan = self._plan
        strategy = Strategy(plan, most_trials, self._ledger.records)
        if strategy.has_model and plan.ensembles_deadline - time.time() < RAY_START:
            self._display.note("Too little time is left to train more.")
            return
        for entrant in plan.entrants:
            self._run.store_backbone(entrant.weights, entrant.weights_file)

        self._display.phase("start")
        with (
            Path(self._run.files.path("ray.log")).open("a", buffering=1) as log,
            local_ray(plan.slots, log, dashboard=not plan.is_short) as ray,
        ):
            self._interrupts.arm()
            self._announce(ray)
            # Imported only now: Ray reads its settings from the environment as it loads.
            from .tuning.tuner import search_models

            search_models(
                plan, strategy, self._assignment, self._ledger, ray.scratch, self._display.phase
            )
            self._interrupts.check()
            self._ledger.refresh()
            self._train_members(ray)
            self._interrupts.check()

    def _announce(self, ray: LocalRay) -> None:
        if ray.dashboard:
            self._display.note(
                f"Ray dashboard: {ray.dashboard} (`ray get-auth-token` shows its token)"
            )
        elif not self._plan.is_short:
            self._display.note("The Ray dashboard did not start (see ray.log); the sweep goes on.")

    def _train_members(self, ray: LocalRay) -> None:
        plan = self._plan
        if not plan.trains_ensembles:
            return
        self._members = plan_members(plan, self._ledger.records)
        if all(self._run.has(job.model_id) for job in self._members.bag + self._members.rounds):
            return
        if plan.ensembles_deadline - time.time() < TRAIN_START / 2:
            self._display.note("Too little time is left for bagging and boosting.")
            return
        from .ensembling.trainer import train_members

        self._display.phase("members")
        try:
            train_members(plan, self._assignment, self._members, ray.scratch)
        except PodiumError as error:
            self.is_whole = False
            self._display.note(f"Bagging and boosting stopped early (see ray.log): {error}")

    def combine(self) -> None:
        self._display.phase("combine")
        self._ledger.refresh()
        plan = self._plan
        trained = {"bagging": self._members.bag, "boosting": self._members.rounds}
        singles = candidates([record for record in self._ledger.records if record.kind == SINGLE])
        for kind in ENSEMBLES:
            if size := getattr(plan.space.options.ensembles, kind):
                offered = self._finished(trained[kind]) if kind in trained else singles
                assemble(self._run, plan.corpus, kind, size, offered, plan.seed)

    def _finished(self, jobs: list[Job]) -> list[Record]:
        records = [self._ledger[job.model_id] for job in jobs if self._run.has(job.model_id)]
        return [record for record in records if record.status == "complete" and record.vote > 0]

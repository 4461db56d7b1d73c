"""What to try next: race the backbones, search heads on the best, then search deeper."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...spaces.settings import ARCHITECTURE, Depth, Settings
from ...trainables.fingerprints import fingerprint
from ...trainables.metrics import LOWER_IS_BETTER
from ..job import Job, Report
from ..planning.entrants import Entrant
from ..planning.plan import Plan
from ..runs.ledger import Ledger
from ..runs.record import SINGLE, Record
from .allocation import Allocation
from .dispatch import Dispatcher, Running
from .lane import Lane
from .tally import Tally

# A lane that proposes only known settings this often in a row has been searched through.
REPEATS = 30
PAST_LIMITS = 100.0
# Trials per slot.
SCARCE = 10


class Strategy(Dispatcher):
    phase = "race"

    def __init__(self, plan: Plan, most_trials: int | None, ledger: Ledger, *hooks: Any) -> None:
        super().__init__(plan, most_trials, ledger, *hooks)
        earlier = sorted(
            (r for r in ledger.records if r.kind == SINGLE), key=lambda r: r.finished_at
        )
        self._known = {record.model_id: self._steered(record) for record in earlier}
        self.tallies: dict[tuple[str, Depth], Tally] = {}
        for entrant in plan.entrants:
            for depth in entrant.depths:
                seed = int(fingerprint(plan.seed, entrant.name, depth, len(earlier))[:8], 16)
                self.tallies[entrant.name, depth] = Tally(Lane(plan.space, seed))
        self._allocation = Allocation(plan, self._most_trials, self.tallies)
        kept = ledger.run.weighted_ids()
        for record in self._known.values():
            settings = record.settings
            if settings and (tally := self.tallies.get((settings.backbone, settings.depth))):
                tally.lane.replay(record, settings)
                tally.begin(settings.image_size)
                tally.end(record, may_lead=record.model_id in kept)

    def _next(self, slots: float) -> Job | None:
        return next((job for job in self._candidates(slots) if job), None)

    def prunes(self, job: Job, report: Report) -> bool:
        running, record = self._running[job.label], report.if_pruned
        running.has_features = True
        if not (report.is_rung and running.trial):
            return False
        lags = self._tally(job.settings).lane.should_prune(running.trial, record.rungs)
        if not lags or running.is_probe or not self.has_model:
            return False
        self._ledger.run.commit(record, history=report.history)
        return True

    def _ended(self, running: Running, record: Record | None) -> None:
        job = running.job
        if running.trial is None:
            if probe := self._running.get(replace(job, helper=0).label):
                probe.has_features = True
            return
        tally, record = self._tally(job.settings), record and self._steered(record)
        tally.lane.tell(running.trial, record)
        if record:
            tally.end(record)
            self._known[job.model_id] = record

    def _steered(self, record: Record) -> Record:
        """To the search, a model that is past the user's limits is worse than any within them."""
        if record.status != "complete" or self.plan.wishes.limits.allow(record):
            return record
        penalty = {record.metric: PAST_LIMITS * (1 if record.metric in LOWER_IS_BETTER else -1)}
        return record.model_copy(update={"val": record.val | penalty, "cv": {}})

    def _parents(self) -> set[str | None]:
        bests = {tally.best.model_id for tally in self.tallies.values() if tally.best}
        return super()._parents() | bests

    def _lead(self, entrant: Entrant, depth: Depth) -> dict[str, Any]:
        """What did best in the run that this one starts from, for a lane's first trial."""
        for lead in self.plan.wishes.leads * (not self.tallies[entrant.name, depth].trials):
            if (lead.backbone, lead.depth) == (entrant.name, depth):
                return lead.model_dump(exclude={"image_size", "views"})
        return {}

    def _tally(self, settings: Settings) -> Tally:
        return self.tallies[settings.backbone, settings.depth]

    def _candidates(self, slots: float) -> Iterator[Job | None]:
        for entrant in self.plan.entrants:
            probe = entrant.probe(self.plan.space)
            if probe.image_size not in self._tally(probe).sizes:
                yield self._propose(entrant, probe.depth, probe.model_dump(), is_probe=True)
        probes = [running for running in self._running.values() if running.is_probe]
        for running in sorted(probes, key=lambda running: running.helpers):
            yield self._help(running, slots)
        # Tune ends idle actors, so workers wait for the race's end only where trials are scarce.
        if self._most_trials < SCARCE * slots and any(
            running.job.settings.depth == "head" for running in probes
        ):
            return
        seconds: dict[Depth, float] = {}
        for running in self._running.values():
            depth = running.job.settings.depth
            # The race has a share of its own.
            if running.trial and not running.is_probe:
                seconds[depth] = seconds.get(depth, 0) + time.time() - running.started
        for entrant, depth in self._allocation.turns(seconds, self.has_model):
            if job := self._propose(entrant, depth, {}):
                self.phase = depth
                yield job

    def _help(self, probe: Running, slots: float) -> Job | None:
        """A free worker joins a probe on its features. That is no trial, and is not counted."""
        is_late = self._allocation.left <= 0 and not probe.job.is_essential
        is_full = (probe.helpers + 1) * probe.job.share >= slots
        # A user's callbacks would log a helper as a trial.
        is_full |= self.plan.wishes.has_callbacks
        if probe.has_features or probe.job.settings.depth == "full" or is_late or is_full:
            return None
        probe.helpers += 1
        job = replace(probe.job, helper=probe.helpers)
        self._running[job.label] = Running(job, None)
        return job

    def _parent(self, entrant: Entrant, depth: Depth) -> Record | None:
        shallower = entrant.depths[: entrant.depths.index(depth)]
        bests = [best for each in shallower if (best := self.tallies[entrant.name, each].best)]
        return min(bests, key=lambda record: record.loss, default=None)

    def _propose(
        self, entrant: Entrant, depth: Depth, pinned: Mapping[str, Any], is_probe: bool = False
    ) -> Job | None:
        trials = [running.job for running in self._running.values() if running.trial]
        is_essential = not self.has_model and not any(job.is_essential for job in trials)
        is_late = self._allocation.left <= 0 and not is_essential
        if is_late or len(self._known) + len(trials) >= self._most_trials:
            return None
        tally, parent = self.tallies[entrant.name, depth], self._parent(entrant, depth)
        if parent and parent.settings:
            pinned = parent.settings.model_dump(include={*ARCHITECTURE, "image_size", "crop"})
        pinned = {**pinned, **self._lead(entrant, depth)}
        for attempt in range(REPEATS):
            # Once the parent's architecture has nothing new, the rest of the space is open.
            held = pinned if attempt < REPEATS // 2 else {}
            planned = entrant.planned(depth, entrant.probe_views if is_probe else None)
            trial, settings = tally.lane.ask(planned, held)
            job = self._job(self._allocation.fitted_to_time(settings), parent, is_essential)
            if job.model_id in self._known or job.label in self._running:
                tally.lane.tell(trial, self._known.get(job.model_id))
                continue
            self._running[job.label] = Running(job, trial, is_probe)
            tally.begin(settings.image_size)
            return job
        tally.is_exhausted = True
        tally.sizes.add(settings.image_size)
        return None

    def _job(self, settings: Settings, parent: Record | None, is_essential: bool) -> Job:
        fits = parent and all(
            getattr(parent.settings, key) == getattr(settings, key)
            for key in (*ARCHITECTURE, "image_size")
        )
        return replace(
            self.plan.job(settings),
            folds=self.plan.folds,
            parent=parent.model_id if parent and fits else None,
            is_essential=is_essential,
        )

"""What to try next: race the backbones, search heads on the best, then search deeper."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import optuna

from ...spaces.errors import PodiumError
from ...spaces.settings import ARCHITECTURE, Depth, Settings
from ...trainables.fingerprints import fingerprint
from ..job import Job, Report
from ..planning.entrants import Entrant, trunk_of
from ..planning.plan import Plan
from ..runs.ledger import Ledger
from ..runs.record import SINGLE, Record
from .allocation import Allocation
from .lane import Lane
from .tally import Tally

# A lane that proposes only known settings this often in a row has been searched through.
REPEATS = 30
# A sweep that has only failed this often, or has crashed this often in a row, is stopped.
HOPELESS = 10
# Trials per slot.
SCARCE = 10
# How many workers a trial may lose before it is taken to be the cause.
ATTEMPTS = 3


@dataclass
class Running:
    job: Job
    # None for a helper.
    trial: optuna.Trial | None
    is_probe: bool = False
    helpers: int = 0
    has_features: bool = False
    attempts: int = 1
    started: float = field(default_factory=time.time)


class Strategy:
    def __init__(
        self,
        plan: Plan,
        most_trials: int | None,
        ledger: Ledger,
        on_phase: Callable[[str], None] = lambda phase: None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """`check` raises if the sweep must stop."""
        self.plan, self.check, self._ledger, self._on_phase = plan, check, ledger, on_phase
        self._most_trials = most_trials or math.inf
        earlier = sorted(
            (r for r in ledger.records if r.kind == SINGLE), key=lambda r: r.finished_at
        )
        self._known = {record.model_id: record for record in earlier}
        self._running: dict[str, Running] = {}
        self._to_retry: list[Job] = []
        self._failures = self._crashes_in_a_row = 0
        self.has_model = any(record.is_contender for record in earlier)
        self.phase = "race"
        self.tallies: dict[tuple[str, Depth], Tally] = {}
        for entrant in plan.entrants:
            for depth in entrant.depths:
                seed = int(fingerprint(plan.seed, entrant.name, depth, len(earlier))[:8], 16)
                self.tallies[entrant.name, depth] = Tally(Lane(plan.space, seed))
        self._allocation = Allocation(plan, self._most_trials, self.tallies)
        for record in earlier:
            settings = record.settings
            if settings and (tally := self.tallies.get((settings.backbone, settings.depth))):
                tally.lane.replay(record, settings)
                tally.begin(settings.image_size)
                tally.end(record)

    @property
    def load(self) -> float:
        """How many slots the running jobs fill."""
        return sum(
            each.job.share for each in self._running.values() if each.job not in self._to_retry
        )

    def next_job(self, slots: float = 1) -> Job | None:
        """None if nothing is worth starting now. A running job's result may change that."""
        self.check()
        if self._to_retry:
            return self._to_retry.pop()
        if self._failures >= HOPELESS and not self.has_model:
            return None
        job = next((job for job in self._candidates(slots) if job), None)
        if job:
            self._on_phase(self.phase)
        return job

    def prunes(self, job: Job, report: Report) -> bool:
        """Whether a running trial should stop. If so, it is stored as pruned."""
        running, record = self._running[job.label], report.if_pruned
        running.has_features = True
        lags = running.trial and self._tally(job.settings).lane.should_prune(
            running.trial, record.rungs
        )
        if not lags or running.is_probe or not self.has_model:
            return False
        self._ledger.run.commit(record, history=report.history)
        return True

    def lose(self, job: Job, cause: str) -> None:
        """A job's worker died. Another will go on from the job's checkpoint."""
        running = self._running[job.label]
        if job.helper:
            del self._running[job.label]
        elif running.attempts < ATTEMPTS and not self._ledger.run.has(job.model_id):
            running.attempts += 1
            self._to_retry.append(job)
        else:
            reason = f"{ATTEMPTS} workers died on it: {cause}"
            self._ledger.run.commit(job.record(status="failed", reason=reason))
            self.finish(job)

    def finish(self, job: Job) -> None:
        """A trial has no record if time ran out before it had anything to show."""
        running = self._running.pop(job.label)
        if running.trial is None:
            if probe := self._running.get(replace(job, helper=0).label):
                probe.has_features = True
            return
        record = self._ledger.find(job.model_id)
        tally = self._tally(job.settings)
        tally.lane.tell(running.trial, record)
        if record:
            tally.end(record)
            self._known[job.model_id] = record
            self.has_model |= record.is_contender
            self._failures += record.status == "failed"
            self._crashes_in_a_row = (self._crashes_in_a_row + 1) * record.crashed
            if self._crashes_in_a_row >= HOPELESS:
                raise PodiumError(f"{HOPELESS} trials in a row failed: {record.reason}")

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
        for attempt in range(REPEATS):
            # Once the parent's architecture has nothing new, the rest of the space is open.
            held = pinned if attempt < REPEATS // 2 else {}
            planned = entrant.planned(depth, entrant.probe_views if is_probe else None)
            trial, settings = tally.lane.ask(planned, held)
            job = self._job(
                entrant, self._allocation.fitted_to_time(settings), parent, is_essential
            )
            if job.model_id in self._known or job.label in self._running:
                tally.lane.tell(trial, self._known.get(job.model_id))
                continue
            self._running[job.label] = Running(job, trial, is_probe)
            tally.begin(settings.image_size)
            return job
        tally.is_exhausted = True
        tally.sizes.add(settings.image_size)
        return None

    def _job(
        self, entrant: Entrant, settings: Settings, parent: Record | None, is_essential: bool
    ) -> Job:
        plan = self.plan
        fits = parent and all(
            getattr(parent.settings, key) == getattr(settings, key)
            for key in (*ARCHITECTURE, "image_size")
        )
        return Job(
            settings=settings,
            trunk=trunk_of(settings, entrant.weights, plan.space, plan.precision),
            profile=entrant.profile,
            seed=plan.seed,
            rows=plan.corpus.fingerprint,
            parent=parent.model_id if parent and fits else None,
            keep=entrant.keep,
            deadline=plan.search_deadline,
            is_essential=is_essential,
            share=plan.share(settings),
        )

"""What to try next: race the backbones, search heads on the best, then search deeper."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import optuna

from ...spaces.domains import branch
from ...spaces.settings import ARCHITECTURE, DEPTHS, Depth, Settings
from ...trainables.fingerprints import fingerprint
from ...trainables.models.taps import CUT
from ..planning.entrants import Entrant, trunk_of
from ..planning.plan import DEPTH_SHARES, TRIAL_SHARES, Plan
from ..runs.ledger import Ledger
from ..runs.record import SINGLE, Record
from ..worker import Job
from .lane import Lane
from .trial import Report

# How many backbones go on from the race to each depth.
SURVIVORS = {"head": 3, "tail": 2, "full": 2}
# After this many trials per lane, heads give way to deeper models even if they have time left.
ENOUGH_HEADS = 40
# A lane that proposes only known settings this often in a row has been searched through.
REPEATS = 30
# A sweep that has only failed, this often, is stopped.
HOPELESS = 10
_TRUNK_SETTINGS = ("image_size", "crop", "augmentation", "views", "pooling", "attention")


@dataclass
class Tally:
    """What is known of one lane."""

    lane: Lane
    trials: int = 0
    seconds: float = 0.0
    best: Record | None = None
    epoch_seconds: float | None = None
    is_exhausted: bool = False
    sizes: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Running:
    job: Job
    trial: optuna.Trial
    is_probe: bool
    started: float = field(default_factory=time.time)


class Strategy:
    def __init__(self, plan: Plan, most_trials: int | None, ledger: Ledger) -> None:
        self._plan, self._ledger = plan, ledger
        self._most_trials = most_trials or math.inf
        earlier = sorted(
            (r for r in ledger.records if r.kind == SINGLE), key=lambda r: r.finished_at
        )
        self._known = {record.model_id: record for record in earlier}
        self._running: dict[str, Running] = {}
        self._failures = 0
        self.has_model = any(record.is_contender for record in earlier)
        self.phase = "race"
        self.tallies: dict[tuple[str, Depth], Tally] = {}
        for entrant in plan.entrants:
            for depth in entrant.depths:
                seed = int(fingerprint(plan.seed, entrant.name, depth, len(earlier))[:8], 16)
                self.tallies[entrant.name, depth] = Tally(Lane(plan.space, seed))
        for record in earlier:
            settings = record.settings
            if settings and (tally := self.tallies.get((settings.backbone, settings.depth))):
                tally.lane.replay(record, settings)
                tally.trials += 1
                tally.sizes.add(settings.image_size)
                _count(tally, record)

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    @property
    def _left(self) -> float:
        return self._plan.search_deadline - time.time()

    def next_job(self) -> Job | None:
        """None if nothing is worth starting now. A running trial's result may change that."""
        is_hopeless = self._failures >= HOPELESS and not self.has_model
        if len(self._known) + len(self._running) >= self._most_trials or is_hopeless:
            return None
        if self._left <= 0 and self.has_model:
            return None
        return next((job for job in self._candidates() if job), None)

    def prunes(self, report: Report) -> bool:
        """Whether a running trial should stop. If so, it is stored as pruned."""
        record = report.if_pruned
        running = self._running[record.model_id]
        lags = self._tally(running.job.settings).lane.should_prune(running.trial, record.rungs)
        if not lags or running.is_probe or not self.has_model:
            return False
        self._ledger.run.commit(record, history=report.history)
        return True

    def finish(self, model_id: str, crash: str | None = None) -> None:
        """A trial has no record if time ran out before it had anything to show."""
        running, run = self._running.pop(model_id), self._ledger.run
        if crash:
            run.commit(running.job.record(status="failed", reason=crash))
        record = self._ledger[model_id] if run.has(model_id) else None
        tally = self._tally(running.job.settings)
        tally.lane.tell(running.trial, record)
        if record:
            self._known[model_id] = record
            self._failures += record.status == "failed"
            self.has_model |= record.is_contender
            _count(tally, record)

    def _tally(self, settings: Settings) -> Tally:
        return self.tallies[settings.backbone, settings.depth]

    def _candidates(self) -> Iterator[Job | None]:
        for entrant in self._plan.entrants:
            probe = entrant.probe(self._plan.space)
            if probe.image_size not in self._tally(probe).sizes:
                yield self._propose(entrant, probe.depth, probe.model_dump(), is_probe=True)
        # A free worker joins a probe on its features, which they then compute together.
        for running in list(self._running.values()):
            settings = running.job.settings
            if running.is_probe:
                pinned = settings.model_dump(include=set(_TRUNK_SETTINGS))
                entrant = self._plan.entrant(settings.backbone)
                yield self._propose(replace(entrant, views=settings.views), settings.depth, pinned)
        for depth in self._depths_in_turn():
            for entrant in self._survivors(depth):
                if job := self._propose(entrant, depth, {}):
                    self.phase = depth
                    yield job

    def _depths_in_turn(self) -> list[Depth]:
        """The depths that have some of their share left, shallowest first; then the rest."""
        depths = [depth for depth in DEPTHS if any(key[1] == depth for key in self.tallies)]
        trials, seconds = dict.fromkeys(depths, 0), dict.fromkeys(depths, 0.0)
        for (_, depth), tally in self.tallies.items():
            trials[depth] += tally.trials
            seconds[depth] += tally.seconds
        for running in self._running.values():
            seconds[running.job.settings.depth] += time.time() - running.started
        all_seconds = sum(seconds.values()) + self._left * self._plan.slots.count

        def has_share_left(depth: Depth) -> bool:
            by_time, by_count = (
                shares[self._plan.on_gpu][depth] / sum(shares[self._plan.on_gpu][d] for d in depths)
                for shares in (DEPTH_SHARES, TRIAL_SHARES)
            )
            lanes = min(SURVIVORS[depth], len(self._plan.entrants))
            if depth == "head" and self._left < math.inf and trials[depth] >= ENOUGH_HEADS * lanes:
                return False
            return (
                seconds[depth] < by_time * all_seconds
                and trials[depth] + 1 <= by_count * self._most_trials
            )

        due = [depth for depth in depths if has_share_left(depth)]
        spare = [depth for depth in depths if depth not in due]
        # Left-over trials are cheapest as heads; left-over time is best spent deeper.
        return due + (spare if self._most_trials < math.inf else spare[::-1])

    def _survivors(self, depth: Depth) -> list[Entrant]:
        """The best backbones that can still be tried at a depth, the least tried first."""

        def best_loss(entrant: Entrant) -> float:
            bests = (self.tallies[entrant.name, each].best for each in entrant.depths)
            return min((best.loss for best in bests if best), default=math.inf)

        able = [
            entrant
            for entrant in sorted(self._plan.entrants, key=best_loss)
            if depth in entrant.depths
            and not self.tallies[entrant.name, depth].is_exhausted
            and self._is_worth_starting(self._plan.first(entrant, depth).settings)
        ]
        return sorted(able[: SURVIVORS[depth]], key=lambda e: self.tallies[e.name, depth].trials)

    def _affordable_epochs(self, settings: Settings) -> float:
        if self._left == math.inf:
            return math.inf
        entrant, tally = self._plan.entrant(settings.backbone), self._tally(settings)
        estimate = self._plan.estimate(settings)
        left = self._left - estimate.closing_seconds
        is_cached = settings.depth != entrant.depths[0] and CUT in entrant.keep
        if not (tally.trials or is_cached):
            left -= estimate.embedding_seconds / self._plan.slots.count
        return max(0, left // (tally.epoch_seconds or estimate.epoch_seconds))

    def _is_worth_starting(self, settings: Settings) -> bool:
        return not self.has_model or self._affordable_epochs(settings) >= min(2, settings.epochs)

    def _parent(self, entrant: Entrant, depth: Depth) -> Record | None:
        shallower = entrant.depths[: entrant.depths.index(depth)]
        bests = [best for each in shallower if (best := self.tallies[entrant.name, each].best)]
        return min(bests, key=lambda record: record.loss, default=None)

    def _propose(
        self, entrant: Entrant, depth: Depth, pinned: Mapping[str, Any], is_probe: bool = False
    ) -> Job | None:
        tally = self.tallies[entrant.name, depth]
        parent = self._parent(entrant, depth)
        if parent and parent.settings:
            pinned = parent.settings.model_dump(include={*ARCHITECTURE, "image_size", "crop"})
        for attempt in range(REPEATS):
            # Once the parent's architecture has nothing new, the rest of the space is open.
            held = pinned if attempt < REPEATS // 2 else {}
            trial, settings = tally.lane.ask(
                entrant.planned(depth, entrant.probe_views if is_probe else None), held
            )
            job = self._job(entrant, self._fitted_to_time(settings), parent)
            if job.model_id in self._known or job.model_id in self._running:
                tally.lane.tell(trial, self._known.get(job.model_id))
                continue
            self._running[job.model_id] = Running(job, trial, is_probe)
            tally.trials += 1
            tally.sizes.add(settings.image_size)
            return job
        tally.is_exhausted = True
        return None

    def _fitted_to_time(self, settings: Settings) -> Settings:
        """Take fewer epochs if the space allows: a whole short schedule beats half a long one."""
        domain = branch("epochs", self._plan.space.domains["epochs"], settings.model_dump())[1]
        most = int(min(settings.epochs, self._affordable_epochs(settings)))
        fewer = next((n for n in range(most, 0, -1) if n in domain), min(domain.extremes))
        return settings.model_copy(update={"epochs": fewer})

    def _job(self, entrant: Entrant, settings: Settings, parent: Record | None) -> Job:
        plan = self._plan
        trunk = trunk_of(settings, entrant.weights, plan.space, plan.precision)
        fits = parent and all(
            getattr(parent.settings, key) == getattr(settings, key)
            for key in (*ARCHITECTURE, "image_size")
        )
        has_essential = any(running.job.is_essential for running in self._running.values())
        return Job(
            settings=settings,
            trunk=trunk,
            profile=entrant.profile,
            seed=plan.seed,
            rows=plan.corpus.fingerprint,
            parent=parent.model_id if parent and fits else None,
            keep=entrant.keep,
            deadline=plan.search_deadline,
            is_essential=not self.has_model and not has_essential,
        )


def _count(tally: Tally, record: Record) -> None:
    tally.seconds += record.fit_seconds
    if record.epochs_trained:
        tally.epoch_seconds = record.fit_seconds / record.epochs_trained
    if record.is_contender and (tally.best is None or record.loss < tally.best.loss):
        tally.best = record

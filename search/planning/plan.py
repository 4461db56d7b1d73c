"""The plan of a sweep: which backbones, at what size, and how the time is shared out."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import torch

from ...cluster.resources import Slots, local_slots
from ...spaces.settings import Depth, Precision, Settings
from ...spaces.space import Space
from ...trainables.data.corpus import Corpus
from ...trainables.devices import default_device, fastest_precision
from ...trainables.models.taps import CUT, taps_for
from ..runs.record import Record
from .budget import Clock
from .entrants import Entrant, Scout
from .estimates import Estimate

# Fixed costs in seconds, as on two cores.
RAY_START = 14.0
TRAIN_START = 15.0
WIND_DOWN = {True: 4.0, False: 1.5}  # by whether Ray runs
# With less time left than these, Ray or Ray Train would take too much of it.
SECONDS_FOR_RAY = 45.0
SECONDS_FOR_TRAIN = 80.0

# Shares of the search's time.
RACE_SHARE = {False: 0.72, True: 0.3}
VIEWS_SHARE = 0.08
MOST_VIEWS = 4
# Of what the race leaves. By whether the workers have GPUs.
DEPTH_SHARES: dict[bool, dict[Depth, float]] = {
    False: {"head": 0.4, "tail": 0.45, "full": 0.15},
    True: {"head": 0.1, "tail": 0.25, "full": 0.65},
}
# Where the count of trials is the budget, a head must not count as much as a fine-tuning.
TRIAL_SHARES: dict[bool, dict[Depth, float]] = {
    False: {"head": 0.9, "tail": 0.09, "full": 0.01},
    True: {"head": 0.6, "tail": 0.2, "full": 0.2},
}
# Of the whole time, to train bagging members and boosting rounds.
MEMBERS_SHARE = 0.04


@dataclass(frozen=True)
class Plan:
    space: Space
    corpus: Corpus
    seed: int
    slots: Slots
    precision: Precision
    entrants: list[Entrant]
    uses_ray: bool
    trains_ensembles: bool
    # The seconds by which even the first model is expected to miss the deadline.
    overrun: float
    # When each part must be over, as `time.time()` tells it.
    search_deadline: float
    ensembles_deadline: float
    train_start: float = TRAIN_START

    @property
    def on_gpu(self) -> bool:
        return self.slots.gpus > 0

    def after_ray_start(self, seconds: float) -> "Plan":
        """Where Ray was slow to start, Train will be too, and the search must end earlier."""
        if not self.trains_ensembles:
            return self
        train_start = min(max(TRAIN_START, 3.2 * seconds), 3 * TRAIN_START)
        deadline = self.search_deadline - (train_start - self.train_start)
        return replace(self, train_start=train_start, search_deadline=deadline)

    def entrant(self, name: str) -> Entrant:
        return next(entrant for entrant in self.entrants if entrant.name == name)

    def estimate(self, settings: Settings) -> Estimate:
        return Estimate(settings, self.entrant(settings.backbone).profile, self.corpus, self.on_gpu)

    def first(self, entrant: Entrant, depth: Depth) -> Estimate:
        return self.estimate(self.space.first(entrant.planned(depth)))

    @property
    def pixel_bytes(self) -> float:
        squares = len(self.corpus.sample_ids) * len(self.space.extremes("crop"))
        return squares * 3 * self.space.pack_size**2

    def feature_bytes(self, entrant: Entrant) -> float:
        """For the first size, crop and augmentation. Each other one that is tried needs as much."""
        estimate = self.first(entrant, entrant.depths[0])
        return sum(estimate.cache_bytes(tap) for tap in entrant.keep)

    def resolved(self) -> dict[str, Any]:
        """What became of each `auto`."""
        backbones = {}
        for entrant in self.entrants:
            first = self.first(entrant, entrant.depths[0]).settings
            backbones[entrant.name] = {
                "weights": entrant.weights,
                "depths": list(entrant.depths),
                "image_size": first.image_size,
                "views": first.views,
            }
        return {"backbones": backbones, "precision": self.precision, "workers": self.slots.count}


def make_plan(
    space: Space,
    corpus: Corpus,
    records: Sequence[Record],
    clock: Clock,
    seed: int,
    scratch: Path,
    note: Callable[[str], None],
) -> Plan:
    """Without a time budget no timing decides anything, so that the sweep is reproducible."""
    options = space.options
    uses_ray = clock.left >= SECONDS_FOR_RAY
    slots = local_slots(torch.cuda.device_count(), options.search.workers if uses_ray else 1)
    device, on_gpu = default_device(), slots.gpus > 0
    asked = options.search.precision
    precision = fastest_precision(device) if asked == "auto" else asked

    has_members = bool(options.ensembles.bagging or options.ensembles.boosting)
    trains_ensembles = has_members and clock.left >= SECONDS_FOR_TRAIN
    is_timed = clock.left < math.inf
    reserve = TRAIN_START + MEMBERS_SHARE * clock.left if trains_ensembles and is_timed else 0
    end = clock.deadline - WIND_DOWN[uses_ray]
    # Every worker's seconds between the start and the ensembles.
    capacity = max(0, end - reserve - time.time() - RAY_START * uses_ray) * slots.count

    most_defaults = 5 if on_gpu or is_timed else 3
    if clock.budget.trials:
        most_defaults = min(most_defaults, max(1, clock.budget.trials // 5))
    threads = torch.get_num_threads()
    torch.set_num_threads(slots.cpus)
    try:
        scout = Scout(space, corpus, records, device, precision, seed, scratch, note)
        entrants = scout.choose(capacity, RACE_SHARE[on_gpu], most_defaults)
    finally:
        torch.set_num_threads(threads)
        torch.cuda.empty_cache()

    plan = Plan(
        space=space,
        corpus=corpus,
        seed=seed,
        slots=slots,
        precision=precision,
        entrants=entrants,
        uses_ray=uses_ray,
        overrun=max(0, scout.least_seconds(entrants[0]) - capacity) / slots.count,
        trains_ensembles=trains_ensembles,
        search_deadline=end - reserve,
        ensembles_deadline=end,
    )
    after_race = capacity - sum(map(scout.race_seconds, entrants))
    return replace(plan, entrants=[_equip(plan, e, capacity, after_race) for e in entrants])


def _equip(plan: Plan, entrant: Entrant, capacity: float, after_race: float) -> Entrant:
    """Give a backbone the views that it can afford, and the taps that its trials will read."""
    space = plan.space
    one_view = plan.estimate(entrant.probe(space))
    view_seconds = one_view.embedding_seconds * len(plan.corpus.train) / len(plan.corpus.sample_ids)
    extra_views = VIEWS_SHARE * capacity / view_seconds if view_seconds else 0
    keep: set[str] = set()
    if "head" in entrant.depths:
        for attention, pooling in product(space.extremes("attention"), space.extremes("pooling")):
            keep.update(taps_for("head", attention, pooling, entrant.profile.can_cut))
    if "tail" in entrant.depths:
        # Maps at the cut are large, and worth their disk only if a trial will get to use them.
        epochs = 2 * plan.first(entrant, "tail").epoch_seconds
        if entrant.depths[0] == "tail" or epochs < after_race / plan.slots.count:
            keep.add(CUT)
    views = int(min(MOST_VIEWS, 1 + extra_views))
    # More views are paid for only by a backbone that gets through the race.
    is_raced = len(plan.entrants) > 1 and entrant.depths[0] == "head"
    probe_views = 1 if is_raced else views
    return replace(entrant, views=views, probe_views=probe_views, keep=tuple(sorted(keep)))

"""The plan of a sweep: which backbones, at what size, and how the time is shared out."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from ...cluster.resources import Slots
from ...spaces.domains import Choice
from ...spaces.settings import DEPTHS, Depth, Precision, Settings
from ...spaces.space import Space
from ...trainables.data.corpus import Corpus
from ...trainables.ensembles.method import FOLDS, is_trained
from ...trainables.models.taps import taps_for
from ...trainables.models.trunk import Profile, Trunk
from ..job import Job
from ..runs.ledger import Ledger
from ..runs.record import Record
from ..sites.site import Site
from .budget import Clock
from .entrants import Entrant, Scout, trunk_of
from .estimates import Estimate
from .finding import WeightsFinder
from .wishes import Wishes

# Fixed costs in seconds, as on two cores.
RAY_START = 14.0
TRAIN_START = 15.0
WIND_DOWN = {True: 6.0, False: 2.5}  # with the report, by whether Ray runs
# With less time left than these, Ray or Ray Train would take too much of it.
SECONDS_FOR_RAY = 45.0
SECONDS_FOR_TRAIN = 80.0

# Shares of the search's time.
RACE_SHARE = {False: 0.72, True: 0.3}
VIEWS_SHARE = 0.08
MOST_VIEWS = 4
# With fewer validation samples than this, chance would pick the winner.
SMALL_VALIDATION = 50
# Of the whole time, to train nine members or rounds at a depth.
MEMBERS_SHARES: dict[Depth, float] = {"head": 0.04, "tail": 0.3, "full": 0.3}
# Per stored probability of one model, to fit and score the ensembles at the end.
COMBINING_SECONDS = 3e-6
# The most trials that share a GPU: a head leaves most of it idle, a fine-tuning little.
MOST_PER_GPU: dict[Depth, int] = {"head": 4, "tail": 2, "full": 2}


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
    wishes: Wishes
    # Over which heads are cross-validated; 0 where the validation split is enough.
    folds: int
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
        return Estimate(
            settings, self.entrant(settings.backbone).profile, self.corpus, self.on_gpu, self.folds
        )

    def job(self, settings: Settings) -> Job:
        entrant = self.entrant(settings.backbone)
        return Job(
            settings=settings,
            trunk=trunk_of(settings, entrant.weights, self.space, self.precision),
            profile=entrant.profile,
            seed=self.seed,
            rows=self.corpus.fingerprint,
            metric=self.space.options.search.metric,
            reports_epochs=self.wishes.has_callbacks,
            keep=entrant.keep,
            deadline=self.search_deadline,
            share=self.share(settings),
        )

    def share(self, settings: Settings) -> float:
        """A trial's part of a slot: less than a whole GPU, if memory and cores allow."""
        slots, estimate = self.slots, self.estimate(settings)
        if not self.on_gpu or self.space.options.search.workers:
            return 1.0
        fit = min(
            MOST_PER_GPU[settings.depth],
            slots.cpus,
            0.9 * slots.gpu_bytes / estimate.gpu_bytes,
            slots.memory_bytes / (1.5 * estimate.profile.host_bytes),
        )
        # Halves and quarters alone, so that any mix of them fills a GPU.
        return float(2 ** -math.floor(math.log2(max(1, fit))))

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
    ledger: Ledger,
    site: Site,
    clock: Clock,
    seed: int,
    scratch: Path,
    note: Callable[[str], None],
    wishes: Wishes,
) -> Plan:
    """Without a time budget no timing decides anything, so that the sweep is reproducible."""
    folds = 0 if wishes.is_experiment else _folds(space, corpus)
    if folds:
        # A deeper model, scored on the small validation split alone, could not be ranked.
        space = replace(space, domains=space.domains | {"depth": Choice(("head",))})
    finder = WeightsFinder(space, ledger.run, site.cache, seed, scratch)
    profile = cache(site.profile)
    while True:
        fetching = finder.seconds
        plan = _plan(
            space, corpus, ledger.records, site, clock, seed, finder, profile, note, wishes, folds
        )
        # Downloads may have taken time that the plan had counted on.
        if finder.seconds - fetching < max(3, 0.05 * clock.left):
            return plan


def _plan(
    space: Space,
    corpus: Corpus,
    records: Sequence[Record],
    site: Site,
    clock: Clock,
    seed: int,
    finder: WeightsFinder,
    profile: Callable[[Trunk, Path, Slots], Profile],
    note: Callable[[str], None],
    wishes: Wishes,
    folds: int,
) -> Plan:
    options = space.options
    uses_ray = not site.is_local or wishes.has_callbacks or clock.left >= SECONDS_FOR_RAY
    slots = site.slots(options.search.workers if uses_ray else 1)
    on_gpu, is_timed = slots.gpus > 0, clock.left < math.inf
    asked = options.search.precision
    precision = site.fastest_precision(slots) if asked == "auto" else asked

    members_share = 0 if wishes.is_experiment else _members_share(space)
    trains_ensembles = members_share > 0 and clock.left >= SECONDS_FOR_TRAIN
    reserve = 0.0
    if trains_ensembles and is_timed:
        reserve = TRAIN_START + members_share * clock.left
    combining = COMBINING_SECONDS * len(corpus.held_out) * corpus.class_count
    end = clock.deadline - WIND_DOWN[uses_ray] - combining
    # Every worker's seconds between the start and the ensembles.
    capacity = max(0, end - reserve - time.time() - RAY_START * uses_ray) * slots.count

    most_defaults = 5 if on_gpu or is_timed else 3
    if clock.budget.trials:
        most_defaults = min(most_defaults, max(1, clock.budget.trials // 5))
    measure = partial(profile, slots=slots)  # type: ignore[call-arg]
    scout = Scout(space, corpus, records, finder, measure, on_gpu, precision, note, wishes)
    entrants = scout.choose(capacity, RACE_SHARE[on_gpu], most_defaults)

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
        wishes=wishes,
        folds=folds,
    )
    after_race = capacity - sum(map(scout.race_seconds, entrants))
    return replace(plan, entrants=[_equip(plan, e, capacity, after_race) for e in entrants])


def _folds(space: Space, corpus: Corpus) -> int:
    asked = space.options.search.cross_validation
    is_wanted = asked == "always" or (asked == "auto" and len(corpus.val) < SMALL_VALIDATION)
    has_groups = len(set(corpus.groups[corpus.train])) >= FOLDS
    return FOLDS if is_wanted and has_groups and "head" in space.depths else 0


def _members_share(space: Space) -> float:
    asked = space.options.ensembles
    count = sum(asked.largest(kind) for kind in asked.sizes if is_trained(kind))
    count *= math.prod(map(len, asked.settings.values()))
    count *= len(space.extremes("backbone")) if set(asked.members) != {"best"} else 1
    depth = max(asked.settings.get("depth", space.depths[:1]), key=DEPTHS.index)
    return min(0.5, MEMBERS_SHARES[depth] * max(1, count / 9)) if count else 0.0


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
            for pooling in space.extremes("pooling"):
                keep.update(taps_for("tail", "none", pooling, can_cut=True))
    views = int(min(MOST_VIEWS, 1 + extra_views))
    # More views are paid for only by a backbone that gets through the race.
    is_raced = len(plan.entrants) > 1 and entrant.depths[0] == "head"
    probe_views = 1 if is_raced else views
    return replace(entrant, views=views, probe_views=probe_views, keep=tuple(sorted(keep)))

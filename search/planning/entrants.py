"""Choose the backbones that enter the race, and the image size that each can afford."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...spaces.errors import InputError, PodiumError
from ...spaces.settings import Depth, Precision, Settings
from ...spaces.space import AUTO, AUTO_SIZE, Space
from ...trainables.data.corpus import Corpus
from ...trainables.models.trunk import Profile, Trunk
from ...trainables.models.weights import WeightsUnavailable
from ..runs.record import Record
from .estimates import Estimate
from .finding import WeightsFinder

SIZES = (AUTO_SIZE, 160, 128, 96, 64)

MOBILENET = "mobilenetv3_large_100.ra_in1k"
EFFICIENTNET = "efficientnet_b0.ra_in1k"
CONVNEXT = "convnext_tiny.fb_in22k"
DINO_SMALL = "vit_small_patch14_dinov2.lvd142m"
DINO_BASE = "vit_base_patch14_dinov2.lvd142m"
# Time per pixel on a CPU, to judge a backbone by before its weights are downloaded.
RELATIVE_COST = {MOBILENET: 1, EFFICIENTNET: 2, CONVNEXT: 10, DINO_SMALL: 12, DINO_BASE: 42}
# What `backbone: auto` buys, in order of gain for the time. A step that is too dear is passed
# over, and a larger size takes the place of a smaller one.
LADDER = (
    *((MOBILENET, size) for size in reversed(SIZES)),
    (CONVNEXT, 160),
    (DINO_SMALL, 154),
    (CONVNEXT, 224),
    (DINO_SMALL, 224),
    (EFFICIENTNET, 224),
    (DINO_BASE, 224),
)


@dataclass(frozen=True)
class Entrant:
    name: str
    weights_file: Path
    weights: str
    profile: Profile
    depths: tuple[Depth, ...]
    # What `auto` stands for, for this backbone.
    image_size: int
    views: int = 1
    probe_views: int = 1
    # The taps to store whenever the trunk runs.
    keep: tuple[str, ...] = ()

    def planned(self, depth: Depth, views: int | None = None) -> dict[str, Any]:
        return {
            "backbone": self.name,
            "depth": depth,
            "image_size": self.image_size,
            "views": views or self.views,
        }

    def probe(self, space: Space) -> Settings:
        """The cheapest fair try of this backbone."""
        return space.first(self.planned(self.depths[0], self.probe_views))


class Scout:
    """Fetches and measures backbones, each at most once per size."""

    def __init__(
        self,
        space: Space,
        corpus: Corpus,
        records: Iterable[Record],
        weights: WeightsFinder,
        profile: Callable[[Trunk, Path], Profile],
        on_gpu: bool,
        precision: Precision,
        note: Callable[[str], None],
    ) -> None:
        self._space, self._corpus, self._weights, self._profile = space, corpus, weights, profile
        self._on_gpu, self._precision, self._note = on_gpu, precision, note
        self._raced = {(r.trunk.backbone, r.trunk.image_size) for r in records if r.trunk}

    def choose(self, capacity: float, race_share: float, most_defaults: int) -> list[Entrant]:
        """The named backbones, and the defaults whose probes fit in a share of the capacity."""
        names = self._space.extremes("backbone")
        named = [self._measure(name, AUTO_SIZE) for name in names if name != AUTO]
        for entrant in named:
            if not entrant.depths:
                raise InputError(f"depth: {entrant.name} cannot be cut for tail; use head or full")
        chosen = {entrant.name: entrant for entrant in self._shrunk(named, 0.9 * capacity)}
        if AUTO in names:
            left = race_share * capacity - sum(map(self.race_seconds, chosen.values()))
            ladder = [step for step in LADDER if step[0] not in chosen]
            chosen |= self._climb(ladder, left, most_defaults, needs_one=not chosen)
        if not chosen:
            raise PodiumError(
                "no default backbone's weights could be downloaded. Connect to huggingface.co, or "
                "name your own: --set backbone=NAME --set weights=FILE"
            )
        return list(chosen.values())

    def race_seconds(self, entrant: Entrant, most_epochs: float = math.inf) -> float:
        probe = entrant.probe(self._space)
        if (entrant.name, probe.image_size) in self._raced:
            return 0.0
        estimate = Estimate(probe, entrant.profile, self._corpus, self._on_gpu)
        training = min(probe.epochs, most_epochs) * estimate.epoch_seconds
        return estimate.embedding_seconds + training + estimate.closing_seconds

    def least_seconds(self, entrant: Entrant) -> float:
        return self.race_seconds(entrant, most_epochs=2)

    def _shrunk(self, named: list[Entrant], seconds: float) -> list[Entrant]:
        """At the largest size at which all can be tried, where the size is left to the planner."""
        for size in SIZES:
            resized = [replace(entrant, image_size=size) for entrant in named]
            if sum(map(self.least_seconds, resized)) <= seconds:
                break
        shrunk = []
        for entrant, smaller in zip(named, resized, strict=True):
            try:
                shrunk.append(self._remeasured(smaller))
            except InputError:  # it cannot run that small
                shrunk.append(entrant)
        return shrunk

    def _climb(
        self, ladder: list[tuple[str, int]], seconds: float, most: int, needs_one: bool
    ) -> dict[str, Entrant]:
        chosen: dict[str, Entrant] = {}
        unavailable = self._weights.unavailable
        for name, size in ladder:
            if name in unavailable or (name not in chosen and len(chosen) >= most):
                continue
            left = seconds - sum(self.race_seconds(e) for e in chosen.values() if e.name != name)
            left = max(left, 0)
            if chosen and self.race_seconds(self._guess(name, size, chosen)) > left:
                continue
            try:
                known = chosen.get(name) or self._measure(name, AUTO_SIZE if not chosen else size)
            except WeightsUnavailable as error:
                self._note(f"Skipping a default backbone: {error}.")
                continue
            if self.race_seconds(entrant := replace(known, image_size=size)) <= left or (
                needs_one and not chosen
            ):
                chosen[name] = entrant
        return {name: self._remeasured(entrant) for name, entrant in chosen.items()}

    def _guess(self, name: str, size: int, chosen: dict[str, Entrant]) -> Entrant:
        """Scale the measured backbone that is most like this one."""
        like = chosen.get(name) or max(chosen.values(), key=lambda e: RELATIVE_COST[e.name])
        factor = RELATIVE_COST[name] / RELATIVE_COST[like.name]
        scaled = {
            "lower_seconds": like.profile.lower_seconds * factor,
            "upper_seconds": like.profile.upper_seconds * factor,
        }
        return replace(
            like, name=name, image_size=size, profile=like.profile.model_copy(update=scaled)
        )

    def _remeasured(self, entrant: Entrant) -> Entrant:
        if entrant.probe(self._space).image_size == entrant.profile.image_size:
            return entrant
        return self._measure(entrant.name, entrant.image_size)

    def _measure(self, name: str, auto_size: int) -> Entrant:
        space = self._space
        file, weights = self._weights.find(name)
        planned = {"backbone": name, "depth": space.depths[0], "image_size": auto_size, "views": 1}
        trunk = trunk_of(space.first(planned), weights, space, self._precision)
        measured = self._profile(trunk, file)
        depths = tuple(depth for depth in space.depths if depth != "tail" or measured.can_cut)
        return Entrant(name, file, weights, measured, depths, auto_size)


def trunk_of(settings: Settings, weights: str, space: Space, precision: Precision) -> Trunk:
    return Trunk(
        backbone=settings.backbone,
        weights=weights,
        pack_size=space.pack_size,
        image_size=settings.image_size,
        crop=settings.crop,
        precision=precision,
    )

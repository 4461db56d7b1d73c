"""Choose the backbones that enter the race, and the image size that each can afford."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...spaces.choices import BACKBONES
from ...spaces.errors import InputError, PodiumError
from ...spaces.settings import Depth, Precision, Settings
from ...spaces.space import AUTO, AUTO_SIZE, Space
from ...trainables.data.corpus import Corpus
from ...trainables.models.trunk import Profile, Trunk
from ...trainables.models.weights import WeightsUnavailable
from ..runs.record import Record
from .estimates import Estimate, slowdown
from .finding import WeightsFinder
from .ladder import DISPLACES, LADDER, RELATIVE_COST, SIZES, UNKNOWN_COST, Step
from .wishes import Wishes

# Of a limit on latency or size, the share that a backbone may take.
ROOM_FOR_HEAD = 0.95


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
        wishes: Wishes,
    ) -> None:
        self._wishes = wishes
        self._space, self._corpus, self._weights, self._profile = space, corpus, weights, profile
        self._on_gpu, self._precision, self._note = on_gpu, precision, note
        self._raced = {(r.trunk.backbone, r.trunk.image_size) for r in records if r.trunk}

    def choose(self, capacity: float, race_share: float, most_defaults: int) -> list[Entrant]:
        """The named backbones, and the defaults whose probes fit in a share of the capacity."""
        names = self._space.extremes("backbone")
        named = self._named([name for name in names if name != AUTO])
        for entrant in named:
            if not entrant.depths:
                raise InputError(f"depth: {entrant.name} cannot be cut for tail; use head or full")
        chosen = {entrant.name: entrant for entrant in self._shrunk(named, 0.9 * capacity)}
        if AUTO in names and not (chosen and self._wishes.one_backbone):
            left = race_share * capacity - sum(map(self.race_seconds, chosen.values()))
            most = 1 if self._wishes.one_backbone else most_defaults
            chosen |= self._climb(set(chosen), left, most)
        if not chosen:
            raise PodiumError(
                "no default backbone's weights could be downloaded. Connect to huggingface.co, or "
                "name your own: --set backbone=NAME --set weights=FILE"
            )
        order = [*(lead.backbone for lead in self._wishes.leads), *chosen]
        return sorted(self._within_limits(chosen), key=lambda entrant: order.index(entrant.name))

    def _named(self, names: list[str]) -> list[Entrant]:
        named: list[Entrant] = []
        for name in names:
            if name in self._weights.unavailable or (named and self._wishes.one_backbone):
                continue
            try:
                named.append(self._measure(name, AUTO_SIZE))
            except WeightsUnavailable as error:
                if not self._space.options.search.skip_unavailable:
                    raise
                self._note(f"Skipping a backbone: {error}.")
        return named

    def _load(self, entrant: Entrant) -> float:
        """The share of the user's limits that a backbone takes, at its smallest size."""
        sizes = self._space.extremes("image_size")
        side = min(entrant.image_size if size == AUTO else size for size in sizes)
        lower, upper = entrant.profile.lower, entrant.profile.upper
        latency = (lower.latency_ms + upper.latency_ms) * slowdown(side, entrant.profile)
        return self._wishes.limits.load(0, latency, lower.size_mb + upper.size_mb) / ROOM_FOR_HEAD

    def _within_limits(self, chosen: dict[str, Entrant]) -> list[Entrant]:
        bar = max(1, min(map(self._load, chosen.values())))
        for name in [name for name, entrant in chosen.items() if self._load(entrant) > bar]:
            self._note(f"Skipping {chosen.pop(name).name}, which is past {self._wishes.limits}.")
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
        allowed = [
            next((s for s in SIZES if self._load(replace(each, image_size=s)) <= 1), SIZES[-1])
            for each in named
        ]
        for size in SIZES[: 1 if self._wishes.is_experiment else None]:
            resized = [
                replace(entrant, image_size=min(size, most))
                for entrant, most in zip(named, allowed, strict=True)
            ]
            if sum(map(self.least_seconds, resized)) <= seconds:
                break
        shrunk = []
        for entrant, smaller in zip(named, resized, strict=True):
            try:
                shrunk.append(self._remeasured(smaller))
            except InputError:  # it cannot run that small
                shrunk.append(entrant)
        return shrunk

    def _climb(self, named: set[str], seconds: float, most: int) -> dict[str, Entrant]:
        """Take each step that fits: first an earlier run's best backbone, and then the ladder's."""
        leads = [lead for lead in self._wishes.leads[:1] if lead.weights == "hub"]
        first: list[Step] = [(lead.backbone, min(lead.image_size, AUTO_SIZE)) for lead in leads]
        chosen: dict[str, Entrant] = {}
        for place, (name, size) in enumerate([*first, *LADDER]):
            is_gain = size > chosen[name].image_size if name in chosen else len(chosen) < most
            if not is_gain or name in named or name in self._weights.unavailable:
                continue
            left = seconds - sum(self.race_seconds(e) for e in chosen.values() if e.name != name)
            weaker = None if self._wishes.leads else chosen.get(DISPLACES.get((name, size), ""))
            room = max(0, left + (self.race_seconds(weaker) if weaker else 0))
            if (entrant := self._candidate(name, size, chosen, room)) is None:
                continue
            fits = self.race_seconds(entrant) <= room and self._load(entrant) <= 1
            # A sweep needs a backbone, and the ladder starts with the cheapest.
            if fits or (not named and not chosen and place >= len(first)):
                if weaker and self.race_seconds(entrant) > left:
                    del chosen[weaker.name]
                chosen[name] = entrant
        return {name: self._remeasured(entrant) for name, entrant in chosen.items()}

    def _candidate(
        self, name: str, size: int, chosen: dict[str, Entrant], seconds: float
    ) -> Entrant | None:
        """Measured, unless a guess rules it out and so spares the download."""
        if chosen:
            guess = self._guess(name, size, chosen)
            # A guess at the limits is rough, so it must be far past them.
            if self.race_seconds(guess) > seconds or self._load(guess) > 2:
                return None
        try:
            known = chosen.get(name) or self._measure(name, size if chosen else AUTO_SIZE)
        except WeightsUnavailable as error:
            self._note(f"Skipping a default backbone: {error}.")
            return None
        return replace(known, image_size=size)

    def _guess(self, name: str, size: int, chosen: dict[str, Entrant]) -> Entrant:
        """Scale the measured backbone that is most like this one."""
        cost = {each: RELATIVE_COST.get(each, UNKNOWN_COST) for each in (name, *chosen)}
        like = chosen.get(name) or max(chosen.values(), key=lambda entrant: cost[entrant.name])
        factor, lower = cost[name] / cost[like.name], like.profile.lower
        scaled = {
            "lower": lower.model_copy(update={"latency_ms": lower.latency_ms * factor}),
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
        plugin="".join(BACKBONES.plugin(settings.backbone).values()),
    )

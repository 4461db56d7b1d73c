"""What passes between the driver and a worker. None of it needs torch."""

import math
from dataclasses import dataclass
from typing import Any

from ..cluster.resources import Slots
from ..spaces.settings import Settings
from ..trainables.data.cache import Cache
from ..trainables.data.corpus import Corpus
from ..trainables.data.filling import Exchange
from ..trainables.fingerprints import fingerprint
from ..trainables.models.trunk import Profile, Trunk
from .runs.folder import RunFolder
from .runs.record import SINGLE, Record


@dataclass(frozen=True)
class Assignment:
    """All that a worker is told about a sweep."""

    run: RunFolder
    corpus: Corpus
    seed: int
    slots: Slots
    exchange: Exchange | None = None
    # By default each machine's own.
    cache: Cache | None = None


@dataclass(frozen=True)
class Job:
    settings: Settings
    trunk: Trunk
    profile: Profile
    seed: int
    # Names the training rows and their weights.
    rows: str
    kind: str = SINGLE
    # The model whose weights this one starts from.
    parent: str | None = None
    keep: tuple[str, ...] = ()
    deadline: float = math.inf
    # A sweep must end with a model: this one gets its features and a little training regardless.
    is_essential: bool = False
    # Of a slot.
    share: float = 1.0
    # From 1 up, this job trains nothing: it helps the model's own job to compute the features.
    helper: int = 0

    @property
    def model_id(self) -> str:
        # The precision is left out, so that other hardware does not train a model again.
        source = self.trunk.model_dump(exclude={"precision"})
        return fingerprint(self.settings.model_dump(), source, self.seed, self.rows, self.parent)

    @property
    def label(self) -> str:
        """Unique among the jobs that run at one time."""
        work = f"features-{self.helper}" if self.helper else self.settings.depth
        return f"{self.settings.backbone}/{work}/{self.model_id}"

    def record(self, **outcome: Any) -> Record:
        return Record(
            model_id=self.model_id,
            kind=self.kind,
            seed=self.seed,
            settings=self.settings,
            trunk=self.trunk,
            parent=self.parent,
            **outcome,
        )


@dataclass(frozen=True)
class Report:
    """A stopped trial never runs again, so a report holds all that must then be stored."""

    if_pruned: Record
    history: list[dict[str, float]]

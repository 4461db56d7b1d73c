"""What passes between the driver and a worker. None of it needs torch."""

import math
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..cluster.resources import Slots
from ..spaces.choices import ENSEMBLES
from ..spaces.plugins import Plugin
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
    plugins: tuple[Plugin, ...] = ()


@dataclass(frozen=True)
class Draw:
    """The training samples of one member of an ensemble, or of one fold."""

    kind: str
    index: int
    count: int
    seed: int

    def of(self, corpus: Corpus) -> np.ndarray:
        groups = corpus.groups[corpus.train]
        return ENSEMBLES.load(self.kind)().rows(groups, self.index, self.count, self.seed)


@dataclass(frozen=True, repr=False)
class Job:
    settings: Settings
    trunk: Trunk
    profile: Profile
    seed: int
    # Names the training rows and their weights.
    rows: str
    kind: str = SINGLE
    # By default, all of the training split.
    draw: Draw | None = None
    metric: str = "log_loss"
    # Cross-validated over this many folds, and trained to its last epoch.
    folds: int = 0
    # Part of an experiment: it is never pruned, and is stored only if it trains to its end.
    is_fixed: bool = False
    # For Tune's callbacks.
    reports_epochs: bool = False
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

    @cached_property
    def model_id(self) -> str:
        """Defaults are left out, so that a setting which is added later changes no id.

        So is the precision, so that other hardware does not train a model again.
        """
        return fingerprint(
            self.settings.model_dump(exclude_defaults=True),
            self.settings.plugins,
            self.trunk.content | {"precision": None},
            [self.seed, self.rows, self.parent, self.metric, self.folds],
            self.draw and [*astuple(self.draw), ENSEMBLES.plugin(self.draw.kind)],
        )

    @property
    def label(self) -> str:
        """Unique among the jobs that run at one time."""
        work = f"features-{self.helper}" if self.helper else self.settings.depth
        return f"{self.settings.backbone}/{work}/{self.model_id}"

    def __repr__(self) -> str:
        return self.label

    def samples(self, corpus: Corpus) -> np.ndarray:
        return self.draw.of(corpus) if self.draw else corpus.train

    def record(self, **outcome: Any) -> Record:
        return Record(
            model_id=self.model_id,
            kind=self.kind,
            seed=self.seed,
            settings=self.settings,
            trunk=self.trunk,
            parent=self.parent,
            metric=self.metric,
            plugins=self.settings.plugins,
            **outcome,
        )


@dataclass(frozen=True)
class Report:
    """A stopped trial never runs again, so a report holds all that must then be stored."""

    if_pruned: Record
    history: list[dict[str, float]]
    is_rung: bool = True

"""A model's record: the one file that says that the model exists, and what it is."""

import math
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from ...spaces.settings import Frozen, Settings
from ...trainables.metrics import objective
from ...trainables.models.trunk import Cost, Trunk

SINGLE = "single"
# Trained for an ensemble or for a fold, and not ranked on its own.
MEMBER = "member"
DIVERGED = "diverged"


class Record(Frozen):
    model_id: str
    kind: str
    status: Literal["complete", "pruned", "failed"]
    reason: str = ""
    seed: int
    finished_at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    # Of a network.
    settings: Settings | None = None
    trunk: Trunk | None = None
    parent: str | None = None
    epochs_trained: int = 0
    best_epoch: int = 0
    # The best objective so far, at each of ASHA's rungs that was reached.
    rungs: tuple[float, ...] = ()
    # A boosting round's say in its ensemble.
    vote: float = 1.0

    # Of an ensemble.
    members: tuple[str, ...] = ()
    # Counts through members that are ensembles themselves.
    networks: int = 1
    # For its method's constructor.
    options: dict[str, str] = Field(default_factory=dict)
    out_of_bag_accuracy: float | None = None

    temperature: float = 1.0
    # Cross-fitted, if the model was fitted on the validation split.
    val: dict[str, float] = Field(default_factory=dict)
    # Over the training and validation samples together, where a sweep cross-validates.
    cv: dict[str, float] = Field(default_factory=dict)
    train_accuracy: float | None = None
    metric: str = "log_loss"
    # The objective without each part of the groups, from which ties are found.
    jackknife: tuple[float, ...] = ()
    # The fingerprint of each plug-in that it needs, by name.
    plugins: dict[str, str] = Field(default_factory=dict)
    # The backbone's time per photo, in batches.
    feature_ms: float | None = None
    feature_seconds: float = 0.0
    fit_seconds: float = 0.0
    # By part, so that a part which several members share is counted once.
    costs: dict[str, Cost] = Field(default_factory=dict)

    @property
    def loss(self) -> float:
        """The objective that the search minimises."""
        return objective(self.cv or self.val, self.metric) if self.val else math.inf

    @property
    def family(self) -> str:
        """Models of one family make much the same mistakes."""
        return f"{self.settings.backbone} {self.settings.depth}" if self.settings else self.kind

    @property
    def size_mb(self) -> float:
        return sum(cost.size_mb for cost in self.costs.values())

    @property
    def latency_ms(self) -> float:
        return sum(cost.latency_ms for cost in self.costs.values())

    @property
    def crashed(self) -> bool:
        """Failed for a reason that says nothing about the settings, so is worth another try."""
        return self.status == "failed" and not self.reason.startswith(DIVERGED)

    @property
    def ran_out_of_time(self) -> bool:
        return self.status == "complete" and bool(self.reason)

    @property
    def is_contender(self) -> bool:
        return self.status == "complete" and self.kind != MEMBER

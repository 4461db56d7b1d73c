"""What a space says of the search around its settings: the sections of its YAML."""

from typing import Annotated, Any, Literal

from pydantic import Field

from .settings import Frozen, Precision

Metric = Literal[
    "log_loss",
    "accuracy",
    "balanced_accuracy",
    "macro_precision",
    "macro_recall",
    "macro_f1",
    "weighted_precision",
    "weighted_recall",
    "weighted_f1",
    "macro_fpr",
    "calibration_error",
]
Size = Annotated[int, Field(ge=0, le=1000)]
SIZES: dict[str, tuple[int, ...]] = {
    "bagging": (6,),
    "boosting": (3,),
    "stacking": (6,),
    "greedy": (20,),
}


class SearchOptions(Frozen):
    metric: Metric = Field("log_loss", description="The validation score that is optimised")
    sampler: Literal["tpe", "random"] = Field("tpe", description="How settings are proposed")
    pruning: bool = Field(True, description="Whether ASHA stops trials that lag")
    cross_validation: Literal["auto", "always", "never"] = Field(
        "auto", description="Whether heads are ranked over folds; `auto` on small data"
    )
    precision: Precision | Literal["auto"] = Field("auto", description="The backbone's arithmetic")
    workers: int = Field(0, ge=0, description="Most trials at once; 0 for all that fit")
    skip_unavailable: bool = Field(
        False, description="Go on without a listed backbone whose weights cannot be had"
    )
    weights_gb: float = Field(5.0, gt=0, description="The cap on the trained weights of a run")


class EnsembleOptions(Frozen):
    """Every combination of the listed values is built."""

    # By kind. A kind with no size above 0 is left out.
    sizes: dict[str, tuple[Size, ...]] = SIZES
    members: tuple[Literal["best", "each", "mixed"], ...] = Field(
        ("best",), description="One backbone, an ensemble per backbone, or all in one"
    )
    voting: tuple[Literal["soft", "hard"], ...] = ("soft",)
    meta_model: tuple[Literal["weights", "logistic"], ...] = ("weights",)
    # Settings in which members differ from the single model that they are modelled on.
    settings: dict[str, tuple[Any, ...]] = {}

    def largest(self, kind: str) -> int:
        return max(self.sizes.get(kind, (0,)))

    def to_yaml(self) -> dict[str, Any]:
        dumped = self.model_dump(mode="json")
        return dumped.pop("sizes") | dumped


class Ablation(Frozen):
    """One table of `podium ablate`."""

    # One setting, or two that are crossed. Their values are those that the space lists.
    vary: tuple[str, ...]
    # Where this table's base differs from the space's.
    base: dict[str, Any] = {}
    # Each row takes the one of these values that does best on the validation split.
    tune: dict[str, tuple[Any, ...]] = {}
    # Further rows, by name, as changes to the base.
    rows: dict[str, dict[str, Any]] = {}


class Options(Frozen):
    search: SearchOptions = SearchOptions()
    ensembles: EnsembleOptions = EnsembleOptions()
    ablations: dict[str, Ablation] = {}

    def to_yaml(self) -> dict[str, Any]:
        return self.model_dump(mode="json") | {"ensembles": self.ensembles.to_yaml()}

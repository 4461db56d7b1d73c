"""The settings of one model. Each field is a key of a space and a column of the leaderboard."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from . import choices

Depth = Literal["head", "tail", "full"]
DEPTHS: tuple[Depth, ...] = get_args(Depth)
Precision = Literal["fp32", "bf16", "fp16"]


class Frozen(BaseModel):
    """An immutable, validated record that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Settings(Frozen):
    """Names are checked as a space is read, so that a record opens without its plug-ins."""

    backbone: str = Field(min_length=1, description="A timm model name")
    weights: str = Field("hub", min_length=1, description="`hub`, `random` or a file's path")
    depth: Depth = Field("head", description="How much of the network trains")

    image_size: int = Field(224, ge=16, le=1024, description="Side of the square input, in pixels")
    crop: Annotated[str, choices.CROPS] = Field("center", description="How a photo is made square")
    augmentation: Annotated[str, choices.AUGMENTATIONS] = Field(
        "zoom", description="The random changes made to training photos"
    )
    views: int = Field(
        4, ge=1, le=64, description="Cached versions of each photo, the plain one included"
    )

    attention: Annotated[str, choices.ATTENTIONS] = Field(
        "none", description="The attention module on the last feature map"
    )
    attention_at: Literal["last", "stages"] = Field(
        "last", description="With `stages`, each earlier stage gets a module too, at depth `full`"
    )
    reduction: int = Field(16, ge=1, description="Attention's channels per hidden unit")
    pooling: Annotated[str, choices.POOLINGS] = Field(
        "native", description="How the last feature map becomes a vector"
    )
    standardize: bool = Field(
        False, description="Scale the pooled vector by its mean and deviation in training"
    )
    dense_width: int = Field(0, ge=0, le=65536, description="Units of the dense layer; 0 for none")
    activation: Annotated[str, choices.ACTIVATIONS] = Field(
        "relu", description="Used in the dense layer and in attention"
    )
    dropout: float = Field(0.0, ge=0, lt=1, description="Dropout before the classifier")
    batch_norm: bool = Field(False, description="Batch normalisation before the classifier")

    epochs: int = Field(20, ge=1, description="Most passes over the training photos")
    patience: int = Field(10, ge=1, description="Epochs without progress before stopping early")
    batch_size: int = Field(32, ge=2, description="Photos per step")
    optimizer: Annotated[str, choices.OPTIMIZERS] = Field("adamw", description="The optimizer")
    lr: float = Field(1e-3, gt=0, description="The head's peak learning rate")
    layer_decay: float = Field(
        1.0, gt=0, le=1, description="Factor on the rate for each backbone stage below the head"
    )
    weight_decay: float = Field(1e-4, ge=0, description="Decoupled for `adamw`, otherwise L2")
    schedule: Annotated[str, choices.SCHEDULES] = Field(
        "cosine", description="How the rate changes"
    )
    final_lr_ratio: float = Field(0.02, gt=0, le=1, description="The last rate over the peak")
    decay_epochs: int = Field(30, ge=1, description="Epoch from which `exponential` holds its rate")
    label_smoothing: float = Field(0.0, ge=0, lt=1, description="Cross-entropy's label smoothing")
    class_balance: Literal["none", "weights", "resample"] = Field(
        "none", description="Even out the classes, in the loss or by drawing photos"
    )
    update_batch_norm: bool = Field(
        False, description="Whether trained backbone stages update their batch-norm statistics"
    )

    @property
    def cached_views(self) -> int:
        return 1 if self.augmentation == "none" else self.views

    @property
    def plugins(self) -> dict[str, str]:
        """The plug-ins that these settings name, with their fingerprints."""
        found = (table.plugin(getattr(self, key)) for key, table in choices.PLUGGABLE.items())
        return {name: fingerprint for each in found for name, fingerprint in each.items()}


# A deeper model can start from a shallower one's weights only where these agree.
ARCHITECTURE = (
    "backbone",
    "weights",
    "attention",
    "reduction",
    "pooling",
    "standardize",
    "dense_width",
    "activation",
    "batch_norm",
)

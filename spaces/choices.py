"""One table per kind of choice. Entries are lazy references, so reading them needs no torch."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any

from .errors import suggestion


class Choices:
    """Names that a setting may take, each standing for a `module:attribute`."""

    def __init__(self, module: str, attributes: dict[str, str]) -> None:
        self._references = {
            name: f"{module.format(name=name)}:{attribute}"
            for name, attribute in attributes.items()
        }

    def __iter__(self) -> Iterator[str]:
        return iter(self._references)

    def load(self, name: str) -> Any:
        return resolve_name(self._references[name])

    def check(self, name: str) -> str:
        if name not in self._references:
            raise ValueError(f'"{name}" is not one of {", ".join(self)}; {suggestion(name, self)}')
        return name


ACTIVATIONS = Choices(
    "torch.nn",
    {
        "relu": "ReLU",
        "leaky-relu": "LeakyReLU",
        "gelu": "GELU",
        "silu": "SiLU",
        "sigmoid": "Sigmoid",
        "tanh": "Tanh",
    },
)

ATTENTIONS = Choices(
    "podium.trainables.models.attention",
    {
        "none": "NoAttention",
        "cbam": "Cbam",
        "lgf-cbam": "LgfCbam",
        "lgf-cbam-serial": "SerialLgfCbam",
    },
)

POOLINGS = Choices(
    "podium.trainables.models.pooling",
    {
        "native": "NativePooling",
        "multi": "MultiPooling",
        "avg": "AveragePooling",
        "max": "MaxPooling",
        "min": "MinPooling",
        "l2": "NormPooling",
        "median": "MedianPooling",
        "stochastic": "StochasticPooling",
        "flatten": "FlattenPooling",
    },
)

CROPS = Choices(
    "podium.trainables.data.decoding", {"center": "center", "squash": "squash", "pad": "pad"}
)

AUGMENTATIONS = Choices(
    "podium.trainables.training.augmentation",
    {
        "none": "NONE",
        "flip": "FLIP",
        "zoom": "ZOOM",
        "rotate": "ROTATE",
        "mild": "MILD",
        "strong": "STRONG",
    },
)

OPTIMIZERS = Choices(
    "podium.trainables.training.optimizers",
    {
        "adamw": "adamw",
        "adam": "adam",
        "rmsprop": "rmsprop",
        "adagrad": "adagrad",
        "momentum": "momentum",
        "sgd": "sgd",
    },
)

SCHEDULES = Choices(
    "podium.trainables.training.schedules",
    {"cosine": "cosine", "exponential": "exponential", "constant": "constant"},
)

ENSEMBLES = Choices(
    "podium.trainables.ensembles.{name}",
    {"bagging": "Bagging", "boosting": "Boosting", "stacking": "Stacking", "greedy": "Greedy"},
)

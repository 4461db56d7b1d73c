"""One table per kind of choice. Entries are lazy references, so reading them needs no torch."""

import re
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any

from .errors import suggestion
from .plugins import LOADED, RUNNING


class Choices:
    """Names that a setting may take, each standing for a `module:attribute`."""

    def __init__(self, module: str, attributes: dict[str, str]) -> None:
        self._references = {
            name: f"{module}{'.' if ':' in attribute else ':'}{attribute}"
            for name, attribute in attributes.items()
        }

    def __iter__(self) -> Iterator[str]:
        return iter(self._references)

    def load(self, name: str) -> Any:
        return resolve_name(self._references[name])

    def check(self, name: str) -> str:
        if name not in self:
            raise ValueError(f'"{name}" is not one of {", ".join(self)}; {suggestion(name, self)}')
        return name


class OpenChoices(Choices):
    """A table that plug-ins may add to."""

    def __init__(self, module: str, attributes: dict[str, str]) -> None:
        super().__init__(module, attributes)
        self._added: dict[str, tuple[Any, str]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter([*self._references, *self._added])

    def add(self, name: str, entry: Any) -> None:
        if name in self._references or not re.fullmatch(r"[\w-]+", name):
            raise ValueError(f'"{name}" is built in, or is not made of letters, digits and hyphens')
        self._added[name] = entry, RUNNING.get()

    def load(self, name: str) -> Any:
        return self._added[name][0] if name in self._added else super().load(name)

    def plugin(self, name: str) -> dict[str, str]:
        """The name and fingerprint of the plug-in that added an entry, if one did."""
        if name not in self._added:
            return {}
        return {(origin := self._added[name][1]): LOADED.get(origin, "")}


# Besides timm's.
BACKBONES = OpenChoices("", {})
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

ATTENTIONS = OpenChoices(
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
        "stages": "StagesPooling",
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

AUGMENTATIONS = OpenChoices(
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

OPTIMIZERS = OpenChoices(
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

ENSEMBLES = OpenChoices(
    "podium.trainables.ensembles",
    {
        "bagging": "bagging:Bagging",
        "seeds": "bagging:Seeds",
        "kfold": "bagging:Folds",
        "boosting": "boosting:Boosting",
        "kfold-stacking": "stacking:FoldStacking",
        "stacking": "stacking:Stacking",
        "greedy": "greedy:Greedy",
    },
)
# The settings whose value may come from a plug-in.
PLUGGABLE = {
    "backbone": BACKBONES,
    "augmentation": AUGMENTATIONS,
    "attention": ATTENTIONS,
    "optimizer": OPTIMIZERS,
}

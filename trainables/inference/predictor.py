"""A whole model, from decoded photos to probabilities. A trunk that members share runs once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..devices import upload
from ..ensembles.method import Method, Parameters
from ..metrics import calibrated
from ..models.backbone import Backbone
from ..models.features import Features, features_of, to_images
from ..models.network import Network
from ..models.trunk import Trunk


class Square(NamedTuple):
    """One way of decoding a photo, to `[side, side, 3]` bytes."""

    side: int
    crop: str

    @classmethod
    def of(cls, trunk: Trunk) -> "Square":
        return cls(trunk.pack_size, trunk.crop)


Pixels = Mapping[Square, np.ndarray]


@dataclass(frozen=True)
class Single:
    # Its network's place among the predictor's.
    place: int
    temperature: float

    def logits(self, outputs: Sequence[Any]) -> Any:
        return outputs[self.place]


@dataclass(frozen=True)
class Ensemble:
    method: Method
    parameters: Parameters
    members: Sequence["Single | Ensemble"]
    temperature: float

    def logits(self, outputs: Sequence[Any]) -> Any:
        """From each network's logits, as arrays or as tensors."""
        members = [probabilities(member, outputs) for member in self.members]
        if isinstance(outputs[0], np.ndarray):
            return self.method.combine(self.parameters, np.stack(members))
        # Few runtimes of a graph have kernels for float64.
        tensors: dict[str, Any] = {
            name: torch.tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else None)
            for name, values in self.parameters.items()
        }
        stacked: Any = torch.stack(members)
        return self.method.combine(tensors, stacked)


def probabilities(rule: Single | Ensemble, outputs: Sequence[Any]) -> Any:
    logits = rule.logits(outputs)
    if isinstance(logits, np.ndarray):
        return calibrated(logits, rule.temperature)
    return (logits.float() / rule.temperature).softmax(dim=1)


class Predictor(nn.Module):
    """Each distinct trunk and network once, and the rule that joins the networks' logits."""

    def __init__(
        self, backbones: Sequence[Backbone], networks: Sequence[Network], rule: Single | Ensemble
    ) -> None:
        super().__init__()
        self.backbones, self.networks, self.rule = list(backbones), list(networks), rule
        self.parts = nn.ModuleList([*backbones, *networks])
        self.device = backbones[0].device
        self.squares = sorted({Square.of(backbone.trunk) for backbone in backbones})
        self.requires_grad_(False).eval()

    def blank(self, count: int) -> Pixels:
        """Grey photos, for timing."""
        return {s: np.full((count, s.side, s.side, 3), 128, np.uint8) for s in self.squares}

    def upload(self, pixels: Pixels) -> dict[Square, Tensor]:
        return {each: upload(torch.from_numpy(pixels[each]), self.device) for each in self.squares}

    def with_features(self, pixels: Mapping[Square, Tensor]) -> Iterator[tuple[int, Features]]:
        """Each network's place and frozen features, trunk by trunk so that only one's are held."""
        for backbone in self.backbones:
            trunk = backbone.trunk
            features = features_of(backbone, to_images(pixels[Square.of(trunk)], trunk.image_size))
            for place, network in enumerate(self.networks):
                if network.backbone.trunk == trunk:
                    yield place, features

    def outputs(self, pixels: Mapping[Square, Tensor]) -> list[Tensor]:
        """Each network's logits."""
        found = {
            place: self.networks[place](features.select(self.networks[place].taps))
            for place, features in self.with_features(pixels)
        }
        return [found[place] for place in range(len(found))]

    def forward(self, pixels: Pixels) -> np.ndarray:
        """The members are joined in NumPy, by the very code that made the stored predictions."""
        with torch.inference_mode():
            outputs = torch.stack(self.outputs(self.upload(pixels))).cpu().numpy()
        return probabilities(self.rule, list(outputs))

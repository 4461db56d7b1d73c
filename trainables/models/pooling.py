"""Global pooling: from a batch's features to one vector per photo."""

import torch
from torch import Tensor, nn

from . import taps
from .features import Features


class NativePooling(nn.Module):
    def forward(self, features: Features) -> Tensor:
        return features.backbone.native_pool(features[taps.MAP]).float()


class MultiPooling(nn.Module):
    """The native vector, beside the averages of the last map and of the map at the cut.

    Earlier layers keep colour and texture that the last one has learnt to ignore.
    """

    early = taps.EARLY["multi"]

    def forward(self, features: Features) -> Tensor:
        parts = [features[taps.pooled("native")], features[taps.pooled("avg")]]
        if features.backbone.can_cut:
            parts.append(features[self.early])
        return torch.cat(parts, dim=1)


class StagesPooling(MultiPooling):
    """The same from more stages, with deviations, which tell a spotted leaf from an even one."""

    early = taps.EARLY["stages"]


class PositionPooling(nn.Module):
    """Reduces each channel over its positions."""

    def forward(self, features: Features) -> Tensor:
        return self.pool(features.grid.flatten(2))

    def pool(self, x_bcn: Tensor) -> Tensor:
        raise NotImplementedError


class AveragePooling(PositionPooling):
    def pool(self, x_bcn: Tensor) -> Tensor:
        return x_bcn.mean(dim=2)


class MaxPooling(PositionPooling):
    def pool(self, x_bcn: Tensor) -> Tensor:
        return x_bcn.amax(dim=2)


class MinPooling(PositionPooling):
    def pool(self, x_bcn: Tensor) -> Tensor:
        return x_bcn.amin(dim=2)


class NormPooling(PositionPooling):
    def pool(self, x_bcn: Tensor) -> Tensor:
        return torch.linalg.vector_norm(x_bcn, dim=2)


class MedianPooling(PositionPooling):
    def pool(self, x_bcn: Tensor) -> Tensor:
        count = x_bcn.shape[2]
        # Quicker than a sort, but not in ONNX, and of two middle values it takes the lower.
        if self.training and count % 2:
            return x_bcn.median(dim=2).values
        return x_bcn.sort(dim=2).values[:, :, (count - 1) // 2 : count // 2 + 1].mean(dim=2)


class StochasticPooling(PositionPooling):
    """Zeiler and Fergus, 2013: draw a position by its activation; in evaluation, the expectation.

    Negative activations are never drawn, unless none is positive: then all are equally likely.
    """

    def pool(self, x_bcn: Tensor) -> Tensor:
        odds = x_bcn.clamp(min=0)
        odds = odds + (odds.sum(dim=2, keepdim=True) == 0)
        if not self.training:
            return (odds * x_bcn).sum(dim=2) / odds.sum(dim=2)
        reach = odds.detach().cumsum(dim=2)
        mark = reach[:, :, -1:] * (1 - torch.rand_like(reach[:, :, -1:]))
        return x_bcn.gather(2, (reach < mark).sum(dim=2, keepdim=True)).squeeze(2)


class FlattenPooling(PositionPooling):
    def pool(self, x_bcn: Tensor) -> Tensor:
        return x_bcn.flatten(1)

"""A batch's values at each tap of a backbone, each computed at most once, when first read."""

from collections.abc import Mapping
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ...spaces.choices import POOLINGS
from . import taps
from .backbone import Backbone


class Features:
    def __init__(self, backbone: Backbone, known: Mapping[str, Tensor]) -> None:
        self.backbone = backbone
        self._known = dict(known)

    def __getitem__(self, tap: str) -> Tensor:
        if tap not in self._known:
            self._known[tap] = self._compute(tap)
        return self._known[tap]

    def _compute(self, tap: str) -> Tensor:
        if tap == taps.CUT:
            return self._stages[-1]
        if tap == taps.MOMENTS:
            return torch.cat([_moments(self.backbone.to_grid(raw)) for raw in self._stages], dim=1)
        if tap == taps.MAP:
            return self.backbone.upper(self[taps.CUT])
        if tap == taps.CUT_MEAN:
            return self.backbone.to_grid(self[taps.CUT]).mean(dim=(2, 3))
        poolings = {taps.pooled(name): name for name in POOLINGS}
        return POOLINGS.load(poolings[tap])().eval()(self)

    @cached_property
    def _stages(self) -> list[Tensor]:
        return self.backbone.lower_stages(self[taps.INPUT])

    def select(self, wanted: tuple[str, ...]) -> dict[str, Tensor]:
        return {tap: self[tap] for tap in wanted}

    @property
    def grid(self) -> Tensor:
        """The last feature map, as `[batch, channels, height, width]`."""
        return self.backbone.to_grid(self[taps.MAP])

    @grid.setter
    def grid(self, grid: Tensor) -> None:
        """Must come before any pooling is read."""
        self._known[taps.MAP] = self.backbone.from_grid(grid, like=self[taps.MAP])


def _moments(grid: Tensor) -> Tensor:
    """Each channel's mean and deviation. The small term keeps a flat map's gradient finite."""
    mean = grid.mean(dim=(2, 3), keepdim=True)
    variance = (grid - mean).square().mean(dim=(2, 3))
    return torch.cat([mean.flatten(1), (variance + 1e-6).sqrt()], dim=1)


def to_images(pixels: Tensor, side: int) -> Tensor:
    """From packed `[batch, height, width, 3]` bytes to `[batch, 3, side, side]` in [0, 1]."""
    images = pixels.permute(0, 3, 1, 2).float().div_(255)
    if images.shape[-1] == side:
        return images
    return F.interpolate(images, (side, side), mode="bilinear", antialias=True)


def features_of(backbone: Backbone, images: Tensor) -> Features:
    return Features(backbone, {taps.INPUT: backbone.normalise(images)})


def blank_features(backbone: Backbone, count: int = 1) -> Features:
    """The features of grey photos, from which shapes and timings are read."""
    side = backbone.trunk.image_size
    return features_of(backbone, torch.full((count, 3, side, side), 0.5, device=backbone.device))

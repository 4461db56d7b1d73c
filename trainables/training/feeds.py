"""Where a model's batches come from: packed pixels, or features that were cached from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ...spaces.choices import AUGMENTATIONS
from ..data.cache import Rows
from ..devices import upload
from ..models.backbone import Backbone
from ..models.features import Features, features_of, to_images
from .augmentation import augment

# Per feed, of which a worker keeps four.
RESIDENT_BYTES = 256e6


class Feed(Protocol):
    def batch(self, samples: np.ndarray, views: np.ndarray) -> dict[str, Tensor]:
        """The given view of each sample, at the taps that a network reads."""


@dataclass(frozen=True)
class LiveFeed:
    """Augments packed pixels and runs the frozen trunk, for every batch."""

    backbone: Backbone
    taps: tuple[str, ...]
    pixels: Rows
    keys: np.ndarray
    augmentation: str
    seed: int

    def features(self, samples: np.ndarray, views: np.ndarray) -> Features:
        trunk = self.backbone.trunk
        packed = self.pixels.take(samples).reshape(-1, trunk.pack_size, trunk.pack_size, 3)
        images = to_images(upload(torch.from_numpy(packed), self.backbone.device), trunk.image_size)
        how = AUGMENTATIONS.load(self.augmentation)
        return features_of(
            self.backbone, augment(images, how, self.keys[samples], views, self.seed)
        )

    def batch(self, samples: np.ndarray, views: np.ndarray) -> dict[str, Tensor]:
        with torch.no_grad():
            return self.features(samples, views).select(self.taps)


def to_rows(values: Tensor) -> np.ndarray:
    """Maps are stored channels-last, the order in which they are computed and used."""
    ordered = values.movedim(1, -1) if values.ndim == 4 else values
    return ordered.contiguous().flatten(1).view(torch.uint8).cpu().numpy()


def _from_rows(rows: Tensor, like: Tensor) -> Tensor:
    values = rows.view(like.dtype)
    if like.ndim == 4:
        return values.view(-1, *like.shape[2:], like.shape[1]).movedim(-1, 1)
    return values.view(-1, *like.shape[1:])


class CachedFeed:
    """Reads features from the cache. Those that are small enough stay on the device."""

    def __init__(self, stored: Mapping[str, Sequence[Rows]], blank: Features) -> None:
        self._stored = stored
        self._like = blank.select(tuple(stored))
        self._device = blank.backbone.device
        counts = [len(rows.positions) for rows in next(iter(stored.values()))]
        self._view_starts = np.cumsum([0, *counts[:-1]])
        self._resident: dict[str, Tensor] = {}
        for tap, views in stored.items():
            if sum(counts) * self._like[tap].nbytes <= RESIDENT_BYTES:
                whole = np.concatenate([rows.mapped[rows.positions] for rows in views])
                self._resident[tap] = torch.from_numpy(whole).to(self._device)

    def batch(self, samples: np.ndarray, views: np.ndarray) -> dict[str, Tensor]:
        return {
            tap: _from_rows(self._rows(tap, samples, views), like)
            for tap, like in self._like.items()
        }

    def _rows(self, tap: str, samples: np.ndarray, views: np.ndarray) -> Tensor:
        if tap in self._resident:
            places = torch.from_numpy(self._view_starts[views] + samples)
            return self._resident[tap].index_select(0, upload(places, self._device))
        stored = self._stored[tap]
        rows = [stored[view].take(sample) for sample, view in zip(samples, views, strict=True)]
        return upload(torch.from_numpy(np.stack(rows)), self._device)

"""Batched augmentation on the device.

A view of a photo is a pure function of the photo, the seed and the view's number, whatever batch
it is in. That is what lets a view's features be cached. View 0 is the photo as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..devices import upload


@dataclass(frozen=True)
class Augmentation:
    mirror: bool = False
    upside_down: bool = False
    quarter_turns: bool = False
    degrees: float = 0
    # Above 1 magnifies, at a random place that stays inside the photo.
    zoom: tuple[float, float] = (1, 1)
    brightness: float = 0
    hue_degrees: float = 0
    # A plug-in's last step. It gets the images, and `[batch, 8]` random numbers in [-1, 1].
    extra: Callable[[Tensor, Tensor], Tensor] | None = None


NONE = Augmentation()
FLIP = Augmentation(mirror=True)
ZOOM = Augmentation(mirror=True, zoom=(1, 1.4), brightness=0.1)
ROTATE = Augmentation(mirror=True, degrees=30)
MILD = Augmentation(mirror=True, upside_down=True, degrees=15, zoom=(1.1, 1.2), brightness=0.2)
STRONG = Augmentation(
    mirror=True,
    upside_down=True,
    quarter_turns=True,
    degrees=45,
    zoom=(0.8, 1.2),
    brightness=0.2,
    hue_degrees=10,
)


def augment(
    images: Tensor, how: Augmentation, keys: np.ndarray, views: np.ndarray, seed: int
) -> Tensor:
    """Turn `[batch, 3, side, side]` images in [0, 1] into the given views of themselves."""
    if how == NONE or not views.any():
        return images
    draws = np.stack(
        [
            np.random.default_rng([seed, int(key), int(view)]).uniform(-1, 1, 17)
            for key, view in zip(keys, views, strict=True)
        ]
    )

    def tensor(array: np.ndarray) -> Tensor:
        return upload(torch.from_numpy(array.astype(np.float32)), images.device)

    grid = F.affine_grid(tensor(_geometry(how, draws[:, :7])), list(images.shape), False)
    changed = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    if how.brightness or how.hue_degrees:
        colour = tensor(_colour(how, draws[:, 7:9]))
        changed = torch.bmm(colour, changed.flatten(2)).view_as(changed).clamp_(0, 1)
    if how.extra:
        changed = how.extra(changed, tensor(draws[:, 9:]))
    if views.all():
        return changed
    return torch.where(tensor(views)[:, None, None, None] > 0, changed, images)


def _geometry(how: Augmentation, draws: np.ndarray) -> np.ndarray:
    """`[batch, 2, 3]` matrices that map each output pixel to its place in the input."""
    mirror, upside_down, quarter, turn, zoom, right, down = draws.T
    angle = np.radians(how.degrees * turn + how.quarter_turns * 90 * np.floor(2 * quarter))
    reach = 1 / np.interp(zoom, (-1, 1), how.zoom)
    x = np.where(how.mirror & (mirror < 0), -reach, reach)
    y = np.where(how.upside_down & (upside_down < 0), -reach, reach)
    slack = np.maximum(0, 1 - reach)
    cos, sin = np.cos(angle), np.sin(angle)
    rows = [[cos * x, -sin * y, slack * right], [sin * x, cos * y, slack * down]]
    return np.array(rows).transpose(2, 0, 1)


def _colour(how: Augmentation, draws: np.ndarray) -> np.ndarray:
    """`[batch, 3, 3]` matrices that scale RGB and turn it about the grey axis."""
    brightness, hue = draws.T[:, :, None, None]
    angle = np.radians(how.hue_degrees * hue)
    cross = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
    turn = np.cos(angle) * np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) / 3
    return (1 + how.brightness * brightness) * turn

"""Grad-CAM pictures: the photo, its heat map, and the one laid over the other."""

import io
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice
from posixpath import basename, splitext
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from PIL import Image

from ...cluster import storage
from ...spaces.errors import InputError
from ...trainables.data.decoding import UnreadableImage, upright
from ...trainables.devices import default_device
from ...trainables.inference.gradcam import grad_cam
from ...trainables.inference.predictor import Predictor, Square
from ...trainables.inference.streaming import Decoded, decode_squares, stacked
from .bundle import Location, Plugins, find
from .loading import build
from .photos import Images, Photo, Progress, list_photos

PICTURES = ("image", "heat", "overlay")
_BATCH = 4
# The share of the overlay that is colour, where the heat is highest.
_OPACITY = 0.6


@dataclass(frozen=True)
class Explanation:
    path: str | None
    # The predicted class, which is the one explained.
    label: str | None = None
    confidence: float | None = None
    # The heat at each pixel of the pictures, from 0 to 1.
    values: np.ndarray | None = None
    image: Image.Image | None = None
    heat: Image.Image | None = None
    overlay: Image.Image | None = None
    error: str | None = None


def explanations(
    source: Location,
    photos: Images,
    *,
    model: str | None = None,
    plugins: Plugins = (),
    side: int = 224,
    progress: Progress | None = None,
    **reading: Any,
) -> Iterator[Explanation]:
    """One per photo, in order. The pictures show the whole photo, with a longer side of `side`."""
    if not 16 <= side <= 4096:
        raise InputError(f"--size: {side} is outside [16, 4096]")
    stored = find(source, model, plugins)
    listed = list_photos(photos, **reading)
    predictor = build(stored, default_device())
    waiting, done = iter(listed.items), 0
    while batch := list(islice(waiting, _BATCH)):
        yield from _explain(predictor, stored.contents.classes, batch, side)
        done += len(batch)
        if progress:
            progress(done, listed.count)


def explain(
    source: Location,
    photos: Images,
    to: Location | None = None,
    *,
    model: str | None = None,
    plugins: Plugins = (),
    side: int = 448,
    progress: Progress | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """A row per photo: `path`, `label`, `confidence`, `image`, `heat`, `overlay` and `error`.

    The three pictures are PIL images or, with `to`, the paths of PNG files in that folder.
    No file there is ever replaced: a name that is taken gets a number.
    """
    folder = None if to is None else storage.Folder.at(os.fspath(to))
    if folder and storage.is_file(folder.root):
        raise InputError(f'--to: "{to}" is a file; name a folder')
    namer = _Namer(folder.names() if folder else [])
    rows = []
    for each in explanations(
        source, photos, model=model, plugins=plugins, side=side, progress=progress, **reading
    ):
        pictures = {kind: getattr(each, kind) for kind in PICTURES}
        if folder and each.error is None:
            for kind, name in namer.names(each.path).items():
                pictures[kind].save(buffer := io.BytesIO(), "PNG", compress_level=1)
                folder.write(name, buffer.getvalue())
                pictures[kind] = folder.path(name)
        rows.append((each.path, each.label, each.confidence, *pictures.values(), each.error))
    table = pd.DataFrame(rows, columns=["path", "label", "confidence", *PICTURES, "error"])
    texts = dict.fromkeys(["path", "label", "error"], "string")
    return table.astype({**texts, "confidence": "float32"})


class _Namer:
    """Photos in different folders often share a name, and some disks ignore letter case."""

    def __init__(self, taken: list[str]) -> None:
        self._taken = {name.casefold() for name in taken}
        self._numbers: dict[str, Iterator[int]] = {}

    def names(self, path: str | None) -> dict[str, str]:
        stem = splitext(basename(path or ""))[0].lstrip(".")
        # A file's name can have at most 255 bytes.
        stem = stem.encode()[:200].decode(errors="ignore") or "photo"
        while True:
            number = next(self._numbers.setdefault(stem.casefold(), count(1)))
            numbered = stem if number == 1 else f"{stem}-{number}"
            names = {kind: f"{numbered}.{kind}.png" for kind in PICTURES}
            if self._taken.isdisjoint(folded := [name.casefold() for name in names.values()]):
                self._taken.update(folded)
                return names


def _explain(
    predictor: Predictor, classes: list[str], photos: list[Photo], side: int
) -> list[Explanation]:
    found: dict[int, Explanation] = {}
    images: dict[int, Image.Image] = {}
    decoded: list[Decoded] = []
    for place, photo in enumerate(photos):
        try:
            content = photo.fetch()
            whole = upright(content, side)
            decoded.append(decode_squares(content, predictor.squares))
            size = [max(1, round(side * length / max(whole.size))) for length in whole.size]
            images[place] = whole.resize((size[0], size[1]), Image.Resampling.BICUBIC)
        except UnreadableImage as error:
            found[place] = Explanation(photo.name, error=str(error))
    if decoded:
        probabilities, heats = grad_cam(predictor, stacked(decoded))
        for row, (place, image) in enumerate(images.items()):
            values = _on_photo({square: heat[row] for square, heat in heats.items()}, image.size)
            heat = Image.fromarray(colormaps["turbo"](values, bytes=True)[:, :, :3])
            # Cold parts keep the photo's own colours, which are what a reader has to judge.
            opacity = Image.fromarray((255 * _OPACITY * values).astype(np.uint8))
            overlay = Image.composite(heat, image, opacity)
            label, confidence = classes[probabilities[row].argmax()], probabilities[row].max()
            found[place] = Explanation(
                photos[place].name, label, float(confidence), values, image, heat, overlay
            )
    return [found[place] for place in range(len(photos))]


def _on_photo(heats: Mapping[Square, np.ndarray], size: tuple[int, int]) -> np.ndarray:
    """Lay each square's heat where its crop took it from. What no crop shows stays cold."""
    width, height = size
    total = np.zeros((height, width), np.float32)
    for square, heat in heats.items():
        # The part of the photo's plane that the square covers.
        wide, high = {"squash": size, "center": [min(size)] * 2, "pad": [max(size)] * 2}[
            square.crop
        ]
        layer = Image.new("F", size)
        scaled = Image.fromarray(heat).resize((wide, high), Image.Resampling.BILINEAR)
        layer.paste(scaled, ((width - wide) // 2, (height - high) // 2))
        total += np.asarray(layer)
    return total / total.max() if total.max() > 0 else total

"""The one decoder, for training and for prediction: from a file to a square of RGB bytes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pi_heif import register_heif_opener
from PIL import Image, ImageOps, UnidentifiedImageError

from ...spaces.choices import CROPS

register_heif_opener()

_FILTER = Image.Resampling.BICUBIC


class UnreadableImage(Exception):
    """The message is the reason."""


def center(image: Image.Image, side: int) -> Image.Image:
    return ImageOps.fit(image, (side, side), _FILTER)


def squash(image: Image.Image, side: int) -> Image.Image:
    return image.resize((side, side), _FILTER)


def pad(image: Image.Image, side: int) -> Image.Image:
    return ImageOps.pad(image, (side, side), _FILTER, color=(128, 128, 128))


def decode(path: str | Path, side: int, crops: Sequence[str]) -> list[np.ndarray]:
    """Decode once, and give a `[side, side, 3]` array for each crop."""
    try:
        with Image.open(path) as image:
            # A JPEG decodes straight to the smallest of 1/2, 1/4 or 1/8 that is large enough.
            image.draft("RGB", (side, side))
            ImageOps.exif_transpose(image, in_place=True)
            rgb = _to_rgb(image)
            return [np.asarray(CROPS.load(crop)(rgb, side)) for crop in crops]
    except UnidentifiedImageError:
        raise UnreadableImage("not an image") from None
    except OSError as error:
        raise UnreadableImage(error.strerror or str(error)) from None
    except (ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError) as error:
        raise UnreadableImage(str(error)) from None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips at 255, which would turn most of the image white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("32-bit pixels have no known range; save with 8 or 16 bits")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")

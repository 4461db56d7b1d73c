"""The one decoder, for training and for prediction: from a file to a square of RGB bytes."""

import io
from collections.abc import Callable, Sequence

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ...spaces.choices import CROPS

register_heif_opener()

Read = Callable[[str], bytes]
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_FILTER = Image.Resampling.BICUBIC


class UnreadableImage(Exception):
    """The message is the reason."""


def center(image: Image.Image, side: int) -> Image.Image:
    return ImageOps.fit(image, (side, side), _FILTER)


def squash(image: Image.Image, side: int) -> Image.Image:
    return image.resize((side, side), _FILTER)


def pad(image: Image.Image, side: int) -> Image.Image:
    return ImageOps.pad(image, (side, side), _FILTER, color=(128, 128, 128))


def load(read: Read, path: str) -> bytes:
    try:
        return read(path)
    except FileNotFoundError:
        raise UnreadableImage("no such file") from None
    except (IsADirectoryError, NotADirectoryError, PermissionError, ValueError) as error:
        raise UnreadableImage(getattr(error, "strerror", None) or str(error)) from None


def decode(content: bytes, side: int, crops: Sequence[str]) -> list[np.ndarray]:
    """Decode once, and give a `[side, side, 3]` array for each crop."""
    try:
        with Image.open(io.BytesIO(content)) as image:
            # A JPEG decodes straight to the smallest of 1/2, 1/4 or 1/8 that is large enough.
            image.draft("RGB", (side, side))
            image.load()
            rgb = _to_rgb(image)
            # `ImageOps.exif_transpose` rewrites all the tags, and fails on any that is malformed.
            if (turn := _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))) is not None:
                rgb = rgb.transpose(turn)
            return [np.asarray(CROPS.load(crop)(rgb, side)) for crop in crops]
    except UnidentifiedImageError:
        raise UnreadableImage("not an image") from None
    except Exception as error:  # a damaged file can make a decoder fail in any way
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

"""The one decoder, for training and for prediction: from a file to a square of RGB bytes."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ...spaces.choices import CROPS

MAX_PIXELS = 250_000_000
# Pillow knows more, and would hand some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "HEIF")

register_heif_opener()
# Pillow's own guard warns of a phone's 108 megapixels, and refuses its 200.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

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


def decode(photo: bytes | Image.Image, side: int, crops: Sequence[str]) -> list[np.ndarray]:
    """Decode once, and give a `[side, side, 3]` array for each crop."""
    return squares(upright(photo, side), side, crops)


def squares(image: Image.Image, side: int, crops: Sequence[str]) -> list[np.ndarray]:
    with _failing_plainly():
        return [np.asarray(CROPS.load(crop)(image, side)) for crop in crops]


def upright(photo: bytes | Image.Image, side: int) -> Image.Image:
    """The whole photo in RGB, no smaller than needed for `side`. A given image is left as it is."""
    if isinstance(photo, bytes):
        return drafts(photo, [side])[0][0]
    with _failing_plainly():
        return _upright(photo)[0]


def drafts(content: bytes, sides: Sequence[int]) -> tuple[list[Image.Image], tuple[int, int]]:
    """The upright photo for each side, decoded once where they agree, and its size in full."""
    decoded: dict[tuple[int, int], Image.Image] = {}
    found = {}
    with _failing_plainly():
        for side in dict.fromkeys(sides):
            image = Image.open(io.BytesIO(content), formats=_FORMATS)
            width, height = image.size
            if width * height > MAX_PIXELS:
                raise Image.DecompressionBombError
            # A JPEG decodes straight to the smallest of 1/2, 1/4 or 1/8 that is large enough.
            image.draft("RGB", (side, side))
            if (size := image.size) not in decoded:
                decoded[size], is_sideways = _upright(image)
            found[side] = decoded[size]
    return [found[side] for side in sides], (height, width) if is_sideways else (width, height)


@contextmanager
def _failing_plainly() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise UnreadableImage("not an image") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(f"it has more than {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # a damaged file can make a decoder fail in any way
        raise UnreadableImage(str(error) or type(error).__name__) from None


def _upright(image: Image.Image) -> tuple[Image.Image, bool]:
    """Also says whether width and height changed places."""
    image.load()
    rgb = _to_rgb(image)
    # `ImageOps.exif_transpose` rewrites all the tags, and fails on any that is malformed.
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    turned = rgb if turn is None else rgb.transpose(turn)
    return turned, turned.size != rgb.size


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

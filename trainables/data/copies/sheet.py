"""A contact sheet: suspect pairs side by side, for a person to judge."""

import io
import math
import unicodedata
from collections.abc import Mapping, Sequence
from posixpath import basename
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps

from ..decoding import Read, UnreadableImage, load, upright

_PHOTO, _GAP, _LINE, _COLUMNS = 176, 6, 16, 3
_WIDTH, _HEIGHT = 2 * _PHOTO + 5 * _GAP, _PHOTO + 3 * _LINE + 5 * _GAP
_TITLES = {
    "conflict": ("Different labels", "#b3261e"),
    "leak": ("In two splits", "#a15c00"),
    "copy": ("Copies", "#30506e"),
}


def contact_sheet(pairs: Sequence[Mapping[str, Any]], read: Read) -> bytes:
    """A PNG file. Pairs are numbered as in the summary."""
    size = min(len(pairs), _COLUMNS) * _WIDTH, math.ceil(len(pairs) / _COLUMNS) * _HEIGHT
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)

    def write(x: int, y: int, text: str, colour: str, width: int = _PHOTO) -> None:
        # Pillow's own font has no accents.
        letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
        text = "".join(c if " " <= c <= "~" else "?" for c in letters)[-80:]
        while draw.textlength(text, font) > width:
            text = "..." + text[4:]
        draw.text((x, y), text, colour, font)

    for number, pair in enumerate(pairs):
        row, column = divmod(number, _COLUMNS)
        left, top = column * _WIDTH + 2 * _GAP, row * _HEIGHT + 2 * _GAP
        title, colour = _TITLES[pair["kind"]]
        heading = f"{number + 1}. {title}, similarity {pair['similarity']:.2f}"
        write(left, top, heading, colour, 2 * _PHOTO)
        for side, path in enumerate(pair["paths"]):
            x, y = left + side * (_PHOTO + _GAP), top + _LINE + 2
            try:
                photo = upright(load(read, path), _PHOTO)
                sheet.paste(ImageOps.pad(photo, (_PHOTO, _PHOTO), color="#eeeeee"), (x, y))
            except UnreadableImage as error:
                write(x, y, str(error), "gray")
            label, split = pair["labels"][side], pair["splits"][side]
            write(x, y + _PHOTO + 2, f"{label} ({split})" if split else label, "black")
            write(x, y + _PHOTO + 2 + _LINE, basename(path), "gray")
    file = io.BytesIO()
    sheet.save(file, "PNG", compress_level=1)
    return file.getvalue()

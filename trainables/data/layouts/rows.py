"""What every layout gives: a row per file. And how files are reached."""

import re
import unicodedata
from posixpath import splitext
from typing import NamedTuple, Protocol

from ....spaces.errors import InputError

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".heic", ".heif"),
}
SPLITS = ["train", "val", "test"]
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
MAX_ROWS = 5_000_000


class Files(Protocol):
    """How files are reached, by absolute path or by URI."""

    def locate(self, location: str) -> str: ...
    def is_file(self, location: str) -> bool: ...
    def is_folder(self, location: str) -> bool: ...
    def size(self, location: str) -> int: ...
    def read(self, location: str) -> bytes: ...
    def names(self, location: str) -> list[str]: ...
    def walk(self, location: str) -> list[str]: ...


class Row(NamedTuple):
    """All is text, empty where not given."""

    path: str
    label: str
    group: str = ""
    source: str = ""
    split: str = ""
    # Its place in a table.
    where: str = ""
    # Why it cannot be used, if that is known without opening it.
    reason: str = ""


def split_of(name: str) -> str:
    """The split that a folder or table is named after, also as `training_set` or `test_images`."""
    return SPLIT_NAMES.get(re.sub(r"[ _-]?(set|data|images|imgs)$", "", name.lower()), "")


def is_image(name: str) -> bool:
    return splitext(name)[1].lower() in IMAGE_SUFFIXES


def as_text(path: str) -> str:
    """A file's name may hold bytes that are no text, which no table can store."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def composed(text: str) -> str:
    """macOS writes an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)


def limit_rows(where: str, count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{where}: more than {MAX_ROWS:,} rows or files; give a part of them")

"""List the labelled files in class folders or in a table, without opening any image."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from posixpath import basename, dirname, expanduser, join, normpath, splitext
from typing import Protocol

import pandas as pd

from ...spaces.errors import InputError

IMAGE_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".heic",
    ".heif",
}
COLUMNS = ["path", "label", "group", "source", "split"]
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
HEADER_SEARCH_LINES = 20


class Files(Protocol):
    """How files are reached, by absolute path or by URI."""

    def is_file(self, location: str) -> bool: ...
    def is_folder(self, location: str) -> bool: ...
    def read(self, location: str) -> bytes: ...
    def walk(self, location: str) -> list[str]: ...


def list_data(data: str, files: Files) -> pd.DataFrame:
    """One row per file: `COLUMNS` as text, empty where not given.

    `where` is its place in a table, and `reason` says why it cannot be used, if that is known.
    """
    if files.is_folder(data):
        rows = list(_folder_rows(data, find_images(data, files)))
    elif files.is_file(data):
        rows = list(_table_rows(data, files.read(data)))
    else:
        raise InputError(f'no folder or table "{data}"')
    if not rows:
        raise InputError(
            f"{data}: no labelled images; give a folder with one subfolder per class, "
            "or a CSV with the columns path and label"
        )
    listed = pd.DataFrame([dict.fromkeys([*COLUMNS, "where", "reason"], "") | row for row in rows])
    for column in ("label", "group", "source"):
        listed[column] = [unicodedata.normalize("NFC", text.strip()) for text in listed[column]]
    return listed


def as_text(path: str) -> str:
    """A file's name may hold bytes that are no text, which no table can store."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def find_images(folder: str, files: Files) -> list[str]:
    """Every image below a folder, relative to it."""
    return [name for name in files.walk(folder) if splitext(name)[1].lower() in IMAGE_SUFFIXES]


def _subfolders(images: list[str]) -> dict[str, list[str]]:
    below: dict[str, list[str]] = {}
    for image in images:
        folder, slash, rest = image.partition("/")
        if slash:
            below.setdefault(folder, []).append(rest)
    return below


def _folder_rows(root: str, images: list[str]) -> Iterator[dict[str, str]]:
    folders = _subfolders(images)
    splits = [name for name in folders if name.lower() in SPLIT_NAMES]
    # Beside `invalid`, a folder of images that is called `valid` is a class.
    if len(splits) < len(folders) and not any(_subfolders(folders[name]) for name in splits):
        splits = []
    if splits and len(splits) < len(folders):
        other = next(name for name in folders if name not in splits)
        raise InputError(
            f'{root}: "{splits[0]}" looks like a split and "{other}" like a class; '
            "keep only split folders or only class folders here, or list the files in a CSV"
        )
    for name, inside in folders.items():
        folder = f"{root}/{name}"
        if splits:
            if not (classes := _subfolders(inside)):
                raise InputError(f"{folder}: its images have no labels; put them in class folders")
            for label, members in classes.items():
                yield from _class_rows(f"{folder}/{label}", members, SPLIT_NAMES[name.lower()])
        elif len(folders) == 1 and _subfolders(inside):
            yield from _folder_rows(folder, inside)
        else:
            yield from _class_rows(folder, inside, "")


def _class_rows(folder: str, images: list[str], split: str) -> Iterator[dict[str, str]]:
    for image in images:
        path = f"{folder}/{image}"
        reason = "" if as_text(path) == path else "its name is not UTF-8; rename it"
        label = as_text(basename(folder))
        yield {"path": as_text(path), "label": label, "split": split, "reason": reason}


def _table_rows(table: str, content: bytes) -> Iterator[dict[str, str]]:
    try:
        lines = io.StringIO(content.decode("utf-8-sig"), newline=None).readlines()
    except UnicodeDecodeError:
        raise InputError(f'{table}: not UTF-8 text; save the table as "CSV UTF-8"') from None
    skipped, delimiter, header = _find_header(table, lines)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells) and [cell.lower() for cell in cells] != header:
                yield _row(table, f"{table} row {skipped + reader.line_num}", header, cells)
    except csv.Error as error:
        raise InputError(f"{table} row {skipped + reader.line_num}: {error}") from None


def _find_header(table: str, lines: list[str]) -> tuple[int, str, list[str]]:
    """Spreadsheets put titles above the header, and part cells by commas, semicolons or tabs."""
    for number, line in enumerate(lines[:HEADER_SEARCH_LINES], start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            header = [cell.strip().lower() for cell in cells]
            if "path" in header and "label" in header:
                if twice := [name for name in COLUMNS if header.count(name) > 1]:
                    raise InputError(f'{table} row {number}: two columns are named "{twice[0]}"')
                return number, delimiter, header
    first = lines[0].strip()[:80] if lines else ""
    raise InputError(f'{table}: no header with the columns path and label; it starts "{first}"')


def _row(table: str, where: str, header: list[str], cells: list[str]) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise InputError(
            f"{where}: {len(cells)} cells under {len(header)} columns; "
            "put quotes around a cell that holds the separator"
        )
    row = {name: cell for name, cell in zip(header, cells, strict=False) if name in COLUMNS}
    if any("\n" in cell for cell in row.values()):
        raise InputError(f"{where}: a cell runs over several lines; look for an unclosed quote")
    for name, cell in row.items():
        if re.search(r"[\x00-\x1f]", cell):
            raise InputError(f"{where}: the {name} holds a control character: {cell!r}")
    for required in ("path", "label"):
        if not row.get(required):
            raise InputError(f"{where}: the {required} is empty")
    split = row.get("split", "")
    if split and split.lower() not in SPLIT_NAMES:
        raise InputError(f'{where}: split "{split}" is not one of train, val, test')
    path = _beside(table, row["path"].replace("\\", "/"))
    return row | {"path": path, "split": SPLIT_NAMES.get(split.lower(), ""), "where": where}


def _beside(table: str, path: str) -> str:
    """Where a table's path leads, on a disk or in a bucket."""
    if "://" in path:
        return path
    scheme, separator, rest = table.rpartition("://")
    return scheme + separator + normpath(join(dirname(rest), expanduser(path)))

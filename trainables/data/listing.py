"""List the labelled files in class folders or in a table, without opening any image."""

import csv
import io
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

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


def list_data(data: Path) -> pd.DataFrame:
    """One row per file: `COLUMNS` as text, empty where not given, and `where` it was listed."""
    if data.is_dir():
        rows = list(_folder_rows(data))
    elif data.is_file():
        rows = list(_table_rows(data))
    else:
        raise InputError(f'no folder or table "{data}"')
    if not rows:
        raise InputError(
            f"{data}: no labelled images; give a folder with one subfolder per class, "
            "or a CSV with the columns path and label"
        )
    listed = pd.DataFrame([dict.fromkeys(COLUMNS, "") | row for row in rows])
    for column in ("label", "group", "source"):
        listed[column] = [unicodedata.normalize("NFC", text.strip()) for text in listed[column]]
    return listed


def find_images(folder: Path) -> Iterator[Path]:
    """Every image below a folder, in order of name."""
    for entry in _visible(folder):
        if not entry.is_dir():
            if entry.suffix.lower() in IMAGE_SUFFIXES:
                yield entry
        elif not (entry.is_symlink() and folder.resolve().is_relative_to(entry.resolve())):
            yield from find_images(entry)


def _visible(folder: Path) -> list[Path]:
    names = (name for name in os.listdir(folder) if not name.startswith((".", "__MACOSX")))
    return [folder / name for name in sorted(names)]


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if entry.is_dir() and any(find_images(entry))]


def _folder_rows(root: Path) -> Iterator[dict[str, str]]:
    folders = _subfolders(root)
    splits = [folder for folder in folders if folder.name.lower() in SPLIT_NAMES]
    if splits and len(splits) < len(folders):
        other = next(folder for folder in folders if folder not in splits)
        raise InputError(
            f'{root}: "{splits[0].name}" looks like a split and "{other.name}" like a class; '
            "keep only split folders or only class folders here, or list the files in a CSV"
        )
    if splits:
        for folder in splits:
            rows = list(_class_rows(folder, SPLIT_NAMES[folder.name.lower()]))
            if not rows:
                raise InputError(f"{folder}: its images have no labels; put them in class folders")
            yield from rows
    elif len(folders) == 1 and _subfolders(folders[0]):
        yield from _folder_rows(folders[0])
    else:
        yield from _class_rows(root, "")


def _class_rows(parent: Path, split: str) -> Iterator[dict[str, str]]:
    for folder in _subfolders(parent):
        for image in find_images(folder):
            path = os.path.abspath(image)
            yield {"path": path, "label": folder.name, "split": split, "where": str(image)}


def _table_rows(table: Path) -> Iterator[dict[str, str]]:
    try:
        lines = io.StringIO(table.read_text(encoding="utf-8-sig")).readlines()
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


def _find_header(table: Path, lines: list[str]) -> tuple[int, str, list[str]]:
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


def _row(table: Path, where: str, header: list[str], cells: list[str]) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise InputError(
            f"{where}: {len(cells)} cells under {len(header)} columns; "
            "put quotes around a cell that holds the separator"
        )
    row = {name: cell for name, cell in zip(header, cells, strict=False) if name in COLUMNS}
    if any("\n" in cell for cell in row.values()):
        raise InputError(f"{where}: a cell runs over several lines; look for an unclosed quote")
    for required in ("path", "label"):
        if not row.get(required):
            raise InputError(f"{where}: the {required} is empty")
    split = row.get("split", "")
    if split and split.lower() not in SPLIT_NAMES:
        raise InputError(f'{where}: split "{split}" is not one of train, val, test')
    path = os.path.abspath(table.parent / os.path.expanduser(row["path"].replace("\\", "/")))
    return row | {"path": path, "split": SPLIT_NAMES.get(split.lower(), ""), "where": where}

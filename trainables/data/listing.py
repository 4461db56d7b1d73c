"""List the labelled files of one or several sources, without opening any image."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import basename, splitext

from ...spaces.errors import InputError
from .layouts.folders import folder_rows, outside_runs
from .layouts.rows import Files, Row, as_text, composed, is_image, limit_rows, split_of
from .layouts.tables import table_rows
from .options import DataOptions, flag

MAX_CLASSES = 25_000


@dataclass(frozen=True)
class Listing:
    # The sources, for messages.
    name: str
    rows: list[Row]
    notes: list[str]


def list_data(sources: Sequence[str], options: DataOptions, files: Files) -> Listing:
    if not sources:
        raise InputError("no DATA; give class folders or a table")
    if twice := [source for source, count in Counter(sources).items() if count > 1]:
        raise InputError(f'"{twice[0]}" is given twice')
    for option in ("path_column", "label_column", "group_column", "images"):
        if getattr(options, option) and all(map(files.is_folder, sources)):
            cure = "; --group-by finds groups in file names" * (option == "group_column")
            raise InputError(f'{flag(option)} is for a table, and "{sources[0]}" is a folder{cure}')
    names = _source_names(sources, files) if len(sources) > 1 else [""]
    # As in `train.csv test.csv`.
    are_splits = all(map(split_of, names))
    rows, notes = [], []
    for source, name in zip(sources, names, strict=True):
        found, remarks = _list_source(source, options, files)
        split, name = (split_of(name), "") if are_splits else ("", name)
        rows += [
            Row(path, composed(label), composed(group), composed(own or name), side or split, *rest)
            for path, label, group, own, side, *rest in found
        ]
        notes += remarks
        limit_rows(source, len(rows))
    rows, merged = _merge_spellings(", ".join(sources), rows)
    return Listing(", ".join(sources), rows, notes + merged)


def find_images(folder: str, files: Files) -> list[str]:
    """Every image below a folder, relative to it."""
    return [name for name in outside_runs(files.walk(folder)) if is_image(name)]


def _list_source(source: str, options: DataOptions, files: Files) -> tuple[list[Row], list[str]]:
    if files.is_folder(source):
        rows, notes = folder_rows(source, files)
    elif files.is_file(source):
        rows, notes = table_rows(source, files, options)
    else:
        raise InputError(f'no folder or table "{source}"')
    if not rows:
        raise InputError(
            f"{source}: no labelled images; give a folder with one subfolder per class, "
            "or a table with the columns path and label"
        )
    return rows, notes


def _source_names(sources: Sequence[str], files: Files) -> list[str]:
    """Each folder's or table's name, with as many folders above it as tell them apart."""
    bare = [each if files.is_folder(each) else splitext(each)[0] for each in sources]
    parts = [
        as_text(each).split("/") for each in (bare if len(set(bare)) == len(bare) else sources)
    ]
    for depth in range(1, max(map(len, parts)) + 1):
        if len(set(names := ["/".join(each[-depth:]) for each in parts])) == len(parts):
            return names
    return [basename(source) for source in sources]


def _merge_spellings(where: str, rows: list[Row]) -> tuple[list[Row], list[str]]:
    """Labels that differ only in case or outer spaces are one class, as most often spelled."""
    counts = Counter(row.label for row in rows)
    spellings: dict[str, list[str]] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings.setdefault(label.strip().casefold(), []).append(label)
    if len(spellings) > MAX_CLASSES:
        raise InputError(
            f"{where}: {len(spellings):,} classes, more than the {MAX_CLASSES:,} allowed; "
            "if the labels are in another column, name it with --label-column"
        )
    renamed: dict[str, str] = {}
    notes = []
    for same in spellings.values():
        name = same[0].strip() or same[0]
        renamed |= {label: name for label in same if label != name}
        if len(same) > 1:
            quoted = ", ".join(f'"{label}"' for label in same)
            notes.append(f'The labels {quoted} are one class, "{name}".')
    return [r._replace(label=renamed[r.label]) if r.label in renamed else r for r in rows], notes

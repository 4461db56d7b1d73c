"""A table of files and their labels."""

import re
from collections.abc import Sequence

from ....spaces.errors import InputError
from ..options import DataOptions
from .cells import Cells, read_cells
from .columns import find_column, listed, plain
from .paths import find_files
from .rows import SPLIT_NAMES, Files, Row

_ONES = {"1", "1.0", "1,0", "1.00", "1,00", "true"}
_ZEROS = {"0", "0.0", "0,0", "0.00", "0,00", "false", ""}
_CONTROL = re.compile(r"[\x00-\x1f]")
_ONE_CLASS = "Podium gives each image one class, and takes no multi-label data"


def table_rows(table: str, files: Files, options: DataOptions) -> list[Row]:
    cells = read_cells(table, files, options)
    places = [f"{table} row {number}" for number in cells.numbers]
    at = {"path": _path_column(table, cells, options)} | {
        role: find_column(table, cells.header, role, options)
        for role in ("label", "group", "source", "split")
    }
    columns = {role: cells.column(column) for role, column in at.items()}
    if at["label"] is None:
        columns["label"] = _unnamed_labels(table, cells, places, set(at.values()))
    # A column such as `set` may mean something else.
    is_named = at["split"] is not None and plain(cells.header[at["split"]]) == "split"
    if not is_named and not any(name.lower() in SPLIT_NAMES for name in columns["split"]):
        columns["split"] = cells.column(None)
    for role, column in columns.items():
        _check_cells(places, role, column)
    _refuse_several_labels(places, columns["path"], columns["label"])
    if at["label"] is not None:
        # With their spaces, so that the listing can say which spellings it made one.
        columns["label"] = [row[at["label"]] for row in cells.rows]
    columns["split"] = _splits(places, columns["split"])
    columns["path"] = find_files(table, columns["path"], files, options)
    return [Row(*values) for values in zip(*columns.values(), places, strict=True)]


def list_paths(table: str, files: Files, options: DataOptions | None = None) -> list[str]:
    """The files of a table that need have no labels, in its order, missing or not."""
    options = options or DataOptions()
    cells = read_cells(table, files, options)
    names = cells.column(_path_column(table, cells, options))
    _check_cells([f"{table} row {number}" for number in cells.numbers], "path", names)
    return find_files(table, names, files, options)


def _path_column(table: str, cells: Cells, options: DataOptions) -> int | None:
    if (at := find_column(table, cells.header, "path", options)) is None:
        raise InputError(
            f"{table}: no header with a column such as path, file or image_id; "
            f"name one of {listed(cells.header)} with --path-column"
        )
    return at


def _unnamed_labels(
    table: str, cells: Cells, places: Sequence[str], taken: set[int | None]
) -> list[str]:
    """The labels are in the only other column, or else in a column of 0 and 1 for each class."""
    others = [at for at, name in enumerate(cells.header) if name and at not in taken]
    if len(others) == 1:
        return cells.column(others[0])
    values = {at: {cell.lower() for cell in cells.column(at)} for at in others}
    classes = [at for at in others if values[at] <= _ONES | _ZEROS and values[at] != {""}]
    if len(classes) < 2:
        raise InputError(
            f"{table}: no column such as label or class, and no one-hot columns; "
            f"name one of {listed(cells.header)} with --label-column"
        )
    marked = [
        [cells.header[at] for at in classes if row[at].strip().lower() in _ONES]
        for row in cells.rows
    ]
    if several := [at for at, names in enumerate(marked) if len(names) > 1]:
        names = " and ".join(f'"{name}"' for name in marked[several[0]])
        raise InputError(f"{places[several[0]]}: it marks {names}{_more(several)}; {_ONE_CLASS}")
    if none := [at for at, names in enumerate(marked) if not names]:
        raise InputError(
            f"{places[none[0]]}: none of {listed([cells.header[at] for at in classes])} "
            f"is 1{_more(none)}; mark one, or delete the row"
        )
    return [names[0] for names in marked]


def _more(rows: Sequence[int]) -> str:
    count = len(rows) - 1
    return f" ({count:,} more row{'s' * (count > 1)} like it)" if count else ""


def _check_cells(places: Sequence[str], role: str, column: list[str]) -> None:
    if role in ("path", "label") and "" in column:
        empty = [at for at, cell in enumerate(column) if not cell]
        raise InputError(
            f"{places[empty[0]]}: the {role} is empty{_more(empty)}; fill it in, or delete the row"
        )
    if _CONTROL.search("".join(column)):
        at, cell = next((at, cell) for at, cell in enumerate(column) if _CONTROL.search(cell))
        if "\n" in cell:
            raise InputError(
                f"{places[at]}: a cell runs over several lines; look for an unclosed quote"
            )
        raise InputError(f"{places[at]}: the {role} holds a control character: {cell!r}")


def _refuse_several_labels(places: Sequence[str], names: list[str], labels: list[str]) -> None:
    known = {label.casefold() for label in set(labels)}

    def is_several(label: str) -> bool:
        if re.fullmatch(r"\[.*,.*\]", label):
            return True
        # A class's name may well hold a space or a comma, but hardly a bar or a semicolon.
        for separator, enough in ((r"\s*[|;]\s*", any), (r"\s*,\s*", all), (r"\s+", all)):
            parts = re.split(separator, label.casefold())
            if len(parts) > 1 and enough(part in known for part in parts):
                return True
        return False

    if lists := set(filter(is_several, set(labels))):
        rows = [at for at, label in enumerate(labels) if label in lists]
        raise InputError(
            f'{places[rows[0]]}: "{labels[rows[0]]}" names several classes{_more(rows)}; '
            f"{_ONE_CLASS}. If it is a class of its own, join its words with _"
        )
    first: dict[str, str] = {}
    for place, name, label in zip(places, names, labels, strict=True):
        if first.setdefault(name, label).casefold() != label.casefold():
            raise InputError(
                f'{place}: "{name}" is listed as "{first[name]}" and as "{label}"; {_ONE_CLASS}'
            )


def _splits(places: Sequence[str], column: list[str]) -> list[str]:
    if odd := [at for at, name in enumerate(column) if name and name.lower() not in SPLIT_NAMES]:
        raise InputError(
            f'{places[odd[0]]}: split "{column[odd[0]]}" is not one of train, val, test{_more(odd)}'
        )
    if any(column) and (blank := [at for at, name in enumerate(column) if not name]):
        raise InputError(
            f"{places[blank[0]]}: the split is empty{_more(blank)}; give every row a split, or none"
        )
    return [SPLIT_NAMES.get(name.lower(), "") for name in column]

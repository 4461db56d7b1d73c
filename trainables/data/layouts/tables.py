"""A table of files and their labels."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from ....spaces.errors import InputError
from ..options import DataOptions
from .cells import Cells, read_cells
from .columns import find_column, listed, plain
from .paths import find_files
from .rows import SPLIT_NAMES, Files, Row

_WORDS = {"true": "1", "false": "0", "": "0"}
_CONTROL = re.compile(r"[\x00-\x1f]")
_ONE_CLASS = "Podium gives each image one class, and takes no multi-label data"


def table_rows(table: str, files: Files, options: DataOptions) -> tuple[list[Row], list[str]]:
    """The rows, and a note on the columns that were taken for something without being named so."""
    cells = read_cells(table, files, options)
    places = [f"{table} row {number}" for number in cells.numbers]
    at, one_hot = _roles(table, cells, options)
    columns = {role: cells.column(column) for role, column in at.items()}
    if one_hot:
        columns["label"] = _marked_labels(cells, places, one_hot)
    for role, column in columns.items():
        _check_cells(places, role, column)
    _refuse_several_labels(places, columns["path"], columns["label"])
    if at["label"] is not None:
        # With their spaces, so that the listing can say which spellings it made one.
        columns["label"] = [row[at["label"]] for row in cells.rows]
    columns["split"] = _splits(places, columns["split"])
    columns["path"] = find_files(table, columns["path"], files, options)
    guesses = [
        f'"{cells.header[column]}" is the {role}'
        for role, column in at.items()
        if column is not None
        and plain(cells.header[column]) != role
        and not getattr(options, f"{role}_column", None)
    ]
    if one_hot:
        marks = listed([cells.header[column] for column in one_hot])
        guesses.append(f"the columns {marks} are the classes (--label-column names another)")
    rows = [Row._make((*values, "")) for values in zip(*columns.values(), places, strict=True)]
    return rows, [f"In {table}, {', '.join(guesses)}."] * bool(guesses)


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


def _roles(
    table: str, cells: Cells, options: DataOptions
) -> tuple[dict[str, int | None], list[int]]:
    """The column of each of a row's fields, and the one-hot columns if no one holds the label."""
    at = {"path": _path_column(table, cells, options)}
    for role in ("label", "group", "source", "split"):
        at[role] = find_column(table, cells.header, role, options)
    # A column such as `set` may mean something else.
    is_named = at["split"] is not None and plain(cells.header[at["split"]]) == "split"
    if not is_named and not any(name.lower() in SPLIT_NAMES for name in cells.column(at["split"])):
        at["split"] = None
    label = at["label"]
    if options.label_column or (label is not None and plain(cells.header[label]) == "label"):
        return at, []

    free = [
        n for n, name in enumerate(cells.header) if name and n not in set(at.values()) - {label}
    ]
    binary = [n for n in free if _is_binary(cells.column(n))]
    # `disease` names the label, unless it is one of the classes, beside `healthy`.
    if len(binary) > 1 and (
        label is None or (label in binary and all(len(m) == 1 for m in _marks(cells, binary)))
    ):
        return at | {"label": None}, binary
    if label is None and len(free) != 1:
        raise InputError(
            f"{table}: no column such as label or class, and no one-hot columns; "
            f"name one of {listed(cells.header)} with --label-column"
        )
    return at | {"label": free[0] if label is None else label}, []


@lru_cache(maxsize=64)
def _bit(cell: str) -> bool | None:
    try:
        number = float(_WORDS.get(cell.strip().lower(), cell).replace(",", "."))
    except ValueError:
        return None
    return bool(number) if number in (0, 1) else None


def _is_binary(column: list[str]) -> bool:
    """A stray cell does not make a column something else: it is refused by name later."""
    counts = Counter(column)
    strays = sum(count for cell, count in counts.items() if _bit(cell) is None)
    return strays <= max(1, len(column) // 100) and len(column) - counts[""] > 2 * strays


def _marks(cells: Cells, classes: Sequence[int]) -> list[list[str]]:
    return [[cells.header[at] for at in classes if _bit(row[at])] for row in cells.rows]


def _marked_labels(cells: Cells, places: Sequence[str], classes: Sequence[int]) -> list[str]:
    for place, row in zip(places, cells.rows, strict=True):
        for at in classes:
            if _bit(row[at]) is None:
                raise InputError(f'{place}: "{row[at]}" under "{cells.header[at]}" is not 0 or 1')
    marked = _marks(cells, classes)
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

    # A class that has a folder of its name is one class, whatever the name is made of.
    pairs = zip(names, labels, strict=True)
    lists = set(filter(is_several, set(labels)))
    if lists := lists and lists - {
        b for a, b in pairs if f"/{b}/".casefold() in f"/{a}".casefold()
    }:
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

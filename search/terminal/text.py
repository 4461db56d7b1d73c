"""Users' text, made safe for a terminal and for a spreadsheet."""

import csv
import re
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# Control characters but the line feed, those that reorder a line, and halves of surrogate pairs.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# A spreadsheet would run such a cell. A signed number is harmless.
_FORMULA = re.compile(r"(?![-+]\d+\.?\d*\Z)(?:[\t\r]|\s*[-+=@])")


def printable(text: object) -> str:
    """Show control characters, such as a file name may hold, where they would otherwise act."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def one_line(text: object) -> str:
    return printable(text).replace("\n", "\\n")


def is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def to_csv(table: "pd.DataFrame") -> str:
    """Text that starts like a formula gets a leading apostrophe. A list is joined by spaces."""
    table = table.copy(deep=False)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            column = table.iloc[:, place]
            table.isetitem(place, [_inert(cell) for cell in column.to_numpy(object)])
    write = partial(table.to_csv, index=False, header=list(map(_inert, table)), lineterminator="\n")
    # Python may leave a carriage return unquoted, and a spreadsheet would start a new row there.
    return str(write(quoting=csv.QUOTE_NONNUMERIC) if "\r" in (text := write()) else text)


def _inert(cell: object) -> object:
    if not isinstance(cell, str) and is_list(cell):
        cell = " ".join(map(str, cell))  # type: ignore[call-overload]
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

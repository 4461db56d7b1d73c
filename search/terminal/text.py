"""Users' text, made safe for a terminal and for a spreadsheet."""

import re

import pandas as pd

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# A spreadsheet would run such a cell. A signed number is harmless.
_FORMULA = re.compile(r"^(?![-+]\d+\.?\d*$)[-+=@\t\r]")


def printable(text: object) -> str:
    """Show control characters, such as a file name may hold, where they would otherwise act."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def to_csv(table: pd.DataFrame) -> str:
    """Text that starts like a formula gets a leading apostrophe."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    text = {name: table[name].map(inert) for name in table if table[name].dtype.kind == "O"}
    return str(table.assign(**text).to_csv(index=False))

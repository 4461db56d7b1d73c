"""A model's scores, as a terminal shows them."""

from typing import TYPE_CHECKING

import pandas as pd

from .alignment import aligned, widest
from .text import one_line

if TYPE_CHECKING:
    from ...trainables.scorecard import Scorecard

# A larger confusion matrix would not fit. It is in the JSON.
MOST_CLASSES = 12


def as_text(table: pd.DataFrame) -> str:
    """Aligned columns: text to the left, and numbers to the right."""
    columns = []
    for name, values in table.items():
        is_number = values.dtype.kind in "fiu"
        form = "{:.3f}".format if values.dtype.kind == "f" else one_line
        cells = [one_line(name), *("" if pd.isna(value) else form(value) for value in values)]
        width = widest(cells)
        columns.append([aligned(cell, width, right=is_number) for cell in cells])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def print_scorecard(card: "Scorecard") -> None:
    print(as_text(card.overall.rename(columns={"low": "95% from", "high": "to"})))
    print(f"\n{as_text(card.per_class)}")
    if len(card.confusion) <= MOST_CLASSES:
        named = card.confusion.reset_index(names="true \\ predicted", allow_duplicates=True)
        print(f"\n{as_text(named)}")

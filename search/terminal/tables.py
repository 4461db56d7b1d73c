"""Results as a terminal shows them."""

import re
import shlex
import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd
from rich.console import Console
from rich.text import Text

from ..results.board import contenders
from ..results.naming import COLUMNS, backbone_of, depth_of, kind_of
from .alignment import aligned, widest
from .text import is_list, one_line, printable

_GAP = 2
# Text is cut to this width at most before columns are left out.
_LEAST_TEXT = 14
_NUMBERS = {
    "cv_log_loss": ("cv\nloss", ".3f"),
    "val_log_loss": ("val\nloss", ".3f"),
    "val_accuracy": ("val\nacc", ".3f"),
    "test_accuracy": ("test\nacc", ".3f"),
    "latency_ms": ("latency\nms", ".1f"),
    "size_mb": ("size\nMB", ".0f"),
    "val_macro_f1": ("val\nF1", ".3f"),
    "test_macro_f1": ("test\nF1", ".3f"),
}
# In a narrow terminal these give way, in this order.
_SPARE = ("test_macro_f1", "val_macro_f1", "size_mb", "depth", "latency_ms", "backbone", "kind")
_MARKS = {
    "*": "recommended",
    "=": "tied with the best",
    ">": "on the front of score and latency",
    "x": "weights dropped, so it cannot be exported",
    "!": "leaky: copies of photos cross its splits, so its scores are too high",
}


def print_table(table: pd.DataFrame, spare: Sequence[int] | None = None) -> list[str]:
    """Print a table that fits the terminal, and give the headings of the columns left out.

    `spare` are the places of the columns that may be left out, in that order; by default all but
    the first, from the right. A pipe gets everything.
    """
    console = Console(force_jupyter=False)
    headings = [printable(name).split("\n") for name in table.columns]
    cells = [[_cell(cell) for cell in column] for _, column in table.items()]
    is_numeric = [_is_numeric(column) for _, column in table.items()]
    widths = {
        place: widest((*heading, *column))
        for place, (heading, column) in enumerate(zip(headings, cells, strict=True))
    }
    if console.is_terminal:
        spare = range(len(widths) - 1, 0, -1) if spare is None else spare
        widths = _fitted(widths, is_numeric, list(spare), console.width)

    def line(texts: Sequence[str]) -> str:
        padded = (aligned(texts[place], widths[place], is_numeric[place]) for place in widths)
        return (" " * _GAP).join(padded).rstrip()

    height = max((len(headings[place]) for place in widths), default=0)
    for row in range(-height, 0):
        texts = [heading[row] if -row <= len(heading) else "" for heading in headings]
        console.print(Text(line(texts), "bold"), soft_wrap=True)
    # Rich's own tables take a second for each thousand rows.
    console.file.writelines(f"{line(row)}\n" for row in zip(*cells, strict=True))
    return [" ".join(heading) for place, heading in enumerate(headings) if place not in widths]


def _cell(cell: object) -> str:
    if is_list(cell):
        return " ".join(map(_cell, cell))  # type: ignore[call-overload]
    if pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return format(cell, ".0f" if 1e4 <= abs(float(cell)) < 1e15 else ".4g")
    return one_line(cell)


def _is_numeric(column: pd.Series) -> bool:
    """Numbers that are already formatted count too."""
    if column.dtype.kind != "O":
        return column.dtype.kind in "iuf"
    return all(
        isinstance(cell, str) and not cell.strip("+-.%,0123456789") for cell in column.dropna()
    )


def _fitted(
    widths: dict[int, int], is_numeric: Sequence[bool], spare: list[int], room: int
) -> dict[int, int]:
    """Cut the widest text, then leave columns out, then cut text further. No number is cut."""

    def capped(most: int) -> dict[int, int]:
        return {p: width if is_numeric[p] else min(width, most) for p, width in widths.items()}

    def fits(most: int) -> bool:
        return sum(capped(most).values()) + _GAP * (len(widths) - 1) <= room

    while spare and not fits(_LEAST_TEXT):
        widths = {place: width for place, width in widths.items() if place != spare[0]}
        spare = spare[1:]
    return capped(next((most for most in range(room, 1, -1) if fits(most)), 1))


def print_leaderboard(board: pd.DataFrame, extra: Sequence[str] = ()) -> None:
    """`extra` names columns to show besides the usual ones."""
    rows, marks = board[COLUMNS].to_dict("records"), _marks(board)
    width = max(map(len, marks), default=0)
    ids = [f"{mark:<{width}} {row['model_id'][:8]}" for mark, row in zip(marks, rows, strict=True)]
    columns = {"model_id": (f"{'':{width}} model", ids)}
    if "run" in board:
        columns["run"] = ("run", _telling_ends(board["run"].tolist()))
    for key, name in (("kind", kind_of), ("backbone", backbone_of), ("depth", depth_of)):
        columns[key] = (key, [name(row) for row in rows])
    # What the rows are ranked by is always shown.
    basis = "cv" if board["cv_log_loss"].notna().any() else "val"
    extra = [*extra, *(f"{basis}_{metric}" for metric in board["metric"].unique())]
    for key in extra:
        if key not in columns and key not in _NUMBERS:
            columns[key] = (re.sub("^(val|cv|test)_", "\\1\n", key), board[key].tolist())
    for key, (heading, form) in _NUMBERS.items():
        if board[key].notna().any():
            columns[key] = (heading, ["" if pd.isna(x) else format(x, form) for x in board[key]])
    keys = list(columns)
    spare = [key for key in dict.fromkeys([*_SPARE, *keys[:0:-1]]) if key in keys]
    spare.sort(key=lambda key: key in extra)
    print_table(pd.DataFrame(dict(columns.values())), [keys.index(key) for key in spare])


def legend(board: pd.DataFrame) -> str:
    """What the marks in these rows mean."""
    used = set("".join(_marks(board)))
    return "\n".join(f"{mark} {meaning}" for mark, meaning in _MARKS.items() if mark in used)


def _marks(board: pd.DataFrame) -> list[str]:
    """Each mark has a place of its own, so that the eye can run down it."""
    is_dropped = (board["status"] == "complete") & ~board["exportable"]
    flags = [board["recommended"], board["tied"], board["on_front"], is_dropped, board["leaky"]]
    places = [
        [mark if is_set else " " for is_set in flag]
        for mark, flag in zip(_MARKS, flags, strict=True)
        if flag.any()
    ]
    return ["".join(row) for row in zip(*places, strict=True)] or [""] * len(board)


def _telling_ends(runs: Sequence[str]) -> list[str]:
    """The folders' own names, where those tell the runs apart."""
    ends = {run: run.rstrip("/").rpartition("/")[2] for run in runs}
    return [ends[run] for run in runs] if len(set(ends.values())) == len(ends) else list(runs)


def print_ending(board: pd.DataFrame, run: str, images: str) -> None:
    """The top rows, the recommended model's test score, and what to type next."""
    ranked = contenders(board).reset_index(drop=True)
    # The best of every kind is shown, however many single models rank above it.
    shown = ranked[(ranked.groupby("kind").cumcount() == 0) | (ranked.index < 5)]
    print()
    print_leaderboard(shown)
    trials = board.loc[board["kind"] == "single", "status"]
    counts = ", ".join(f"{count} {status}" for status, count in trials.value_counts().items())
    best = board[board["recommended"]].iloc[0]
    leaky = "LEAKY: copies of photos cross the splits, so every score is too high.\n"
    page, run = one_line(f"{run.rstrip('/')}/report.html"), one_line(shlex.quote(run))
    sys.stdout.write(
        f"\n{legend(shown)}\n\nTrials: {len(trials)} ({counts}).\n"
        f"Recommended (*): {best['model_id']}, chosen without the test split.\n"
        f"Test accuracy {best['test_accuracy']:.3f} (95% interval "
        f"{best['test_accuracy_low']:.3f} to {best['test_accuracy_high']:.3f}), "
        f"macro-F1 {best['test_macro_f1']:.3f}.\n{leaky if best['leaky'] else ''}"
        f"Report: {page}\n\n"
        f"Next:\n  podium leaderboard {run}\n"
        f"  podium predict {run} {one_line(shlex.quote(images))}\n"
        f"  podium export {run} --to BUNDLE\n"
    )

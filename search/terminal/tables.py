"""Results as a terminal shows them."""

import shlex
from collections.abc import Sequence

import pandas as pd
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .text import printable

_PIPED_WIDTH = 10_000
# Heading and format of each number; those at the end give way first in a narrow terminal.
_NUMBERS = {
    "val_log_loss": ("val\nloss", ".3f"),
    "val_accuracy": ("val\nacc", ".3f"),
    "test_accuracy": ("test\nacc", ".3f"),
    "val_macro_f1": ("val\nF1", ".3f"),
    "test_macro_f1": ("test\nF1", ".3f"),
    "latency_ms": ("latency\nms", ".0f"),
    "size_mb": ("size\nMB", ".0f"),
}


def short_backbones(names: str) -> str:
    parts = names.split("+")
    return parts[0].partition(".")[0] if len(parts) == 1 else f"{len(parts)} backbones"


def _print(columns: Sequence[Column], rows: Sequence[Sequence[str]], least: int) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    widths = [
        2 + max(len(line) for cell in (str(column.header), *cells) for line in cell.split("\n"))
        for column, *cells in zip(columns, *rows, strict=True)
    ]
    count = len(columns)
    while count > least and sum(widths[:count]) - 2 > console.width:
        count -= 1
    table = Table(*columns[:count], box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row[:count]))
    console.print(table)


def print_leaderboard(board: pd.DataFrame, extra: str | None = None) -> None:
    """`extra` names a column to show besides the usual ones."""
    usual = {*_NUMBERS, "model_id", "kind", "backbone", "depth"}
    numbers = ({extra: (extra, "")} if extra and extra not in usual else {}) | _NUMBERS
    columns = [Column("  model", no_wrap=True), *map(Column, ("kind", "backbone", "depth"))]
    columns += [Column(title, justify="right", no_wrap=True) for title, _ in numbers.values()]
    rows = []
    for row in board.to_dict("records"):
        kind = row["kind"] if row["status"] == "complete" else row["status"]
        rows.append(
            [
                f"{'*' if row['recommended'] else ' '} {row['model_id'][:8]}",
                f"{kind} of {len(row['members'])}" if len(row["members"]) else kind,
                short_backbones(row["backbone"]),
                "mixed" if "+" in row["depth"] else row["depth"],
                *(
                    "" if pd.isna(row[key]) else format(row[key], form)
                    for key, (_, form) in numbers.items()
                ),
            ]
        )
    _print(columns, rows, least=7)


def print_predictions(table: pd.DataFrame) -> None:
    rows = [
        [row.path, row.label, f"{row.confidence:.3f}"]
        if pd.isna(row.error)
        else [row.path, f"({row.error})", ""]
        for row in table[["path", "label", "confidence", "error"]].itertuples()
    ]
    columns = [
        Column("path", overflow="fold"),
        Column("label"),
        Column("confidence", justify="right"),
    ]
    _print(columns, rows, least=3)


def print_ending(board: pd.DataFrame, run: str, images: str) -> None:
    """The top rows, the recommended model's test score, and what to type next."""
    contenders = board[(board["status"] == "complete") & (board["kind"] != "member")]
    # The best of every kind is shown, however many single models rank above it.
    shown = (contenders.groupby("kind").cumcount() == 0) | (contenders.index < 5)
    print()
    print_leaderboard(contenders[shown])
    trials = board.loc[board["kind"] == "single", "status"]
    counts = ", ".join(f"{count} {status}" for status, count in trials.value_counts().items())
    best = board[board["recommended"]].iloc[0]
    run = printable(shlex.quote(run))
    print(
        f"\nTrials: {len(trials)} ({counts}).\n"
        f"Recommended (*): {best['model_id']}, chosen on the validation split.\n"
        f"Test accuracy {best['test_accuracy']:.3f} (95% interval "
        f"{best['test_accuracy_low']:.3f} to {best['test_accuracy_high']:.3f}), "
        f"macro-F1 {best['test_macro_f1']:.3f}.\n\n"
        f"Next:\n  podium leaderboard {run}\n"
        f"  podium predict {run} {printable(shlex.quote(images))}"
    )

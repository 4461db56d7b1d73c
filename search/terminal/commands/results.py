"""Commands that read results."""

import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from .... import search
from ..exits import exiting_plainly
from ..text import one_line, printable, to_csv
from .options import Run

if TYPE_CHECKING:
    import pandas as pd

TABLE_ROWS = 20


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


Runs = Annotated[list[str], typer.Argument(metavar="RUN...", help="Sweeps' folders or s3:// URIs.")]
Test = Annotated[bool, typer.Option("--test", help="Show every row's test scores.")]
Formats = Annotated[Format, typer.Option(help="csv and json have every column.")]


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Nearly all that a quick command makes is imports, in which the collector finds nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # or it would walk them all at the exit
        gc.enable()


@exiting_plainly()
@_without_collecting()
def leaderboard(
    runs: Runs,
    where: Annotated[
        str | None, typer.Option(metavar="EXPR", help='SQL, such as "tied and latency_ms < 20".')
    ] = None,
    sort: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Order by this column, best first.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Rows to show. Default: 20 in a table.")
    ] = None,
    test: Test = False,
    format: Formats = Format.table,
) -> None:
    """Show the models of one run or many, ranked without the test split."""
    from ...results.database import names
    from ...runs.columns import SCHEMA
    from ..tables import legend, print_leaderboard

    board = search.leaderboard(runs, where=where, sort=sort, test=test)
    splits = board["split_id"] if "split_id" in board else [""] * len(board)
    top = top or (TABLE_ROWS if format is Format.table else len(board))
    shown = board.groupby(splits, sort=False).head(top) if len(board) else board
    count = len(set(splits))
    if format is not Format.table:
        whole = [field.name for field in SCHEMA if field.type == "int64"]
        _write(shown.astype(dict.fromkeys(whole, "Int64")), format)
    elif len(shown):
        asked = {sort, *(names(where) if where else ())} - {"members", "status"}
        extra = [key for key in board if key in asked and board[key].dtype.kind != "b"]
        for split, block in shown.groupby("split_id", sort=False) if count > 1 else [("", shown)]:
            if split:
                print(f"\nSplit {split}: {', '.join(map(one_line, block['run'].unique()))}")
            print_leaderboard(block, extra)
        _note(f"\n{legend(shown)}".rstrip())
    if format is Format.table:
        _note(f"{len(shown):,} of {len(board):,} {'matching ' if where else ''}models.")
    if count > 1:
        _note(
            f"These runs have {count} different sets of photos or splits. Each is ranked by "
            "itself: scores with another split_id cannot be compared."
        )


@exiting_plainly()
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="A query in DuckDB's dialect.")],
    runs: Runs,
    test: Test = False,
    format: Formats = Format.table,
) -> None:
    """Run SQL over leaderboard, predictions, history, samples and runs."""
    from ..tables import print_table

    with warnings.catch_warnings(record=True) as cautions:
        result = search.query(sql, runs, test=test)
    if format is not Format.table:
        _write(result, format)
    elif left_out := print_table(result):
        _note(f"\n{len(left_out)} more columns do not fit. Select fewer, or add --format csv.")
    for caution in cautions:
        _note(str(caution.message))


@exiting_plainly()
def report(run: Run, test: Test = False) -> None:
    """Write a run's report.html again, with every heat map."""
    print(one_line(search.report(run, test=test)))


def _write(table: "pd.DataFrame", format: Format) -> None:
    if format is Format.json:
        style = {"date_format": "iso", "double_precision": 15, "default_handler": str}
        print(table.to_json(orient="records", indent=1, **style))
    else:
        text = to_csv(table)
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)


def _note(text: str) -> None:
    sys.stdout.flush()
    print(text, file=sys.stderr)


COMMANDS = [leaderboard, query, report]

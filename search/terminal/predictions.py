"""Predictions as a terminal shows them: line by line, under a progress bar."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import pandas as pd
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ...spaces.errors import InputError
from .alignment import aligned, widest
from .text import one_line


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int | None], None]]:
    console = Console(stderr=True)
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        # Lines for the terminal go above the bar. Those for a pipe must stay in the pipe.
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def print_predictions(tables: Iterable[pd.DataFrame], classes: Sequence[str]) -> None:
    """The path comes last, so that the columns line up without waiting for every row."""
    width = widest(map(one_line, ("label", *classes)))

    def line(label: str, confidence: str, path: str) -> str:
        return f"{aligned(one_line(label), width)}  {confidence:>10}  {one_line(path)}"

    print(line("label", "confidence", "path"))
    for table in tables:
        lines = [
            line(row.label, f"{row.confidence:.3f}", row.path)
            if pd.isna(row.error)
            else line("", "", f"{row.path} ({row.error})")
            for row in table[["path", "label", "confidence", "error"]].itertuples()
        ]
        print("\n".join(lines))


def minding_errors(tables: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Passes the rows on, and ends by saying how many files could not be read."""
    total, unread, first = 0, 0, ""
    for table in tables:
        failed = table[table["error"].notna()]
        if len(failed) and not first:
            first = f'"{failed["path"].iloc[0]}": {failed["error"].iloc[0]}'
        total, unread = total + len(table), unread + len(failed)
        yield table
    message = f"{unread:,} of {total:,} files could not be read, such as {first}"
    if unread == total:
        raise InputError(message)
    if unread:
        print(f"{one_line(message)}. Their rows say why.", file=sys.stderr)

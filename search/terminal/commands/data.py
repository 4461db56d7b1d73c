"""The commands about data and caches, and the reading options that other commands share."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from .... import search
from ..exits import exiting_plainly
from .options import Command, also_taking

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...", help="Class folders, or a CSV, TSV or Parquet table; one or several."
    ),
]


def listing_options(
    path_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table's column of files or ids.")
    ] = None,
    label_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table's column of classes.")
    ] = None,
    group_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table's column of groups.")
    ] = None,
    images: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Where a table's images are. Default: its own folder."),
    ] = None,
    group_by: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN",
            help="Files are one group if this regular expression finds the same in their names.",
        ),
    ] = None,
) -> None:
    """The fields of `DataOptions` for a command that does not split the data."""


@also_taking(listing_options)
def reading_options(
    allow_leaks: Annotated[
        bool,
        typer.Option(
            "--allow-leaks", help="Let copies cross splits, to reproduce a paper. Marks the run."
        ),
    ] = False,
    **listing: Any,
) -> None:
    """All the fields of `DataOptions`."""


@exiting_plainly()
@also_taking(reading_options)
def check(
    data: Data,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the split, as in a sweep.")] = 0,
    sheet: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Put the contact sheet here, not in the cache."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with full lists.")] = False,
    **reading: Any,
) -> None:
    """Show what a sweep would see: classes, splits, bad files, copies and leaks."""
    found = search.check(data, seed=seed, sheet=sheet, quiet=False, **reading)
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        from ..findings import describe

        sys.stdout.write(describe(found))


@exiting_plainly()
def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete all that it holds.")] = False,
) -> None:
    """Show this machine's cache of decoded photos, features and weights."""
    sys.stdout.write(search.cache(clear=clear))


COMMANDS: list[Command] = [check, cache]

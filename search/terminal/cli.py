"""The `podium` command: parse, call the Python API, print. Heavy imports wait for their command."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ... import search
from ...spaces.errors import InputError, PodiumError

app = typer.Typer(
    help="Search for the best image classifier or ensemble for your photos.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Run = Annotated[str, typer.Argument(metavar="RUN", help="A sweep's folder.")]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _process_start() -> float:
    """A budget covers the whole command, Python's own start included."""
    import time

    return time.time() - min(time.process_time(), 5)


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        print("Stopped. Finished models are kept; the same command resumes.", file=sys.stderr)
        raise typer.Exit(getattr(interrupt, "exit_code", 130)) from None


@app.command()
@_resumable()
def sweep(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Class folders, or a CSV with path and label.")
    ],
    space: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="What to search: a built-in space or a file.")
    ] = "auto",
    time: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Total time, such as 90s, 5m or 1h30m. Default: 10m, or no limit with --trials.",
        ),
    ] = None,
    trials: Annotated[int | None, typer.Option(metavar="N", help="Total number of trials.")] = None,
    out: Annotated[
        str | None, typer.Option(metavar="RUN", help="The run's folder. Default: results/<data>.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the split and the search.")] = 0,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the space; repeatable."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan and stop.")] = False,
) -> None:
    """Search models and ensembles. The same command again resumes."""
    started = _process_start()
    from .tables import print_ending

    result = search.sweep(
        data,
        space=space,
        time=time,
        trials=trials,
        out=out,
        seed=seed,
        set=overrides or (),
        dry_run=dry_run,
        started=started,
    )
    if dry_run:
        print(result.plan)
    else:
        print_ending(result.leaderboard, str(result.run), "YOUR_PHOTOS/")


@app.command()
def leaderboard(
    run: Run,
    sort: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Order by this column, best first.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Rows to show. Default: 20 in a table.")
    ] = None,
    test: Annotated[bool, typer.Option("--test", help="Show every row's test scores.")] = False,
    format: Annotated[Format, typer.Option(help="csv and json have every column.")] = Format.table,
) -> None:
    """Show a run's models, ranked on the validation split."""
    from .tables import print_leaderboard
    from .text import to_csv

    board = search.leaderboard(run, sort=sort, test=test)
    shown = board.head(top or (20 if format is Format.table else len(board)))
    if format is Format.csv:
        sys.stdout.write(to_csv(shown.assign(members=shown["members"].map(" ".join))))
    elif format is Format.json:
        print(shown.to_json(orient="records", date_format="iso", indent=1))
    else:
        print_leaderboard(shown, extra=sort)
        print(f"\n{len(shown)} of {len(board)} models. * is the recommended one.", file=sys.stderr)


@app.command()
def predict(
    run: Run,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="Files or folders.")],
    model: Annotated[
        str | None, typer.Option(metavar="ID", help="Default: the recommended model.")
    ] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a .csv or .parquet file.")
    ] = None,
) -> None:
    """Label new photos. Piped output is CSV, with a probability per class."""
    from rich.console import Console
    from rich.progress import Progress

    from .tables import print_predictions
    from .text import to_csv

    if to and to.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f'--to: "{to}" must end in .csv or .parquet')
    if to and not to.parent.is_dir():
        raise InputError(f'--to: there is no folder "{to.parent}"')
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Predicting", total=None)
        table = search.predict(
            run,
            images,
            model=model,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    if to and to.suffix.lower() == ".parquet":
        table.to_parquet(to, index=False)
    elif to:
        to.write_text(to_csv(table), encoding="utf-8")
    elif sys.stdout.isatty():
        print_predictions(table)
    else:
        sys.stdout.write(to_csv(table))
    if unread := int(table["error"].notna().sum()):
        message = f"{unread} of {len(table)} files could not be read; their rows say why"
        if unread == len(table):
            raise InputError(message)
        print(f"{message}.", file=sys.stderr)


@app.command()
def spaces(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the built-in spaces, or print one to edit."""
    sys.stdout.write(search.spaces(name))


@app.command()
@_resumable()
def demo(
    out: Annotated[str, typer.Option(metavar="RUN", help="The run's folder.")] = "results/demo",
) -> None:
    """Run a two-minute sweep on scikit-learn's handwritten digits."""
    started = _process_start()
    from ..demonstration import digits_folder
    from .tables import print_ending

    result = search.demo(out, started=started)
    print_ending(result.leaderboard, out, str(digits_folder(out) / "7"))


def main() -> None:
    from ...trainables.allocator import keep_freed_memory

    keep_freed_memory()
    try:
        app()
    except (PodiumError, OSError) as error:
        from .text import printable

        print(f"podium: {printable(error)}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))

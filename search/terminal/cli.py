"""The `podium` command: parse, call the Python API, print. Heavy imports wait for their command."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ... import search
from ...spaces.errors import InputError
from .exits import exiting_plainly

app = typer.Typer(
    help="Search for the best image classifier or ensemble for your photos.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Run = Annotated[str, typer.Argument(metavar="RUN", help="A sweep's folder or s3:// URI.")]
Address = Annotated[
    str | None,
    typer.Option(
        "--address",
        metavar="ADDRESS",
        help="A Ray cluster: auto or HOST:PORT to join it, http://HOST:8265 to submit a job.",
    ),
]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _process_start() -> float:
    """A budget covers the whole command, Python's own start included."""
    import time

    return time.time() - min(time.process_time(), 5)


@app.command()
@exiting_plainly()
def sweep(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="Class folders, or a CSV with path and label.")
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
    address: Address = None,
    max_gpus: Annotated[
        int | None, typer.Option(metavar="N", help="Use at most this many GPUs. Default: all.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Submit the job and return.")] = False,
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
        address=address,
        max_gpus=max_gpus,
        detach=detach,
        dry_run=dry_run,
        started=started,
    )
    if len(result.leaderboard):
        print_ending(result.leaderboard, result.run, "YOUR_PHOTOS/")
    elif result.plan:
        print(result.plan)


@app.command()
@exiting_plainly()
def status(
    run: Run,
    address: Annotated[
        str | None, typer.Option(metavar="URL", help="Ask this cluster about the sweep's job.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Wait until the sweep ends.")] = False,
) -> None:
    """Say whether a sweep is running, finished, interrupted or failed."""
    from .text import printable

    print(printable(search.status(run, address=address, follow=follow)))


@app.command()
@exiting_plainly()
def doctor(
    address: Address = None,
    data: Annotated[
        str | None, typer.Option("--data", metavar="DATA", help="Check that all nodes see this.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="RUN", help="Check that all nodes can write here.")
    ] = None,
) -> None:
    """Check the versions, devices, disk and storage of this machine, or of every node."""
    sys.stdout.write(search.doctor(address, data=data, out=out))


@app.command()
@exiting_plainly()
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
@exiting_plainly()
def predict(
    run: Run,
    images: Annotated[list[str], typer.Argument(metavar="IMAGES...", help="Files or folders.")],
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
@exiting_plainly()
def spaces(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the built-in spaces, or print one to edit."""
    sys.stdout.write(search.spaces(name))


@app.command()
@exiting_plainly()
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
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app()

"""Commands that start and watch a search."""

import sys
import time
from typing import Annotated, Any

import typer

from .... import search
from ..exits import exiting_plainly
from .data import Data, reading_options
from .options import Command, Model, Run, also_taking, limits

Address = Annotated[
    str | None,
    typer.Option(
        "--address",
        metavar="ADDRESS",
        help="A Ray cluster: auto or HOST:PORT to join it, http://HOST:8265 to submit a job.",
    ),
]


def _process_start() -> float:
    """A budget covers the whole command, Python's own start included."""
    return time.time() - min(time.process_time(), 5)


def _sweep_options(
    space: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="What to search: a built-in space or a file.")
    ] = "auto",
    time: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Total time, such as 90s or 1h30m. A sweep without --trials has 10m.",
        ),
    ] = None,
    trials: Annotated[int | None, typer.Option(metavar="N", help="Total number of trials.")] = None,
    out: Annotated[
        str | None, typer.Option(metavar="RUN", help="The run's folder. Default: results/<data>.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the split and the search.")] = 0,
    set: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the space; repeatable."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What to optimise, such as macro_f1. Default: log_loss."),
    ] = None,
    from_run: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="RUN", help="Keep this run's split, and try its best first."
        ),
    ] = None,
    address: Address = None,
    max_gpus: Annotated[
        int | None, typer.Option(metavar="N", help="Use at most this many GPUs. Default: all.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Submit the job and return.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan and stop.")] = False,
) -> None: ...


def _searching(command: Command) -> Command:
    return exiting_plainly()(also_taking(_sweep_options, limits, reading_options)(command))


def _keywords(options: dict[str, Any]) -> dict[str, Any]:
    return options | {"set": options["set"] or (), "started": _process_start()}


@_searching
def sweep(data: Data, **options: Any) -> None:
    """Search models and ensembles. The same command again resumes."""
    options = _keywords(options)
    from ..tables import print_ending

    result = search.sweep(data, **options)
    if len(result.leaderboard):
        print_ending(result.leaderboard, result.run, "YOUR_PHOTOS/")
    elif result.plan:
        print(result.plan)


@_searching
def ablate(
    data: Data,
    seeds: Annotated[int, typer.Option(metavar="N", help="Trainings of each value.")] = 5,
    folds: Annotated[
        int, typer.Option(metavar="K", help="Also cross-validate, over folds of groups.")
    ] = 0,
    factors: Annotated[
        list[str] | None,
        typer.Option(
            "--factor",
            metavar="NAME",
            help="One of the space's ablations, a setting, or A,B to cross two. Default: all.",
        ),
    ] = None,
    **options: Any,
) -> None:
    """Vary one factor at a time, and test the differences."""
    options = _keywords(options)
    _print_study(search.ablate(data, seeds=seeds, folds=folds, factors=factors or (), **options))


@_searching
def lodo(data: Data, **options: Any) -> None:
    """Leave one source out at a time, and measure the drop."""
    options = _keywords(options)
    _print_study(search.lodo(data, **options))


def _print_study(result: Any) -> None:
    from ..scorecards import as_text
    from ..text import printable

    for table in result.tables.values():
        print(printable("\n".join(["", table.title, "", as_text(table.shown), "", *table.notes])))
    where = f"\nAs Parquet, Markdown and LaTeX, with plots: {result.run}/tables/"
    print(printable(where if result.tables else result.plan))


@exiting_plainly()
def status(
    run: Run,
    address: Annotated[
        str | None, typer.Option(metavar="URL", help="Ask this cluster about the sweep's job.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Wait until the sweep ends.")] = False,
) -> None:
    """Say whether a sweep is running, finished, interrupted or failed."""
    from ..text import printable

    print(printable(search.status(run, address=address, follow=follow)))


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


@exiting_plainly()
def spaces(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    from_run: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="Print a model's settings.")
    ] = None,
    model: Model = None,
) -> None:
    """List the built-in spaces, or print one to edit."""
    sys.stdout.write(search.spaces(name, from_run=from_run, model=model))


@exiting_plainly()
def demo(
    out: Annotated[str, typer.Option(metavar="RUN", help="The run's folder.")] = "results/demo",
) -> None:
    """Run a two-minute sweep on scikit-learn's handwritten digits."""
    started = _process_start()
    from ...demonstration import digits_folder
    from ..tables import print_ending

    result = search.demo(out, started=started)
    print_ending(result.leaderboard, out, str(digits_folder(out) / "7"))


COMMANDS = [sweep, ablate, lodo, status, doctor, spaces, demo]

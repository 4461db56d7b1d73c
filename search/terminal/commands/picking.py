"""Commands that pick a model."""

import json
import sys
from typing import Annotated, Any

import typer

from .... import search
from ..exits import exiting_plainly
from .options import Model, Plugins, Run, also_taking, limits


@exiting_plainly()
@also_taking(limits)
def ensemble(
    run: Run,
    method: Annotated[
        str | None, typer.Option(metavar="KIND", help="Only this kind, such as greedy or bagging.")
    ] = None,
    plugins: Plugins = None,
    **within: Any,
) -> None:
    """Find the best ensemble within limits, and recommend it."""
    from ..tables import print_ending

    search.ensemble(run, method=method, plugins=plugins or (), **within)
    print_ending(search.leaderboard(run), run, "YOUR_PHOTOS/")


@exiting_plainly()
def latency(run: Run, plugins: Plugins = None) -> None:
    """Time a run's models again on this machine, which should be idle."""
    from ..tables import print_leaderboard

    board = search.latency(run, plugins=plugins or ())
    print_leaderboard(board[board["recommended"] | board["on_front"]])
    for device in board["latency_device"].dropna().unique():
        print(f"\nOne photo at a time, on {device}.", file=sys.stderr)


@exiting_plainly()
def metrics(
    run: Run,
    model: Model = None,
    split: Annotated[str, typer.Option(metavar="train|val|test", help="The photos.")] = "test",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show all of a model's scores, with intervals, per class, and as a confusion matrix."""
    from ...runs.folder import RunFolder
    from ..scorecards import print_scorecard

    card, is_leaky = search.metrics(run, model=model, split=split), RunFolder(run).manifest().leaky
    if as_json:
        print(json.dumps(card.to_dict() | {"leaky": is_leaky}, indent=1))
        return
    if is_leaky:
        print("LEAKY: copies of held-out photos were trained on, so these scores are inflated.\n")
    print(f"On {card.per_class['support'].sum():,.0f} photos of the {split} split.\n")
    print_scorecard(card)


COMMANDS = [ensemble, latency, metrics]

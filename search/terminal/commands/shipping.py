"""Commands that use a trained model."""

import json
import sys
from typing import Annotated, Any

import typer

from .... import search
from ..exits import exiting_plainly
from ..text import one_line
from .data import Data, listing_options
from .options import Model, Plugins, Run, also_taking

Source = Annotated[
    str, typer.Argument(metavar="RUN|BUNDLE", help="A sweep's or a bundle's folder, or s3:// URI.")
]
Photos = Annotated[
    list[str], typer.Argument(metavar="IMAGES...", help="Files, folders, or tables of paths.")
]


def table_options(
    path_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="A table's column of files or ids.")
    ] = None,
    images: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Where a table's images are. Default: its own folder."),
    ] = None,
) -> None:
    """The fields of `DataOptions` that say nothing of labels."""


@exiting_plainly()
def export(
    run: Run,
    to: Annotated[str, typer.Option(metavar="BUNDLE", help="A new or empty folder.")],
    model: Model = None,
    onnx: Annotated[bool, typer.Option("--onnx", help="Add one checked ONNX graph.")] = False,
    plugins: Plugins = None,
) -> None:
    """Write a model as a bundle that needs neither its run nor a network."""
    from ...shipping.bundle import CARD, GRAPH, LEAKY

    done = search.export(run, to, model=model, onnx=onnx, plugins=plugins or ())
    lines = [f"Exported {done.model_id} to {to} ({done.size_mb:,.1f} MB). Its card is {CARD}."]
    if done.onnx_difference is not None:
        lines.append(f"{GRAPH} agrees with PyTorch to within {done.onnx_difference:.1e}.")
    lines += [f"Licence of {weights}: {licence}." for weights, licence in done.licences.items()]
    lines += [f"It needs --plugin with its plugins/{name}.py." for name in done.plugins]
    lines += [LEAKY] * done.leaky
    print("\n".join(map(one_line, lines)))


@exiting_plainly()
@also_taking(table_options)
def predict(
    source: Source,
    photos: Photos,
    model: Model = None,
    to: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write a .csv or .parquet file.")
    ] = None,
    plugins: Plugins = None,
    **reading: Any,
) -> None:
    """Label new photos. Piped output is CSV, with a probability per class."""
    from ...shipping.bundle import find
    from ...shipping.photos import list_photos
    from ...shipping.saving import check_destination, save, write_csv
    from ..predictions import minding_errors, print_predictions, progress_bar

    file = None if to is None else check_destination(to, photos)
    stored = find(source, model, plugins or ())
    listed = list_photos(photos, **reading)
    with progress_bar("Predicting") as progress:
        # Only now, so that a mistake above does not wait for torch.
        from ...shipping.loading import ready

        tables = minding_errors(ready(stored).stream(listed, progress))
        if file:
            save(tables, file)
        elif sys.stdout.isatty():
            print_predictions(tables, stored.contents.classes)
        else:
            write_csv(tables, sys.stdout)


@exiting_plainly()
@also_taking(listing_options)
def evaluate(
    source: Source,
    data: Data,
    model: Model = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False,
    plugins: Plugins = None,
    **reading: Any,
) -> None:
    """Score a model on new labelled photos, leaving out copies of its training photos."""
    from ..predictions import progress_bar
    from ..scorecards import print_scorecard

    with progress_bar("Evaluating") as progress:
        found = search.evaluate(
            source, data, model=model, plugins=plugins or (), progress=progress, **reading
        )
    if as_json:
        print(json.dumps(found.to_dict(), indent=1))
        return
    leaky = " (leaky)" * found.leaky
    print(f"Model {found.model_id}{leaky}, on {len(found.predictions):,} photos.")
    print("\n".join([*map(one_line, found.notes), ""]))
    print_scorecard(found)


@exiting_plainly()
@also_taking(table_options)
def explain(
    source: Source,
    photos: Photos,
    to: Annotated[str, typer.Option(metavar="DIR", help="The folder for the pictures.")],
    model: Model = None,
    size: Annotated[int, typer.Option(metavar="PIXELS", help="The pictures' longer side.")] = 448,
    plugins: Plugins = None,
    **reading: Any,
) -> None:
    """Show by Grad-CAM where a model saw its answer: as image, heat map and overlay."""
    from ...shipping.saving import write_csv
    from ..predictions import minding_errors, print_predictions, progress_bar

    with progress_bar("Explaining") as progress:
        table = search.explain(
            source,
            photos,
            to,
            model=model,
            plugins=plugins or (),
            side=size,
            progress=progress,
            **reading,
        )
    if sys.stdout.isatty():
        shown = table.assign(path=table["overlay"].fillna(table["path"]))
        print_predictions(minding_errors([shown]), table["label"].dropna().unique())
    else:
        write_csv(minding_errors([table]), sys.stdout)


COMMANDS = [export, predict, evaluate, explain]

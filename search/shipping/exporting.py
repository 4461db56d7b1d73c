"""Write a model as a bundle that stands alone."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from ...spaces.errors import InputError, StorageError
from ...trainables.data.decoding import UnreadableImage
from ...trainables.inference import graph
from ...trainables.inference.predictor import Pixels, Predictor, Square
from ...trainables.inference.streaming import decode_squares, stacked
from ...trainables.scorecard import Scorecard
from .. import VERSION
from ..picking.scoring import metrics
from ..runs.record import Record
from .bundle import (
    CARD,
    CONTENTS,
    GRAPH,
    Contents,
    Input,
    Location,
    Normalisation,
    Plugins,
    Stored,
    find,
    weights_name,
)
from .card import licences, model_card
from .loading import build
from .photos import Photo
from .seen import Seen
from .staging import require_new, staged

_REAL_PROBES, _MADE_UP_PROBES = 5, 2


@dataclass(frozen=True)
class Exported:
    """Stands for its folder wherever a path is taken."""

    bundle: str
    model_id: str
    size_mb: float
    # Of each backbone's starting weights.
    licences: dict[str, str]
    leaky: bool
    plugins: list[str]
    # The most that a probability differed between ONNX Runtime and PyTorch.
    onnx_difference: float | None

    def __fspath__(self) -> str:
        return self.bundle


def export(
    run: Location,
    to: Location,
    *,
    model: str | None = None,
    onnx: bool = False,
    plugins: Plugins = (),
) -> Exported:
    """Write a run's model into a new folder. With `onnx`, add one checked graph for all of it."""
    to = os.fspath(to)
    if onnx:
        graph.require_onnx()
    require_new(to)
    stored = find(run, model, plugins)
    if stored.is_bundle:
        raise InputError(f'"{stored.folder.name}" is a bundle already; export takes a run')
    # Loading shows that the files fit together, whether or not a graph is wanted.
    predictor = build(stored, torch.device("cpu"), "fp32")
    samples = stored.folder.read_table("samples")
    card = metrics(stored.folder.name, model=stored.contents.model_id)
    contents = _described(stored, predictor, card)

    with staged(to, last=CONTENTS) as bundle:
        _copy_files(stored, bundle)
        Seen.of(stored).write(bundle)
        difference = None
        if onnx:
            graph.write_graph(predictor, bundle / GRAPH, contents.classes)
            probes = _probes(samples, predictor.squares)
            difference = graph.check_graph(predictor, bundle / GRAPH, probes)
        counts = samples["split"].value_counts().to_dict()
        (bundle / CARD).write_text(model_card(contents, card, counts, difference), "utf-8")
        (bundle / CONTENTS).write_text(contents.model_dump_json(indent=1), "utf-8")
        size = sum(file.stat().st_size for file in bundle.rglob("*") if file.is_file())
    return Exported(
        bundle=to,
        model_id=contents.model_id,
        size_mb=size / 1e6,
        licences=licences(contents),
        leaky=contents.leaky,
        plugins=list(contents.plugins),
        onnx_difference=difference,
    )


def _described(stored: Stored, predictor: Predictor, card: Scorecard) -> Contents:
    test = card.overall.dropna(subset="value").set_index("metric")["value"]
    added = {
        "records": {key: _without_path(each) for key, each in stored.contents.records.items()},
        "inputs": [Input(name=graph.input_name(s), **s._asdict()) for s in predictor.squares],
        "normalisation": {
            each.trunk.backbone: Normalisation.model_validate(
                {"mean": each.mean.view(3).tolist(), "deviation": each.deviation.view(3).tolist()}
            )
            for each in predictor.backbones
        },
        "scores": {f"val_{metric}": value for metric, value in stored.record.val.items()}
        | {f"test_{metric}": float(value) for metric, value in test.items()},
        "versions": {"podium": VERSION} | {n: version(n) for n in ("torch", "timm", "pillow")},
    }
    return stored.contents.model_copy(update=added)


def _without_path(record: Record) -> Record:
    """Where the user keeps a file of weights is nobody else's business."""
    if not record.settings or record.settings.weights in ("hub", "random"):
        return record
    named = {"weights": f"./{os.path.basename(record.settings.weights)}"}
    return record.model_copy(update={"settings": record.settings.model_copy(update=named)})


def _copy_files(stored: Stored, bundle: Path) -> None:
    def new(name: str) -> Path:
        (bundle / name).parent.mkdir(exist_ok=True)
        return bundle / name

    for model_id in stored.contents.records:
        new(weights_name(model_id)).write_bytes(stored.weights(model_id))
    for name in stored.contents.frozen_weights:
        shutil.copyfile(stored.folder.backbone_file(name), new(f"backbones/{name}.safetensors"))
    for name in stored.contents.plugins:
        new(f"plugins/{name}.py").write_bytes(stored.folder.files.read(f"plugins/{name}.py"))


def _probes(samples: pd.DataFrame, squares: Sequence[Square]) -> Pixels:
    """Validation photos, if they are still there, and made-up ones in any case."""
    paths = samples.loc[samples["split"] == "val", "path"].head(_REAL_PROBES)
    photos = []
    with suppress(UnreadableImage, StorageError):
        for path in paths:
            photos.append(decode_squares(Photo.at(path).fetch(), squares))
    rng = np.random.default_rng(0)
    while len(photos) < _REAL_PROBES + _MADE_UP_PROBES:
        side = 2 ** (len(photos) + 2)
        noise = Image.fromarray(rng.integers(256, size=(side, side, 3), dtype=np.uint8))
        photos.append(decode_squares(noise, squares))
    return stacked(photos)

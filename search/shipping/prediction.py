"""Predict new photos with a model of a run."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
import safetensors.torch

from ...cluster import storage
from ...spaces.choices import ENSEMBLES
from ...spaces.errors import InputError, suggestion
from ...trainables.data.listing import as_text, find_images
from ...trainables.devices import default_device, fastest_precision
from ...trainables.ensembles.method import Fitted
from ...trainables.inference import Ensemble, Single, predict_files
from ...trainables.models.backbone import Backbone
from ...trainables.models.features import Features, blank_features
from ...trainables.models.network import Network
from ...trainables.models.trunk import Trunk
from ..runs.folder import RunFolder
from ..runs.reading import leaderboard

Images = str | Path | Iterable[str | Path]


def predict(
    run: str | Path,
    images: Images,
    *,
    model: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> pd.DataFrame:
    """A row per file: `path`, `label`, `confidence`, `p_<class>` for each class, and `error`.

    `images` are files, or folders to search. `model` is a model's id or the start of one; by
    default the recommended model predicts. A file that cannot be read has only its `error`.
    """
    folder = RunFolder(run)
    classes = folder.manifest().classes
    model_id = _choose(folder, model)
    paths = _list_files(images)
    loaded, backbones = _load(folder, model_id, len(classes))

    probabilities = np.full((len(paths), len(classes)), np.nan, dtype=np.float32)
    errors: list[str | None] = [None] * len(paths)
    for row, outcome in enumerate(predict_files(loaded, backbones, paths, storage.read)):
        if isinstance(outcome, np.ndarray):
            probabilities[row] = outcome
        else:
            errors[row] = str(outcome)
        progress(row + 1, len(paths))
    best = probabilities.argmax(axis=1)
    labels = [None if error else classes[i] for i, error in zip(best, errors, strict=True)]
    return pd.DataFrame(
        {
            "path": [as_text(path) for path in paths],
            "label": pd.array(labels, dtype="string"),
            "confidence": probabilities.max(axis=1),
            **{f"p_{name}": probabilities[:, index] for index, name in enumerate(classes)},
            "error": pd.array(errors, dtype="string"),
        }
    )


def _choose(run: RunFolder, wanted: str | None) -> str:
    if wanted is None:
        board = leaderboard(run.name)
        if not board["recommended"].any():
            raise InputError(f'"{run.name}" has no finished model yet')
        return str(board.loc[board["recommended"], "model_id"].iloc[0])
    known = run.model_ids()
    found = [model_id for model_id in known if model_id.startswith(wanted)]
    if not found:
        hint = f"; {suggestion(wanted, known)}" if known else ""
        raise InputError(f'--model: "{run.name}" has no model "{wanted}"{hint}')
    if len(found) > 1:
        raise InputError(f'--model: {len(found)} ids start with "{wanted}"; give more of it')
    if (status := run.record(found[0]).status) != "complete":
        raise InputError(f"--model: {found[0]} has no weights, because its status is {status}")
    return found[0]


def _list_files(images: Images) -> list[str]:
    paths = []
    for given in [images] if isinstance(images, str | os.PathLike) else images:
        place, shown = storage.locate(given), os.fspath(given).rstrip("/")
        shown = os.path.expanduser(shown)
        if storage.is_folder(place):
            paths += [f"{shown}/{name}" for name in find_images(place, storage)]
        elif storage.is_file(place):
            paths.append(shown)
        else:
            raise InputError(f'no file or folder "{given}"')
    if not paths:
        raise InputError("found no images to predict")
    return paths


def _load(run: RunFolder, model_id: str, classes: int) -> tuple[Single | Ensemble, list[Backbone]]:
    device = default_device()
    backbones: list[Backbone] = []

    @cache
    def blank(trunk: Trunk) -> Features:
        backbones.append(Backbone(trunk, run.backbone_file(trunk.weights), device))
        return blank_features(backbones[-1])

    def load(model_id: str) -> Single | Ensemble:
        record, weights = run.record(model_id), run.weights(model_id)
        if record.settings and record.trunk:
            trunk = record.trunk
            # Half precision is kept only where this device is made for it.
            if trunk.precision != fastest_precision(device):
                trunk = trunk.model_copy(update={"precision": "fp32"})
            network = Network(record.settings, blank(trunk), classes)
            network.restore(safetensors.torch.load(weights))
            return Single(network, record.temperature)
        order = np.arange(len(record.members))
        fitted = Fitted(order, safetensors.numpy.load(weights), record.temperature)
        return Ensemble(ENSEMBLES.load(record.kind)(), fitted, [load(m) for m in record.members])

    return load(model_id), backbones

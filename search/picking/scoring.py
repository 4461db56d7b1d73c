"""`podium metrics`: every score of one model, from its stored predictions."""

from pathlib import Path

import pandas as pd

from ...spaces.errors import InputError
from ...trainables.scorecard import Scorecard
from ..runs.finding import choose_model
from ..runs.folder import RunFolder


def metrics(run: str | Path, *, model: str | None = None, split: str = "test") -> Scorecard:
    """Of the recommended model, unless `model` is the start of another's id."""
    if split not in ("train", "val", "test"):
        raise InputError(f'--split: "{split}" is not one of train, val, test')
    folder = RunFolder(run)
    classes, model_id = folder.manifest().classes, choose_model(folder, model)
    stored = folder.predictions(model_id, "cross_fitted")
    if split != "val" or not len(stored.sample_ids):
        stored = folder.predictions(model_id)
    rows = folder.read_table("samples")
    rows = rows[(rows["split"] == split) & rows["sample_id"].isin(stored.sample_ids)]
    labels = pd.Index(classes).get_indexer(pd.Index(rows["label"]))
    return Scorecard.of(
        stored.of(rows["sample_id"].to_numpy()), labels, rows["group"].to_numpy(), classes
    )

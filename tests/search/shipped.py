"""What the tests of predicting and exporting share."""

import shutil

import numpy as np
import pandas as pd

from podium.search.runs.folder import RunFolder
from tests.photos import CLASSES

ODD_NAMES = ["<script>a|b", "=1+1", "[bold]O'Brien *a_b%* `x`"]


def stored(run, model_id):
    """The paths of the test photos, and the probabilities that the run holds for them."""
    rows = pd.read_parquet(f"{run}/predictions/{model_id}.parquet").query("role == 'shipped'")
    rows = rows.merge(pd.read_parquet(f"{run}/samples.parquet"), on="sample_id")
    rows = rows[rows["split"] == "test"]
    return rows["path"].tolist(), np.stack(rows["probabilities"])


def renamed(run, to, **manifest):
    """A copy of a run, whose classes are `ODD_NAMES`."""
    folder = RunFolder(shutil.copytree(run, to))
    folder.write_manifest(folder.manifest().model_copy(update={"classes": ODD_NAMES, **manifest}))
    names = dict(zip(CLASSES, ODD_NAMES, strict=True))
    folder.write_table("samples", folder.read_table("samples").replace({"label": names}))
    return to

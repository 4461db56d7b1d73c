"""Runs that earlier releases stored. These fixtures are never made again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from podium import search
from podium.search.runs.folder import FORMAT_VERSION, RunFolder
from podium.spaces.loader import as_stored, load_space

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    shutil.unpack_archive(FIXTURES / f"run-format-{request.param}.zip", tmp_path)
    return tmp_path


def test_the_leaderboard_opens_and_is_rebuilt_the_same(folder):
    stored = search.leaderboard(folder / "run", test=True)
    assert stored["kind"].nunique() == 9 and {"head", "tail"} <= set(stored["depth"])
    (folder / "run/leaderboard.parquet").unlink()
    pd.testing.assert_frame_equal(
        search.leaderboard(folder / "run", test=True)[list(stored)], stored
    )


def test_every_model_predicts_what_it_did(folder):
    samples = pd.read_parquet(folder / "run/samples.parquet")
    predictions = pd.read_parquet(folder / "run/predictions").query("role == 'shipped'")
    kept = search.leaderboard(folder / "run").query("exportable")["model_id"]
    predictions = predictions[predictions["model_id"].isin(kept)].merge(samples, on="sample_id")
    assert predictions["model_id"].nunique() == len(kept) > 20
    for model_id, rows in predictions.groupby("model_id"):
        paths = [folder.joinpath("photos", *Path(path).parts[-2:]) for path in rows["path"]]
        found = search.predict(folder / "run", paths, model=model_id).filter(regex="^p_")
        np.testing.assert_allclose(found, np.stack(rows["probabilities"]), atol=1e-3)


def test_it_is_still_evaluated_picked_from_and_reported(folder):
    assert len(search.evaluate(folder / "run", folder / "photos").predictions) == 6
    picked = search.ensemble(folder / "run", method="greedy", max_members=2)
    assert picked["model_id"][:8] in (folder / "run/report.html").read_text()


def test_it_keeps_the_defaults_that_it_began_with(folder):
    stored = RunFolder(folder / "run").manifest().space
    assert as_stored(load_space(), stored).to_yaml()["pooling"] == stored["pooling"]
    assert as_stored(load_space("auto", ["pooling=max"]), stored).extremes("pooling") == ["max"]


def test_a_newer_format_is_refused_by_name(folder):
    (folder / "run/sweep.yaml").write_text("format_version: 999")
    with pytest.raises(search.InputError, match="newer Podium"):
        search.leaderboard(folder / "run")

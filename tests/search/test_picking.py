import shutil
from pathlib import Path

import pandas as pd
import pytest

from podium import search
from podium.search.runs.folder import RunFolder
from podium.search.runs.ledger import Ledger
from podium.search.runs.trimming import trim
from podium.search.tuning.in_process import search_in_process
from podium.search.tuning.strategy import Strategy
from podium.spaces.loader import load_space
from tests.commands import TINY


@pytest.fixture
def run(swept, tmp_path):
    return shutil.copytree(swept.run, tmp_path / "run")


def test_the_picked_ensemble_is_within_the_limits_and_is_what_predicts(run, swept, table):
    singles = swept.board.query("kind == 'single' and status == 'complete'")
    limit = 1.3 * singles["size_mb"].min()
    row = search.ensemble(run, method="stacking", max_members=2, max_size_mb=limit)
    assert row["recommended"] and row["kind"] == "stacking" and row["size_mb"] <= limit
    assert len(row["members"]) <= 2 and row["model_id"] not in set(swept.board["model_id"])
    photos = table.parent / "rust"
    pd.testing.assert_frame_equal(
        search.predict(run, photos), search.predict(run, photos, model=row["model_id"])
    )
    (run / "leaderboard.parquet").unlink()
    assert search.leaderboard(run)["model_id"][0] == row["model_id"]


def test_if_nothing_fits_the_closest_is_named_and_the_choice_stands(run, swept):
    quickest = swept.board.query("kind != 'member' and exportable")["latency_ms"].min()
    with pytest.raises(search.InputError, match=f"The closest is .* with {quickest:.3g} ms"):
        search.ensemble(run, max_latency_ms=1e-6)
    assert search.leaderboard(run)["model_id"][0] == swept.board["model_id"][0]


def test_the_front_holds_the_models_that_nothing_beats_on_both_counts(swept):
    rows = swept.board.query("kind != 'member' and status == 'complete'")
    for row in rows.itertuples():
        is_beaten = (
            (rows["objective"] < row.objective) & (rows["latency_ms"] <= row.latency_ms)
        ).any()
        assert row.on_front != is_beaten or (rows["objective"] == row.objective).sum() > 1
    assert rows.sort_values("objective")["tied"].iloc[0]


def test_latency_is_measured_again_and_a_shared_trunk_counts_once(run, swept):
    board = search.latency(run).set_index("model_id")
    before = swept.board.set_index("model_id")["latency_ms"].dropna()
    assert (board["latency_ms"][before.index] != before).all()
    assert board["latency_device"].dropna().nunique() == 1
    bag = board[board["kind"] == "kfold"].iloc[0]
    each = board.loc[bag["members"], "latency_ms"]
    assert each.max() < bag["latency_ms"] < each.sum()


def test_a_models_space_trains_the_same_model_again(swept, table, tmp_path):
    row = swept.board.query("kind == 'single' and status == 'complete' and parent.isna()").iloc[0]
    (tmp_path / "s.yaml").write_text(search.spaces(from_run=swept.run, model=row["model_id"]))
    again = search.sweep(
        table, space=tmp_path / "s.yaml", time=44, out=tmp_path / "run", quiet=True
    )
    keys = ["backbone", "lr", "dropout", "attention", "image_size", "epochs"]
    assert again.leaderboard[keys].to_numpy().tolist() == [row[keys].tolist()]
    for model_id in swept.board.drop_duplicates("kind").query("status == 'complete'")["model_id"]:
        (tmp_path / "s.yaml").write_text(search.spaces(from_run=swept.run, model=model_id))
        assert set(load_space(tmp_path / "s.yaml").extremes("backbone")) <= {
            "test_resnet",
            "test_vit",
        }


def test_metrics_agree_with_the_leaderboard(swept):
    best = swept.board.iloc[0]
    for split in ("train", "val", "test"):
        overall = search.metrics(swept.run, split=split).overall.set_index("metric")
        assert overall.loc["accuracy", "value"] == pytest.approx(best[f"{split}_accuracy"])


def test_no_cap_drops_a_member_and_a_dropped_row_says_so(run, swept, table):
    ledger = Ledger(RunFolder(run))
    trim(ledger, cap_mb=0)
    ledger.publish()
    board = search.leaderboard(run).set_index("model_id")
    members = [member for each in board["members"] for member in each]
    assert board.loc[members, "exportable"].all() and board["exportable"].iloc[0]
    dropped = board.query("status == 'complete' and not exportable").index
    with pytest.raises(search.InputError, match="were dropped"):
        search.predict(run, table.parent / "rust", model=dropped[0])


def test_the_cap_holds_while_a_sweep_runs(prepare):
    # Heads this narrow leave room under the cap for the models that cannot be dropped.
    heads = ["dense_width=512", "pooling=[multi, native]"]
    prepared = prepare(*heads, "epochs=2", "search.pruning=false", "search.weights_gb=0.004")
    sizes = []

    def measure():
        sizes.append(sum(file.stat().st_size for file in Path(prepared.run.name).glob("weights/*")))

    ledger = Ledger(prepared.run)
    search_in_process(Strategy(prepared.plan, 15, ledger, str, measure), prepared.assignment)
    assert 15 * sizes[1] > 6e6 and max(sizes) < 4.05e6
    assert {record.status for record in ledger.records} == {"complete"}


def test_limits_steer_a_sweep(table, tmp_path):
    space = [*TINY, "backbone=[test_vit4, test_resnet]", "depth=head", "epochs=2"]
    limits = {"max_size_mb": 2.4, "max_members": 2}
    result = search.sweep(table, time=44, trials=6, set=space, out=tmp_path, quiet=True, **limits)
    assert set(result.leaderboard["backbone"]) == {"test_resnet"}
    assert (
        result.recommended["size_mb"] <= 2.4 and result.leaderboard["members"].map(len).max() <= 2
    )

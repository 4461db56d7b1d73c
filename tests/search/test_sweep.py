"""What one whole sweep on real Ray leaves behind."""

import re
import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from podium import search
from podium.spaces.choices import ENSEMBLES
from tests.photos import CLASSES


def stored(run, model_id, role="shipped"):
    predictions = pd.read_parquet(run / f"predictions/{model_id}.parquet")
    rows = predictions[predictions["role"] == role]
    rows = rows.merge(pd.read_parquet(run / "samples.parquet"), on="sample_id")
    return rows, np.stack(rows["probabilities"])


def test_the_leaderboard_has_every_kind_and_one_recommendation(swept):
    board = swept.board
    counts = board["kind"].value_counts()
    assert set(counts.index) == {"single", "member", *ENSEMBLES}
    assert (counts["single"], counts["member"], counts["kfold"]) == (24, 11, 4)
    bags = board[board["kind"] == "bagging"]
    prefixes = sorted(zip(bags["members"].map(len), bags["voting"], strict=True))
    assert prefixes == [(count, voting) for count in (1, 2, 3) for voting in ("hard", "soft")]
    assert "test_resnet+test_vit" in set(bags["backbone"])
    assert set(board["status"]) == {"complete", "pruned"}
    assert {"head", "tail"} <= set(board["depth"])
    assert board["recommended"].tolist() == [True] + [False] * (len(board) - 1)
    assert {member for members in board["members"] for member in members} <= set(board["model_id"])


def test_stored_predictions_equal_predicts_after_the_run_is_moved(swept, tmp_path, monkeypatch):
    moved = shutil.copytree(swept.run, tmp_path / "moved")
    monkeypatch.setenv("PODIUM_CACHE_DIR", str(tmp_path / "empty"))
    for model_id in swept.board.loc[swept.board["exportable"], "model_id"]:
        rows, expected = stored(moved, model_id)
        found = search.predict(moved, rows["path"][::-1], model=model_id)[::-1]
        assert len(found) == 90
        np.testing.assert_allclose(found[[f"p_{name}" for name in CLASSES]], expected, atol=1e-4)


def test_scores_follow_from_the_stored_predictions(swept):
    for row in swept.board[swept.board["status"] == "complete"].itertuples():
        val_role = "cross_fitted" if row.kind in ("stacking", "greedy") else "shipped"
        for split, role in (("val", val_role), ("test", "shipped")):
            rows, probabilities = stored(swept.run, row.model_id, role)
            mine = (rows["split"] == split).to_numpy()
            truth, predicted = (
                rows["label"][mine],
                np.array(CLASSES)[probabilities[mine].argmax(axis=1)],
            )
            expected = [
                metrics.accuracy_score(truth, predicted),
                metrics.f1_score(truth, predicted, average="macro"),
                metrics.log_loss(truth, probabilities[mine]),
            ]
            found = [
                getattr(row, f"{split}_{name}") for name in ("accuracy", "macro_f1", "log_loss")
            ]
            assert found == pytest.approx(expected, abs=1e-5)


def test_bagging_has_an_out_of_bag_score_and_counts_its_trunk_once(swept):
    board = swept.board.set_index("model_id")
    bag = board[(board["kind"] == "bagging") & (board["members"].map(len) == 3)].iloc[0]
    rows, probabilities = stored(swept.run, bag.name, "out_of_bag")
    assert set(rows["split"]) == {"train"}
    predicted = np.array(CLASSES)[probabilities.argmax(axis=1)]
    assert bag["out_of_bag_accuracy"] == pytest.approx((predicted == rows["label"]).mean())
    sizes = board.loc[bag["members"], "size_mb"]
    assert sizes.max() < bag["size_mb"] < sizes.sum() - 1


def test_duckdb_reads_the_run(swept):
    query = """
        select count(distinct model_id), bool_and(epochs = epochs_trained) from
        (select model_id, max(epoch) epochs from read_parquet(?) group by all)
        join (select model_id, epochs_trained from read_parquet(?)) using (model_id)
    """
    files = [f"{swept.run}/history/*.parquet", f"{swept.run}/leaderboard.parquet"]
    assert duckdb.execute(query, files).fetchone() == (35, True)


def test_what_the_terminal_shows(swept):
    best, out, err = swept.board.iloc[0], swept.command.stdout, swept.command.stderr
    assert f"Recommended (*): {best['model_id']}" in out
    assert f"Test accuracy {best['test_accuracy']:.3f} (95% interval " in out
    assert f"podium leaderboard '{swept.run}'" in out
    assert "Ray dashboard: http://127.0.0.1:" in err and "Racing the backbones" in err
    assert "\x1b" not in out + err and "pid=" not in out + err
    assert "TrainController" in (swept.run / "ray.log").read_text()


def test_no_process_outlives_the_command(swept):
    assert swept.left_running == []


def test_home_gets_only_a_private_token_that_is_not_in_the_run(swept):
    token = swept.home / ".ray/auth_token"
    assert token.stat().st_mode & 0o077 == 0
    assert not (swept.home / "ray_bootstrap_config.yaml").exists()
    files = [path for path in swept.run.rglob("*") if path.is_file()]
    assert not any(token.read_bytes() in path.read_bytes() for path in files)


def test_no_address_but_loopback_is_bound_or_tried(swept):
    if not swept.trace.exists():
        pytest.skip("needs strace, ip, and the right to make a network namespace")
    calls = re.findall(r"(?:bind|connect|sendto|sendm?msg)\(.*", swept.trace.read_text())
    pattern = r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"'
    addresses = {address for call in calls for address in re.findall(pattern, call)}
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_a_finished_sweep_does_nothing_more(swept, table):
    result = search.sweep(table, space=swept.arguments[3], trials=24, out=swept.run, quiet=True)
    assert result.plan == "" and result.leaderboard["finished_at"].equals(
        swept.board["finished_at"]
    )


def test_another_sweep_into_the_same_folder_is_refused(swept, table, tmp_path):
    same = {"space": swept.arguments[3], "trials": 30, "out": swept.run, "quiet": True}
    rows = pd.read_csv(table).assign(path=lambda rows: f"{table.parent}/" + rows["path"])
    rows[1:].to_csv(tmp_path / "fewer.csv")
    rows.assign(split=np.roll(rows["split"], 1)).to_csv(tmp_path / "resplit.csv")
    for data, change, message in [
        (table, {"seed": 1}, "--seed 0"),
        (table, {"set": {"epochs": 5}}, r"another space \(epochs: 4, not 5\)"),
        (tmp_path / "fewer.csv", {}, "other images or labels"),
        (tmp_path / "resplit.csv", {}, "another split"),
        (table, {"out": tmp_path}, "is not a Podium run"),
    ]:
        with pytest.raises(search.InputError, match=message):
            search.sweep(data, **same | change)
    assert search.status(swept.run).state == "finished"
    assert pd.read_parquet(swept.run / "leaderboard.parquet")["model_id"].equals(
        swept.board["model_id"]
    )


def test_a_budget_too_short_for_anything_still_ends_with_a_model(table, tmp_path):
    tiny = {"backbone": "test_resnet", "weights": "random"}
    result = search.sweep(table, time=0.01, set=tiny, out=tmp_path / "run", quiet=True)
    assert "without Ray" in result.plan and result.recommended["test_accuracy"] > 0.5
    assert len(search.predict(result, table.parent / "rust")) == 30


def test_a_sweep_with_no_model_fails_and_says_why(table, tmp_path):
    doomed = {"backbone": "test_resnet", "weights": "random", "optimizer": "sgd", "lr": 1e12}
    with pytest.raises(search.PodiumError, match=r"no model finished.*diverged"):
        search.sweep(table, time=30, set=doomed, out=tmp_path / "run", quiet=True)
    assert search.status(tmp_path / "run").state == "failed"

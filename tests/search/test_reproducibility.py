import numpy as np
import pandas as pd

from tests.commands import TINY, podium, sets


def test_a_seed_fixes_every_choice_and_test_labels_change_none(table, tmp_path):
    rows = pd.read_csv(table).assign(path=lambda rows: f"{table.parent}/" + rows["path"])
    is_test = rows["split"] == "test"
    rows.loc[is_test, "label"] = np.random.default_rng(0).permutation(rows["label"][is_test])
    rows.to_csv(tmp_path / "shuffled.csv")
    options = sets(
        *TINY, "epochs=4", "search.workers=1", "ensembles.bagging=2", "ensembles.boosting=2"
    )

    boards, predictions = [], []
    for name, data in (("a", table), ("b", tmp_path / "shuffled.csv")):
        cache = {"PODIUM_CACHE_DIR": str(tmp_path / f"cache-{name}")}
        podium(
            "sweep",
            data,
            "--trials",
            14,
            "--seed",
            3,
            "--out",
            tmp_path / name,
            *options,
            env=cache,
        )
        boards.append(pd.read_parquet(tmp_path / name / "leaderboard.parquet"))
        predictions.append(pd.read_parquet(tmp_path / name / "predictions"))

    assert boards[0]["kind"].nunique() == 6 and "tail" in set(boards[0]["depth"])
    assert boards[0]["test_accuracy"][0] > boards[1]["test_accuracy"][0]
    may_differ = boards[0].filter(regex="^test_|_seconds$|finished_at|latency_ms").columns
    pd.testing.assert_frame_equal(
        *(board.drop(columns=may_differ) for board in boards), check_exact=True
    )
    pd.testing.assert_frame_equal(*predictions, check_exact=True)

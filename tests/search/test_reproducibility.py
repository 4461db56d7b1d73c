import numpy as np
import pandas as pd

from tests.commands import TINY, Command, sets


def test_a_seed_fixes_every_choice_and_test_labels_change_none(table, tmp_path):
    rows = pd.read_csv(table).assign(path=lambda rows: f"{table.parent}/" + rows["path"])
    is_test = rows["split"] == "test"
    rows.loc[is_test, "label"] = np.random.default_rng(0).permutation(rows["label"][is_test])
    rows.to_csv(tmp_path / "shuffled.csv")
    options = sets(
        *TINY, "epochs=4", "search.workers=1", "ensembles.bagging=2", "ensembles.boosting=2"
    )

    runs = {tmp_path / "a": table, tmp_path / "b": tmp_path / "shuffled.csv"}
    options += ["--trials", 14, "--seed", 3]
    commands = [
        Command("sweep", data, "--out", run, *options, env={"PODIUM_CACHE_DIR": f"{run}-cache"})
        for run, data in runs.items()
    ]
    for command in commands:
        command.wait()
    boards = [pd.read_parquet(run / "leaderboard.parquet") for run in runs]
    predictions = [pd.read_parquet(run / "predictions") for run in runs]

    assert boards[0]["kind"].nunique() == 6 and "tail" in set(boards[0]["depth"])
    assert boards[0]["test_accuracy"][0] > boards[1]["test_accuracy"][0]
    may_differ = boards[0].filter(regex="^test_|_seconds$|_ms$|finished_at|on_front").columns
    pd.testing.assert_frame_equal(
        *(board.drop(columns=may_differ) for board in boards), check_exact=True
    )
    pd.testing.assert_frame_equal(*predictions, check_exact=True)

import os
import re
import signal

import pandas as pd
import psutil
import pytest

from podium import search
from podium.search.runs.folder import RunFolder
from podium.search.runs.progress import Progress
from tests.commands import NO_MEMBERS, TINY, Command, podium, sets


def records(run):
    """Each record, and when it was written."""
    paths = run.glob("records/*.json")
    return {path.stem: (path.read_text(), path.stat().st_mtime_ns) for path in paths}


def count(run, kind):
    return sum(f'"kind": "{kind}"' in text for text, _ in records(run).values())


def test_a_killed_sweep_resumes_and_a_larger_budget_extends(table, tmp_path):
    run = tmp_path / "run"
    space = sets(*TINY, "depth=head", "epochs=30", "ensembles.bagging=12", "ensembles.boosting=2")
    sweep = ["sweep", table, "--out", run, *space, "--trials"]
    kept = {}
    for kind, enough in (("single", 5), ("member", 2)):
        command = Command(*sweep, 40)
        command.wait_until(lambda kind=kind, enough=enough: count(run, kind) >= enough)
        command.process.kill()
        command.wait(-signal.SIGKILL)
        psutil.wait_procs(command.processes(), timeout=10)
        assert command.processes() == []
        assert count(run, kind) < {"single": 40, "member": 14}[kind]
        assert all(records(run)[model_id] == before for model_id, before in kept.items())
        assert search.status(run).state == "interrupted"
        kept = records(run)
        assert set(search.leaderboard(run)["model_id"]) == set(kept)
    (run / "predictions" / f"{'0' * 16}.parquet").write_text("a model that never got its record")

    for trials in (40, 44):
        if trials == 40:
            (run / "ray.log").unlink()
            podium(*sweep, trials)
            trained = set(re.findall(r"Training \w+ \S+/(\w+) ", (run / "ray.log").read_text()))
            assert trained and trained.isdisjoint(kept)
        else:  # with too little time left for Ray, whose start is slow
            podium(*sweep, trials, "--time", f"{Progress.of(RunFolder(run)).seconds + 44:.0f}s")
        assert all(records(run)[model_id] == before for model_id, before in kept.items())
        kept = records(run)
        board = pd.read_parquet(run / "leaderboard.parquet")
        singles = board[board["kind"] == "single"]
        assert (
            len(singles.drop_duplicates(["lr", "dropout", "weight_decay"]))
            == len(singles)
            == trials
        )
        assert {"bagging", "boosting", "stacking", "greedy"} <= set(board["kind"])
        assert count(run, "member") == 14
        complete = set(board.loc[board["status"] == "complete", "model_id"])
        assert set(pd.read_parquet(run / "predictions")["model_id"]) == complete
        assert search.status(run).state == "finished"


@pytest.mark.parametrize(
    ("number", "kind", "space"),
    [
        (signal.SIGTERM, "single", ["--time", "1h", *sets(*NO_MEMBERS)]),
        (signal.SIGINT, "member", ["--trials", 2, *sets("ensembles.bagging=500")]),
    ],
)
def test_a_signal_stops_cleanly_and_keeps_the_leaderboard(table, tmp_path, number, kind, space):
    run = tmp_path / "run"
    sweep = ["sweep", table, "--out", run, *sets(*TINY), *space]
    command = Command(*sweep)
    command.wait_until(lambda: count(run, kind) >= 3)
    assert search.status(run).state == "running"
    assert "another sweep is running" in podium(*sweep, expect=2).stderr
    # A terminal sends Ctrl-C to the whole process group.
    (os.killpg if number == signal.SIGINT else os.kill)(command.process.pid, number)
    command.wait(128 + number)
    assert command.processes() == [] and search.status(run).state == "interrupted"
    assert "Traceback" not in command.stderr and "same command" in command.stderr
    board = pd.read_parquet(run / "leaderboard.parquet")
    assert set(board["model_id"]) == set(records(run))
    assert board["recommended"].sum() == 1 and "failed" not in set(board["status"])

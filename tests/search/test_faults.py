"""Lost workers, a full disk, and a run that another sweep holds."""

import subprocess
import threading
import time
from dataclasses import replace

import pytest
from safetensors.numpy import load

from podium import search
from podium.search.planning.budget import Budget, Clock
from podium.search.runs import progress
from podium.search.runs.folder import RunFolder
from podium.search.runs.ledger import Ledger
from podium.search.runs.progress import Driver, Progress, claimed
from podium.search.tuning.dispatch import ATTEMPTS, HOPELESS
from podium.search.tuning.in_process import search_in_process
from podium.search.tuning.strategy import Strategy
from podium.search.tuning.trial import run_trial
from podium.search.worker import Worker
from tests.commands import PODIUM, TINY, sets

CLOCK = Clock(Budget.of(None, 1), time.time(), 0)


def test_a_lost_worker_costs_only_the_current_epoch(prepare, monkeypatch, caplog):
    for module in ("worker", "runs.folder"):
        monkeypatch.setattr(f"podium.search.{module}.CHECKPOINT_SECONDS", 0)
    prepared = prepare("depth=tail", "epochs=8", "patience=8")
    run, strategy = prepared.run, Strategy(prepared.plan, 1, Ledger(prepared.run))
    job = strategy.next_job()
    list(run_trial(prepared.worker(), job))
    expected, rungs = load(run.weights(job.model_id)), run.record(job.model_id).rungs
    run.forget(job.model_id)

    assert len(next(run_trial(prepared.worker(), job)).history) == 2
    strategy.lose(job, "killed")
    assert strategy.next_job() == job
    with caplog.at_level("INFO", "podium"):
        list(run_trial(prepared.worker(), job))
    assert "from epoch 3" in caplog.text and run.checkpoint(job.model_id) is None
    assert run.record(job.model_id).rungs == pytest.approx(rungs)
    for name, tensor in load(run.weights(job.model_id)).items():
        assert tensor == pytest.approx(expected[name], abs=1e-5)


def test_a_trial_that_kills_every_worker_fails_and_is_tried_on_resume(prepare):
    prepared = prepare()
    ledger = Ledger(prepared.run)
    strategy = Strategy(prepared.plan, 1, ledger)
    for _ in range(ATTEMPTS):
        strategy.lose(job := strategy.next_job(), "killed")
    assert strategy.next_job() is None and "died on it: killed" in ledger[job.model_id].reason
    ledger.publish()
    again = Ledger(prepared.run)
    again.forget_crashes()
    assert Strategy(prepared.plan, 1, again).next_job().model_id == job.model_id


def test_an_error_in_every_trial_stops_the_sweep_and_shows_its_cause(prepare):
    prepared = prepare("depth=head")
    ledger = Ledger(prepared.run)
    search_in_process(Strategy(prepared.plan, 1, ledger), prepared.assignment)
    broken = replace(prepared.plan.corpus, class_count=2)
    with pytest.raises(search.PodiumError, match=r"in a row failed: IndexError: Target 2"):
        search_in_process(
            Strategy(prepared.plan, 500, ledger), replace(prepared.assignment, corpus=broken)
        )
    assert len(ledger) == 1 + HOPELESS


def test_a_late_first_model_is_not_replaced_by_a_hasty_one(prepare):
    prepared = prepare("backbone=[test_resnet, test_vit]")
    late = replace(prepared.plan, search_deadline=time.time() - 1)
    strategy = Strategy(late, None, Ledger(prepared.run))
    first, helper = strategy.next_job(2), strategy.next_job(2)
    assert first.is_essential and helper == replace(first, helper=1)
    assert list(run_trial(Worker(prepared.assignment), helper)) == []
    strategy.finish(helper)
    assert strategy.next_job(2) is None and prepared.run.model_ids() == []


def test_a_full_disk_ends_in_a_clear_error_and_a_run_that_resumes(table, tmp_path):
    mount = f"mount -t tmpfs -o size=4m tmpfs {tmp_path}"
    if subprocess.run(f"unshare --mount {mount}", shell=True, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    script = f"""{mount}; "$@"; echo "exit $?"; {PODIUM} status {tmp_path}/run
    mount -o remount,size=200m {tmp_path}; "$@"; echo "exit $?" """
    sweep = [PODIUM, "sweep", table, "--time", "44s", "--trials", "12", "--out", tmp_path / "run"]
    space = sets(*TINY, "search.pruning=false", "dense_width=512")
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, "sh", *sweep, *space],
        capture_output=True,
        text=True,
    )
    assert f"podium: cannot write {tmp_path}/run/" in done.stderr
    assert "No space left on device" in done.stderr and "Traceback" not in done.stderr
    assert done.stdout.split()[:3] in (["exit", "1", "failed"], ["exit", "1", "interrupted"])
    assert "Trials: 12 (12 complete)" in done.stdout and done.stdout.endswith("exit 0\n")


def test_a_claim_from_another_machine_holds_while_its_heart_beats(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "LEASE_SECONDS", 2)
    run, stop = RunFolder(tmp_path), threading.Event()
    elsewhere = Driver.this().model_copy(update={"host": "another"})

    def beat():
        Progress(state="running", driver=elsewhere, heartbeat=time.time()).write(run)

    def live():
        while not stop.wait(0.1):
            beat()

    beat()
    heart = threading.Thread(target=live)
    heart.start()
    try:
        assert search.status(tmp_path).state == "running"
        with (
            pytest.raises(search.InputError, match="another sweep"),
            claimed(run, CLOCK, str),
        ):
            pass
    finally:
        stop.set()
        heart.join()
    assert search.status(tmp_path).state == "interrupted"
    with claimed(run, CLOCK, str) as claim:
        claim.has_begun = True
        claim.check()
        beat()
        claim.renew()
        with pytest.raises(search.PodiumError, match="taken over"):
            claim.check()
    assert Progress.of(run).driver == elsewhere


def test_a_sweep_that_loses_the_race_for_a_run_leaves_the_winner_alone(tmp_path):
    run, winner = RunFolder(tmp_path), Driver.this()
    with claimed(run, CLOCK, str):
        Progress(state="running", driver=winner).write(run)
    assert Progress.of(run).driver == winner


@pytest.mark.parametrize("name", ["ray.log", "progress.json", ".checkpoints/mine.pt"])
def test_a_users_files_with_a_runs_names_are_safe(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(search.InputError, match="not a Podium run"):
        search.sweep(tmp_path / "mistyped", out=tmp_path)
    assert (tmp_path / name).exists()

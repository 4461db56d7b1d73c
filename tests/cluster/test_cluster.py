"""Sweeps on a head and workers with private disks, with the data and the runs on S3."""

import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from podium.search.runs.folder import RunFolder
from podium.search.runs.ledger import Ledger
from tests.cluster.testbed import DASHBOARD, GCS, SECRET_KEY, Testbed, wait_for, why_not
from tests.commands import TINY, sets

DATA = "s3://bucket/photos/labels.csv"
WORKERS = ("worker1", "worker2")


@pytest.fixture(scope="module")
def bed(table):
    if reason := why_not():
        pytest.skip(reason)
    with Testbed() as bed:
        bed.start_node("head", cpus=0)
        bed.upload(table.parent, "photos")
        yield bed


@pytest.fixture(autouse=True)
def no_workers(bed):
    yield
    for host in WORKERS:
        bed.kill_host(host)
        for log in (bed.folder / host).glob("ray/session_2*/logs/worker-*"):
            log.unlink()
    wait_for(lambda: sum(node["state"] == "ALIVE" for node in listed(bed, "nodes")) == 1)


def listed(bed, kind):
    return json.loads(bed.api(f"/api/v0/{kind}?detail=1&limit=10000"))["data"]["result"]["result"]


def lines(bed, pattern, hosts=WORKERS):
    return [line for host in hosts for line in bed.worker_lines(host) if re.search(pattern, line)]


def worker_logs(bed):
    return [log for host in WORKERS for log in bed.worker_logs(host)]


def trial_actors(bed, host):
    return sum("Training single" in log for log in bed.worker_logs(host))


def test_what_cannot_work_is_refused_with_its_cure(bed):
    sweep = ["sweep", DATA, "--out", "s3://bucket/never", "--address"]
    assert (
        "auth_token"
        in bed.podium("laptop", *sweep, DASHBOARD, expect=2, RAY_AUTH_TOKEN="wrong").stderr
    )
    assert (
        "no node of the cluster offers a CPU core"
        in bed.podium("head", *sweep, "auto", expect=1).stderr
    )
    assert "has no GPU" in bed.podium("head", *sweep, GCS, "--max-gpus", 2, expect=2).stderr

    bed.start_node("worker1", gpus=1, AWS_SECRET_ACCESS_KEY="wrong")
    doctor = ["doctor", "--address", DASHBOARD, "--data", DATA, "--out", bed.disk / "not-shared"]
    problems = bed.podium("laptop", *doctor, expect=1).stderr
    assert re.search(r"worker1 .*: it has 1 GPUs, and torch can use 0; install", problems)
    assert re.search(
        r"worker1 .*: cannot reach s3://bucket/photos.*give this node credentials", problems
    )
    assert "head (" not in problems


def test_a_job_survives_a_lost_node_and_a_killed_worker(bed, table, tmp_path):
    bed.start_node("worker1", cpus=2)
    bed.start_node("worker2")
    run = "s3://bucket/runs/leaves"
    space = sets(*TINY, "depth=head", "epochs=30", "ensembles.bagging=3", "ensembles.boosting=6")
    sweep = ["sweep", DATA, "--trials", 40, "--out", run, "--address", DASHBOARD, *space]
    assert "Submitted job podium-leaves-" in bed.podium("laptop", *sweep, "--detach").stderr
    assert "another sweep is running" in bed.podium("laptop", *sweep, expect=2).stderr

    wait_for(lambda: len(lines(bed, "single", ["worker2"])) >= 2)
    bed.kill_host("worker2")
    assert bed.podium("laptop", "status", run).stdout.startswith("running")
    wait_for(lambda: lines(bed, "member .* worker 2 of 2"))
    assert "ray_podium_best_val_log_loss{" in bed.api("/metrics", 8080)
    bed.named("worker1", "RayTrainWorker")[0].kill()

    followed = bed.podium("laptop", "status", run, "--address", DASHBOARD, "--follow")
    assert followed.stdout.startswith("finished"), followed.stderr
    assert "A worker was lost" in followed.stderr
    copy = bed.download("runs/leaves", tmp_path / "run")
    board = pd.read_parquet(copy / "leaderboard.parquet")
    kinds = {"single": 40, "member": 9, "bagging": 3, "boosting": 6, "stacking": 1, "greedy": 1}
    assert board["kind"].value_counts().to_dict() == kinds and "failed" not in set(board["status"])
    assert not list(copy.glob(".*/*"))

    printed = bed.podium("laptop", "predict", run, "s3://bucket/photos").stdout
    stored = pd.read_parquet(copy / "predictions").query("role == 'shipped'")
    stored = stored[stored["model_id"] == board["model_id"][0]].merge(
        pd.read_parquet(copy / "samples.parquet")
    )
    found = pd.read_csv(io.StringIO(printed)).set_index("path").loc[stored["path"]]
    np.testing.assert_allclose(
        found.filter(regex="^p_"), np.stack(stored["probabilities"]), atol=1e-4
    )

    names = {task["name"] for task in listed(bed, "tasks")}
    assert {"leaves/decode", "leaves/plan/test_resnet"} <= names
    assert any(re.fullmatch(r"leaves/test_resnet/head/\w{16}", name) for name in names)
    assert "leaves/trials" in {actor["repr_name"] for actor in listed(bed, "actors")}
    seen = bed.api("/api/jobs/").encode() + followed.stderr.encode()
    seen += b"".join(path.read_bytes() for path in copy.rglob("*") if path.is_file())
    assert bed.token.encode() not in seen and SECRET_KEY.encode() not in seen


def test_placement_on_logical_gpus(bed, tmp_path):
    """Two GPUs that small trials share, then a third that joins; `--max-gpus` leaves a fourth."""
    logical = {"PODIUM_LOGICAL_GPU_GB": "8"}
    bed.start_node("worker1", cpus=4, gpus=2, **logical)
    space = sets(*TINY, "depth=head", "epochs=30", "ensembles.bagging=5", "ensembles.boosting=1")
    sweep = ["sweep", DATA, "--trials", 40, "--out", "s3://bucket/gpus", "--max-gpus", 3, *space]
    command = bed.command("head", *sweep, "--address", "auto")
    command.wait_until(lambda: trial_actors(bed, "worker1") == 4)
    # Held still, or they would finish the search before a new node has loaded torch.
    held = bed.named("worker1", "ray::(gpus/|.*Trainable|TrialActor)")
    for actor in held:
        actor.suspend()
    bed.start_node("worker2", cpus=4, gpus=2, **logical)
    command.wait_until(lambda: trial_actors(bed, "worker2") == 2)
    for actor in held:
        actor.resume()
    assert "on 2 workers with 1 GPU and 2 CPU cores each" in command.wait().stderr

    assert [trial_actors(bed, host) for host in WORKERS] == [4, 2]
    groups = [
        [bundle["unit_resources"]["GPU"] for bundle in group["bundles"]]
        for group in listed(bed, "placement_groups")
        if "GPU" in group["bundles"][0]["unit_resources"]
    ]
    assert set(map(tuple, groups)) == {(0.5,), (1, 1, 1)}
    members = sorted(
        filter(None, (len(re.findall("member .* worker 1 of 1", log)) for log in worker_logs(bed)))
    )
    assert members == [1, 2, 2] and len(lines(bed, "member .* worker . of 2")) == 2


def test_reading_thousands_of_trials_from_s3_takes_a_few_requests(bed, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/run-format-1.zip", tmp_path)
    run = RunFolder(tmp_path / "run")
    pruned = next(record for record in Ledger(run).records if record.status == "pruned")
    for number in range(2003):
        run.commit(pruned.model_copy(update={"model_id": f"{number:016x}"}))
        if number == 1999:  # as in a live run, the leaderboard is a little behind
            Ledger(run).publish()
    bed.upload(tmp_path / "run", "large")
    before = bed.s3_requests()
    rows = bed.podium("laptop", "leaderboard", "s3://bucket/large", "--format", "csv").stdout
    requests = bed.s3_requests() - before
    print(f"{requests} requests")
    assert len(rows.splitlines()) == 1 + len(run.model_ids()) and 0 < requests < 50


def test_a_lost_store_ends_in_a_clear_error_and_a_run_that_resumes(bed):
    sweep = ["sweep", DATA, "--time", "44s", "--out", "s3://bucket/outage", *sets(*TINY)]
    command = bed.command("laptop", *sweep)
    count = "print(len(s3().get_file_info(fs.FileSelector('bucket/outage/records', True))))"
    command.wait_until(lambda: int(bed.python("laptop", count)) > 1)
    with bed.s3_unplugged():
        error = command.wait(1).stderr.splitlines()[-1]
    assert re.match(r"podium: cannot \w+ s3://bucket/outage/", error)
    assert "Recommended" in bed.podium("laptop", *sweep, "--trials", 12).stdout

"""The files in cluster/deploy, checked without starting Ray or reaching any cloud."""

import json
import os
import re
import shutil
import subprocess
import time
import tomllib
from contextlib import contextmanager, suppress
from importlib.metadata import distribution
from pathlib import Path
from signal import SIGKILL

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "cluster" / "deploy"
FILES = ("launcher.yaml", "rayjob.yaml", "slurm.sh", "Dockerfile")


def code(name):
    return re.sub(r"(?m)(^|\s)#.*$", "", (DEPLOY / name).read_text())


def load(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def values(setting, text):
    """What a setting is given as a flag, a variable, a YAML key or a Kubernetes `env` entry."""
    return set(re.findall(rf"""{setting}(?:,?\s+value:|[=: ])\s*["']?([^\s"',}}]+)""", text))


def ray_cluster():
    return load("rayjob.yaml")["spec"]["rayClusterSpec"]


def pods():
    groups = [ray_cluster()["headGroupSpec"], *ray_cluster()["workerGroupSpecs"]]
    return [group["template"]["spec"] for group in groups]


def test_the_launcher_fits_rays_schema():
    schema = distribution("ray").locate_file("ray/autoscaler/ray-schema.json")
    jsonschema.validate(load("launcher.yaml"), json.loads(schema.read_text()))


def test_the_launchers_commands_are_valid_bash():
    for key, commands in load("launcher.yaml").items():
        for command in commands if key.endswith("_commands") else ():
            subprocess.run(["bash", "-n", "-c", command], check=True)


@pytest.mark.parametrize(
    ("command", "name"),
    [("bash -n", "slurm.sh"), ("shellcheck", "slurm.sh"), ("hadolint", "Dockerfile")],
)
def test_linters_find_nothing(command, name):
    program, *options = command.split()
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    result = subprocess.run([program, *options, DEPLOY / name], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_nodes_and_images_get_what_pip_needs_and_no_more():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    needed = {"pyproject.toml", "README.md"} | {name.split(".")[1] for name in packages["packages"]}
    assert set(load("launcher.yaml")["file_mounts"].values()) == needed
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert {rule[1:] for rule in rules[rules.index("*") :] if rule.startswith("!")} == needed


def test_the_rayjob_names_the_installed_release_of_ray():
    assert ray_cluster()["rayVersion"].split(".")[:2] == distribution("ray").version.split(".")[:2]


def test_heads_that_autoscale_run_no_trials():
    launcher = load("launcher.yaml")
    assert launcher["available_node_types"][launcher["head_node_type"]]["resources"]["CPU"] == 0
    assert ray_cluster()["headGroupSpec"]["rayStartParams"]["num-cpus"] == "0"


def test_no_dashboard_is_public():
    for name in ("launcher.yaml", "slurm.sh"):
        assert values("dashboard-host", code(name)) == {"127.0.0.1"}
    assert "IpPermissions" not in code("launcher.yaml")
    assert ray_cluster()["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert not ray_cluster()["headGroupSpec"].get("enableIngress")
    assert not re.search("LoadBalancer|NodePort|host(Network|Port)|externalIP", code("rayjob.yaml"))
    assert not re.search("EXPOSE|dashboard-host", code("Dockerfile"))


@pytest.mark.parametrize("name", FILES)
def test_token_authentication_is_on_and_usage_statistics_are_off(name):
    assert values(r"\b(?:RAY_AUTH_MODE|auth_mode|mode)", code(name)) == {"token"}
    assert values("RAY_USAGE_STATS_ENABLED", code(name)) == {"0"}


def test_every_pod_turns_usage_statistics_off():
    for pod in pods():
        assert {"name": "RAY_USAGE_STATS_ENABLED", "value": "0"} in pod["containers"][0]["env"]


@pytest.mark.parametrize("name", FILES)
def test_no_file_holds_a_credential(name):
    secrets = r"(?i)RAY_AUTH_TOKEN\b|access_key|session_token|aws_credentials|HF_TOKEN|password"
    assert not re.search(secrets, (DEPLOY / name).read_text())


# Stand-ins for what slurm.sh calls. They write what happens to them in the file `events`.
STAND_INS = {
    "srun": """
        while [[ $1 == --* ]]; do shift; done
        [[ $1 == install ]] || exec "$@"
    """,
    "python": """
        if [[ $2 == *list_nodes* ]]; then grep -c '^ray start' events || :; else echo 192.0.2.1; fi
    """,
    "ray": """
        [[ $1 == get-auth-token ]] && echo the-secret && exit
        [[ -n $RAY_FAILS ]] && exit 1
        trap 'echo ray ended >>events; exit' TERM
        echo "ray $* auth=$RAY_AUTH_MODE" >>events
        [[ $1 == start ]] && while sleep 0.05; do :; done
    """,
    "podium": """
        trap 'sleep 0.3; echo sweep ended >>events; exit 143' TERM
        echo "podium $(printf '[%s]' "$@") at $RAY_ADDRESS" >>events
        [[ -n $SWEEP_STATUS ]] && exit "$SWEEP_STATUS"
        while sleep 0.05; do :; done
    """,
}


@contextmanager
def batch_job(folder, nodes=2, **variables):
    for name, body in STAND_INS.items():
        (folder / name).write_text(f"#!/usr/bin/env bash\n{body}")
        (folder / name).chmod(0o755)
    (folder / "events").touch()
    environment = {
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NUM_NODES": str(nodes),
        "SLURM_CPUS_PER_TASK": "4",
        "SLURMD_NODENAME": "first",
        "RAY_AUTH_MODE": "disabled",
        **variables,
    }
    with subprocess.Popen(
        ["bash", DEPLOY / "slurm.sh", "my photos", "--out", "run"],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as job:
        try:
            yield job
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(job.pid, SIGKILL)


def events(folder):
    return (folder / "events").read_text().splitlines()


@pytest.mark.parametrize(("nodes", "status"), [(1, 0), (2, 3)])
def test_slurm_starts_ray_then_sweeps_then_ends_its_own_steps(tmp_path, nodes, status):
    with batch_job(tmp_path, nodes, SWEEP_STATUS=str(status)) as job:
        output, _ = job.communicate(timeout=30)
    assert job.returncode == status, output
    assert "the-secret" not in output + "".join(events(tmp_path))
    assert all(re.fullmatch("ray start .* auth=token", line) for line in events(tmp_path)[:nodes])
    assert events(tmp_path)[nodes:] == [
        "podium [sweep][my photos][--out][run][--address][auto] at 192.0.2.1:6379",
        *["ray ended"] * nodes,
    ]


def test_slurm_stops_the_sweep_before_the_cluster(tmp_path):
    with batch_job(tmp_path) as job:
        deadline = time.monotonic() + 30
        while not any(line.startswith("podium") for line in events(tmp_path)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        job.terminate()
        job.communicate(timeout=30)
    assert job.returncode == 143
    assert events(tmp_path)[-3:] == ["sweep ended", "ray ended", "ray ended"]


def test_slurm_fails_at_once_if_ray_does_not_start(tmp_path):
    with batch_job(tmp_path, RAY_FAILS="1") as job:
        output, _ = job.communicate(timeout=30)
    assert job.returncode == 1
    assert "Ray did not start" in output
    assert events(tmp_path) == []

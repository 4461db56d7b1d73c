"""Whether a sweep is running, finished, interrupted or failed."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

from ...cluster.jobs import Jobs
from ...cluster.joining import check_address, is_job_address
from ...spaces.errors import InputError
from ..planning.budget import format_duration
from .folder import RunFolder
from .progress import HEARTBEAT_SECONDS, Progress, State, is_running

RUN_KEY = "podium_run"
_JOB_STATES: dict[str, State] = {
    "PENDING": "running",
    "RUNNING": "running",
    "SUCCEEDED": "finished",
    "STOPPED": "interrupted",
}


@dataclass(frozen=True)
class Status:
    state: State
    # Lines for a person to read.
    details: tuple[str, ...]

    def __str__(self) -> str:
        return "\n  ".join([self.state, *self.details])


def status(run: str | Path, *, address: str | None = None, follow: bool = False) -> Status:
    """Read a sweep's state from its run, or ask the cluster at `address` about its job.

    With `follow`, wait until the sweep ends; a job's output goes to standard error meanwhile.
    """
    folder = RunFolder(run)
    if address:
        return _of_job(folder, address, follow)
    if not folder.files.exists("progress.json"):
        if folder.inner_runs():
            return _of_study(folder, follow)
        raise InputError(
            f'no sweep has started in "{folder.name}". If its job is still waiting, or this '
            "machine cannot see that folder, add --address http://HEAD:8265"
        )
    while (running := is_running(folder)) and follow:
        time.sleep(HEARTBEAT_SECONDS)
    progress = Progress.of(folder)
    state = "interrupted" if progress.state == "running" and not running else progress.state
    limit = progress.budget and progress.budget.seconds
    details = [
        f"Time: {format_duration(progress.seconds)}"
        + (f" of {format_duration(limit)}" if limit else ""),
        f"Models: {len(folder.model_ids())}",
    ]
    if state != "finished":
        details.append(f"Phase: {progress.phase}")
    if progress.job:
        details.append(f"Ray job: {progress.job}")
    if progress.error:
        details.append(f"Error: {progress.error}")
    if state in ("interrupted", "failed"):
        details.append("The same `podium sweep` command resumes it.")
    return Status(state, tuple(details))


def _of_study(folder: RunFolder, follow: bool) -> Status:
    runs = folder.inner_runs()
    # Between two of its sweeps, none is running for a moment, so two looks must agree.
    idle = 0
    while follow and (idle := 0 if any(map(is_running, runs)) else idle + 1) < 2:
        time.sleep(HEARTBEAT_SECONDS)
    states = {
        run.title: status(run.name).state for run in runs if run.files.exists("progress.json")
    }
    state: State = "finished" if folder.files.exists("tables/lodo.parquet") else "interrupted"
    order: tuple[State, ...] = ("running", "failed", "interrupted")
    state = next((each for each in order if each in states.values()), state)
    return Status(state, tuple(f"{r.title}: {states.get(r.title, 'not started')}" for r in runs))


def _of_job(run: RunFolder, address: str, follow: bool) -> Status:
    check_address(address)
    if not is_job_address(address):
        raise InputError("--address: jobs are found through the dashboard, at http://HEAD:8265")
    jobs = Jobs(address)
    job = jobs.latest(RUN_KEY, run.files.root)
    if job is None:
        raise InputError(f'{address} has no job for "{run.files.root}"')
    if follow:
        job = jobs.follow(job.submission_id, sys.stderr.write)
    # A driver that gives up exits with 1 or 2. Any other end was not its own doing.
    state = _JOB_STATES.get(str(job.status)) or (
        "failed"
        if job.driver_exit_code in (1, 2) or job.error_type == "RUNTIME_ENV_SETUP_FAILURE"
        else "interrupted"
    )
    ending = [(job.message or "").strip().rpartition("\n")[2]] * (state == "failed")
    return Status(state, (f"Ray job: {job.submission_id}", *ending))

"""Both ends of a Ray Job: the call that submits a command, and the entry point that runs it.

Arguments travel in a JSON file, so no user's text ever reaches a shell.
"""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from ...cluster.jobs import Jobs
from ...spaces.errors import InputError, PodiumError
from ...spaces.space import Space
from ..runs.folder import RunFolder
from ..runs.status import RUN_KEY

_MODULE = "podium.search.sites.submission"
_ERROR = "podium: "


def submit_sweep(jobs: Jobs, run: RunFolder, space: Space, arguments: dict[str, Any]) -> str:
    earlier = jobs.latest(RUN_KEY, run.files.root)
    if earlier and not earlier.status.is_terminal():
        raise InputError(f'another sweep is running in "{run.name}": job {earlier.submission_id}')
    files = {
        "space.yaml": yaml.safe_dump(space.to_yaml(), sort_keys=False),
        "sweep.json": json.dumps(arguments | {"space": "space.yaml", "out": run.files.root}),
    }
    name = "podium-" + re.sub(r"[^A-Za-z0-9]+", "-", run.title)[:40]
    key = "podium_plan" if arguments["dry_run"] else RUN_KEY
    return jobs.submit(name, _MODULE, files, {key: run.files.root})


def submit_doctor(address: str, data: str | None, out: str | None) -> str:
    jobs, lines = Jobs(address), list[str]()
    files = {"doctor.json": json.dumps({"data": data, "out": out})}
    await_job(
        jobs, jobs.submit("podium-doctor", _MODULE, files, {"podium": "doctor"}), lines.append
    )
    return "".join(lines)


def await_job(jobs: Jobs, job_id: str, write: Callable[[str], object]) -> None:
    """Pass on what the job prints, and raise the error that it ends with."""
    error: list[str] = []

    def relay(text: str) -> None:
        for line in text.splitlines(keepends=True):
            if error or line.startswith(_ERROR):
                error.append(line)
            elif not re.match(r"\d{4}-\d\d-\d\d |Running entrypoint", line):  # Ray's own preamble
                write(line)

    job = jobs.follow(job_id, relay)
    if str(job.status) == "SUCCEEDED":
        return
    message = "".join(error).removeprefix(_ERROR).strip()
    if not message:
        cause = (job.message or "").strip().partition("\n")[0].partition(", last available")[0]
        message = f"job {job_id} ended early ({cause}); the same command resumes"
    raise (InputError if job.driver_exit_code == InputError.exit_code else PodiumError)(message)


def _main(job_id: str) -> None:
    from ..diagnosis import doctor
    from ..sweeping import sweep
    from ..terminal.exits import exiting_plainly

    with exiting_plainly():
        if (request := Path("doctor.json")).exists():
            print(doctor("auto", **json.loads(request.read_text())), end="")
            return
        arguments = json.loads(Path("sweep.json").read_text())
        result = sweep(**arguments, address="auto", job=job_id)
        print(result.plan if arguments["dry_run"] else f"Finished: {result.run}")


if __name__ == "__main__":
    _main(sys.argv[1])

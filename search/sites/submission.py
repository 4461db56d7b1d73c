"""Both ends of a Ray Job: the call that submits a command, and the entry point that runs it.

Arguments travel in a JSON file, so no user's text ever reaches a shell.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from ...cluster.jobs import Jobs
from ...spaces.errors import InputError, PodiumError
from ..interrupts import Interrupted
from ..planning.budget import Clock
from ..runs.progress import JOB_VARIABLE
from ..runs.status import RUN_KEY
from ..terminal.display import Display

if TYPE_CHECKING:
    from ..request import Request

_MODULE = "podium.search.sites.submission"
_ERROR = "podium: "


def submit(request: "Request", arguments: dict[str, Any]) -> bool:
    """Run a request as a job, with its command's own arguments. Says whether it has ended."""
    run, address, space = request.run, str(request.address), request.space
    jobs = Jobs(address)
    earlier = jobs.latest(RUN_KEY, run.files.root)
    if earlier and not earlier.status.is_terminal():
        raise InputError(f'another sweep is running in "{run.name}": job {earlier.submission_id}')
    # Under plugins/ they cannot take the place of a module that the job imports.
    plugins = {f"plugins/{plugin.file}": plugin.source for plugin in space.plugins}
    files = plugins | {
        "space.yaml": yaml.safe_dump(space.to_yaml() | {"plugins": [*plugins]}, sort_keys=False),
        "request.json": json.dumps([request.command, request.to_json() | arguments]),
    }
    name = "podium-" + re.sub(r"[^A-Za-z0-9]+", "-", run.title)[:40]
    key = "podium_plan" if request.dry_run else RUN_KEY
    job_id = jobs.submit(name, _MODULE, files, {key: run.files.root})
    display = Display(Clock(request.budget, request.started, 0), request.quiet)
    display.note(
        f"Submitted job {job_id}. It goes on without this command; to find it again:\n"
        f"  podium status {shlex.quote(run.files.root)} --address {shlex.quote(address)} --follow"
    )
    if request.detach:
        return False
    try:
        await_job(jobs, job_id, lambda line: display.note(line.rstrip("\n")))
    except KeyboardInterrupt:
        raise Interrupted(
            advice=f"Detached. To end the job: ray job stop {job_id} --address {address}"
        ) from None
    return True


def submit_doctor(address: str, data: str | None, out: str | None) -> str:
    jobs, lines = Jobs(address), list[str]()
    files = {"request.json": json.dumps(["doctor", {"data": data, "out": out}])}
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
    from ... import search
    from ..terminal.exits import exiting_plainly

    os.environ[JOB_VARIABLE] = job_id
    command, arguments = json.loads(Path("request.json").read_text())
    with exiting_plainly():
        if command == "doctor":
            print(search.doctor("auto", **arguments), end="")
            return
        result = getattr(search, command)(**arguments, space="space.yaml", address="auto")
        print(result.plan if arguments["dry_run"] else f"Finished: {result.run}")


if __name__ == "__main__":
    _main(sys.argv[1])

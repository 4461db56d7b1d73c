"""Submit, follow and find Ray Jobs, through a cluster's dashboard."""

import logging
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..spaces.errors import InputError, PodiumError
from .joining import TOKEN_ADVICE, copy_code
from .session import environment


class Jobs:
    def __init__(self, address: str) -> None:
        self.address = address
        with self._asking():
            from ray.job_submission import JobSubmissionClient

            logging.getLogger("ray").setLevel(logging.WARNING)
            logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
            # Either variable would take the place of the address that was given.
            with environment({"RAY_ADDRESS": address, "RAY_API_SERVER_ADDRESS": address}):
                self._client = JobSubmissionClient(address)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise InputError(f"{self.address} refused us; {TOKEN_ADVICE}") from None
        except (OSError, RuntimeError) as error:
            cause = str(error).strip().splitlines()[0]
            raise PodiumError(
                f"no answer from the Ray dashboard at {self.address}: {cause}"
            ) from None

    def submit(
        self, name: str, module: str, files: Mapping[str, str], metadata: Mapping[str, str]
    ) -> str:
        """Run `python -m module` with Podium's code, in a folder that holds `files`."""
        job_id = f"{name}-{uuid.uuid4().hex[:6]}"
        with tempfile.TemporaryDirectory() as scratch, self._asking():
            folder = Path(scratch, "request")
            folder.mkdir()
            for file, text in files.items():
                (folder / file).parent.mkdir(exist_ok=True)
                (folder / file).write_text(text, encoding="utf-8")
            self._client.submit_job(
                entrypoint=f"python -m {module} {job_id}",
                submission_id=job_id,
                runtime_env={"working_dir": str(folder), "py_modules": [copy_code(Path(scratch))]},
                metadata=dict(metadata),
            )
        return job_id

    def latest(self, key: str, value: str) -> Any:
        """The details of the newest submitted job with this metadata, or None."""
        with self._asking():
            jobs = [job for job in self._client.list_jobs() if job.submission_id]
        ours = [job for job in jobs if (job.metadata or {}).get(key) == value]
        return max(ours, key=lambda job: job.start_time or 0, default=None)

    def follow(self, job_id: str, write: Callable[[str], object]) -> Any:
        """Pass the job's output on until it ends, and give its details."""
        shown = 0
        while True:
            with self._asking():
                details = self._client.get_job_info(job_id)
                output = self._client.get_job_logs(job_id)
            write(output[shown:])
            shown = max(shown, len(output))
            if details.status.is_terminal():
                return details
            time.sleep(1)

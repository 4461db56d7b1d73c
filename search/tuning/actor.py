"""The Tune actor, which runs one trial after another."""

from collections.abc import Iterator
from typing import Any

from ray import tune
from ray.tune.result import RESULT_DUPLICATE

from ...cluster.garbage import collect_as_usual
from ...spaces.errors import StorageError
from ..job import Assignment, Job, Report


class TrialActor(tune.Trainable):
    def setup(self, config: dict[str, Any], assignment: Assignment) -> None:  # type: ignore[override]
        self.assignment = assignment
        self.prepare()
        self.reset_config(config)

    def __repr__(self) -> str:
        """The actor's name in the dashboard."""
        return f"{self.assignment.run.title}/trials" if hasattr(self, "assignment") else "trials"

    def prepare(self) -> None:
        from ...trainables.allocator import keep_freed_memory
        from ..worker import Worker, log_to_stderr

        collect_as_usual()
        keep_freed_memory()
        log_to_stderr()
        self._worker = Worker(self.assignment)

    def run(self, job: Job) -> Iterator[Report]:
        from .trial import run_trial

        return run_trial(self._worker, job)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._reports = self.run(new_config["job"])
        return True

    def step(self) -> dict[str, Any]:
        try:
            report = next(self._reports, None)
        except StorageError as error:
            return {"done": True, "storage_error": str(error)}
        if report is None:  # as a function's trial ends: with no result of its own
            return {"done": True, RESULT_DUPLICATE: True}
        return {"report": report, **report.history[-1]}

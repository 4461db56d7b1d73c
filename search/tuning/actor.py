"""The Tune actor, which runs one trial after another."""

from typing import Any

from ray import tune

from ...trainables.allocator import keep_freed_memory
from ..worker import Assignment, Worker
from .trial import run_trial


class TrialActor(tune.Trainable):
    def setup(self, config: dict[str, Any], assignment: Assignment) -> None:  # type: ignore[override]
        keep_freed_memory()
        self._worker = Worker(assignment)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._reports = run_trial(self._worker, new_config["job"])
        return True

    def step(self) -> dict[str, Any]:
        report = next(self._reports, None)
        return {"report": report} if report else {"done": True}

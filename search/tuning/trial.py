"""The Tune actor. It trains one job after another, and reports at each of ASHA's rungs."""

import math
import traceback
from collections.abc import Iterator
from typing import Any

from ray import tune

from ...trainables.training.embedding import OutOfTime
from ...trainables.training.loop import Diverged
from ..worker import Assignment, Job, Worker
from .lane import RUNGS


class Trial(tune.Trainable):
    def setup(self, config: dict[str, Any], assignment: Assignment) -> None:  # type: ignore[override]
        self._worker = Worker(assignment)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._reports = self._run(new_config["job"])
        return True

    def step(self) -> dict[str, Any]:
        return next(self._reports, {"done": True})

    def _run(self, job: Job) -> Iterator[dict[str, Any]]:
        worker = self._worker
        rungs: list[float] = []
        try:
            training = worker.start(job, worker.examples(worker.corpus.train))
            for epoch in training:
                reached = sum(epoch >= math.ceil(share * job.settings.epochs) for share in RUNGS)
                if (
                    reached > len(rungs)
                    and epoch < job.settings.epochs
                    and not training.fit.out_of_time
                ):
                    best = min(each["val_log_loss"] for each in training.history)
                    rungs += [best] * (reached - len(rungs))
                    # Tune never resumes a trial that it stops, so the report holds all that
                    # would then have to be stored.
                    reason = f"behind the other trials at epoch {epoch}"
                    record = training.record(status="pruned", reason=reason, rungs=rungs)
                    yield {"if_pruned": record, "history": tuple(training.history)}
            training.commit(rungs=rungs)
        except OutOfTime:
            return
        except Diverged as error:
            worker.run.commit(job.record(status="failed", reason=str(error)))
        except Exception as error:  # kept from Tune, which would throw the actor away
            traceback.print_exc()
            worker.run.commit(
                job.record(status="failed", reason=f"{type(error).__name__}: {error}")
            )

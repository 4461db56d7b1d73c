"""One trial: train a job's model, with a report at each of ASHA's rungs."""

import math
import traceback
from collections.abc import Iterator
from dataclasses import dataclass

from ...trainables.training.embedding import OutOfTime
from ...trainables.training.loop import Diverged
from ..runs.record import Record
from ..worker import Job, Worker

# The shares of a trial's epochs at which the worse half of the trials is stopped.
RUNGS = (0.25, 0.5)


@dataclass(frozen=True)
class Report:
    """A stopped trial never runs again, so a report holds all that must then be stored."""

    if_pruned: Record
    history: list[dict[str, float]]


def run_trial(worker: Worker, job: Job) -> Iterator[Report]:
    """Iterated to its end, this stores the model, or the reason why there is none."""
    rungs: list[float] = []
    try:
        training = worker.start(job, worker.examples(worker.corpus.train))
        for epoch in training:
            reached = sum(epoch >= math.ceil(share * job.settings.epochs) for share in RUNGS)
            is_last = epoch == job.settings.epochs or training.fit.out_of_time
            if reached > len(rungs) and not is_last:
                best = min(each["val_log_loss"] for each in training.history)
                rungs += [best] * (reached - len(rungs))
                reason = f"behind the other trials at epoch {epoch}"
                record = training.record(status="pruned", reason=reason, rungs=rungs)
                yield Report(record, list(training.history))
        training.commit(rungs=rungs)
    except OutOfTime:
        return
    except Diverged as error:
        worker.run.commit(job.record(status="failed", reason=str(error)))
    except Exception as error:  # kept from Tune, which would throw the actor away
        traceback.print_exc()
        worker.run.commit(job.record(status="failed", reason=f"{type(error).__name__}: {error}"))

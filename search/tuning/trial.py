"""One trial: train a job's model, with a report at each of ASHA's rungs."""

import math
from collections.abc import Iterator

import torch

from ...spaces.errors import StorageError
from ...trainables.training.embedding import OutOfTime
from ...trainables.training.evaluation import Diverged
from ..job import Job, Report
from ..worker import Training, Worker, log

# The shares of a trial's epochs at which the worse half of the trials is stopped.
RUNGS = (0.25, 0.5)


def run_trial(worker: Worker, job: Job) -> Iterator[Report]:
    """Iterated to its end, this stores the model, or the reason why there is none."""
    try:
        if job.helper:
            worker.prepare(job)
            return
        training = worker.start(job, worker.examples(worker.corpus.train))
        for epoch in training:
            if epoch in _rung_epochs(job) and not training.fit.out_of_time:
                reason = f"behind the other trials at epoch {epoch}"
                record = training.record(status="pruned", reason=reason, rungs=_rungs(training))
                yield Report(record, training.history)
        training.commit(rungs=_rungs(training))
    except OutOfTime:
        return
    except (StorageError, torch.AcceleratorError):
        raise  # the first stops the sweep; the second has spoilt this process's device
    except Exception as error:  # kept from Tune, which would throw the actor away
        reason = str(error)
        if not isinstance(error, Diverged):
            reason = f"{type(error).__name__}: {error}"
            log.info("%s failed", job.label, exc_info=True)
        if not job.helper:
            worker.run.commit(job.record(status="failed", reason=reason))


def _rung_epochs(job: Job) -> list[int]:
    epochs = (math.ceil(share * job.settings.epochs) for share in RUNGS)
    return [epoch for epoch in epochs if epoch < job.settings.epochs]


def _rungs(training: Training) -> list[float]:
    losses = [epoch.val_log_loss for epoch in training.fit.history]
    return [min(losses[:epoch]) for epoch in _rung_epochs(training.job) if epoch <= len(losses)]

"""One trial: train a job's model, with a report at each of ASHA's rungs."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from ...spaces.errors import StorageError
from ...trainables.training.embedding import OutOfTime
from ...trainables.training.evaluation import Diverged
from ..job import Draw, Job, Report
from ..runs.record import MEMBER
from ..worker import Training, Worker, log

# The shares of a trial's epochs at which the worse half of the trials is stopped.
RUNGS = (0.25, 0.5)


def run_trial(worker: Worker, job: Job) -> Iterator[Report]:
    """Iterated to its end, this stores the model, or the reason why there is none."""
    try:
        if job.helper:
            worker.prepare(job)
            return
        out_of_fold, seconds = _cross_validate(worker, job) if job.folds else (None, 0.0)
        training = replace(worker.start(job), folds_seconds=seconds)
        for epoch in training:
            is_rung = epoch in _rung_epochs(job) and not training.fit.out_of_time
            if is_rung or job.reports_epochs:
                reason = f"behind the other trials at epoch {epoch}"
                record = training.record(status="pruned", reason=reason, rungs=_rungs(training))
                yield Report(record, training.history, is_rung)
        if not (job.is_fixed and training.fit.out_of_time):
            training.commit(out_of_fold, rungs=_rungs(training))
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


def _cross_validate(worker: Worker, job: Job) -> tuple[np.ndarray, float]:
    """Each training sample's logits from a model that left its fold out, and the time it took."""
    corpus, seconds = worker.corpus, 0.0
    logits = np.empty((corpus.train_count, corpus.class_count), dtype=np.float32)
    for index in range(job.folds):
        fold = replace(job, kind=MEMBER, draw=Draw("kfold", index, job.folds, job.seed))
        list(training := worker.start(fold))
        if training.fit.out_of_time and not job.is_essential:
            raise OutOfTime
        unseen = np.setdiff1d(corpus.train, fold.samples(corpus))
        logits[unseen] = training.logits(unseen)
        seconds += sum(epoch.seconds for epoch in training.fit.history)
    return logits, seconds


def _rung_epochs(job: Job) -> list[int]:
    if job.is_fixed or job.folds:
        return []
    epochs = (math.ceil(share * job.settings.epochs) for share in RUNGS)
    return [epoch for epoch in epochs if epoch < job.settings.epochs]


def _rungs(training: Training) -> list[float]:
    losses = [epoch.val_objective for epoch in training.fit.history]
    return [min(losses[:epoch]) for epoch in _rung_epochs(training.job) if epoch <= len(losses)]

"""What a Tune trial and a Train worker both do: train the model of a job, and store it."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save

from ..cluster import storage
from ..trainables.data.cache import Cache
from ..trainables.data.packing import Packer
from ..trainables.devices import default_device
from ..trainables.metrics import calibrated, fit_temperature, scores
from ..trainables.models.network import Network
from ..trainables.models.profiling import frozen_costs, own_cost, profile
from ..trainables.training.evaluation import logits_of, start_head
from ..trainables.training.feeds import Feed
from ..trainables.training.loop import Examples, Fit
from ..trainables.training.team import SOLO, Team
from ..trainables.training.workbench import Workbench
from .job import Assignment, Job
from .judging import judge
from .runs.folder import CHECKPOINT_SECONDS, Predictions
from .runs.record import Record

ESSENTIAL_SECONDS = 1.0

log = logging.getLogger("podium")


class Worker:
    def __init__(self, assignment: Assignment) -> None:
        for plugin in assignment.plugins:
            plugin.load()
        self.run, self.corpus = assignment.run, assignment.corpus
        self._slots = slots = assignment.slots
        self.device = default_device(allow_gpu=slots.gpus > 0)
        cache = assignment.cache or Cache.from_environment()
        packer = Packer(cache, storage.read, slots.threads(), assignment.exchange)
        weights_file = partial(self.run.backbone_file, cache=cache)
        self.bench = Workbench(self.corpus, packer, weights_file, assignment.seed, self.device)
        self._profile = lru_cache(lambda trunk: profile(self.bench.blank(trunk).backbone))

    def examples(self, samples: np.ndarray, weights: np.ndarray | None = None) -> Examples:
        return Examples(samples, self.corpus.labels[samples], weights)

    def prepare(self, job: Job) -> tuple[Network, Feed]:
        torch.set_num_threads(self._slots.threads(job.share))
        network = self.bench.network(job.settings, job.trunk, job.seed)
        deadline = math.inf if job.is_essential else job.deadline
        feed = self.bench.feed(network, job.trunk, job.keep, deadline)
        if job.share < 1:  # what embedding and the last job reserved is a neighbour's loss
            torch.cuda.empty_cache()
        return network, feed

    def start(self, job: Job, team: Team = SOLO, weights: np.ndarray | None = None) -> "Training":
        """From the job's checkpoint, if a worker before this one left one."""
        started = time.time()
        network, feed = self.prepare(job)
        deadline = max(job.deadline, time.time() + ESSENTIAL_SECONDS * job.is_essential)
        train, val = (
            self.examples(job.samples(self.corpus), weights),
            self.examples(self.corpus.val),
        )
        metric = None if job.folds else job.metric
        fit = Fit(
            network, feed, train, val, job.seed, deadline, len(self.corpus.scored), team, metric
        )
        if checkpoint := self.run.checkpoint(job.model_id):
            fit.resume(load(checkpoint))
        elif job.parent:
            network.restore(load(self.run.weights(job.parent)), partial=True)
        else:
            start_head(network, feed, train.samples, train.labels)
        log.info(
            "Training %s %s from epoch %d, as worker %d of %d",
            *(job.kind, job.label, len(fit.history) + 1, team.rank + 1, team.size),
        )
        return Training(self, job, network, feed, fit, team, time.time() - started)

    def stored_logits(self, job: Job, samples: np.ndarray) -> np.ndarray:
        network, feed = self.prepare(job)
        network.restore(load(self.run.weights(job.model_id)))
        return logits_of(network, feed, samples)

    def measure(self, job: Job, network: Network) -> dict[str, Any]:
        """The fields of a record that say what its model costs."""
        is_measured = job.profile.image_size == job.trunk.image_size
        measured = job.profile if is_measured else self._profile(job.trunk)
        own = {job.model_id: own_cost(network, self.bench.blank(job.trunk), measured)}
        frozen = frozen_costs(job.trunk, measured, job.settings.depth)
        return {"costs": frozen | own, "feature_ms": 1e3 * measured.seconds}


def log_to_stderr() -> None:
    """For a Ray worker, whose standard error is its log in the dashboard and in `ray.log`."""
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)


@dataclass
class Training:
    """A model on its way. Iterating trains it; `commit` then stores it."""

    worker: Worker
    job: Job
    network: Network
    feed: Feed
    fit: Fit
    team: Team
    feature_seconds: float
    # Spent on cross-validating it.
    folds_seconds: float = 0.0

    def __iter__(self) -> Iterator[int]:
        unsaved = 0.0
        for epoch in self.fit:
            unsaved += epoch.seconds
            if unsaved >= CHECKPOINT_SECONDS and self.team.rank == 0 and not self.fit.out_of_time:
                self.worker.run.save_checkpoint(self.job.model_id, save(self.fit.checkpoint()))
                unsaved = 0.0
            yield epoch.epoch

    @property
    def history(self) -> list[dict[str, float]]:
        return [asdict(epoch) for epoch in self.fit.history]

    def logits(self, samples: np.ndarray) -> np.ndarray:
        return logits_of(self.network, self.feed, samples)

    def record(self, **outcome: Any) -> Record:
        """The record of the best epoch so far."""
        corpus = self.worker.corpus
        labels = corpus.labels[corpus.val]
        if "val" not in outcome:
            outcome["temperature"] = temperature = fit_temperature(self.fit.val_logits, labels)
            outcome["val"] = scores(calibrated(self.fit.val_logits, temperature), labels)
        return self.job.record(
            epochs_trained=len(self.fit.history),
            best_epoch=self.fit.best_epoch,
            feature_seconds=self.feature_seconds,
            fit_seconds=self.folds_seconds + sum(epoch.seconds for epoch in self.fit.history),
            **outcome,
        )

    def commit(self, out_of_fold: np.ndarray | None = None, **outcome: Any) -> Record:
        """`out_of_fold` holds logits for the training split, from models that left them out."""
        corpus, job, val = self.worker.corpus, self.job, self.fit.val_logits
        parts = [self.logits(corpus.watched), val, self.logits(corpus.test)]
        roles = {"shipped": (corpus.scored, np.concatenate(parts))}
        if len(unseen := np.setdiff1d(corpus.train, job.samples(corpus))):
            roles["out_of_bag"] = unseen, self.logits(unseen)
        if out_of_fold is not None:
            roles["cross_fitted"] = corpus.labelled, np.concatenate([out_of_fold, val])
        fair_samples, fair_logits = roles.get("cross_fitted", (corpus.val, val))
        temperature = fit_temperature(fair_logits, corpus.labels[fair_samples])
        predictions = {
            role: Predictions(corpus.sample_ids[samples], calibrated(logits, temperature))
            for role, (samples, logits) in roles.items()
        }
        record = self.record(
            status="complete",
            reason=f"time ran out in epoch {len(self.fit.history)}" * self.fit.out_of_time,
            temperature=temperature,
            **judge(corpus, predictions, job.metric),
            **self.worker.measure(job, self.network),
            **outcome,
        )
        self.worker.run.commit(record, save(self.network.snapshot()), predictions, self.history)
        return record

"""What a Tune trial and a Train worker both do: train the model of a job, and store it."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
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
from ..trainables.fingerprints import fingerprint
from ..trainables.metrics import calibrated, fit_temperature, scores
from ..trainables.models.network import Network
from ..trainables.models.profiling import megabytes, profile, seconds_of
from ..trainables.models.trunk import Cost
from ..trainables.training.evaluation import logits_of, standardize
from ..trainables.training.feeds import Feed
from ..trainables.training.loop import Examples, Fit
from ..trainables.training.team import SOLO, Team
from ..trainables.training.workbench import Workbench
from .job import Assignment, Job
from .runs.folder import CHECKPOINT_SECONDS, Predictions
from .runs.record import Record

ESSENTIAL_SECONDS = 1.0

log = logging.getLogger("podium")


class Worker:
    def __init__(self, assignment: Assignment) -> None:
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

    def start(self, job: Job, train: Examples, team: Team = SOLO) -> "Training":
        """From the job's checkpoint, if a worker before this one left one."""
        started = time.time()
        network, feed = self.prepare(job)
        deadline = max(job.deadline, time.time() + ESSENTIAL_SECONDS * job.is_essential)
        val, held_out = self.examples(self.corpus.val), len(self.corpus.held_out)
        fit = Fit(network, feed, train, val, job.seed, deadline, held_out, team)
        if checkpoint := self.run.checkpoint(job.model_id):
            fit.resume(load(checkpoint))
        elif job.parent:
            network.restore(load(self.run.weights(job.parent)), partial=True)
        elif job.settings.standardize:
            standardize(network, feed, train.samples)
        log.info(
            "Training %s %s from epoch %d, as worker %d of %d",
            *(job.kind, job.label, len(fit.history) + 1, team.rank + 1, team.size),
        )
        return Training(self, job, network, feed, fit, team, time.time() - started)

    def stored_logits(self, job: Job, samples: np.ndarray) -> np.ndarray:
        network, feed = self.prepare(job)
        network.restore(load(self.run.weights(job.model_id)))
        return logits_of(network, feed, samples)

    @torch.no_grad()
    def costs(self, job: Job, network: Network) -> dict[str, Cost]:
        """The frozen halves go under the trunk's name, since other models share them."""
        is_measured = job.profile.image_size == job.trunk.image_size
        measured = job.profile if is_measured else self._profile(job.trunk)
        halves = {"lower": measured.lower, "upper": measured.upper}
        frozen = {"head": 2, "tail": 1, "full": 0}[job.settings.depth]
        trunk = fingerprint(job.trunk.model_dump())
        costs = {f"{trunk}/{name}": halves.pop(name) for name in list(halves)[:frozen]}

        head_input = self.bench.blank(job.trunk).select(network.head_taps)
        head_seconds = seconds_of(lambda: network.eval()(head_input), self.device)
        latency = 1e3 * head_seconds + sum(half.latency_ms for half in halves.values())
        own = Cost(latency_ms=latency, size_mb=megabytes(network.own_tensors().values()))
        return costs | {job.model_id: own}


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
        temperature = fit_temperature(self.fit.val_logits, labels)
        return self.job.record(
            temperature=temperature,
            val=scores(calibrated(self.fit.val_logits, temperature), labels),
            epochs_trained=len(self.fit.history),
            best_epoch=self.fit.best_epoch,
            feature_seconds=self.feature_seconds,
            fit_seconds=sum(epoch.seconds for epoch in self.fit.history),
            **outcome,
        )

    def commit(self, extra: Mapping[str, np.ndarray] | None = None, **outcome: Any) -> None:
        """`extra` gives further roles, and the samples to predict for each."""
        corpus = self.worker.corpus
        logits = {"shipped": np.concatenate([self.fit.val_logits, self.logits(corpus.test)])}
        roles = {"shipped": corpus.held_out}
        for role, samples in (extra or {}).items():
            if len(samples):
                roles[role], logits[role] = samples, self.logits(samples)
        reason = f"time ran out in epoch {len(self.fit.history)}" if self.fit.out_of_time else ""
        costs = self.worker.costs(self.job, self.network)
        record = self.record(status="complete", reason=reason, costs=costs, **outcome)
        predictions = {
            role: Predictions(
                corpus.sample_ids[samples], calibrated(logits[role], record.temperature)
            )
            for role, samples in roles.items()
        }
        self.worker.run.commit(record, save(self.network.snapshot()), predictions, self.history)

"""What a Tune trial and a Train worker both do: train the model of a job, and store it."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save

from ..spaces.settings import Settings
from ..trainables.data.cache import Cache
from ..trainables.data.corpus import Corpus
from ..trainables.devices import default_device
from ..trainables.fingerprints import fingerprint
from ..trainables.metrics import calibrated, fit_temperature, scores
from ..trainables.models.network import Network
from ..trainables.models.profiling import megabytes, profile, seconds_of
from ..trainables.models.trunk import Cost, Profile, Trunk
from ..trainables.training.feeds import Feed
from ..trainables.training.loop import Examples, Fit, logits_of, standardize
from ..trainables.training.team import SOLO, Team
from ..trainables.training.workbench import Workbench
from .runs.folder import Predictions, RunFolder
from .runs.record import SINGLE, Record

ESSENTIAL_SECONDS = 1.0


@dataclass(frozen=True)
class Job:
    settings: Settings
    trunk: Trunk
    profile: Profile
    seed: int
    # Names the training rows and their weights.
    rows: str
    kind: str = SINGLE
    # The model whose weights this one starts from.
    parent: str | None = None
    keep: tuple[str, ...] = ()
    deadline: float = math.inf
    # A sweep must end with a model: this one gets its features and a little training regardless.
    is_essential: bool = False

    @property
    def model_id(self) -> str:
        # The precision is left out, so that other hardware does not train a model again.
        source = self.trunk.model_dump(exclude={"precision"})
        return fingerprint(self.settings.model_dump(), source, self.seed, self.rows, self.parent)

    def record(self, **outcome: Any) -> Record:
        return Record(
            model_id=self.model_id,
            kind=self.kind,
            seed=self.seed,
            settings=self.settings,
            trunk=self.trunk,
            parent=self.parent,
            **outcome,
        )


@dataclass(frozen=True)
class Assignment:
    """All that a worker is told about a sweep."""

    run: RunFolder
    corpus: Corpus
    cache: Cache
    seed: int
    threads: int


class Worker:
    def __init__(self, assignment: Assignment) -> None:
        torch.set_num_threads(assignment.threads)
        self.run, self.corpus = assignment.run, assignment.corpus
        self.device = default_device()
        self.bench = Workbench(
            self.corpus, assignment.cache, self.run.backbone_file, assignment.seed, self.device
        )
        self._profile = lru_cache(lambda trunk: profile(self.bench.blank(trunk).backbone))

    def examples(self, samples: np.ndarray, weights: np.ndarray | None = None) -> Examples:
        return Examples(samples, self.corpus.labels[samples], weights)

    def start(self, job: Job, train: Examples, team: Team = SOLO) -> "Training":
        started = time.time()
        network = self.bench.network(job.settings, job.trunk, job.seed)
        deadline = math.inf if job.is_essential else job.deadline
        feed = self.bench.feed(network, job.trunk, job.keep, deadline)
        if job.parent:
            network.restore(load(self.run.weights(job.parent)), partial=True)
        elif job.settings.standardize:
            standardize(network, feed, train.samples)
        # Team members start from the same weights, but must not drop the same units.
        torch.manual_seed(job.seed + team.rank)
        val, held_out = self.examples(self.corpus.val), len(self.corpus.held_out)
        deadline = max(job.deadline, time.time() + ESSENTIAL_SECONDS * job.is_essential)
        fit = Fit(network, feed, train, val, job.seed, deadline, held_out, team)
        return Training(self, job, network, feed, fit, time.time() - started)

    def stored_logits(self, job: Job, samples: np.ndarray) -> np.ndarray:
        network = self.bench.network(job.settings, job.trunk, job.seed)
        network.restore(load(self.run.weights(job.model_id)))
        return logits_of(network, self.bench.feed(network, job.trunk, job.keep), samples)

    @torch.no_grad()
    def costs(self, job: Job, network: Network) -> dict[str, Cost]:
        """The frozen halves go under the trunk's name, since other models share them."""
        is_measured = job.profile.image_size == job.trunk.image_size
        measured = job.profile if is_measured else self._profile(job.trunk)
        halves = {"lower": measured.lower, "upper": measured.upper}
        frozen = {"head": 2, "tail": 1, "full": 0}[job.settings.depth]
        trunk = fingerprint(job.trunk.model_dump())
        costs = {f"{trunk}/{name}": halves.pop(name) for name in list(halves)[:frozen]}

        blank = self.bench.blank(job.trunk)
        head_input = blank.select(network.head_taps)
        head_seconds = seconds_of(lambda: network.eval()(head_input), self.device)
        latency = 1e3 * head_seconds + sum(half.latency_ms for half in halves.values())
        own = Cost(latency_ms=latency, size_mb=megabytes(network.own_tensors().values()))
        return costs | {job.model_id: own}


@dataclass
class Training:
    """A model on its way. Iterating trains it; `commit` then stores it."""

    worker: Worker
    job: Job
    network: Network
    feed: Feed
    fit: Fit
    feature_seconds: float
    history: list[dict[str, float]] = field(default_factory=list)

    def __iter__(self) -> Iterator[int]:
        for epoch in self.fit:
            self.history.append(asdict(epoch))
            yield epoch.epoch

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
            epochs_trained=len(self.history),
            best_epoch=self.fit.best_epoch,
            feature_seconds=self.feature_seconds,
            fit_seconds=sum(epoch["seconds"] for epoch in self.history),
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
        reason = f"time ran out in epoch {len(self.history)}" if self.fit.out_of_time else ""
        costs = self.worker.costs(self.job, self.network)
        record = self.record(status="complete", reason=reason, costs=costs, **outcome)
        predictions = {
            role: Predictions(
                corpus.sample_ids[samples], calibrated(logits[role], record.temperature)
            )
            for role, samples in roles.items()
        }
        self.worker.run.commit(record, save(self.network.snapshot()), predictions, self.history)

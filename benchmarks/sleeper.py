"""A Tune actor whose trials sleep. It imports no torch, so that a small machine holds many."""

import json
import math
import os
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from podium.search.job import Job, Report
from podium.search.runs.folder import Predictions
from podium.search.tuning.actor import TrialActor
from podium.trainables.models.trunk import Cost


class Sleeper(TrialActor):
    """Reports at both rungs and stores records and predictions, as a real trial does."""

    def prepare(self) -> None:
        self._seconds = float(os.environ["SLEEP_SECONDS"])

    def _sleep(self, share: float) -> None:
        started = time.time()
        time.sleep(share * self._seconds)
        with open(self.assignment.run.files.path("busy.jsonl"), "a") as log:
            log.write(json.dumps([os.getpid(), started, time.time()]) + "\n")

    def run(self, job: Job) -> Iterator[Report]:
        if job.helper:
            return
        corpus, rng = self.assignment.corpus, np.random.default_rng(int(job.model_id, 16))
        loss = abs(math.log10(job.settings.lr) + 3) + job.settings.dropout + rng.random()
        outcome: dict[str, Any] = {"val": {"log_loss": loss, "accuracy": 0.5}, "epochs_trained": 1}
        for rung in (1, 2):
            self._sleep(0.25)
            yield Report(
                job.record(status="pruned", rungs=[loss] * rung, **outcome), [{"epoch": 1}]
            )
        self._sleep(0.5)
        costs = {job.model_id: Cost(latency_ms=1, size_mb=1, parameters=1, device="none")}
        record = job.record(status="complete", rungs=[loss] * 2, costs=costs, **outcome)
        guesses = rng.dirichlet(np.ones(corpus.class_count), len(corpus.held_out))
        shipped = Predictions(corpus.sample_ids[corpus.held_out], guesses)
        self.assignment.run.commit(record, b"", {"shipped": shipped}, [{"epoch": 1}])

"""A sweep's progress as Ray metrics, for Prometheus. Ray puts `ray_` before each name."""

import math
import time
from collections import Counter
from collections.abc import Sequence

from ray.util.metrics import Gauge

from .planning.budget import Clock
from .runs.record import SINGLE, Record

WINDOW_SECONDS = 60


class Gauges:
    def __init__(self, run: str, train_count: int) -> None:
        def gauge(name: str, description: str, *tags: str) -> Gauge:
            return Gauge(f"podium_{name}", description, ("run", *tags)).set_default_tags(
                {"run": run}
            )

        self._train_count, self._started = train_count, time.time()
        self._trials = gauge("trials", "Trials that have ended", "status")
        self._left = gauge("seconds_left", "What is left of the time budget")
        self._loss = gauge("best_val_log_loss", "The best model's validation log loss")
        self._accuracy = gauge("best_val_accuracy", "The best model's validation accuracy")
        self._speed = gauge(
            "images_per_second", "Trained on by the models that ended in the last minute"
        )

    def update(self, records: Sequence[Record], clock: Clock) -> None:
        for status, count in Counter(r.status for r in records if r.kind == SINGLE).items():
            self._trials.set(count, {"status": status})
        if clock.left < math.inf:
            self._left.set(max(0, clock.left))
        if best := min((r for r in records if r.is_contender), key=lambda r: r.loss, default=None):
            self._loss.set(best.val["log_loss"])
            self._accuracy.set(best.val["accuracy"])
        since = max(self._started, time.time() - WINDOW_SECONDS)
        epochs = sum(r.epochs_trained for r in records if r.finished_at.timestamp() > since)
        self._speed.set(epochs * self._train_count / max(1, time.time() - since))

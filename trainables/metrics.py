"""Scores and calibration, as functions of `[samples, classes]` probabilities and class indices."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from ..spaces.options import Metric

METRICS: tuple[Metric, ...] = get_args(Metric)
LOWER_IS_BETTER = ("log_loss", "macro_fpr", "calibration_error")
CALIBRATION_BINS = 10
_FLOOR = 1e-12
_TEMPERATURES = (0.05, 100.0)


def softmax(logits: np.ndarray) -> np.ndarray:
    raised = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)


def log_of(probabilities: Any) -> Any:
    """Of a numpy array, or of a torch tensor."""
    if isinstance(probabilities, np.ndarray):
        return np.log(np.maximum(probabilities, _FLOOR, dtype=np.float64))
    return probabilities.clamp(min=_FLOOR).log()


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float(-log_of(probabilities[np.arange(len(labels)), labels]).mean())


class Outcomes:
    """All that the metrics need of each sample, so that samples can be weighted or drawn again."""

    def __init__(self, probabilities: np.ndarray, labels: np.ndarray) -> None:
        self.labels, self.predicted = labels, probabilities.argmax(axis=1)
        self.correct = self.predicted == labels
        rows = np.arange(len(labels))
        self._losses = -log_of(probabilities[rows, labels])
        self._confidence = probabilities[rows, self.predicted].astype(np.float64)
        self._bins = np.ceil(self._confidence * CALIBRATION_BINS).clip(1, CALIBRATION_BINS) - 1
        self._classes = probabilities.shape[1]

    def per_class(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """A ratio with nothing below the line is 0."""
        hits = np.bincount(self.labels, weights * self.correct, self._classes)
        actual = np.bincount(self.labels, weights, self._classes)
        called = np.bincount(self.predicted, weights, self._classes)
        return {
            "precision": _ratio(hits, called),
            "recall": _ratio(hits, actual),
            "f1": _ratio(2 * hits, actual + called),
            "fpr": _ratio(called - hits, weights.sum() - actual),
            "support": actual,
            "called": called,
        }

    def calibration(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Mean confidence and accuracy in bins of equal width."""
        count, confidence, hits = (
            np.bincount(self._bins.astype(int), weights * each, CALIBRATION_BINS)
            for each in (1, self._confidence, self.correct)
        )
        return {
            "confidence": _ratio(confidence, count),
            "accuracy": _ratio(hits, count),
            "count": count,
        }

    def scores(self, weights: np.ndarray | None = None) -> dict[str, float]:
        """All of `METRICS`. As in scikit-learn, a class that never occurs is not averaged in."""
        weights = np.ones(len(self.labels)) if weights is None else weights.astype(float)
        each, bins, total = self.per_class(weights), self.calibration(weights), weights.sum()
        support = each["support"]
        occurs = support + each["called"] > 0
        found = {
            "log_loss": (weights * self._losses).sum() / total,
            "accuracy": (weights * self.correct).sum() / total,
            "balanced_accuracy": each["recall"][support > 0].mean(),
            "macro_fpr": each["fpr"][occurs].mean(),
            "calibration_error": abs(bins["confidence"] - bins["accuracy"]) @ bins["count"] / total,
        }
        for name in ("precision", "recall", "f1"):
            found[f"macro_{name}"] = each[name][occurs].mean()
            found[f"weighted_{name}"] = each[name] @ support / total
        return {name: float(found[name]) for name in METRICS}


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.inf)


def scores(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return Outcomes(probabilities, labels).scores()


def objective(found: Mapping[str, float], metric: str) -> float:
    """What a search minimises. Log loss settles the many ties of a metric that counts."""
    if metric == "log_loss":
        return found[metric]
    shortfall = found[metric] if metric in LOWER_IS_BETTER else 1 - found[metric]
    return shortfall + 1e-3 * found["log_loss"]


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits that minimises log loss.

    The targets allow for one error in `n + 2` samples (Platt, 1999). Without that, a model with
    no error on a small validation set would be made infinitely sure.
    """
    from scipy.optimize import brentq  # slow to import, and not needed to read results

    logits = logits.astype(np.float64)
    count, classes = logits.shape
    doubt = 1 / (count + 2)
    right = logits[np.arange(count), labels]
    target = ((1 - doubt) * right + doubt * (logits.sum(axis=1) - right) / (classes - 1)).mean()

    def slope(log_temperature: float) -> float:
        expected = (softmax(logits / np.exp(log_temperature)) * logits).sum(axis=1)
        return float(target - expected.mean())

    low, high = np.log(_TEMPERATURES)
    if slope(high) <= 0:
        return _TEMPERATURES[1]
    if slope(low) >= 0:
        return _TEMPERATURES[0]
    return float(np.exp(brentq(slope, low, high, xtol=1e-4)))


def calibrated(logits: np.ndarray, temperature: float) -> np.ndarray:
    return softmax(logits.astype(np.float64) / temperature).astype(np.float32)

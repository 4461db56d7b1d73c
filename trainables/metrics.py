"""Scores and calibration, as functions of `[samples, classes]` probabilities and class indices."""

import numpy as np
from scipy.optimize import brentq

METRICS = ("accuracy", "balanced_accuracy", "macro_f1", "log_loss")
_FLOOR = 1e-12
_TEMPERATURES = (0.05, 100.0)


def softmax(logits: np.ndarray) -> np.ndarray:
    raised = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)


def log_of(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, _FLOOR, dtype=np.float64))


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float(-log_of(probabilities[np.arange(len(labels)), labels]).mean())


def scores(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """All of `METRICS`. As in scikit-learn, a class that never occurs is not averaged in."""
    count = probabilities.shape[1]
    predicted = probabilities.argmax(axis=1)
    hits = np.bincount(labels[predicted == labels], minlength=count)
    actual = np.bincount(labels, minlength=count)
    both = actual + np.bincount(predicted, minlength=count)
    return {
        "accuracy": float(hits.sum() / len(labels)),
        "balanced_accuracy": float((hits[actual > 0] / actual[actual > 0]).mean()),
        "macro_f1": float((2 * hits[both > 0] / both[both > 0]).mean()),
        "log_loss": log_loss(probabilities, labels),
    }


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits that minimises log loss.

    The targets allow for one error in `n + 2` samples (Platt, 1999). Without that, a model with
    no error on a small validation set would be made infinitely sure.
    """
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


def accuracy_interval(
    correct: np.ndarray, groups: np.ndarray, seed: int, draws: int = 2000
) -> tuple[float, float]:
    """A 95% interval from a bootstrap over groups, widened to Wilson's where that is wider.

    The bootstrap alone would give no width at all to a model that made no error.
    """
    group_of = np.unique(groups, return_inverse=True)[1]
    tallies = np.stack([np.bincount(group_of, correct), np.bincount(group_of)], axis=1)
    # Groups with equal tallies are interchangeable, so a draw needs only a count of each.
    kinds, counts = np.unique(tallies, axis=0, return_counts=True)
    drawn = np.random.default_rng(seed).multinomial(len(tallies), counts / len(tallies), draws)
    hits, sizes = (drawn @ kinds).T
    low, high = np.quantile(hits / sizes, [0.025, 0.975])

    n, share, z = len(correct), correct.mean(), 1.959964
    reach = z * np.sqrt(z * z + 4 * n * share * (1 - share))
    wilson = (2 * n * share + z * z + np.array([-reach, reach])) / (2 * (n + z * z))
    return float(min(low, wilson[0])), float(min(1, max(high, wilson[1])))

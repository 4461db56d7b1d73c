"""Greedy selection against AutoGluon's EnsembleSelection: the same models, steps and log loss.

python -m benchmarks.greedy --autogluon PYTHON

PYTHON is an interpreter that has autogluon.core, whose pins clash with Podium's.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from podium.trainables.ensembles.greedy import greedy_counts
from podium.trainables.metrics import log_loss, softmax

PEER = """
import json, sys, time, warnings
from importlib.metadata import version
import numpy as np
from autogluon.core.metrics import log_loss
from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection

warnings.simplefilter("ignore")
stored = np.load(sys.argv[1])
probabilities, labels = list(stored["probabilities"]), stored["labels"]
started = time.perf_counter()
selection = EnsembleSelection(int(sys.argv[2]), "multiclass", log_loss).fit(probabilities, labels)
seconds = time.perf_counter() - started
print(json.dumps([seconds, selection.weights_.tolist(), version("autogluon.core")]))
"""


def made_up(models: int, images: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Models of uneven skill, in ten families that each share some of their mistakes."""
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=images)
    shared = rng.normal(size=(10, images, classes)) + 1.5 * rng.normal(size=(images, classes))
    probabilities_mnk = np.empty((models, images, classes), np.float32)
    for model in range(models):
        signal = rng.uniform(4, 5) * np.eye(classes)[labels]
        probabilities_mnk[model] = softmax(
            signal + shared[model % 10] + rng.normal(size=signal.shape)
        )
    return probabilities_mnk, labels


def compare(autogluon: str, models: int, images: int, classes: int, steps: int) -> None:
    probabilities_mnk, labels = made_up(models, images, classes)
    # Without the shortlist that a sweep applies first: each step weighs every model.
    started = time.perf_counter()
    counts = greedy_counts(probabilities_mnk[:, np.arange(images), labels], steps)
    seconds, weights = time.perf_counter() - started, counts / counts.sum()

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "predictions.npz"
        np.savez(file, probabilities=probabilities_mnk, labels=labels)
        answer = subprocess.check_output([autogluon, "-P", "-c", PEER, file, str(steps)])
    peer_seconds, peer_weights, version = json.loads(answer.splitlines()[-1])

    print(f"{models} models, {images} images, {classes} classes, {steps} steps")
    for name, took, found in [
        ("Podium", seconds, weights),
        (f"AutoGluon {version}", peer_seconds, np.array(peer_weights)),
    ]:
        chosen = found > 0
        loss = log_loss(np.tensordot(found[chosen], probabilities_mnk[chosen], 1), labels)
        print(f"{name}: {took:.3f} s, log loss {loss:.6f}, {chosen.sum()} members")
    print(f"The same weights: {'yes' if np.allclose(weights, peer_weights) else 'no'}")
    print(f"Podium is {peer_seconds / seconds:.1f}x as fast (target: at least 5x)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--autogluon", required=True, metavar="PYTHON")
    parser.add_argument("--models", type=int, default=500)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--classes", type=int, default=10)
    parser.add_argument("--steps", type=int, default=20, help="default: a sweep's")
    compare(**vars(parser.parse_args()))

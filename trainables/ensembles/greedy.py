"""Greedy selection with replacement (Caruana et al., 2004), on log loss."""

from collections.abc import Callable, Sequence

import numpy as np

from ..metrics import log_of
from .method import Array, Method, Parameters, Pool, weighted

# More candidates than this only give the selection more ways to overfit.
SHORTLIST = 12


def greedy_counts(
    truth_mn: np.ndarray, steps: int, allows: Callable[[Sequence[int]], bool] = lambda members: True
) -> np.ndarray:
    """How often each model stands in the best average found in `steps` additions.

    Log loss reads only the true class's probability, so the classes cost nothing here.
    """
    counts = np.zeros(len(truth_mn), dtype=int)
    total = np.zeros(truth_mn.shape[1])
    best_loss, best_counts = np.inf, counts
    for step in range(1, steps + 1):
        losses = -log_of((total + truth_mn) / step).mean(axis=1)
        chosen = np.flatnonzero(counts).tolist()
        added = next(m for m in losses.argsort(kind="stable") if counts[m] or allows([*chosen, m]))
        counts[added] += 1
        total += truth_mn[added]
        if losses[added] < best_loss - 1e-9:
            best_loss, best_counts = losses[added], counts.copy()
    return best_counts


class Greedy(Method):
    def fit(self, pool: Pool, size: int) -> tuple[np.ndarray, Parameters]:
        candidates = pool.shortlist(max(SHORTLIST, len(set(pool.families))))
        counts = greedy_counts(
            pool.truth_mn[candidates],
            size,
            lambda some: pool.allows(candidates[list(some)].tolist()),
        )
        return candidates[counts > 0], {"weights": counts[counts > 0] / counts.sum()}

    def combine(self, parameters: Parameters, probabilities_mnk: Array) -> Array:
        return log_of(weighted(parameters["weights"], probabilities_mnk))

"""Bagging (Breiman, 1996): the mean of members that each trained on a bootstrap sample."""

import numpy as np

from ..metrics import log_of
from .method import Method, Parameters, Pool


def bootstrap(groups: np.ndarray, seed: int) -> np.ndarray:
    """Draw whole groups with replacement, blind to the labels. Gives their samples' positions."""
    names, group_of = np.unique(groups, return_inverse=True)
    drawn = np.random.default_rng(seed).integers(len(names), size=len(names))
    return np.repeat(np.arange(len(groups)), np.bincount(drawn, minlength=len(names))[group_of])


class Bagging(Method):
    learns = False

    def fit(self, pool: Pool, size: int) -> tuple[np.ndarray, Parameters]:
        return np.arange(len(pool.votes)), {}

    def combine(self, parameters: Parameters, probabilities_mnk: np.ndarray) -> np.ndarray:
        return log_of(probabilities_mnk.mean(axis=0))

"""Members of equal say, which differ in their training samples or only in their seeds."""

import numpy as np

from ..metrics import log_of
from .method import Array, Parameters, Trained, ballots, deal


class Seeds(Trained):
    """Deep ensembles (Lakshminarayanan et al., 2017): every member sees every sample."""

    options = ("voting",)

    def __init__(self, voting: str = "soft") -> None:
        self._voting = voting

    def combine(self, parameters: Parameters, probabilities_mnk: Array) -> Array:
        mean = probabilities_mnk.mean(0)
        if self._voting == "soft" or len(probabilities_mnk) == 1:
            return log_of(mean)
        # The mean is worth less than one vote, so it settles only ties.
        return (ballots(probabilities_mnk).sum(0) + mean / 2) / len(probabilities_mnk)


class Bagging(Seeds):
    """Breiman, 1996: each member draws whole groups with replacement, blind to the labels."""

    def rows(self, groups: np.ndarray, index: int, count: int, seed: int) -> np.ndarray:
        names, group_of = np.unique(groups, return_inverse=True)
        drawn = np.random.default_rng([seed, index]).integers(len(names), size=len(names))
        return np.repeat(np.arange(len(groups)), np.bincount(drawn, minlength=len(names))[group_of])


class Folds(Seeds):
    """K-fold bagging: each member leaves out one fold of groups, which it then predicts."""

    has_prefixes = False

    def rows(self, groups: np.ndarray, index: int, count: int, seed: int) -> np.ndarray:
        return np.flatnonzero(deal(groups, count, seed) != index)

"""SAMME (Zhu et al., 2009): AdaBoost for any number of classes."""

import numpy as np

from ..metrics import log_of
from .method import Array, Parameters, Pool, Trained, ballots, weighted

# Small enough to settle only tied votes, large enough to survive in float32.
_TIE_BREAK = 1e-3


def samme_round(weights: np.ndarray, wrong: np.ndarray, classes: int) -> tuple[float, np.ndarray]:
    """A round's vote and the next round's sample weights, which sum to 1.

    A round no better than chance gets no vote. A network often makes no error on its training
    set, which would earn an infinite vote: it is counted as having made half of one.
    """
    weights = weights / weights.sum()
    error = weights[wrong].sum() if wrong.any() else 0.5 / len(weights)
    if error >= 1 - 1 / classes - 1e-9:
        return 0.0, weights
    vote = float(np.log((1 - error) / error) + np.log(classes - 1))
    weights = weights * np.exp(vote * wrong)
    return vote, weights / weights.sum()


class Boosting(Trained):
    is_sequential = True

    def fit(self, pool: Pool, size: int) -> tuple[np.ndarray, Parameters]:
        return np.arange(len(pool.votes)), {"votes": pool.votes / pool.votes.sum()}

    def combine(self, parameters: Parameters, probabilities_mnk: Array) -> Array:
        """The weighted vote. A tie goes to the higher mean probability."""
        if len(probabilities_mnk) == 1:  # a vote of one would only throw its confidence away
            return log_of(probabilities_mnk[0])
        tally = weighted(parameters["votes"], ballots(probabilities_mnk))
        return tally + _TIE_BREAK * probabilities_mnk.mean(0)

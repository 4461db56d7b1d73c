"""Stacking (Wolpert, 1992): a meta-model fitted on the members' held-out predictions.

The meta-model is a softmax regression on log probabilities, with one weight per member and one
bias per class. A weight for every pair of classes would overfit a small validation set.
"""

import numpy as np
from scipy.optimize import minimize

from ..metrics import log_loss, log_of, softmax
from .method import Method, Parameters, Pool


class Stacking(Method):
    learns = True

    def __init__(self, prior_strength: float = 20.0) -> None:
        """The prior, a Gaussian of this precision, is centred on the plain geometric mean."""
        self._prior_strength = prior_strength

    def fit(self, pool: Pool, size: int) -> tuple[np.ndarray, Parameters]:
        members = pool.shortlist(size)
        logs_mnk = log_of(pool.probabilities_mnk[members])
        models, count, classes = logs_mnk.shape
        prior = np.concatenate([np.full(models, 1 / models), np.zeros(classes)])
        strength = self._prior_strength / count

        def loss_and_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
            errors = softmax(np.tensordot(x[:models], logs_mnk, axes=1) + x[models:])
            loss = log_loss(errors, pool.labels) + strength / 2 * ((x - prior) ** 2).sum()
            errors[np.arange(count), pool.labels] -= 1
            gradient = np.concatenate([np.tensordot(logs_mnk, errors), errors.sum(axis=0)]) / count
            return loss, gradient + strength * (x - prior)

        best = minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B").x
        return members, {"weights": best[:models], "bias": best[models:]}

    def combine(self, parameters: Parameters, probabilities_mnk: np.ndarray) -> np.ndarray:
        weighted = np.tensordot(parameters["weights"], log_of(probabilities_mnk), axes=1)
        return weighted + parameters["bias"]

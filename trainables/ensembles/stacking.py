"""Stacking (Wolpert, 1992): a meta-model fitted on the members' held-out predictions.

The meta-model is a softmax regression on log probabilities. `weights` has one weight per member,
which suits a small validation split. `logistic` has one per member and pair of classes.
"""

import numpy as np
from scipy.optimize import minimize

from ..metrics import log_loss, log_of, softmax
from .method import Array, Method, Parameters, Pool, weighted


def _logits(weights: Array, bias: Array, logs_mnk: Array) -> Array:
    mixed = weighted(weights, logs_mnk) if weights.ndim == 1 else (logs_mnk @ weights).sum(0)
    return mixed + bias


class Stacking(Method):
    options = ("meta_model",)

    def __init__(self, meta_model: str = "weights", prior_strength: float = 20.0) -> None:
        """The prior, a Gaussian of this precision, is centred on the plain geometric mean."""
        self._is_full, self._prior_strength = meta_model == "logistic", prior_strength

    def fit(self, pool: Pool, size: int) -> tuple[np.ndarray, Parameters]:
        members = pool.affordable(size)
        logs_mnk = log_of(pool.probabilities_mnk[members])
        models, count, classes = logs_mnk.shape
        even = np.multiply.outer(np.ones(models), np.eye(classes) if self._is_full else 1) / models
        prior = np.concatenate([even.ravel(), np.zeros(classes)])
        strength = self._prior_strength / count

        def unpack(x: np.ndarray) -> Parameters:
            return {"weights": x[:-classes].reshape(even.shape), "bias": x[-classes:]}

        def loss_and_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
            errors = softmax(_logits(**unpack(x), logs_mnk=logs_mnk))
            loss = log_loss(errors, pool.labels) + strength / 2 * ((x - prior) ** 2).sum()
            errors[np.arange(count), pool.labels] -= 1
            slopes = logs_mnk.mT @ errors if self._is_full else np.tensordot(logs_mnk, errors)
            gradient = np.concatenate([slopes.ravel(), errors.sum(axis=0)]) / count
            return loss, gradient + strength * (x - prior)

        return members, unpack(minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B").x)

    def combine(self, parameters: Parameters, probabilities_mnk: Array) -> Array:
        return _logits(parameters["weights"], parameters["bias"], log_of(probabilities_mnk))


class FoldStacking(Stacking):
    """Stacks k-fold bags. It is fitted on their out-of-fold predictions for the training rows."""

    learns = False

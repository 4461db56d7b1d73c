"""What an ensemble method is. Ranking, prediction and cost follow from `fit` and `combine`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from ..metrics import calibrated, fit_temperature, log_of

FOLDS = 5
# A few weights and a temperature are settled by this much of a large validation split.
FITTING_SAMPLES, FITTING_PROBABILITIES = 1000, 100_000
Parameters = dict[str, np.ndarray]


@dataclass(frozen=True)
class Pool:
    """Candidate models and their predictions for the validation samples."""

    probabilities_mnk: np.ndarray
    labels: np.ndarray
    # Models of one family, such as the heads on one backbone, make much the same mistakes.
    families: np.ndarray
    # The say that each model earned in training, where it did.
    votes: np.ndarray

    def of_samples(self, samples: np.ndarray) -> "Pool":
        chosen = self.probabilities_mnk[:, samples]
        return replace(self, probabilities_mnk=chosen, labels=self.labels[samples])

    @property
    def truth_mn(self) -> np.ndarray:
        """The probability that each model gives to each sample's true class."""
        return self.probabilities_mnk[:, np.arange(len(self.labels)), self.labels]

    def shortlist(self, count: int) -> np.ndarray:
        """The best model of each family, then the second best of each, and so on."""
        by_loss = np.argsort(-log_of(self.truth_mn).mean(axis=1), kind="stable")
        families = self.families[by_loss]
        rank = [(families[:place] == family).sum() for place, family in enumerate(families)]
        return by_loss[np.argsort(rank, kind="stable")][:count]


@dataclass(frozen=True)
class Fitted:
    # Positions in the pool, in the order that `combine` expects.
    members: np.ndarray
    parameters: Parameters
    temperature: float


class Method(ABC):
    # Whether `fit` reads the validation labels, so that its own score would flatter it.
    learns: bool

    @abstractmethod
    def fit(self, pool: Pool, size: int) -> tuple[np.ndarray, Parameters]:
        """Choose members from the pool, and the parameters that combine them."""

    @abstractmethod
    def combine(self, parameters: Parameters, probabilities_mnk: np.ndarray) -> np.ndarray:
        """The members' joint logits."""

    def fit_calibrated(self, pool: Pool, size: int) -> Fitted:
        _, count, classes = pool.probabilities_mnk.shape
        most = max(FITTING_SAMPLES, FITTING_PROBABILITIES // classes)
        if count > most:
            pool = pool.of_samples(np.linspace(0, count - 1, most).astype(int))
        members, parameters = self.fit(pool, size)
        logits = self.combine(parameters, pool.probabilities_mnk[members])
        return Fitted(members, parameters, fit_temperature(logits, pool.labels))

    def predict(self, fitted: Fitted, pool_mnk: np.ndarray) -> np.ndarray:
        logits = self.combine(fitted.parameters, pool_mnk[fitted.members])
        return calibrated(logits, fitted.temperature)

    def cross_fit(self, pool: Pool, size: int, groups: np.ndarray, seed: int) -> np.ndarray:
        """Predict each sample by an ensemble that was chosen and fitted without its group."""
        names, group_of = np.unique(groups, return_inverse=True)
        fold_of = np.random.default_rng(seed).permutation(len(names))[group_of] % FOLDS
        predicted = np.empty_like(pool.probabilities_mnk[0])
        for fold in np.unique(fold_of):
            held = fold_of == fold
            fitted = self.fit_calibrated(pool.of_samples(~held), size)
            predicted[held] = self.predict(fitted, pool.probabilities_mnk[:, held])
        return predicted

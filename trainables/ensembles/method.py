"""What an ensemble method is. Ranking, prediction and cost follow from `fit` and `combine`."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ...spaces.choices import ENSEMBLES
from ..metrics import calibrated, fit_temperature, log_of

FOLDS = 5
# A few weights and a temperature are settled by this much of a large validation split.
FITTING_SAMPLES, FITTING_PROBABILITIES = 1000, 100_000
# A numpy array; or a torch tensor, where an ensemble is exported or explained.
Array = Any
Parameters = dict[str, Array]


def ballots(probabilities_mnk: Array) -> Array:
    """Whether each member calls each sample each class."""
    library = np if isinstance(probabilities_mnk, np.ndarray) else sys.modules["torch"]
    classes = library.arange(probabilities_mnk.shape[2], device=probabilities_mnk.device)
    return probabilities_mnk.argmax(2)[..., None] == classes


def weighted(weights: Array, values_mnk: Array) -> Array:
    return (weights[:, None, None] * values_mnk).sum(0)


def deal(groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each sample's fold, at random, with groups kept whole."""
    names, group_of = np.unique(groups, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(names))[group_of] % folds


@dataclass(frozen=True)
class Pool:
    """Candidate models and their predictions for the validation samples."""

    probabilities_mnk: np.ndarray
    labels: np.ndarray
    # Models of one family, such as the heads on one backbone, make much the same mistakes.
    families: np.ndarray
    # The say that each model earned in training, where it did.
    votes: np.ndarray
    # Whether an ensemble of the models at these positions is within the user's limits.
    allows: Callable[[Sequence[int]], bool] = lambda members: True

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

    def affordable(self, count: int) -> np.ndarray:
        """The shortlist, without the models that would take an ensemble past the limits."""
        members: list[int] = []
        for model in self.shortlist(len(self.votes)):
            if len(members) < count and self.allows([*members, model]):
                members.append(model)
        return np.array(members)


@dataclass(frozen=True)
class Fitted:
    # Positions in the pool, in the order that `combine` expects.
    members: np.ndarray
    parameters: Parameters
    temperature: float


class Method(ABC):
    # Whether `fit` reads the validation labels, so that its own score would flatter it.
    learns: ClassVar[bool] = True
    # The options of the space's `ensembles` section that the constructor takes.
    options: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def fit(self, pool: Pool, size: int) -> tuple[np.ndarray, Parameters]:
        """Choose members from the pool, and the parameters that combine them."""

    @abstractmethod
    def combine(self, parameters: Parameters, probabilities_mnk: Array) -> Array:
        """The members' joint logits. To export to ONNX, use only what numpy and torch share."""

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
        fold_of = deal(groups, FOLDS, seed)
        predicted = np.empty_like(pool.probabilities_mnk[0])
        for fold in np.unique(fold_of):
            held = fold_of == fold
            fitted = self.fit_calibrated(pool.of_samples(~held), size)
            predicted[held] = self.predict(fitted, pool.probabilities_mnk[:, held])
        return predicted


class Trained(Method):
    """A method whose members are trained for it, and all take part."""

    learns = False
    # Whether each member must wait for the errors of the one before.
    is_sequential: ClassVar[bool] = False
    # Whether its first members are an ensemble too.
    has_prefixes: ClassVar[bool] = True

    def rows(self, groups: np.ndarray, index: int, count: int, seed: int) -> np.ndarray:
        """The positions of the training samples that member `index` of `count` learns from."""
        return np.arange(len(groups))

    def fit(self, pool: Pool, size: int) -> tuple[np.ndarray, Parameters]:
        return np.arange(len(pool.votes)), {}


def is_trained(kind: str) -> bool:
    return issubclass(ENSEMBLES.load(kind), Trained)

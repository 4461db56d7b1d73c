"""What a worker knows of the data. The test labels are not in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..fingerprints import fingerprint
from .cache import sample_keys


@dataclass(frozen=True)
class Corpus:
    """Samples are addressed by position: the training ones, then validation, then test."""

    sample_ids: np.ndarray
    paths: list[str]
    # Class indices and groups of the training and validation samples.
    labels: np.ndarray
    groups: np.ndarray
    train_count: int
    class_count: int

    @property
    def train(self) -> np.ndarray:
        return np.arange(self.train_count)

    @property
    def val(self) -> np.ndarray:
        return np.arange(self.train_count, len(self.labels))

    @property
    def test(self) -> np.ndarray:
        return np.arange(len(self.labels), len(self.sample_ids))

    @property
    def held_out(self) -> np.ndarray:
        return np.arange(self.train_count, len(self.sample_ids))

    @cached_property
    def keys(self) -> np.ndarray:
        return sample_keys(self.sample_ids)

    @cached_property
    def fingerprint(self) -> str:
        """Names the rows that a model learns from."""
        labelled = self.sample_ids[: len(self.labels)]
        return fingerprint(labelled.tolist(), self.labels.tolist(), self.train_count)

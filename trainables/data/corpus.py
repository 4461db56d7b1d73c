"""What a worker knows of the data. The test labels are not in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..fingerprints import fingerprint
from .cache import sample_keys

# Training accuracy is measured on at most this many samples.
MOST_WATCHED = 500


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

    @classmethod
    def of(cls, samples: pd.DataFrame, classes: Sequence[str]) -> "Corpus":
        """From a table of samples that are in that order."""
        labelled = samples[samples["split"] != "test"]
        return cls(
            sample_ids=samples["sample_id"].to_numpy(dtype=str),
            paths=samples["path"].tolist(),
            labels=pd.Index(classes).get_indexer(pd.Index(labelled["label"])).astype(np.int64),
            groups=pd.factorize(labelled["group"])[0],
            train_count=int((samples["split"] == "train").sum()),
            class_count=len(classes),
        )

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

    @property
    def labelled(self) -> np.ndarray:
        return np.arange(len(self.labels))

    @property
    def watched(self) -> np.ndarray:
        """A random part of the training samples, since they are in the order of their hashes."""
        return self.train[:MOST_WATCHED]

    @property
    def scored(self) -> np.ndarray:
        """The samples for which every model's predictions are stored."""
        return np.concatenate([self.watched, self.held_out])

    @cached_property
    def keys(self) -> np.ndarray:
        return sample_keys(self.sample_ids)

    @cached_property
    def fingerprint(self) -> str:
        """Names the rows that a model learns from."""
        labelled = self.sample_ids[: len(self.labels)]
        return fingerprint(labelled.tolist(), self.labels.tolist(), self.train_count)

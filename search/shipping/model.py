"""A loaded model, and the rows that it gives."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ...trainables.data.decoding import UnreadableImage
from ...trainables.inference.predictor import Predictor
from ...trainables.inference.streaming import predict_stream
from ..runs.record import Record
from .photos import Images, Photo, Photos, Progress, list_photos

# Rows are handed on this often, so that a table's fixed costs stay small and a pipe keeps moving.
MOST_ROWS, MOST_SECONDS = 4096, 0.5

Row = tuple[str | None, np.ndarray | UnreadableImage]


@dataclass(frozen=True)
class Model:
    classes: list[str]
    record: Record = field(repr=False)
    predictor: Predictor = field(repr=False)

    def predict(
        self, photos: Images | Photos, progress: Progress | None = None, **reading: Any
    ) -> pd.DataFrame:
        """A row per photo, in order: `path`, `label`, `confidence`, each `p_<class>`, `error`."""
        tables = list(self.stream(photos, progress, **reading))
        return pd.concat(tables or [self._table([])], ignore_index=True)

    def stream(
        self, photos: Images | Photos, progress: Progress | None = None, **reading: Any
    ) -> Iterator[pd.DataFrame]:
        """The same rows, a few at a time, without keeping them."""
        listed = photos if isinstance(photos, Photos) else list_photos(photos, **reading)
        rows: list[Row] = []
        due = time.monotonic() + MOST_SECONDS
        outcomes = predict_stream(self.predictor, listed.items, Photo.fetch)
        for done, (photo, outcome) in enumerate(outcomes, start=1):
            rows.append((photo.name, outcome))
            if progress:
                progress(done, listed.count)
            if len(rows) == MOST_ROWS or time.monotonic() > due:
                yield self._table(rows)
                rows, due = [], time.monotonic() + MOST_SECONDS
        if rows:
            yield self._table(rows)

    def _table(self, rows: Sequence[Row]) -> pd.DataFrame:
        probabilities = np.full((len(rows), len(self.classes)), np.nan, dtype=np.float32)
        labels: list[str | None] = [None] * len(rows)
        errors: list[str | None] = [None] * len(rows)
        for place, (_, outcome) in enumerate(rows):
            if not isinstance(outcome, np.ndarray):
                errors[place] = str(outcome)
            elif np.isnan(outcome).any():
                errors[place] = "the model's outputs for it are not finite"
            else:
                probabilities[place], labels[place] = outcome, self.classes[outcome.argmax()]
        front = {
            "path": pd.array([name for name, _ in rows], dtype="string"),
            "label": pd.array(labels, dtype="string"),
            "confidence": probabilities.max(axis=1),
        }
        each = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in self.classes])
        table = pd.concat([pd.DataFrame(front), each], axis=1)
        return table.assign(error=pd.array(errors, dtype="string"))

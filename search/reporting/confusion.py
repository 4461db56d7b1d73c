"""A confusion matrix that stays legible, however many classes there are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

MOST_CLASSES = 40
MOST_PAIRS = 8


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    # For each true class and each predicted one: the count, and its share of the true class.
    rows: list[list[tuple[int, float]]]
    # The true class, the predicted one and the count, of the commonest mistakes.
    pairs: list[tuple[str, str, int]]


def confusion_of(matrix: pd.DataFrame) -> Confusion:
    """Of too many classes, the matrix keeps those that are confused most often."""
    counts, names = matrix.to_numpy(), list(matrix.index)
    true, called = np.nonzero(counts)
    true, called = true[true != called], called[true != called]
    order = np.argsort(-counts[true, called], kind="stable")
    true, called = true[order], called[order]
    involved = np.stack([true, called], axis=1).ravel()
    kept = np.sort(pd.unique(np.concatenate([involved, np.arange(len(names))]))[:MOST_CLASSES])
    shown = counts[np.ix_(kept, kept)]
    shares = shown / np.maximum(1, counts[kept].sum(axis=1, keepdims=True))
    return Confusion(
        [names[place] for place in kept],
        [list(zip(*row, strict=True)) for row in zip(shown.tolist(), shares.tolist(), strict=True)],
        [
            (names[row], names[column], int(counts[row, column]))
            for row, column in zip(true[:MOST_PAIRS], called[:MOST_PAIRS], strict=True)
        ],
    )

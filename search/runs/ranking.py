"""Compare models by their records. Nothing here knows a test score."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ...trainables.statistics import are_tied
from .choice import Limits
from .record import Record

# Objectives that differ by less than this share are equal, and the smaller model wins.
TIE = 0.01


def rivals(records: Iterable[Record]) -> list[Record]:
    """The contenders that were scored on the same samples, best first."""
    contenders = [record for record in records if record.is_contender]
    comparable = [record for record in contenders if record.cv] or contenders
    return sorted(comparable, key=lambda record: (record.loss, record.model_id))


def recommend(ranked: Sequence[Record], limits: Limits) -> Record | None:
    """The smallest of the best models within the limits. If none is, the one that is closest."""
    allowed = [record for record in ranked if limits.allow(record)]
    if not allowed:
        return min(ranked, key=lambda record: limits.load_of([record]), default=None)
    equal = [record for record in allowed if record.loss <= (1 + TIE) * allowed[0].loss]
    smallest = min(record.size_mb for record in equal)
    # Heads on one trunk differ in size by too little to matter.
    return next(record for record in equal if record.size_mb <= 1.1 * smallest)


def tied(ranked: Sequence[Record]) -> set[str]:
    """Those that the validation groups cannot tell from the best."""
    if not (ranked and ranked[0].jackknife):
        return {record.model_id for record in ranked}
    losses, parts = (np.array([getattr(r, key) for r in ranked]) for key in ("loss", "jackknife"))
    marks = are_tied(losses - losses[0], parts - parts[0])
    return {record.model_id for record, mark in zip(ranked, marks, strict=True) if mark}


def front(ranked: Sequence[Record]) -> set[str]:
    """Those that are quicker than every better model."""
    found, quickest = set(), math.inf
    for record in ranked:
        if record.latency_ms < quickest:
            found.add(record.model_id)
            quickest = record.latency_ms
    return found

"""Every score of one model on one set of labelled photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .metrics import Outcomes
from .statistics import intervals


@dataclass(frozen=True)
class Scorecard:
    # `metric`, `value`, and the 95% interval from `low` to `high`.
    overall: pd.DataFrame
    # `class`, `precision`, `recall`, `f1`, `fpr` and `support`. What is undefined is empty.
    per_class: pd.DataFrame
    # Counts, with a row per true class and a column per predicted one.
    confusion: pd.DataFrame
    # `confidence`, `accuracy` and `count` of each bin that has photos.
    calibration: pd.DataFrame

    @classmethod
    def of(
        cls,
        probabilities: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray,
        classes: Sequence[str],
    ) -> "Scorecard":
        outcomes, ones = Outcomes(probabilities, labels), np.ones(len(labels))
        bounds = intervals(outcomes, pd.factorize(np.asarray(groups))[0])
        overall = [(name, value, *bounds[name]) for name, value in outcomes.scores().items()]
        each = pd.DataFrame({"class": list(classes), **outcomes.per_class(ones)})
        each.loc[each.pop("called") == 0, "precision"] = np.nan
        each.loc[each["support"] == 0, ["recall", "f1"]] = np.nan
        counts = np.zeros((len(classes), len(classes)), dtype=int)
        np.add.at(counts, (labels, outcomes.predicted), 1)
        bins = pd.DataFrame(outcomes.calibration(ones)).astype({"count": int})
        return cls(
            pd.DataFrame(overall, columns=["metric", "value", "low", "high"]),
            each.astype({"support": int}),
            pd.DataFrame(counts, list(classes), list(classes)),
            bins[bins["count"] > 0].reset_index(drop=True),
        )

    def to_dict(self) -> dict[str, Any]:
        """As JSON can hold it."""
        per_class = self.per_class.astype(object).where(self.per_class.notna(), None)
        return {
            "overall": self.overall.set_index("metric").to_dict("index"),
            "per_class": per_class.to_dict("records"),
            "confusion": self.confusion.to_numpy().tolist(),
            "calibration": self.calibration.to_dict("records"),
        }

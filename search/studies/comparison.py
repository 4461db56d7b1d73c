"""An ablation's figures: each row over its seeds, and the paired tests against the base."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...spaces.settings import Settings
from ...trainables.metrics import LOWER_IS_BETTER, METRICS, Outcomes
from ...trainables.statistics import ALPHA, bootstrap_p, holm, interval, paired_t, resampled
from ..runs.ledger import Ledger
from ..runs.record import Record
from .design import Design

_MEANS = (
    "train_accuracy",
    "best_epoch",
    "epochs_trained",
    "fit_seconds",
    "feature_ms",
    "latency_ms",
)


@dataclass(frozen=True)
class Results:
    """One row's models, on one set of samples."""

    metric: str
    groups: np.ndarray
    # By seed: the outcomes for all the samples, and the score of each fold, or the only score.
    outcomes: dict[int, Outcomes]
    scores: dict[int, list[float]]

    @cached_property
    def draws(self) -> dict[int, np.ndarray]:
        found = resampled(list(self.outcomes.values()), self.groups, self.metric)
        return dict(zip(self.outcomes, found, strict=True))

    def summary(self) -> dict[str, Any]:
        if not self.scores:
            return {"seeds": 0}
        values = pd.Series(np.concatenate(list(self.scores.values())))
        low, high = interval(list(self.outcomes.values()), self.groups, self.metric)
        spread = {"mean": values.mean(), "deviation": values.std(), "low": low, "high": high}
        return {"seeds": len(self.scores), **spread, "scores": values.tolist()}

    def against(self, base: "Results", overlap: float) -> dict[str, float]:
        seeds = [seed for seed in self.scores if seed in base.scores]
        if base is self or not seeds:
            return {}
        gaps = np.concatenate([np.subtract(self.scores[s], base.scores[s]) for s in seeds])
        drawn = np.mean([self.draws[seed] - base.draws[seed] for seed in seeds], axis=0)
        tests = {"p_t": paired_t(gaps, overlap), "p_bootstrap": bootstrap_p(drawn)}
        return {"difference": gaps.mean(), **tests}


def _tests(rows: Sequence[Results], bases: Sequence[Results], overlap: float = 0) -> pd.DataFrame:
    """A difference is significant only if it outlasts other seeds and other photos both."""
    found = [row.against(base, overlap) for row, base in zip(rows, bases, strict=True)]
    tests = pd.DataFrame(found, columns=["difference", "p_t", "p_bootstrap"], dtype=float)
    tested = tests["p_t"].notna()
    tests.loc[tested, "p_t"] = holm(tests.loc[tested, "p_t"].to_numpy())
    return tests.assign(significant=(tests["p_t"] < ALPHA) & (tests["p_bootstrap"] < ALPHA))


def _summaries(rows: Sequence[Results]) -> pd.DataFrame:
    columns = ["seeds", "mean", "deviation", "low", "high", "scores"]
    return pd.DataFrame([row.summary() for row in rows], columns=columns)


class Comparison:
    def __init__(self, design: Design, ledger: Ledger) -> None:
        self._design, self._ledger = design, ledger
        optimised = design.plan.space.options.search.metric
        # Papers report accuracy, while log loss is only the smooth score to search by.
        self.metric = "accuracy" if optimised == "log_loss" else optimised

    def of(self, name: str) -> pd.DataFrame:
        design = self._design
        ablation, rows = design.ablations[name], design.rows[name]
        settled = [design.settled(row) for row in rows]
        records = [self._records(each) for each in settled]
        tested = [self._on_test(each) for each in records]
        parts = [
            pd.DataFrame([row.labels for row in rows], columns=list(ablation.vary)),
            _summaries(tested),
            _tests(tested, [tested[0]] * len(rows)),
            pd.DataFrame(map(self._details, settled, records, tested)),
        ]
        for key in (key for key in ablation.tune if key not in ablation.vary):
            parts[0][key] = [each and getattr(each, key) for each in settled]
        if len(ablation.vary) == 2:
            firsts = [row.labels[0] for row in rows]
            bases = [tested[firsts.index(first)] for first in firsts]
            parts.append(_tests(tested, bases).add_prefix("within_"))
        if design.folds:
            folded = [self._on_folds(each) for each in settled]
            overlap = 1 / (design.folds - 1)
            cv = [_summaries(folded), _tests(folded, [folded[0]] * len(rows), overlap)]
            parts += [part.add_prefix("cv_") for part in cv]
        table = pd.concat(parts, axis=1)
        sign = -1 if self.metric in LOWER_IS_BETTER else 1
        order = table.dropna(subset="validation").assign(shortfall=-sign * table["validation"])
        best = order.sort_values(["shortfall", "val_log_loss"]).index[:1]
        return table.assign(best_on_validation=table.index.isin(best), metric=self.metric)

    def _find(self, settings: Settings | None, seed: int, fold: int | None = None) -> Record | None:
        return (
            self._ledger.find(self._design.job(settings, seed, fold).model_id) if settings else None
        )

    def _records(self, settings: Settings | None) -> list[Record]:
        return list(filter(None, (self._find(settings, seed) for seed in self._design.seeds)))

    def _on_test(self, records: Sequence[Record]) -> Results:
        complete = [record for record in records if record.status == "complete"]
        outcomes = {record.seed: self._ledger.test_outcomes(record) for record in complete}
        scores = {seed: [each.scores()[self.metric]] for seed, each in outcomes.items()}
        return Results(self.metric, self._ledger.test_groups, outcomes, scores)

    def _on_folds(self, settings: Settings | None) -> Results:
        design, corpus = self._design, self._design.plan.corpus
        ids, labels = corpus.sample_ids[corpus.train], corpus.labels[corpus.train]
        outcomes, scores = {}, {}
        for seed in design.seeds:
            folds = [self._find(settings, seed, fold) for fold in range(design.folds)]
            ready = [each.model_id for each in folds if each and each.status == "complete"]
            if len(ready) == design.folds:
                probabilities, masks = np.empty((len(ids), corpus.class_count)), []
                for stored in (self._ledger.run.predictions(each, "out_of_bag") for each in ready):
                    masks.append(np.isin(ids, stored.sample_ids.astype(str)))
                    probabilities[masks[-1]] = stored.of(ids[masks[-1]])
                outcomes[seed] = Outcomes(probabilities, labels)
                scores[seed] = [outcomes[seed].scores(mask)[self.metric] for mask in masks]
        return Results(self.metric, corpus.groups[corpus.train], outcomes, scores)

    def _details(
        self, settings: Settings | None, records: Sequence[Record], tested: Results
    ) -> dict[str, Any]:
        complete = [record for record in records if record.status == "complete"]
        each = [
            {key: getattr(record, key) for key in _MEANS}
            | {"validation": record.val[self.metric], "val_log_loss": record.val["log_loss"]}
            | {"parameters": sum(cost.parameters for cost in record.costs.values())}
            | {f"test_{key}": value for key, value in tested.outcomes[record.seed].scores().items()}
            for record in complete
        ]
        columns = ["validation", "val_log_loss", *_MEANS, "parameters"]
        means = pd.DataFrame(each, columns=[*columns, *(f"test_{m}" for m in METRICS)], dtype=float)
        return means.mean().to_dict() | {
            "failed": len(records) - len(complete),
            "measured_at": settings.depth if settings else None,
            "models": [record.model_id for record in complete],
        }

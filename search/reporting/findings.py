"""What a report is written from, read once."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...spaces.errors import InputError
from ...trainables.metrics import LOWER_IS_BETTER
from ...trainables.scorecard import Scorecard
from ..results.board import contenders, leaderboard
from ..results.naming import backbone_of, depth_of, kind_of
from ..runs.folder import RunFolder

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Score:
    """The leaderboard's column that the models were ranked by."""

    prefix: str
    metric: str

    @property
    def column(self) -> str:
        return f"{self.prefix}_{self.metric}"

    @property
    def name(self) -> str:
        basis = "cross-validated" if self.prefix == "cv" else "validation"
        return f"{basis} {metric_name(self.metric)}"

    @property
    def is_loss(self) -> bool:
        return self.metric in LOWER_IS_BETTER

    def best_first(self, rows: pd.DataFrame) -> pd.DataFrame:
        keys = [self.column, "objective", "model_id"]
        return rows.sort_values(keys, ascending=[self.is_loss, True, True])


def metric_name(metric: str) -> str:
    return metric.replace("_", " ").replace("f1", "F1").replace("fpr", "false positive rate")


def describe(row: Row) -> str:
    return ", ".join(filter(None, (kind_of(row), backbone_of(row), depth_of(row))))


class Findings:
    def __init__(self, run: RunFolder, shows_test: bool) -> None:
        self.run, self.shows_test = run, shows_test
        self.manifest = run.manifest()
        self.board = leaderboard(run.name, test=shows_test)
        self.contenders = contenders(self.board)
        if not self.board["recommended"].any():
            raise InputError(f'"{run.name}" has no finished model yet, so nothing to report')
        self.best: Row = self.board[self.board["recommended"]].to_dict("records")[0]
        # Where a sweep cross-validates, only the models that it did so for can be recommended.
        crossed = self.contenders[self.contenders["cv_log_loss"].notna()]
        self.score = Score("cv" if len(crossed) else "val", self.best["metric"])
        self.ranked = (crossed if len(crossed) else self.contenders).sort_values(
            ["objective", "model_id"]
        )
        self.samples = run.read_table("samples")
        self.test = self.samples[self.samples["split"] == "test"]
        self.labels = pd.Index(self.manifest.classes).get_indexer(self.test["label"])
        stored = run.predictions(self.best["model_id"])
        self.probabilities: np.ndarray = stored.of(self.test["sample_id"].to_numpy())

    @property
    def common_score(self) -> Score:
        """One that every contender has."""
        is_shared = len(self.ranked) == len(self.contenders)
        return self.score if is_shared else Score("val", self.score.metric)

    @cached_property
    def card(self) -> Scorecard:
        groups = self.test["group"].to_numpy()
        return Scorecard.of(self.probabilities, self.labels, groups, self.manifest.classes)

    @cached_property
    def check(self) -> dict[str, Any] | None:
        stored = self.run.files.read_if_there("check.json")
        return json.loads(stored) if stored else None

    def rows(self, model_ids: Iterable[str]) -> list[Row]:
        places = pd.Index(self.board["model_id"]).get_indexer(list(model_ids))
        return list(self.board.iloc[places[places >= 0]].to_dict("records"))

    def networks(self, row: Row) -> list[Row]:
        """The trained networks that a model is made of, each once."""
        if not len(row["members"]):
            return [row]
        found = (each for member in self.rows(row["members"]) for each in self.networks(member))
        return list({each["model_id"]: each for each in found}.values())

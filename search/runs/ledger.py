"""A run's records in memory, and the leaderboard that follows from them."""

import threading
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...trainables.metrics import Outcomes
from ...trainables.statistics import accuracy_interval
from . import columns, ranking
from .columns import SCHEMA
from .folder import Manifest, RunFolder
from .record import Record


class Ledger:
    """Safe to share between threads. No worker or search reads the test labels that it does."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self._records: dict[str, Record] = {}
        self._rows: dict[str, dict[str, Any]] = {}
        self._lock = threading.Lock()
        self._latencies = run.latencies()
        listed = run.model_ids()
        self._load_index(set(listed))
        for model_id in listed:
            self[model_id]

    def _load_index(self, listed: set[str]) -> None:
        """Two files spare a read per model, which on S3 is a request per model."""
        try:
            index, board = self.run.read_parquet("index"), self.run.read_parquet("leaderboard")
        except FileNotFoundError:
            return
        records = map(Record.model_validate_json, index["record"].to_pylist())
        self._records = {
            each.model_id: self._latencies.applied(each)
            for each in records
            if each.model_id in listed
        }
        if board.schema.names == SCHEMA.names:
            rows = board.to_pylist()
            self._rows = {row["model_id"]: row for row in rows if row["model_id"] in self._records}

    def __getitem__(self, model_id: str) -> Record:
        if model_id not in self._records:
            self._records[model_id] = self._latencies.applied(self.run.record(model_id))
        return self._records[model_id]

    def __len__(self) -> int:
        return len(self._records)

    @property
    def records(self) -> list[Record]:
        return list(self._records.copy().values())

    def refresh(self) -> None:
        for model_id in self.run.model_ids():
            self[model_id]

    def find(self, model_id: str) -> Record | None:
        try:
            return self[model_id]
        except FileNotFoundError:
            return None

    def forget_crashes(self) -> None:
        for record in self.records:
            if record.crashed:
                self.run.forget(record.model_id)
                del self._records[record.model_id]

    def networks(self, record: Record) -> list[Record]:
        """All that a model is made of, through members that are ensembles themselves."""
        return [each for member in record.members for each in self.networks(self[member])] or [
            record
        ]

    def recommended(self) -> Record | None:
        choice = self.run.choice()
        if choice.picked:
            return self[choice.picked]
        kept = self.run.weighted_ids()
        ranked = [record for record in ranking.rivals(self.records) if record.model_id in kept]
        return ranking.recommend(ranked, choice.limits)

    def table(self) -> pa.Table:
        """The leaderboard: the recommended model, its rivals in order, and the rest."""
        with self._lock:
            best, records = self.recommended(), self.records
            ranked = ranking.rivals(records)
            marks: dict[str, set[str]] = {
                "recommended": {best.model_id} if best else set(),
                "tied": ranking.tied(ranked),
                "on_front": ranking.front(ranked),
                "exportable": self.run.weighted_ids(),
            }
            records.sort(
                key=lambda r: (r is not best, not r.is_contender, not r.cv, r.loss, r.model_id)
            )
            rows = [
                self._row(record)
                | columns.costs(record)
                | {mark: record.model_id in marked for mark, marked in marks.items()}
                for record in records
            ]
            return pa.Table.from_pylist(rows, SCHEMA)

    def publish(self) -> None:
        self.run.write_table("leaderboard", self.table())
        # A crashed trial may be tried again, so only its own file can be trusted.
        texts = [record.model_dump_json() for record in self.records if not record.crashed]
        self.run.write_table("index", pa.table({"record": pa.array(texts, pa.string())}))

    def _row(self, record: Record) -> dict[str, Any]:
        if record.model_id not in self._rows:
            row = columns.described(record, self.networks(record)) | {"leaky": self._manifest.leaky}
            if record.status == "complete":
                row |= self._test_scores(record)
            self._rows[record.model_id] = row
        return self._rows[record.model_id]

    @cached_property
    def _manifest(self) -> Manifest:
        return self.run.manifest()

    @cached_property
    def _test(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        samples = self.run.read_table("samples")
        test = samples[samples["split"] == "test"]
        labels = pd.Index(self._manifest.classes).get_indexer(test["label"])
        return test["sample_id"].to_numpy(), labels, pd.factorize(test["group"])[0]

    @property
    def test_groups(self) -> np.ndarray:
        return self._test[2]

    def test_outcomes(self, record: Record) -> Outcomes:
        sample_ids, labels, _ = self._test
        return Outcomes(self.run.predictions(record.model_id).of(sample_ids), labels)

    def _test_scores(self, record: Record) -> dict[str, float]:
        outcomes = self.test_outcomes(record)
        low, high = accuracy_interval(outcomes.correct, self.test_groups, seed=0)
        found = outcomes.scores() | {"accuracy_low": low, "accuracy_high": high}
        return {f"test_{metric}": value for metric, value in found.items()}

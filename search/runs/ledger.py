"""A run's records in memory, and the leaderboard that follows from them."""

import threading
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...spaces.settings import Settings
from ...trainables.metrics import METRICS, accuracy_interval, scores
from .folder import RunFolder
from .record import Record

# Validation log losses that differ by less than this share are a tie.
TIE = 0.01

_TYPES: dict[object, pa.DataType] = {int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
SCHEMA = pa.schema(
    {
        "model_id": pa.string(),
        "kind": pa.string(),
        "status": pa.string(),
        "recommended": pa.bool_(),
        "members": pa.list_(pa.string()),
        **{f"{split}_{metric}": pa.float64() for split in ("val", "test") for metric in METRICS},
        "test_accuracy_low": pa.float64(),
        "test_accuracy_high": pa.float64(),
        "out_of_bag_accuracy": pa.float64(),
        **{
            name: _TYPES.get(field.annotation, pa.string())
            for name, field in Settings.model_fields.items()
        },
        "precision": pa.string(),
        "parent": pa.string(),
        "epochs_trained": pa.int64(),
        "best_epoch": pa.int64(),
        "feature_seconds": pa.float64(),
        "fit_seconds": pa.float64(),
        "finished_at": pa.timestamp("us", tz="UTC"),
        "latency_ms": pa.float64(),
        "size_mb": pa.float64(),
        "reason": pa.string(),
    }
)


def recommend(records: Iterable[Record]) -> Record | None:
    """The smallest of the models that tie for the lowest validation log loss."""
    contenders = [record for record in records if record.is_contender]
    if not contenders:
        return None
    bar = (1 + TIE) * min(record.loss for record in contenders)
    tied = [record for record in contenders if record.loss <= bar]
    smallest = min(record.size_mb for record in tied)
    # Heads on one trunk differ in size by too little to matter.
    small = [record for record in tied if record.size_mb <= 1.1 * smallest]
    return min(small, key=lambda record: (record.loss, record.model_id))


class Ledger:
    """Safe to share between threads. This is the only place that reads the test labels."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self._records: dict[str, Record] = {}
        self._rows: dict[str, dict[str, Any]] = {}
        self._lock = threading.Lock()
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
        self._records = {record.model_id: record for record in records if record.model_id in listed}
        if board.schema.names == SCHEMA.names:
            rows = board.to_pylist()
            self._rows = {row["model_id"]: row for row in rows if row["model_id"] in self._records}

    def __getitem__(self, model_id: str) -> Record:
        if model_id not in self._records:
            self._records[model_id] = self.run.record(model_id)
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

    def table(self) -> pa.Table:
        """The leaderboard: the recommended model, the other contenders in order, the rest."""
        with self._lock:
            records = self.records
            best = recommend(records)
            records.sort(key=lambda r: (r is not best, not r.is_contender, r.loss, r.model_id))
            rows = [self._row(record) | {"recommended": record is best} for record in records]
            return pa.Table.from_pylist(rows, SCHEMA)

    def publish(self) -> None:
        self.run.write_table("leaderboard", self.table())
        # A crashed trial may be tried again, so only its own file can be trusted.
        texts = [record.model_dump_json() for record in self.records if not record.crashed]
        self.run.write_table("index", pa.table({"record": pa.array(texts, pa.string())}))

    def _row(self, record: Record) -> dict[str, Any]:
        if record.model_id not in self._rows:
            row = record.model_dump(exclude={"settings", "trunk", "costs"})
            row |= {f"val_{metric}": value for metric, value in record.val.items()}
            networks = [self[member] for member in record.members] or [record]
            row |= _agreed([_description(network) for network in networks])
            if record.members:
                row |= {"epochs_trained": None, "best_epoch": None}
            if record.status == "complete":
                row |= {"latency_ms": record.latency_ms, "size_mb": record.size_mb}
                row |= self._test_scores(record)
            self._rows[record.model_id] = row
        return self._rows[record.model_id]

    @cached_property
    def _test(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        samples = self.run.read_table("samples")
        test = samples[samples["split"] == "test"]
        labels = pd.Index(self.run.manifest().classes).get_indexer(test["label"])
        return test["sample_id"].to_numpy(), labels, pd.factorize(test["group"])[0]

    def _test_scores(self, record: Record) -> dict[str, float]:
        sample_ids, labels, groups = self._test
        probabilities = self.run.predictions(record.model_id).of(sample_ids)
        low, high = accuracy_interval(probabilities.argmax(axis=1) == labels, groups, seed=0)
        found = scores(probabilities, labels) | {"accuracy_low": low, "accuracy_high": high}
        return {f"test_{metric}": value for metric, value in found.items()}


def _description(record: Record) -> dict[str, Any]:
    if not (record.settings and record.trunk):
        return {}
    return record.settings.model_dump() | {"precision": record.trunk.precision}


def _agreed(descriptions: list[dict[str, Any]]) -> dict[str, Any]:
    """An ensemble has the settings that its members share, and all their backbones and depths."""
    row = {}
    for key in descriptions[0]:
        values = sorted({description[key] for description in descriptions})
        if key in ("backbone", "depth"):
            row[key] = "+".join(values)
        elif len(values) == 1:
            row[key] = values[0]
    return row

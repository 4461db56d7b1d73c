"""The leaderboard's columns, and those of them that follow from a model's records alone."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ...spaces.settings import Settings
from ...trainables.metrics import METRICS
from .record import Record

_TYPES: dict[object, pa.DataType] = {int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
SCHEMA = pa.schema(
    {
        **dict.fromkeys(("model_id", "kind", "status"), pa.string()),
        **dict.fromkeys(("recommended", "tied", "on_front", "exportable", "leaky"), pa.bool_()),
        "members": pa.list_(pa.string()),
        "metric": pa.string(),
        "objective": pa.float64(),
        **{f"{split}_{metric}": pa.float64() for split in ("val", "test") for metric in METRICS},
        **dict.fromkeys(("test_accuracy_low", "test_accuracy_high"), pa.float64()),
        **{f"cv_{metric}": pa.float64() for metric in METRICS},
        **dict.fromkeys(("train_accuracy", "out_of_bag_accuracy"), pa.float64()),
        **{
            name: _TYPES.get(field.annotation, pa.string())
            for name, field in Settings.model_fields.items()
        },
        **dict.fromkeys(("voting", "meta_model", "precision", "parent"), pa.string()),
        **dict.fromkeys(("seed", "epochs_trained", "best_epoch", "parameters"), pa.int64()),
        **dict.fromkeys(("feature_ms", "feature_seconds", "fit_seconds"), pa.float64()),
        "finished_at": pa.timestamp("us", tz="UTC"),
        **dict.fromkeys(("latency_ms", "size_mb"), pa.float64()),
        **dict.fromkeys(("latency_device", "reason"), pa.string()),
    }
)


def described(record: Record, networks: Sequence[Record]) -> dict[str, Any]:
    """`networks` are an ensemble's, or the model itself."""
    row = record.model_dump(include=set(SCHEMA.names)) | record.options
    for prefix, found in (("val", record.val), ("cv", record.cv)):
        row |= {f"{prefix}_{metric}": value for metric, value in found.items()}
    row |= _agreed([_description(network) for network in networks])
    row["objective"] = record.loss if record.val else None
    return row | ({"epochs_trained": None, "best_epoch": None} if record.members else {})


def costs(record: Record) -> dict[str, Any]:
    parts = record.costs.values()
    if not parts:
        return {}
    return {
        "latency_ms": record.latency_ms,
        "latency_device": " + ".join(sorted({part.device for part in parts})),
        "size_mb": record.size_mb,
        "parameters": sum(part.parameters for part in parts),
    }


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

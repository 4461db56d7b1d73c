"""What a leaderboard row is called, in the terminal and in the report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

# All that these functions read.
COLUMNS = ["model_id", "kind", "status", "members", "backbone", "depth", "voting", "meta_model"]


def short_backbones(names: str) -> str:
    parts = names.split("+")
    return parts[0].partition(".")[0] if len(parts) == 1 else f"{len(parts)} backbones"


def backbone_of(row: Mapping[str, Any]) -> str:
    return short_backbones(row["backbone"]) if pd.notna(row["backbone"]) else ""


def depth_of(row: Mapping[str, Any]) -> str:
    return "" if pd.isna(row["depth"]) else "mixed" if "+" in row["depth"] else str(row["depth"])


def method_of(row: Mapping[str, Any]) -> str:
    return f"{row['kind']}{_variant(row)}"


def kind_of(row: Mapping[str, Any]) -> str:
    if row["status"] != "complete":
        return str(row["status"])
    count = len(row["members"])
    return f"{row['kind']} of {count}{_variant(row)}" if count else str(row["kind"])


def _variant(row: Mapping[str, Any]) -> str:
    return "".join(f" ({row[key]})" for key in ("voting", "meta_model") if pd.notna(row[key]))

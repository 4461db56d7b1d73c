"""Which settings a run's trials differ in, and on what scale the space asked for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ...spaces.settings import Settings
from ..runs.folder import Manifest


@dataclass(frozen=True)
class Searched:
    name: str
    # Drawn from between two bounds, not from a list.
    is_range: bool
    is_log: bool
    is_whole: bool


def searched_settings(trials: pd.DataFrame, manifest: Manifest) -> list[Searched]:
    found = []
    for name, field in Settings.model_fields.items():
        # The weights follow from the backbone.
        if name != "weights" and name in trials and trials[name].nunique() > 1:
            scales = set(_scales(manifest.space.get(name)))
            is_log = scales == {"log"} and trials[name].min() > 0
            found.append(Searched(name, bool(scales), bool(is_log), field.annotation is int))
    return found


def _scales(domain: Any) -> Iterator[str]:
    """Read from the stored YAML, since loading the space would need its plug-ins."""
    if isinstance(domain, dict) and "when" in domain:
        for inner in (*domain["cases"].values(), domain["else"]):
            yield from _scales(inner)
    elif isinstance(domain, dict):
        yield "log" if "log" in domain else "range"

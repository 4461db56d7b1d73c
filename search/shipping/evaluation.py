"""Score a model on new labelled photos."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ...spaces.errors import InputError
from ...trainables.data.options import DataOptions
from ...trainables.scorecard import Scorecard
from ..checking import list_here, locate_sources
from .bundle import LEAKY, Location, Plugins, find
from .loading import ready
from .photos import Photo, Photos, Progress
from .seen import Seen

IDENTICAL = "identical to a training or validation photo"
NEAR = "a near copy of a training or validation photo"
UNKNOWN = "of a class that the model does not know"
_MOST_NAMES = 10


@dataclass(frozen=True)
class Evaluation(Scorecard):
    model_id: str
    leaky: bool
    # The rows of `predict` for the photos that were scored, with their `true_label`.
    predictions: pd.DataFrame = field(repr=False)
    # `path` and `reason` of every other file.
    left_out: pd.DataFrame = field(repr=False)
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {
            "model_id": self.model_id,
            "leaky": self.leaky,
            "images": len(self.predictions),
            **super().to_dict(),
            "left_out": self.left_out.to_dict("records"),
            "notes": self.notes,
        }


def evaluate(
    source: Location,
    data: Location | Sequence[Location],
    *,
    model: str | None = None,
    plugins: Plugins = (),
    progress: Progress | None = None,
    **reading: Any,
) -> Evaluation:
    """Scores with 95% intervals, on all of `data` but copies of photos that the model has seen."""
    options = DataOptions.of(**reading)
    if options.allow_leaks:
        raise InputError("allow_leaks: evaluate always leaves out copies of the training photos")
    stored = find(source, model, plugins)
    classes, seen = stored.contents.classes, Seen.of(stored)
    found = list_here(locate_sources(data), options)
    places = {name.casefold(): place for place, name in enumerate(classes)}
    truth = [places.get(label.casefold(), -1) for label in found.table["label"]]
    table = found.table.assign(truth=truth)
    unknown = sorted(set(table.loc[table["truth"] < 0, "label"]))
    if max(truth) < 0:
        raise InputError(
            f"none of the labels ({_names(unknown)}) is a class of the model ({_names(classes)}); "
            "name the classes as they were named in training"
        )

    copies = seen.copies(table["sample_id"], found.signatures)
    table["reason"] = np.select([*copies, table["truth"] < 0], [IDENTICAL, NEAR, UNKNOWN], "")
    kept = table[table["reason"] == ""]
    if kept.empty:
        raise InputError(f"no photo is left to score. {' '.join(_left_out(table))} Give new photos")
    rows = ready(stored).predict(Photos(map(Photo.at, kept["path"]), len(kept)), progress)
    rows.index = kept.index
    if (failed := rows["error"].notna()).any():
        first = rows[failed].iloc[0]
        raise InputError(f'"{first["path"]}" could be read a moment ago, but now: {first["error"]}')
    rows.insert(1, "true_label", [classes[place] for place in kept["truth"]])
    probabilities = rows[[f"p_{name}" for name in classes]].to_numpy()
    card = Scorecard.of(probabilities, kept["truth"].to_numpy(), kept["group"].to_numpy(), classes)

    notes = [LEAKY] * stored.contents.leaky + found.notes + _left_out(table)
    if unknown:
        notes.append(f"The model does not know, and so would always miss: {_names(unknown)}.")
    if absent := card.per_class.loc[card.per_class["support"] == 0, "class"].tolist():
        notes.append(f"No photo, and so no recall, for: {_names(absent)}.")
    left_out = pd.concat([found.left_out, table[table["reason"] != ""]], ignore_index=True)
    return Evaluation(
        **vars(card),
        model_id=stored.contents.model_id,
        leaky=stored.contents.leaky,
        predictions=rows.drop(columns="error").reset_index(drop=True),
        left_out=left_out[["path", "reason"]],
        notes=notes,
    )


def _left_out(table: pd.DataFrame) -> list[str]:
    return [
        f'Left out {len(rows):,} of {len(table):,}, such as "{rows["path"].iloc[0]}": {reason}.'
        for reason, rows in table.groupby("reason")
        if reason
    ]


def _names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(f'"{name}"' for name in names[:_MOST_NAMES]) + more

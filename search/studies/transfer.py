"""The table of `podium lodo`: what a model loses on a source that it has never seen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...trainables.data.samples import Samples
from ...trainables.metrics import Outcomes
from ...trainables.statistics import accuracy_interval, bootstrap_p, resampled
from ..runs.finding import choose_model
from ..runs.folder import RunFolder
from ..runs.ledger import Ledger
from .plots import interval_plot
from .tables import Table, percent

SIDES = ("in_domain", "cross_domain", "whole_source")
_FIGURES = [
    *(f"{side}{part}" for side in SIDES for part in ("", "_low", "_high", "_macro_f1")),
    *("drop", "drop_low", "drop_high", "p_bootstrap"),
]


def _test_rows(run: RunFolder) -> pd.DataFrame:
    samples = run.read_table("samples")
    return samples[samples["split"] == "test"]


def _outcomes(run: RunFolder, rows: pd.DataFrame, classes: Sequence[str]) -> Outcomes:
    """Of the recommended model, over all the classes of all the sources."""
    stored = run.predictions(choose_model(run, None)).of(rows["sample_id"].to_numpy())
    named = pd.DataFrame(stored, columns=run.manifest().classes)
    labels = pd.Index(classes).get_indexer(pd.Index(rows["label"]))
    return Outcomes(named.reindex(columns=classes, fill_value=0).to_numpy(), labels)


def _side(name: str, outcomes: Outcomes, groups: np.ndarray) -> dict[str, float]:
    found, (low, high) = outcomes.scores(), accuracy_interval(outcomes.correct, groups, seed=0)
    parts = {"": found["accuracy"], "_low": low, "_high": high, "_macro_f1": found["macro_f1"]}
    return {name + part: value for part, value in parts.items()}


def _row(samples: Samples, source: str, runs: Mapping[str, RunFolder]) -> dict[str, Any]:
    table, classes = samples.table, sorted(set(samples.table["label"]))
    own = set(table.loc[table["source"] == source, "label"])
    row: dict[str, Any] = {"source": source, "lacks": sorted(set(classes) - own)}
    row |= {"unseen": [], "test_photos": 0, "whole_source_photos": 0}
    cross, alone = runs.get("without"), runs.get("only")
    shared = _test_rows(alone) if alone else None
    if cross:
        whole = _test_rows(cross)
        row |= {"unseen": sorted(own - set(whole["label"])), "whole_source_photos": len(whole)}
        row |= _side("whole_source", _outcomes(cross, whole, classes), whole["group"].to_numpy())
        shared = None if shared is None else shared[shared["sample_id"].isin(whole["sample_id"])]
    if alone and shared is not None and len(shared):
        groups, sides = shared["group"].to_numpy(), [_outcomes(alone, shared, classes)]
        row |= {"test_photos": len(shared)} | _side("in_domain", sides[0], groups)
        if cross:
            sides.append(_outcomes(cross, shared, classes))
            drops = np.subtract(*resampled(sides, groups, "accuracy"))
            row |= _side("cross_domain", sides[1], groups) | {"p_bootstrap": bootstrap_p(drops)}
            row["drop"] = row["in_domain"] - row["cross_domain"]
            row["drop_low"], row["drop_high"] = np.quantile(drops, [0.025, 0.975])
    return row


def transfer_table(
    samples: Samples, runs: Mapping[str, Mapping[str, RunFolder]], notes: Sequence[str]
) -> Table:
    """`runs` has, for each source, its `without` run and its `only` run where they could be."""
    data = pd.DataFrame([_row(samples, source, each) for source, each in runs.items()])
    data = data.reindex(columns=list(dict.fromkeys([*data, *_FIGURES])))

    def ranged(key: str) -> list[str]:
        rows = data[[key, f"{key}_low", f"{key}_high"]].map(percent, form=".1f").to_numpy()
        return [f"{value} ({low} to {high})" if value else "" for value, low, high in rows]

    shown = pd.DataFrame(
        {
            "Held out": data["source"],
            "Test photos": data["test_photos"].astype(str),
            "In-domain": ranged("in_domain"),
            "Cross-domain": ranged("cross_domain"),
            "Drop": ranged("drop"),
            "All its photos": data["whole_source_photos"].astype(str),
            "Cross-domain on all": ranged("whole_source"),
        }
    )
    notes = list(notes)
    for source, lacks, unseen in data[["source", "lacks", "unseen"]].to_numpy():
        if lacks:
            notes.append(f"{source} has no {', '.join(lacks)}; calling a photo that is an error.")
        if unseen:
            notes.append(f"Only {source} has {', '.join(unseen)}, so those photos are not scored.")
    every = [run for each in runs.values() for run in each.values()]
    networks = [Ledger(run).networks(run.record(choose_model(run, None))) for run in every]
    depths = sorted({n.settings.depth for each in networks for n in each if n.settings})
    notes.append(
        "Accuracy in %, with 95% intervals from a bootstrap over groups. The in-domain model is "
        "swept on that source alone, and the cross-domain one on all the others. Both are scored "
        "on the same test photos."
    )
    title = f"Leave one dataset out, at depth {' and '.join(depths)}"
    series = {
        name: 100 * data[[key, f"{key}_low", f"{key}_high"]].to_numpy(float)
        for name, key in (("In-domain", "in_domain"), ("Cross-domain", "cross_domain"))
    }
    plot = interval_plot(title, "Test accuracy, %", data["source"].tolist(), series)
    return Table("lodo", title, notes, data, shown, plot)

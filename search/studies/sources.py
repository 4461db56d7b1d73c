"""The two sets of samples by which one source is tested: without it, and on it alone."""

import pandas as pd

from ...trainables.data.samples import Samples

COLUMNS = ["path", "label", "group", "source", "split"]


def tied_to(samples: Samples, source: str) -> pd.Series:
    """Which samples of the other sources share a group with this one."""
    table, left_out = samples.table, samples.left_out
    # A file that was dropped as a copy still ties its group to its source.
    touched = pd.concat([rows.loc[rows["source"] == source, "group"] for rows in (table, left_out)])
    return table["group"].isin(touched) & (table["source"] != source)


def without(samples: Samples, source: str) -> pd.DataFrame:
    """The other sources train and validate. This one is the test split, as far as they know it."""
    table = samples.table
    others = table[(table["source"] != source) & ~tied_to(samples, source)]
    others = others.assign(split=others["split"].where(others["split"] == "val", "train"))
    known = others.loc[others["split"] == "train", "label"]
    rows = pd.concat([others, table[table["source"] == source].assign(split="test")])
    return rows.loc[rows["label"].isin(known), COLUMNS]


def only(samples: Samples, source: str) -> pd.DataFrame:
    rows = samples.table.loc[samples.table["source"] == source, COLUMNS]
    known = rows.loc[rows["split"] == "train", "label"]
    # A source that the user put wholly aside needs a split of its own.
    return rows[rows["label"].isin(known)] if len(known) else rows.assign(split="")

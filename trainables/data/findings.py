"""What was found in the data, as plain values that JSON can hold."""

from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from .copies.matching import likeness
from .inventory import Inventory
from .layouts.rows import SPLITS

MAX_PAIRS = 24


def summarize(found: Inventory) -> dict[str, Any]:
    files, kept = found.files, found.kept
    read = files[files["kind"] != "unreadable"]
    sets = read.drop_duplicates("image")["copies"].value_counts()
    sets = sets[sets > 1]
    # A leak that was left out stands where it was listed, and other such files nowhere.
    stands = read["kind"].isin(["", "leak"])
    read = read.assign(split=read["split"].where(stands, ""), side=read["split"].where(stands))
    crossing = _differing(read, "group", "side")
    classes = _counts(kept, "label")
    classes["groups"] = kept.groupby("label")["group"].nunique()
    conflicts = _differing(read, "copies", "label")
    return {
        "files": len(files),
        "images": len(kept),
        "groups": int(kept["group"].nunique()),
        "splits": {split: int((kept["split"] == split).sum()) for split in SPLITS},
        "classes": _records(classes),
        "sources": _records(_counts(kept, "source")) if (kept["source"] != "").any() else [],
        "sizes": _sizes(found.facts["size"][kept["image"].to_numpy()]),
        "left_out": found.left_out[["path", "kind", "reason"]].to_dict("records"),
        "copies": {
            "identical": int(read.duplicated("image").sum()),
            "near": int(sets.sum()),
            "sets": len(sets),
            "largest": int(sets.max()) if len(sets) else 0,
        },
        "leaks": {
            "groups": int(crossing["group"].nunique()),
            "dropped": int((files["kind"] == "leak").sum()),
            "kept": (leaked := _leaked(kept)),
        },
        "leaky": leaked > 0,
        "conflicts": _conflicts(conflicts),
        "pairs": _suspects(read, found.facts["signature"]),
    }


def _counts(kept: pd.DataFrame, column: str) -> pd.DataFrame:
    counts = kept.groupby([column, "split"]).size().unstack(fill_value=0)
    return counts.reindex(columns=SPLITS, fill_value=0)


def _records(table: pd.DataFrame) -> list[Any]:
    return list(table.reset_index().to_dict("records"))


def _sizes(sizes: np.ndarray) -> dict[str, list[int]]:
    ordered = sizes[np.argsort(sizes.prod(axis=1, dtype=np.int64), kind="stable")].tolist()
    return {"smallest": ordered[0], "median": ordered[len(ordered) // 2], "largest": ordered[-1]}


def _differing(files: pd.DataFrame, key: str, column: str) -> pd.DataFrame:
    """The files that share their key with one that differs in a column."""
    return files[files.groupby(key)[column].transform("nunique") > 1]


def _leaked(kept: pd.DataFrame) -> int:
    ranks = kept["split"].map(SPLITS.index)
    return int((ranks > ranks.groupby(kept["group"]).transform("min")).sum())


def _conflicts(files: pd.DataFrame) -> list[dict[str, list[str]]]:
    sets: dict[int, dict[str, list[str]]] = {}
    for first, path, label in zip(files["copies"], files["path"], files["label"], strict=True):
        each = sets.setdefault(first, {"paths": [], "labels": []})
        each["paths"].append(path)
        each["labels"].append(label)
    return list(sets.values())


def _suspects(read: pd.DataFrame, signatures: np.ndarray) -> list[dict[str, Any]]:
    """A pair from each of some sets of copies. The least alike come first: they may be wrong."""
    read = read[read.duplicated("copies", keep=False)].reset_index(drop=True)
    ranked, shown = [], np.empty(0, dtype=int)
    for kind, column in (("conflict", "label"), ("leak", "side"), ("copy", "image")):
        unlike = read[~read["copies"].isin(shown)].dropna(subset=column)
        unlike = _differing(unlike, "copies", column).drop_duplicates(["copies", column])
        two = unlike.groupby("copies").head(2).sort_values("copies", kind="stable")
        shown = np.concatenate([shown, two["copies"]])
        rows, images = two.index.to_numpy().reshape(-1, 2), two["image"].to_numpy().reshape(-1, 2)
        alike = np.where(images[:, 0] == images[:, 1], 1, likeness(signatures, images))
        order = np.argsort(alike, kind="stable")[:MAX_PAIRS]
        ranked.append([(kind, read.loc[rows[at]], float(alike[at])) for at in order])
    # Each kind gets its turn, so that none crowds out the others.
    chosen = [pair for turn in zip_longest(*ranked) for pair in turn if pair][:MAX_PAIRS]
    return [
        {
            "kind": kind,
            "paths": pair["path"].tolist(),
            "labels": pair["label"].tolist(),
            "splits": pair["split"].tolist(),
            "similarity": round(similarity, 3),
        }
        for kind, pair, similarity in sorted(chosen, key=lambda p: "conflict leak copy".index(p[0]))
    ]

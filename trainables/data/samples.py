"""From listed files to samples: one per distinct image, each in exactly one split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...spaces.errors import InputError
from ..fingerprints import fingerprint
from .corpus import Corpus
from .listing import COLUMNS, Files, list_data
from .splitting import SHARES, stratified_split

MAX_UNREADABLE_SHARE = 0.05
SPLITS = list(SHARES)


class Reader(Protocol):
    """Does the work on each file, on this machine or spread over a cluster."""

    def identify(self, paths: Sequence[str]) -> list[tuple[str, str]]:
        """Each file's sample id, or else the reason why it has none."""

    def decode(self, sample_ids: Sequence[str], paths: Sequence[str]) -> dict[int, str]:
        """The positions of the files that are not images, and the reasons."""


@dataclass(frozen=True)
class Samples:
    # `sample_id` and `COLUMNS`; train, then val, then test, each in order of `sample_id`.
    table: pd.DataFrame
    classes: list[str]
    # `path` and `reason` of each listed file that is not a sample.
    left_out: pd.DataFrame
    notes: list[str]

    def count(self, split: str) -> int:
        return int((self.table["split"] == split).sum())

    def corpus(self) -> Corpus:
        labelled = self.table[self.table["split"] != "test"]
        return Corpus(
            sample_ids=self.table["sample_id"].to_numpy(dtype=str),
            paths=self.table["path"].tolist(),
            labels=pd.Index(self.classes).get_indexer(labelled["label"]).astype(np.int64),
            groups=pd.factorize(labelled["group"])[0],
            train_count=self.count("train"),
            class_count=len(self.classes),
        )

    def fingerprint(self, *columns: str) -> str:
        rows = self.table.sort_values("sample_id")[["sample_id", *columns]]
        return fingerprint(rows.to_numpy().tolist())


def read_samples(data: str, storage: Files, reader: Reader, seed: int) -> Samples:
    files = list_data(data, storage)
    _require_whole_split(files)
    notes = _merge_spellings(files)

    _identify(files, reader)
    notes += _report_unreadable(files)
    files["group"] = _join_groups(files)
    notes += _drop_leaks(files) + _drop_repeats(files)

    table = files[files["reason"] == ""].sort_values("sample_id", ignore_index=True)
    _complete_split(table, seed)
    table = table.sort_values("split", key=lambda s: s.map(SPLITS.index), kind="stable")
    classes = sorted(set(table.loc[table["split"] == "train", "label"]))
    notes += _check_classes(data, table, classes)
    left_out = files.loc[files["reason"] != "", ["path", "reason"]]
    table = table[["sample_id", *COLUMNS]].reset_index(drop=True)
    return Samples(table, classes, left_out.reset_index(drop=True), notes)


def _require_whole_split(files: pd.DataFrame) -> None:
    blank = files[files["split"] == ""]
    if 0 < len(blank) < len(files):
        raise InputError(
            f"{blank['where'].iloc[0]}: the split is empty ({len(blank)} rows like it); "
            "give every row a split, or none"
        )


def _merge_spellings(files: pd.DataFrame) -> list[str]:
    """Labels that differ only in letter case are one class, under its commonest spelling."""
    spellings: dict[str, list[str]] = {}
    for label in (
        files["label"].value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    ):
        spellings.setdefault(label.casefold(), []).append(label)
    files["label"] = [spellings[label.casefold()][0] for label in files["label"]]
    return [
        f'The labels {", ".join(same)} are one class, "{same[0]}".'
        for same in spellings.values()
        if len(same) > 1
    ]


def _identify(files: pd.DataFrame, reader: Reader) -> None:
    files["sample_id"], reasons = zip(*reader.identify(files["path"].tolist()), strict=True)
    files["reason"] = files["reason"].where(files["reason"] != "", list(reasons))
    _refuse_many_unreadable(files)
    distinct = files[files["reason"] == ""].drop_duplicates("sample_id").sort_values("sample_id")
    ids = distinct["sample_id"].tolist()
    broken = {ids[i]: why for i, why in reader.decode(ids, distinct["path"].tolist()).items()}
    files["reason"] = list(map(broken.get, files["sample_id"], files["reason"]))
    _refuse_many_unreadable(files)


def _describe(file: pd.Series) -> str:
    place = f"{file['where']}: " if file["where"] else ""
    return f'{place}"{file["path"]}": {file["reason"]}'


def _refuse_many_unreadable(files: pd.DataFrame) -> None:
    bad = files[files["reason"] != ""]
    if len(bad) > max(1, MAX_UNREADABLE_SHARE * len(files)) or len(bad) == len(files):
        raise InputError(
            f"{_describe(bad.iloc[0])}. In all, {len(bad)} of {len(files)} files cannot be read, "
            f"more than the {MAX_UNREADABLE_SHARE:.0%} allowed. "
            "A table's paths are taken from the table's own folder."
        )


def _report_unreadable(files: pd.DataFrame) -> list[str]:
    bad = files[files["reason"] != ""]
    notes = [f"Left out {_describe(file)}." for _, file in bad.head(5).iterrows()]
    return notes + [f"Left out {len(bad) - 5} more unreadable files."] * (len(bad) > 5)


def _join_groups(files: pd.DataFrame) -> list[str]:
    """Groups that share an image are one group. An image with no group is alone in its own."""
    image_of, images = pd.factorize(files["sample_id"])
    linked = ((files["group"] != "") & (files["reason"] == "")).to_numpy()
    group_of, names = pd.factorize(files["group"][linked])
    nodes = len(images) + len(names)
    edges = (image_of[linked], len(images) + group_of)
    graph = coo_array((np.ones(len(group_of)), edges), shape=(nodes, nodes))
    component = connected_components(graph, directed=False)[1][image_of]
    named = files["group"][linked].groupby(component[linked]).min().to_dict()
    return list(map(named.get, component, files["sample_id"]))


def _leave_out(files: pd.DataFrame, rows: pd.Index, reason: str) -> list[str]:
    files.loc[rows, "reason"] = reason
    if rows.empty:
        return []
    return [f'Left out {len(rows)} files, such as "{files["path"][rows[0]]}": {reason}.']


def _drop_leaks(files: pd.DataFrame) -> list[str]:
    """Where a given split cuts through a group, keep the side nearest to the test set."""
    kept = files[(files["reason"] == "") & (files["split"] != "")]
    rank = kept["split"].map(SPLITS.index)
    leaks = kept.index[rank < rank.groupby(kept["group"]).transform("max")]
    return _leave_out(files, leaks, "the same image or group is also in a held-out split")


def _drop_repeats(files: pd.DataFrame) -> list[str]:
    kept = files[files["reason"] == ""]
    conflict = kept.groupby("sample_id")["label"].transform("nunique") > 1
    repeat = kept.duplicated("sample_id") & ~conflict
    notes = _leave_out(files, kept.index[conflict], "identical files have different labels")
    return notes + _leave_out(files, kept.index[repeat], "an identical file is listed earlier")


def _complete_split(table: pd.DataFrame, seed: int) -> None:
    """Take each split that the user did not give out of the training rows."""
    given = set(table["split"])
    shares = {name: s for name, s in SHARES.items() if name == "train" or name not in given}
    pool = table[table["split"].isin(["", "train"])]
    if len(shares) > 1 and len(pool):
        labels, groups = pool["label"].to_numpy(), pool["group"].to_numpy()
        table.loc[pool.index, "split"] = stratified_split(labels, groups, shares, seed)


def _check_classes(data: str, table: pd.DataFrame, classes: list[str]) -> list[str]:
    if untrained := sorted(set(table["label"]) - set(classes)):
        raise InputError(f'{data}: the class "{untrained[0]}" has no training image')
    if len(classes) < 2:
        raise InputError(f"{data}: a classifier needs two classes or more; found {classes}")
    notes = []
    for split in ("val", "test"):
        absent = sorted(set(classes) - set(table.loc[table["split"] == split, "label"]))
        if len(absent) == len(classes):
            raise InputError(
                f"{data}: nothing is left for the {split} split; a class needs three images, "
                "or three groups if they are grouped"
            )
        if absent:
            notes.append(f"No {split} image, and so no {split} recall, for: {', '.join(absent)}.")
    return notes

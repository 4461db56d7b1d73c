"""From listed files to samples: one per distinct image, each in exactly one split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...spaces.errors import InputError
from ..fingerprints import fingerprint
from .corpus import Corpus
from .findings import summarize
from .inventory import COLUMNS, Inventory, Reader, take_inventory
from .layouts.rows import SPLITS
from .listing import Listing
from .options import DataOptions
from .sides import Earlier, choose_sides

# The ratio of the largest class to the smallest from which a line says so.
UNEVEN = 10


@dataclass(frozen=True)
class Samples:
    # `COLUMNS`; train, then val, then test, each in order of `sample_id`.
    table: pd.DataFrame
    classes: list[str]
    # `path`, `reason`, `kind`, `group` and `source` of each listed file that is not a sample.
    left_out: pd.DataFrame
    notes: list[str]
    # By which copies of each row of `table` are recognised.
    signatures: np.ndarray
    findings: dict[str, Any]

    @property
    def is_leaky(self) -> bool:
        """Whether a group really stands in two splits."""
        return bool(self.findings["leaky"])

    def count(self, split: str) -> int:
        return int((self.table["split"] == split).sum())

    def corpus(self) -> Corpus:
        return Corpus.of(self.table, self.classes)

    def fingerprint(self, *columns: str) -> str:
        rows = self.table.sort_values("sample_id")[["sample_id", *columns]]
        return fingerprint(rows.to_numpy().tolist())

    def summary(self) -> dict[str, Any]:
        return self.findings | {"notes": self.notes}


def read_samples(
    listing: Listing,
    options: DataOptions,
    reader: Reader,
    seed: int,
    earlier: Earlier | None = None,
) -> Samples:
    if len(labels := sorted({row.label for row in listing.rows})) < 2:
        raise InputError(f"{listing.name}: a classifier needs two classes or more; found {labels}")
    found = take_inventory(listing, options.group_by, reader)
    choose_sides(found, options.allow_leaks, seed, earlier)
    classes = sorted(set(found.kept.loc[found.kept["split"] == "train", "label"]))
    about_classes = _check_classes(listing.name, found, classes)
    findings = summarize(found)
    notes = found.notes + _about_copies(findings) + about_classes + _about_balance(findings)
    notes += _about_groups(found.kept["group"])

    kept = found.kept
    kept = kept.iloc[np.lexsort((kept["image"], kept["split"].map(SPLITS.index)))]
    signatures = found.facts["signature"][kept["image"].to_numpy()]
    table = kept[COLUMNS].reset_index(drop=True)
    return Samples(table, classes, found.left_out, notes, signatures, findings)


def _check_classes(data: str, found: Inventory, classes: list[str]) -> list[str]:
    files, kept = found.files, found.kept
    if untrained := sorted(set(kept["label"]) - set(classes)):
        cure = "give it some, or take it out of the other splits"
        if ((files["label"] == untrained[0]) & (files["kind"] == "leak")).any():
            cure = (
                "each had a copy or a group-mate in a held-out split. Give the data without its "
                "split; --allow-leaks would keep the leak"
            )
        raise InputError(f'{data}: the class "{untrained[0]}" has no training image; {cure}')
    if len(classes) < 2:
        cause = f". {found.notes[-1]}" if len(kept) < len(files) else ""
        raise InputError(f"{data}: a classifier needs two classes or more; found {classes}{cause}")
    notes = []
    if gone := sorted(set(files["label"]) - set(classes)):
        notes.append(f"No image is left of, and so no model will know: {_some(gone)}.")
    for split in ("val", "test"):
        absent = sorted(set(classes) - set(kept.loc[kept["split"] == split, "label"]))
        if len(absent) == len(classes):
            raise InputError(
                f"{data}: nothing is left for the {split} split; a class needs three images, "
                "or three groups if they are grouped or are copies"
            )
        if absent:
            notes.append(f"No {split} image, and so no {split} recall, for: {_some(absent)}.")
    return notes


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + f" and {len(names) - 10:,} more" * (len(names) > 10)


def _about_copies(findings: dict[str, Any]) -> list[str]:
    copies, conflicts, notes = findings["copies"], findings["conflicts"], []
    if copies["near"]:
        photos = f"{copies['sets']:,} photos" if copies["sets"] > 1 else "one photo"
        together = "" if findings["leaky"] else " Copies stay in one split."
        notes.append(f"{copies['near']:,} images are versions of {photos}.{together}")
    if conflicts:
        first = dict(zip(conflicts[0]["labels"], conflicts[0]["paths"], strict=True))
        pair = " and ".join(f'"{path}" ({label})' for label, path in list(first.items())[:2])
        rest = f"; so do {len(conflicts) - 1:,} more sets of copies" * (len(conflicts) > 1)
        notes.append(f"The copies {pair} have different labels{rest}.")
    if findings["leaky"]:
        notes.append(
            f"LEAKY: {findings['leaks']['kept']:,} held-out images have a copy or a group-mate in "
            "an earlier split, as --allow-leaks permits. Their scores are inflated."
        )
    return notes


def _about_groups(groups: pd.Series) -> list[str]:
    """Such as `NA`, which is how R writes that there is none."""
    sizes = groups.value_counts()
    if sizes.iloc[0] < max(len(groups) / 5, UNEVEN * sizes.median()):
        return []
    return [
        f'The group "{sizes.index[0]}" holds {sizes.iloc[0]:,} images, which stay in one split. '
        "If it stands for no group, leave those cells empty."
    ]


def _about_balance(findings: dict[str, Any]) -> list[str]:
    least, *_, most = sorted(findings["classes"], key=lambda each: each["train"])
    if most["train"] < UNEVEN * least["train"]:
        return []
    return [
        f'The classes are uneven: "{most["label"]}" has {most["train"]:,} training images and '
        f'"{least["label"]}" {least["train"]:,}. Judge by macro-F1 rather than by accuracy.'
    ]

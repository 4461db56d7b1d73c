"""What the listed files are: which can be read, which are the same, and which belong together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import basename
from typing import Protocol

import numpy as np
import pandas as pd

from ...spaces.errors import InputError
from .copies.matching import components, find_copies
from .layouts.rows import Row, composed
from .listing import Listing
from .packing import Decoded

MAX_UNREADABLE_SHARE = 0.05
COLUMNS = ["sample_id", "path", "label", "group", "source", "split"]


class Reader(Protocol):
    """Does the work on each file, on this machine or spread over a cluster."""

    def identify(self, paths: Sequence[str]) -> list[tuple[str, str]]:
        """Each file's sample id, or else the reason why it has none."""

    def decode(self, sample_ids: Sequence[str], paths: Sequence[str]) -> Decoded: ...


@dataclass(frozen=True)
class Inventory:
    """Every listed file, and which of them are still in."""

    # `Row`'s columns, and more. `image` is a row of `facts`, `copies` the first image of its set,
    # and `named` the group that the user's groups alone give. `kind` sorts the `reason`s.
    files: pd.DataFrame
    facts: np.ndarray
    notes: list[str]

    @property
    def kept(self) -> pd.DataFrame:
        return self.files[self.files["reason"] == ""]

    @property
    def table(self) -> pd.DataFrame:
        return self.kept[COLUMNS].reset_index(drop=True)

    @property
    def signatures(self) -> np.ndarray:
        return self.facts["signature"][self.kept["image"].to_numpy()]

    @property
    def left_out(self) -> pd.DataFrame:
        rows = self.files[self.files["reason"] != ""]
        return rows[["path", "reason", "kind", "group", "source"]].reset_index(drop=True)

    def leave_out(self, rows: pd.Index, kind: str, reason: str) -> None:
        if len(rows):
            self.files.loc[rows, ["kind", "reason"]] = kind, reason
            first = self.files["path"][rows[0]]
            what = f'{len(rows):,} files, such as "{first}"' if len(rows) > 1 else f'"{first}"'
            self.notes.append(f"Left out {what}: {reason}.")

    def drop_conflicts(self) -> None:
        kept = self.kept
        conflict = kept.groupby("image")["label"].transform("nunique") > 1
        self.leave_out(kept.index[conflict], "conflict", "identical files have different labels")

    def drop_repeats(self) -> None:
        repeats = self.kept.index[self.kept.duplicated("image")]
        self.leave_out(repeats, "identical", "an identical file is listed earlier")


def take_inventory(listing: Listing, group_by: str | None, reader: Reader) -> Inventory:
    files = pd.DataFrame(listing.rows, columns=list(Row._fields))
    notes = list(listing.notes)
    found = _found_in_names(files, group_by, notes)
    facts = _identify(files, reader)
    notes += _report_unreadable(files)

    good = files[files["reason"] == ""]
    images = good["image"].to_numpy()
    firsts = find_copies(facts["signature"])
    names = [good["group"], found[good.index]]
    files["copies"] = pd.Series(firsts[images], good.index).reindex(files.index, fill_value=-1)
    for column, same in (("named", images), ("group", firsts[images])):
        files[column] = _join_groups(good, same, names).reindex(files.index, fill_value="")
    return Inventory(files, facts, notes)


def _found_in_names(files: pd.DataFrame, pattern: str | None, notes: list[str]) -> pd.Series:
    if pattern is None:
        return pd.Series("", files.index)
    search = re.compile(composed(pattern)).search
    matches = (search(composed(basename(path))) for path in files["path"])
    found = pd.Series(
        ["/".join(filter(None, m.groups() or [m[0]])) if m else "" for m in matches], files.index
    )
    if len(missed := files["path"][found == ""]):
        example = basename(missed.iloc[0])
        if len(missed) == len(files):
            raise InputError(f'--group-by: "{pattern}" matches no file name, such as "{example}"')
        notes.append(
            f'--group-by finds nothing in {len(missed):,} of the names, such as "{example}".'
        )
    return found


def _identify(files: pd.DataFrame, reader: Reader) -> np.ndarray:
    files["sample_id"], reasons = zip(*reader.identify(files["path"].tolist()), strict=True)
    files["reason"] = files["reason"].where(files["reason"] != "", list(reasons))
    _refuse_many_unreadable(files)
    distinct = files[files["reason"] == ""].drop_duplicates("sample_id").sort_values("sample_id")
    ids = distinct["sample_id"].tolist()
    decoded = reader.decode(ids, distinct["path"].tolist())
    broken = {ids[at]: why for at, why in decoded.reasons.items()}
    files["reason"] = list(map(broken.get, files["sample_id"].tolist(), files["reason"].tolist()))
    _refuse_many_unreadable(files)
    files["kind"] = np.where(files["reason"] == "", "", "unreadable")
    files["image"] = pd.Index(ids).get_indexer(pd.Index(files["sample_id"]))
    return decoded.facts


def _describe(file: pd.Series) -> str:
    place = f"{file['where']}: " if file["where"] else ""
    return f'{place}"{file["path"]}": {file["reason"]}'


def _refuse_many_unreadable(files: pd.DataFrame) -> None:
    bad = files[files["reason"] != ""]
    if len(bad) > max(1, MAX_UNREADABLE_SHARE * len(files)) or len(bad) == len(files):
        first, cure = bad.iloc[0], "Mend or remove them."
        if first["where"] and first["reason"] == "no such file":
            cure = "A table's paths start at its own folder, or at the one given with --images."
        raise InputError(
            f"{_describe(first)}. In all, {len(bad):,} of {len(files):,} files cannot be read, "
            f"more than the {MAX_UNREADABLE_SHARE:.0%} allowed. {cure}"
        )


def _report_unreadable(files: pd.DataFrame) -> list[str]:
    bad = files[files["reason"] != ""]
    notes = [f"Left out {_describe(file)}." for _, file in bad.head(5).iterrows()]
    rest = f"Left out {len(bad) - 5:,} more unreadable files; `podium check` lists them."
    return notes + [rest] * (len(bad) > 5)


def _join_groups(files: pd.DataFrame, same: np.ndarray, names: Sequence[pd.Series]) -> pd.Series:
    """Files are one group if they are the `same` or share a name, directly or through others.

    A group takes the first of the user's names for it, or else its first sample's id.
    """
    edges = []
    for keys, is_given in [
        (same, same >= 0),
        *((n.to_numpy(), (n != "").to_numpy()) for n in names),
    ]:
        rows, codes = np.flatnonzero(is_given), pd.factorize(keys[is_given])[0]
        edges.append(np.column_stack([rows, rows[np.unique(codes, return_index=True)[1]][codes]]))
    component = pd.Series(components(len(files), np.concatenate(edges)), files.index)
    # Marked, so that a name from a pattern cannot pass for one from a column.
    column, found = names
    found = found.where(~found.isin(set(column) - {""}), found + " (name)")
    best = pd.concat([n[n != ""].sort_values() for n in (column, found, files["sample_id"])])
    owners = component[best.index].to_numpy()
    chosen = pd.Series(best.to_numpy(), owners)[~pd.Index(owners).duplicated()]
    return pd.Series(chosen[component].to_numpy(), files.index)

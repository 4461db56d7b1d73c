"""Put each file on one side of the split, and no group on two."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .copies.strengths import originals, strengths
from .inventory import Inventory
from .layouts.rows import SPLITS
from .splitting import SHARES, stratified_split

_RANKS = {"": -1} | {split: rank for rank, split in enumerate(SPLITS)}


@dataclass(frozen=True)
class Earlier:
    """An old run's samples, which keep their splits."""

    table: pd.DataFrame
    strengths: np.ndarray

    def sides(self, found: Inventory) -> pd.Series:
        """Each file's old split. A sample that is gone hands its own to its copies and group."""
        files, old = found.files, self.table
        sides = files["sample_id"].map(old.set_index("sample_id")["split"]).fillna("")
        is_gone = ~old["sample_id"].isin(files["sample_id"])
        new = found.kept[sides[found.kept.index] == ""]
        if is_gone.any() and len(new):
            gone = old[is_gone].drop_duplicates("group", keep="last").set_index("group")["split"]
            signatures = found.facts["signature"][new["image"].to_numpy()]
            copied = originals(strengths(signatures), self.strengths[is_gone.to_numpy()])
            by_copy = np.where(copied < 0, "", old.loc[is_gone, "split"].to_numpy()[copied])
            sides[new.index] = new["group"].map(gone).fillna(pd.Series(by_copy, new.index))
        return sides


def choose_sides(found: Inventory, allow_leaks: bool, seed: int, earlier: Earlier | None) -> None:
    """Fill in `split`, and leave out what would leak. `given` keeps the split as it was listed."""
    files = found.files
    files["given"] = files["split"]
    # What Podium's own split keeps whole, and what may not stand in two of the user's.
    whole, single = ("named", "image") if allow_leaks else ("group", "group")
    found.drop_conflicts()
    old = pd.Series("", files.index)
    if earlier is not None:
        old = earlier.sides(found)
        _drop_leaks(found, single, among=old == "")
        _keep_old_sides(found, old, whole, keeps_given=allow_leaks)
    _follow(found, whole, leaders=files["split"] != "", followers=files["split"] == "")
    _drop_leaks(found, single)
    found.drop_repeats()
    _complete(found, whole, old, seed)


def _furthest(files: pd.DataFrame, key: str, leaders: pd.Series) -> pd.Series:
    """For each file, the split nearest to the test set among the leaders that share its key."""
    ranks = files["split"].map(_RANKS).where(leaders, -1)
    return ranks.groupby(files[key]).transform("max").map(dict(enumerate(_RANKS, -1)))


def _follow(found: Inventory, key: str, leaders: pd.Series, followers: pd.Series) -> None:
    kept = found.kept
    sides = _furthest(kept, key, leaders[kept.index])
    sides = sides[followers[kept.index] & (sides != "")]
    found.files.loc[sides.index, "split"] = sides


def _drop_leaks(found: Inventory, key: str, among: pd.Series | None = None) -> None:
    kept = found.kept
    is_given = kept["split"] != ""
    leaks = is_given & (kept["split"] != _furthest(kept, key, is_given))
    rows = kept.index[leaks if among is None else leaks & among[kept.index]]
    what = "an identical file" if key == "image" else "a copy of it, or its group,"
    found.leave_out(rows, "leak", f"{what} is in a held-out split")


def _keep_old_sides(found: Inventory, old: pd.Series, whole: str, keeps_given: bool) -> None:
    files, is_old = found.files, old != ""
    files.loc[is_old, "split"] = old[is_old]
    is_free = files["split"] == "" if keeps_given else ~is_old
    _follow(found, whole, leaders=is_old, followers=is_free)
    kept = found.kept
    count = kept["image"][is_old].nunique()
    new = kept["image"].nunique() - count
    found.notes.append(f"{count:,} images keep their split from the earlier run; {new:,} are new.")
    # Training rows may have been made validation or test rows then, as they would be now.
    listed = set(files["given"])
    is_moved = (kept["given"] != "") & (kept["given"] != kept["split"]) & kept["split"].isin(listed)
    if moved := int(is_moved.sum()):
        found.notes.append(f"The earlier run's split overrules the listed one for {moved:,} files.")


def _complete(found: Inventory, whole: str, old: pd.Series, seed: int) -> None:
    """Split the rows that have no split. Take each split that none has out of the training rows."""
    kept = found.kept.sort_values("image")
    lacking = [name for name in SPLITS if name == "train" or name not in set(kept["given"])]
    is_settled = (old[kept.index] != "").groupby(kept[whole]).transform("any")
    is_listed = (kept["given"] != "").groupby(kept[whole]).transform("any")
    # Where leaks are kept, a group may have rows in the user's held-out splits: those stay.
    for pool, names in (
        (kept[~is_listed], SPLITS),
        (kept[is_listed & kept["split"].isin(lacking)], lacking),
    ):
        if len(pool) and len(names) > 1:
            found.files.loc[pool.index, "split"] = stratified_split(
                pool["label"].to_numpy(),
                pool[whole].to_numpy(),
                {name: SHARES[name] for name in names},
                seed,
                pool["source"].to_numpy(),
                pool["split"].where(is_settled[pool.index], "").to_numpy(),
            )

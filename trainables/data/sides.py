"""Put each file on one side of the split, and no group on two."""

import pandas as pd

from .inventory import Inventory
from .layouts.rows import SPLITS
from .splitting import SHARES, stratified_split

_RANKS = {"": -1} | {split: rank for rank, split in enumerate(SPLITS)}


def choose_sides(
    found: Inventory, allow_leaks: bool, seed: int, earlier: pd.DataFrame | None
) -> None:
    """Fill in `split`, and leave out what would leak. `given` keeps the split as it was listed."""
    files = found.files
    files["given"] = files["split"]
    # What Podium's own split keeps whole, and what may not stand in two of the user's.
    whole, single = ("named", "image") if allow_leaks else ("group", "group")
    old = pd.Series("", files.index)
    if earlier is not None:
        old = files["sample_id"].map(earlier.set_index("sample_id")["split"]).fillna("")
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

"""Which settings mattered: how much of the trials' order each one accounts for.

Optuna's importances take all trials as one population. Here most settings follow the backbone and
the depth, and would get the credit for them, so trials are compared only within those.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ...trainables.statistics import ALPHA, holm
from ..results.naming import short_backbones
from ..results.searched import Searched, searched_settings
from ..runs.folder import Manifest
from ..runs.record import SINGLE

LEAST_TRIALS, MOST_VALUES = 8, 6
# A range is cut into this many parts with equally many trials.
_PARTS = 3


@dataclass(frozen=True)
class Influence:
    setting: str
    # Of the variance of the trials' ranks, beyond what chance would account for.
    share: float
    p: float
    # From the best on average to the worst.
    values: list[str]
    # Where the values were compared, if that was not everywhere.
    within: str

    @property
    def is_clear(self) -> bool:
        return self.p < ALPHA


def influences(board: pd.DataFrame, manifest: Manifest) -> list[Influence]:
    trials = board[(board["kind"] == SINGLE) & (board["status"] != "failed")]
    if len(trials) < LEAST_TRIALS:
        return []
    settings = searched_settings(trials, manifest)
    found = [each for setting in settings if (each := influence(trials, setting))]
    corrected = holm(np.array([each.p for each in found])).tolist()
    found = [replace(each, p=p) for each, p in zip(found, corrected, strict=True)]
    return sorted(found, key=lambda each: (not each.is_clear, -each.share))


def influence(trials: pd.DataFrame, setting: Searched) -> Influence | None:
    """An analysis of variance of ranks. None if the setting never varied among like trials."""
    keys = [key for key in ("backbone", "depth") if key != setting.name]
    # A pruned trial lagged behind those of its backbone and depth. No more is known of it.
    if setting.name in ("backbone", "depth"):
        trials = trials[trials["status"] == "complete"]
    score = trials["objective"].where(trials["status"] == "complete", float("inf"))
    lane = trials.groupby(keys).ngroup()
    value = trials[setting.name]
    varies = (value.groupby(lane).transform("nunique") > 1) & value.notna()
    score, lane, value = score[varies], lane[varies], value[varies]
    if not len(score):
        return None
    size = lane.map(lane.value_counts())
    rank = (score.groupby(lane).rank() - 0.5) / size - 0.5
    level = value
    if setting.is_range:
        level = ((value.groupby(lane).rank() - 0.5) / size * _PARTS).astype(int)

    # Each lane has effects of its own: what suits one backbone need not suit another.
    means = rank.groupby([lane, level]).transform("mean")
    cells = len(set(zip(lane, level, strict=True)))
    between, rest = cells - lane.nunique(), len(rank) - cells
    explained, total = (means**2).sum(), (rank**2).sum()
    if min(between, rest) < 1 or not total:
        return None
    noise = max(total - explained, 1e-12) / rest
    share = max(0.0, (explained - between * noise) / total)
    p = fdtrc(between, rest, explained / between / noise)

    within = ""
    if setting.is_range and lane.nunique() > 1:
        # Ranges differ between lanes, so the values shown are those of the best well-tried one.
        shown = lane == lane[score[size >= min(LEAST_TRIALS, size.max())].idxmin()]
        rank, level, value = rank[shown], level[shown], value[shown]
        first = trials.loc[value.index[0]]
        within = f"{short_backbones(first['backbone'])}, {first['depth']}"
    order = rank.groupby(level).mean().sort_values(kind="stable").index[:MOST_VALUES]
    values = [_span(value[level == each], setting) for each in order]
    return Influence(setting.name, float(share), float(p), values, within)


def _span(values: pd.Series, setting: Searched) -> str:
    ends = dict.fromkeys(setting_text(end) for end in (values.min(), values.max()))
    text = " to ".join(ends)
    return short_backbones(text) if setting.name == "backbone" else text


def setting_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.3g}"
    return {"True": "true", "False": "false"}.get(str(value), str(value))

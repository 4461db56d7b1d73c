"""The report's tables of models: its part of the leaderboard, and the methods side by side."""

from dataclasses import dataclass

import pandas as pd

from ..results.naming import method_of, short_backbones
from ..runs.record import MEMBER, SINGLE
from .findings import Findings, Row

MOST_ROWS = 200
SEVERAL = "Several backbones"


def listed(found: Findings) -> list[Row]:
    """The top rows, the front and the best of each kind. Members show in their ensembles."""
    board = found.board[found.board["kind"] != MEMBER].reset_index(drop=True)
    is_notable = ~board.duplicated("kind") | board["on_front"]
    is_notable &= is_notable.cumsum() <= MOST_ROWS
    return list(board[(board.index < MOST_ROWS) | is_notable].to_dict("records"))


@dataclass(frozen=True)
class SideBySide:
    backbones: list[str]
    # For each method, its best model on each backbone.
    methods: dict[str, dict[str, Row]]
    # For each backbone that has several methods, the id of its best model.
    winners: dict[str, str]


def side_by_side(found: Findings) -> SideBySide | None:
    ranked = found.common_score.best_first(found.contenders)
    if (ranked["kind"] == SINGLE).all():
        return None
    family = ranked["backbone"].where(~ranked["backbone"].str.contains("+", regex=False), SEVERAL)
    bests = ranked.assign(family=family).drop_duplicates(["family", "kind", "voting", "meta_model"])
    families = sorted(pd.unique(bests["family"]), key=lambda name: name == SEVERAL)
    names = {family: short_backbones(family) for family in families}
    # Two sets of weights for one network differ only after the dot.
    if len(set(names.values())) < len(names):
        names = {family: family for family in families}
    methods: dict[str, dict[str, Row]] = {}
    winners: dict[str, str] = {}
    for row in bests.to_dict("records"):
        methods.setdefault(method_of(row), {})[names[row["family"]]] = row
        winners.setdefault(names[row["family"]], row["model_id"])
    winners = {
        name: winner
        for name, winner in winners.items()
        if sum(name in each for each in methods.values()) > 1
    }
    order = sorted(methods, key=lambda method: (method != SINGLE, method))
    return SideBySide(list(names.values()), {method: methods[method] for method in order}, winners)

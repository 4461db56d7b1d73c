"""Read a run's leaderboard. This imports neither torch nor Ray."""

from pathlib import Path

import pandas as pd

from ...spaces.errors import InputError, suggestion
from ..runs.folder import RunFolder

_HIGHER_IS_BETTER = ("accuracy", "f1", "recommended")


def leaderboard(
    run: str | Path, *, sort: str | None = None, top: int | None = None, test: bool = False
) -> pd.DataFrame:
    """A row per model, the recommended one first and the rest by validation log loss.

    `sort` names another column to order by, best first. Only the recommended row has its test
    scores, unless `test` is true: a model that is picked by them no longer has honest ones.
    """
    board = _current(RunFolder(run))
    if not test:
        hidden = [column for column in board if column.startswith("test_")]
        board.loc[~board["recommended"], hidden] = None
    if sort is not None:
        sortable = [column for column in board if column != "members"]
        if sort not in sortable:
            raise InputError(f'--sort: cannot sort by "{sort}"; {suggestion(sort, sortable)}')
        if sort.startswith("test_") and not test:
            raise InputError(f"--sort {sort}: test scores are hidden; add --test to rank by them")
        ascending = not sort.endswith(_HIGHER_IS_BETTER)
        board = board.sort_values(sort, ascending=ascending, kind="stable", ignore_index=True)
    return board if top is None else board.head(top)


def _current(run: RunFolder) -> pd.DataFrame:
    """The stored leaderboard, unless it lags behind the records, as it does after a kill."""
    run.manifest()
    if run.files.exists("leaderboard.parquet"):
        board = run.read_table("leaderboard")
        if set(board["model_id"]) == set(run.model_ids()):
            return board
    from ..runs.ledger import Ledger

    return Ledger(run).table().to_pandas()

"""The leaderboard of one run or many, filtered and sorted."""

import os
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import pandas as pd

from ...spaces.errors import InputError, suggestion
from ...trainables.fingerprints import fingerprint
from ...trainables.metrics import LOWER_IS_BETTER
from ..runs.columns import SCHEMA
from ..runs.folder import Manifest, RunFolder
from ..runs.record import MEMBER
from . import database

Location: TypeAlias = str | os.PathLike[str]
Runs: TypeAlias = Location | Iterable[Location]

_SCORES = ("train_", "val_", "cv_", "test_", "out_of_bag_")


def leaderboard(
    *runs: Runs,
    where: str | None = None,
    sort: str | None = None,
    top: int | None = None,
    test: bool = False,
) -> pd.DataFrame:
    """A row per model, the recommended one first and the rest by their validation score.

    `where` is an SQL condition, and `sort` a column to order by, best first. Only the recommended
    row has its test scores, unless `test` is true: a model picked by them has no honest ones.

    Several runs add the columns `run` and `split_id`. Only rows with one `split_id` were scored on
    the same photos, so each such block is sorted, and cut to `top`, by itself.
    """
    if top is not None and top < 1:
        raise InputError(f"--top: {top} is not above 0")
    opened = open_runs(runs)
    board = combined(opened, test)
    if sort is not None:
        _check_sort(board, sort, test)
    if where is not None:
        named = database.names(where)
        if not test:
            refuse_test_scores(board, named, "--where")
        board = board[database.satisfies(board, where)]
    if len(opened) == 1:
        return _ordered(board, sort, top).drop(columns=["run", "split_id"])
    blocks = [_merged(block) for _, block in board.groupby("split_id", sort=False)] or [board]
    return pd.concat([_ordered(block, sort, top) for block in blocks], ignore_index=True)


def open_runs(runs: Iterable[Runs]) -> list[tuple[RunFolder, Manifest]]:
    """A run that is named twice counts once."""
    folders: dict[str, RunFolder] = {}
    for each in runs:
        for location in [each] if isinstance(each, str | os.PathLike) else each:
            run = RunFolder(os.fspath(location))
            inner = [] if run.is_started else [r for r in run.inner_runs() if r.is_started]
            for one in inner or [run]:
                folders.setdefault(one.files.root, one)
    if not folders:
        raise InputError("no run was given; name a sweep's folder or s3:// URI")
    return [(run, run.manifest()) for run in folders.values()]


def combined(runs: Sequence[tuple[RunFolder, Manifest]], test: bool) -> pd.DataFrame:
    """Every run's rows, with the run's name and the id of its split."""
    boards = []
    for run, manifest in runs:
        board = _current(run)
        if not test:
            hidden = [column for column in board if column.startswith("test_")]
            board[hidden] = board[hidden].where(board["recommended"], axis=0)
        boards.append(board.assign(run=run.name, split_id=split_id(manifest)))
    return pd.concat(boards, ignore_index=True)


def split_id(manifest: Manifest) -> str:
    return fingerprint(manifest.data_fingerprint, manifest.split_fingerprint)[:8]


def contenders(board: pd.DataFrame) -> pd.DataFrame:
    return board[_contends(board)]


def refuse_test_scores(board: pd.DataFrame, names: Iterable[str], place: str) -> None:
    """An answer that rested on the hidden cells would be wrong, and one that read them a leak."""
    for name in sorted(names):
        if name.startswith("test_") and name in board:
            raise InputError(
                f"{place}: {name} is hidden, since a model that is picked by its test scores no "
                "longer has honest ones; add --test to use it"
            )


def _contends(board: pd.DataFrame) -> pd.Series:
    return (board["status"] == "complete") & (board["kind"] != MEMBER)


def _check_sort(board: pd.DataFrame, sort: str, test: bool) -> None:
    sortable = [column for column in board if column != "members"]
    if sort not in sortable:
        raise InputError(f'--sort: cannot sort by "{sort}"; {suggestion(sort, sortable)}')
    if not test:
        refuse_test_scores(board, [sort], "--sort")


def _merged(block: pd.DataFrame) -> pd.DataFrame:
    """Rank the runs of one split together, by a score that means the same in all of them."""
    if block["run"].nunique() == 1:
        return block
    is_crossed = block["cv_log_loss"].notna()
    is_alike = block["metric"].nunique() == is_crossed.groupby(block["run"]).any().nunique() == 1
    order = [~is_crossed, block["objective"]] if is_alike else [block["val_log_loss"]]
    keys = pd.concat([~_contends(block), *order], axis=1, ignore_index=True)
    return block.loc[keys.sort_values(list(keys)).index]


def _ordered(board: pd.DataFrame, sort: str | None, top: int | None) -> pd.DataFrame:
    if sort is not None:
        is_gain = sort.startswith(_SCORES) and not sort.endswith(tuple(LOWER_IS_BETTER))
        descending = is_gain or board[sort].dtype.kind == "b"
        board = board.sort_values(sort, ascending=not descending, kind="stable")
    return board.iloc[:top].reset_index(drop=True)


def _current(run: RunFolder) -> pd.DataFrame:
    """The stored leaderboard, unless it lacks columns, or records as it does after a kill."""
    if run.files.exists("leaderboard.parquet"):
        stored = run.read_parquet("leaderboard")
        is_whole = stored.schema.names == SCHEMA.names
        if is_whole and set(stored["model_id"].to_pylist()) == set(run.model_ids()):
            return stored.to_pandas()
    from ..runs.ledger import Ledger

    return Ledger(run).table().to_pandas()

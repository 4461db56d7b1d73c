"""SQL over the tables of one run or many."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from ...cluster.storage import reaching
from ...spaces.errors import InputError
from ..runs.folder import Manifest, RunFolder
from . import database
from .board import Runs, combined, open_runs, refuse_test_scores, split_id

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_KEYS = {"run": pa.string(), "model_id": pa.string()}
_PREDICTIONS = {
    "sample_id": pa.string(),
    "role": pa.string(),
    "probabilities": pa.list_(pa.float32()),
}
_HISTORY = {
    "epoch": pa.int64(),
    **dict.fromkeys(("train_loss", "train_accuracy", "val_log_loss"), pa.float64()),
    **dict.fromkeys(("val_accuracy", "val_objective", "seconds"), pa.float64()),
}


class DifferentSplits(UserWarning):
    """The runs were scored on different photos."""


def query(sql: str, *runs: Runs, test: bool = False) -> pd.DataFrame:
    """Run DuckDB's SQL over `leaderboard`, `predictions`, `history`, `samples` and `runs`.

    Each has a column `run`. Test scores are hidden as in `leaderboard`, unless `test` is true.
    """
    opened, named = open_runs(runs), database.names(sql)
    if len({split_id(manifest) for _, manifest in opened}) > 1 and not named & {"run", "split_id"}:
        warnings.warn(
            "These runs have different data or splits, so their scores cannot be compared. "
            "The leaderboard's split_id tells them apart.",
            DifferentSplits,
            stacklevel=2,
        )
    for run in (run for run, manifest in opened if manifest.leaky):
        warnings.warn(
            f"LEAKY: {run.name} has copies on two sides of its split, so its scores are inflated.",
            stacklevel=2,
        )
    board = combined(opened, test)
    if not test:
        refuse_test_scores(board, named, "SQL")
    with database.connected("SQL") as connection:
        if not connection.extract_statements(sql):
            raise InputError('SQL: the query is empty; try "select * from leaderboard"')
        connection.register("leaderboard", database.to_arrow(board))
        _register(connection, opened, named)
        result = connection.sql(sql)
        return pd.DataFrame() if result is None else result.df()


def _register(
    connection: "DuckDBPyConnection", runs: Sequence[tuple[RunFolder, Manifest]], named: set[str]
) -> None:
    """Only the tables that the SQL names are opened. No user's text becomes part of any SQL."""
    wanted = named | ({"samples", "history", "predictions"} if "show" in named else set())
    described = [
        {"run": run.name, "split_id": split_id(m), "seed": m.seed, "classes": m.classes}
        for run, m in runs
    ]
    connection.register("runs", pa.Table.from_pylist(described))
    if "samples" in wanted:
        tables = [run.read_table("samples").assign(run=run.name) for run, _ in runs]
        connection.register(
            "samples", pa.Table.from_pandas(pd.concat(tables), preserve_index=False)
        )
    if "history" in wanted:
        connection.register("history", _per_model(runs, "history", _HISTORY))
    if "predictions" in wanted:
        connection.register("stored_predictions", _per_model(runs, "predictions", _PREDICTIONS))
        connection.execute(
            "create temporary view predictions as select stored_predictions.*, "
            "classes[list_position(probabilities, list_max(probabilities))] as predicted, "
            "list_max(probabilities) as confidence from stored_predictions join runs using (run)"
        )


def _per_model(
    runs: Sequence[tuple[RunFolder, Manifest]], subfolder: str, columns: dict[str, pa.DataType]
) -> object:
    """A table that is read as it is scanned. A condition on `model_id` spares the other files."""
    from pyarrow import dataset

    parquet, schema, parts = dataset.ParquetFileFormat(), pa.schema(_KEYS | columns), []
    for run, _ in runs:
        stored = {name.removesuffix(".parquet") for name in run.files.names(subfolder)}
        # A file without a record is what a killed worker left.
        model_ids = [model_id for model_id in run.model_ids() if model_id in stored]
        in_run = dataset.field("run") == run.name
        with reaching(run.files.path(subfolder), "read") as (filesystem, path):
            parts.append(
                dataset.FileSystemDataset.from_paths(
                    [f"{path}/{model_id}.parquet" for model_id in model_ids],
                    schema,
                    parquet,
                    filesystem,
                    [in_run & (dataset.field("model_id") == model_id) for model_id in model_ids],
                )
            )
    return dataset.UnionDataset(schema, parts)

"""DuckDB, shut off from files and the network, with its errors as plain messages."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from ...spaces.errors import InputError, StorageError
from ..runs.columns import SCHEMA

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_NAME = re.compile(rb'"([^"]*)"|(\w+)')


@contextmanager
def connected(place: str) -> Iterator["DuckDBPyConnection"]:
    """`place` says, in an error, where the SQL came from."""
    import duckdb

    with tempfile.TemporaryDirectory() as spill:
        config: dict[str, str | bool | int | float | list[str]] = {
            "temp_directory": spill,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
        try:
            with duckdb.connect(config=config) as connection:
                connection.execute("set enable_external_access = false")
                yield connection
        except duckdb.PermissionException:
            raise InputError(
                f"{place}: only the runs' own tables can be read here, and nothing written or "
                "installed; for other files, open the run's Parquet files in DuckDB itself"
            ) from None
        except duckdb.IOException as error:
            raise StorageError(str(error)) from None
        except duckdb.Error as error:
            hint = "\nText goes in single quotes." * ("Referenced column" in str(error))
            raise InputError(f"{place}: {error}{hint}") from None


def names(sql: str) -> set[str]:
    """The tables, columns and other names that SQL mentions outside its strings and comments."""
    import duckdb

    try:
        text = sql.encode()  # the tokens' offsets count bytes
    except UnicodeEncodeError:
        raise InputError(f'"{sql}" is not UTF-8 text; check the terminal\'s encoding') from None
    kinds = (duckdb.token_type.identifier, duckdb.token_type.keyword)
    starts = [start for start, kind in duckdb.tokenize(sql) if kind in kinds]
    found = filter(None, (_NAME.match(text, start) for start in starts))
    return {(name[1] or name[2] or b"").decode().lower() for name in found}


def to_arrow(board: pd.DataFrame) -> pa.Table:
    """With the types that pandas loses where cells are empty."""
    added = [pa.field(name, pa.string()) for name in ("run", "split_id")]
    return pa.Table.from_pandas(board, pa.schema([*SCHEMA, *added]), preserve_index=False)


def satisfies(board: pd.DataFrame, condition: str) -> np.ndarray:
    """Which rows meet an SQL condition."""
    with connected("--where") as connection:
        table = to_arrow(board).append_column("_row", pa.array(np.arange(len(board))))
        connection.register("leaderboard", table)
        kept = connection.sql("from leaderboard").filter(condition).select("_row").fetchall()
    return np.isin(np.arange(len(board)), kept)

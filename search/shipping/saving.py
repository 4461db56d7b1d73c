"""Write predictions to a file as they come. It appears whole or not at all."""

import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ...spaces.errors import InputError
from ..terminal.text import to_csv

_FIRST_COLUMNS = ["path", "label", "confidence"]
_ROW_GROUP_BYTES = 16e6


def check_destination(to: str, inputs: Iterable[str]) -> Path:
    """Only earlier predictions are ever replaced, and not while they are the input."""
    if "://" in to:
        raise InputError("--to: give a file on this machine, not a URI")
    file = Path(os.path.realpath(os.path.expanduser(to)))
    if Path(to).suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f'--to: "{to}" must end in .csv or .parquet')
    if not file.parent.is_dir():
        raise InputError(f'--to: there is no folder "{Path(to).parent}"')
    if file.exists():
        for given in map(os.path.expanduser, inputs):
            if os.path.exists(given) and file.samefile(given):
                raise InputError(f'--to: "{to}" is also an input; name another file')
        if not file.is_file() or (file.stat().st_size and not _holds_predictions(file)):
            raise InputError(
                f'--to: "{to}" exists and is not an earlier output of predict; '
                "name another file, or delete it"
            )
    return file


def _holds_predictions(file: Path) -> bool:
    with suppress(ValueError, pa.ArrowException):
        columns = pq.read_schema(file).names if _is_parquet(file) else pd.read_csv(file, nrows=0)
        names = list(columns)
        is_per_class = all(name.startswith("p_") for name in names[3:-1])
        return names[:3] == _FIRST_COLUMNS and is_per_class and names[-1] == "error"
    return False


def _is_parquet(file: Path) -> bool:
    return file.suffix.lower() == ".parquet"


def write_csv(tables: Iterable[pd.DataFrame], output: TextIO) -> None:
    header = ""
    for table in tables:
        output.write(to_csv(table).removeprefix(header))
        output.flush()
        header = header or to_csv(table.head(0))


def save(tables: Iterable[pd.DataFrame], file: Path) -> None:
    unfinished = file.with_name(f".unfinished-{uuid.uuid4().hex}")
    try:
        if _is_parquet(file):
            _write_parquet(tables, unfinished)
        else:
            with unfinished.open("w", encoding="utf-8", newline="") as output:
                write_csv(tables, output)
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)


def _write_parquet(tables: Iterable[pd.DataFrame], file: Path) -> None:
    arrows = (pa.Table.from_pandas(table, preserve_index=False) for table in tables)
    first = next(arrows)
    held, size = [], 0
    with pq.ParquetWriter(file, first.schema) as writer:
        for arrow in chain([first], arrows):
            held.append(arrow)
            size += arrow.nbytes
            if size > _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(held))
                held, size = [], 0
        if held:
            writer.write_table(pa.concat_tables(held))

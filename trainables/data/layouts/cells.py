"""A table's file as a header and rows of text."""

import csv
import io
from dataclasses import dataclass
from itertools import islice
from posixpath import splitext

from ....spaces.errors import InputError
from ..options import DataOptions
from .columns import candidates
from .rows import Files, is_image, limit_rows

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", ".pq"}
MAX_TABLE_BYTES = 2 * 10**9
_HEADER_SEARCH_LINES = 20
_NOT_TABLES = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), 'save the sheet as "CSV UTF-8"'),
    **dict.fromkeys((".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"), "unpack it first"),
}


@dataclass(frozen=True)
class Cells:
    header: list[str]
    # Each is as long as the header. Cells still have their outer spaces.
    rows: list[list[str]]
    # The rows' numbers, as a spreadsheet shows them.
    numbers: list[int]

    def column(self, at: int | None) -> list[str]:
        return [""] * len(self.rows) if at is None else [row[at].strip() for row in self.rows]


def read_cells(table: str, files: Files, options: DataOptions) -> Cells:
    suffix = splitext(table)[1].lower()
    if suffix in _NOT_TABLES or is_image(table):
        cure = _NOT_TABLES.get(suffix, "give the folder that holds the class folders")
        raise InputError(f"{table}: not a folder, or a CSV, TSV or Parquet table; {cure}")
    if files.size(table) > MAX_TABLE_BYTES:
        raise InputError(f"{table}: larger than {MAX_TABLE_BYTES / 1e9:g} GB; give a part of it")
    content = files.read(table)
    if suffix in (".parquet", ".pq"):
        return _parquet(table, content)
    return _delimited(table, content, options)


def _parquet(table: str, content: bytes) -> Cells:
    import pyarrow as pa
    from pyarrow import parquet

    def texts(column: pa.ChunkedArray) -> list[str]:
        if isinstance(column.type, pa.UuidType):
            return [str(value or "") for value in column.to_pylist()]
        if "binary" in str(column.type) or pa.types.is_struct(column.type):
            return [""] * len(column)
        if pa.types.is_nested(column.type):
            return [str(v[0] if len(v) == 1 else v) if v else "" for v in column.to_pylist()]
        if pa.types.is_floating(column.type):
            column = pa.array(column.to_numpy(), from_pandas=True)  # NaN is an empty cell
        return [text or "" for text in column.cast(pa.string()).to_pylist()]

    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        limit_rows(table, file.metadata.num_rows)
        read = file.read()
        # pandas stores its row numbers as a column.
        read = read.drop_columns([name for name in read.column_names if name.startswith("__index")])
        rows = [list(row) for row in zip(*map(texts, read.columns), strict=True)]
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{table}: not a readable Parquet file ({error})") from None
    numbers = [number for number, row in enumerate(rows, start=1) if any(row)]
    return Cells([name.strip() for name in read.column_names], list(filter(any, rows)), numbers)


def _delimited(table: str, content: bytes, options: DataOptions) -> Cells:
    limit_rows(table, content.count(b"\n") - _HEADER_SEARCH_LINES)
    try:
        lines = io.StringIO(content.decode("utf-8-sig"), newline=None).readlines()
    except UnicodeDecodeError:
        raise InputError(f'{table}: not UTF-8 text; save the table as "CSV UTF-8"') from None
    skipped, delimiter, header = _find_header(table, lines, options)
    reader = csv.reader(islice(lines, skipped, None), delimiter=delimiter, skipinitialspace=True)
    rows, numbers, width, last = [], [], len(header), skipped
    try:
        for raw in reader:
            number, last = last + 1, skipped + reader.line_num
            cells = [cell.strip() for cell in raw]
            if any(cells[width:]):
                raise InputError(
                    f"{table} row {number}: {len(cells)} cells under {width} columns; "
                    "put quotes around a cell that holds the separator"
                )
            # Tables that were pasted together repeat the header.
            if any(cells) and cells[:width] != header:
                rows.append(raw[:width] + [""] * (width - len(cells)))
                numbers.append(number)
    except csv.Error as error:
        raise InputError(f"{table} row {last + 1}: {error}; look for an unclosed quote") from None
    _refuse_swallowed_rows(table, rows, numbers, delimiter)
    return Cells(header, rows, numbers)


def _refuse_swallowed_rows(
    table: str, rows: list[list[str]], numbers: list[int], delimiter: str
) -> None:
    """A remark may run over lines. After an unclosed quote, those lines are whole rows."""
    for row, number in zip(rows, numbers, strict=True):
        for cell in row:
            if "\n" in cell and any(
                line.count(delimiter) == len(row) - 1 for line in cell.split("\n")[1:]
            ):
                raise InputError(
                    f"{table} row {number}: a cell runs over several lines; "
                    "look for an unclosed quote"
                )


def _find_header(table: str, lines: list[str], options: DataOptions) -> tuple[int, str, list[str]]:
    """Spreadsheets put titles above the header, and part cells by commas, semicolons or tabs."""
    readings = []
    for number, line in enumerate(lines[:_HEADER_SEARCH_LINES], start=1):
        splits = {
            each: next(csv.reader([line[:100_000]], delimiter=each, skipinitialspace=True))
            for each in ",;\t|"
        }
        # What has a file's name in it is a row.
        if any(is_image(cell.strip()) for cells in splits.values() for cell in cells):
            continue
        for delimiter, cells in splits.items():
            if any(header := [cell.strip() for cell in cells]):
                roles = [bool(candidates(header, role, options)) for role in ("path", "label")]
                readings.append(((*roles, sum(map(bool, header)), -number), delimiter, header))
    if not readings:
        first = f'it starts "{lines[0].strip()[:80]}"' if lines else "it is empty"
        raise InputError(f"{table}: no header; {first}. Add a first row such as path,label")
    rank, delimiter, header = max(readings, key=lambda reading: reading[0])
    return -rank[-1], delimiter, header

"""A study's tables, as Parquet, Markdown and LaTeX, each with a plot: `RUN/tables/`."""

import json
import re
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from ..runs.folder import RunFolder
from ..terminal.text import printable

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    # At the start of a row, the line break before it would take these for its arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    notes: list[str]
    # Every figure, in full.
    data: pd.DataFrame
    # The main ones, as text.
    shown: pd.DataFrame
    # A PNG file's bytes.
    plot: bytes | None

    def _cells(self) -> list[list[str]]:
        return [list(self.shown), *self.shown.to_numpy().tolist()]

    def to_markdown(self) -> str:
        head, *rows = ("| " + " | ".join(map(_markdown, row)) + " |" for row in self._cells())
        table = "\n".join([head, "|---" * self.shown.shape[1] + "|", *rows])
        parts = [f"### {_markdown(self.title)}", table, *map(_markdown, self.notes)]
        return "\n\n".join(parts) + "\n"

    def to_latex(self) -> str:
        head, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in self._cells())
        lines = [
            r"% Needs \usepackage{booktabs, graphicx}.",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(' '.join([f'{self.title}.', *self.notes]))}}}",
            r"\resizebox{\linewidth}{!}{%",
            rf"\begin{{tabular}}{{{'l' * self.shown.shape[1]}}}",
            *(r"\toprule", head, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def write(self, run: RunFolder) -> None:
        stem = f"tables/{self.name}"
        for suffix, text in (("md", self.to_markdown()), ("tex", self.to_latex())):
            run.files.write(f"{stem}.{suffix}", text.encode())
        if self.plot:
            run.files.write(f"{stem}.png", self.plot)
        stored = pa.Table.from_pandas(self.data, preserve_index=False)
        words = json.dumps([self.title, self.notes, self._cells()])
        run.write_table(stem, stored.replace_schema_metadata({"podium": words}))


def stored_tables(run: RunFolder) -> list[Table]:
    tables = []
    for file in run.files.names("tables"):
        name, _, suffix = file.rpartition(".")
        stored = run.read_parquet(f"tables/{name}") if suffix == "parquet" else None
        if stored is not None and (words := (stored.schema.metadata or {}).get(b"podium")):
            title, notes, (head, *rows) = json.loads(words)
            shown, plot = pd.DataFrame(rows, columns=head), f"tables/{name}.png"
            tables.append(
                Table(name, title, notes, stored.to_pandas(), shown, run.files.read_if_there(plot))
            )
    return tables


def file_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "-", text).strip("-")[:60] or "unnamed"


def percent(share: float, form: str = ".2f") -> str:
    return "" if pd.isna(share) else format(100 * share, form)


def _markdown(text: str) -> str:
    """An underscore inside a word is no emphasis, and is left as it is."""
    special = r"[\\`*\[\]<>|&~$]|^[#+-](?=\s)|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", printable(text).replace("\n", " "))


def _latex(text: str) -> str:
    return printable(text).replace("\n", " ").translate(str.maketrans(_LATEX))

"""A data check in words. It needs no pandas, so that a repeated check is quick."""

from collections.abc import Mapping, Sequence
from typing import Any

from .alignment import aligned, widest
from .text import one_line

_MOST_ROWS, _MOST_FILES = 40, 20


def describe(found: Mapping[str, Any]) -> str:
    copies, leaks = found["copies"], found["leaks"]
    sizes = {name: "{} x {}".format(*size) for name, size in found["sizes"].items()}
    spread = "{smallest} to {largest}, median {median}".format(**sizes)
    total = {"label": "all", **found["splits"], "groups": found["groups"]}
    near = f" in {copies['sets']:,} sets of up to {copies['largest']:,}" * bool(copies["near"])
    outcome = f"{leaks['dropped']:,} files left out" + f", {leaks['kept']:,} KEPT" * found["leaky"]
    facts = {
        "Sizes": sizes["median"] if sizes["smallest"] == sizes["largest"] else spread,
        "Unreadable": f"{len(_of_kind(found, 'unreadable')):,} files",
        "Copies": f"{copies['identical']:,} identical files; {copies['near']:,} near copies{near}",
        "Leaks": f"{leaks['groups']:,} groups in two splits"
        + f"; {outcome}" * bool(leaks["groups"]),
        "Conflicts": f"{len(found['conflicts']):,} sets of copies with different labels",
    }
    conflicts = [
        "  " + ", ".join(f"{path} ({label})" for path, label in _first_of_each_label(each))
        for each in found["conflicts"]
    ]
    unreadable = [f"  {file['path']}: {file['reason']}" for file in _of_kind(found, "unreadable")]
    files = f"{found['files']:,} files"
    sections = [
        [f"{found['images']:,} images in {len(found['classes'])} classes, from {files}."],
        _table("class", found["classes"], total),
        _table("source", found["sources"]),
        [f"{name:<11} {fact}" for name, fact in facts.items()],
        ["Unreadable:", *_some(unreadable, _MOST_FILES)] if unreadable else [],
        ["Different labels:", *_some(conflicts, _MOST_FILES)] if conflicts else [],
        [note for note in found["notes"] if not _is_listed(note, found)],
        [f"Suspect pairs to look at: {found['sheet']}"] if found["sheet"] else [],
    ]
    return "\n\n".join("\n".join(map(one_line, lines)) for lines in sections if lines) + "\n"


def _of_kind(found: Mapping[str, Any], kind: str) -> list[Mapping[str, str]]:
    return [file for file in found["left_out"] if file["kind"] == kind]


def _is_listed(note: str, found: Mapping[str, Any]) -> bool:
    """Whether a note only names an unreadable file, as the list above it does."""
    named = (f'"{file["path"]}": {file["reason"]}.' for file in _of_kind(found, "unreadable")[:5])
    return note.endswith((*named, "lists them."))


def _first_of_each_label(conflict: Mapping[str, list[str]]) -> list[tuple[str, str]]:
    labels = conflict["labels"]
    return [(conflict["paths"][labels.index(label)], label) for label in dict.fromkeys(labels)]


def _some(lines: Sequence[str], most: int) -> list[str]:
    rest = f"  and {len(lines) - most:,} more; --json lists all"
    return [*lines[:most], *[rest] * (len(lines) > most)]


def _table(
    title: str, rows: Sequence[Mapping[str, Any]], total: Mapping[str, Any] | None = None
) -> list[str]:
    if not rows:
        return []
    cells = [[title, *list(rows[0])[1:]]]
    for row in (*rows, total) if total else rows:
        name, *counts = row.values()
        cells.append([one_line(name), *(f"{count:,}" for count in counts)])
    width = widest(row[0] for row in (*cells[: _MOST_ROWS + 1], cells[-1]))
    header, *lines = (
        aligned(name, width) + "".join(f"{count:>10}" for count in counts)
        for name, *counts in cells
    )
    return [header, *_some(lines[: len(rows)], _MOST_ROWS), *lines[len(rows) :]]

"""Columns that line up, although some characters take two cells of a terminal."""

from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size


def widest(texts: Iterable[str]) -> int:
    return max(map(cell_len, texts))


def aligned(text: str, width: int, right: bool = False) -> str:
    """Padded to the width, or cut to it."""
    if (gap := width - cell_len(text)) < 0:
        return set_cell_size(text, width - 1) + "…"
    return " " * gap + text if right else text + " " * gap

"""Decode photos once, in parallel, into the cache."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .cache import Cache, Table, fill
from .decoding import UnreadableImage, decode


def pixel_table(cache: Cache, side: int, crop: str) -> Table:
    return cache.table("pixels", [side, crop], side * side * 3)


def pack(
    cache: Cache,
    keys: np.ndarray,
    paths: Sequence[str],
    side: int,
    crops: Sequence[str],
    threads: int,
    progress: Callable[[int], None] = lambda done: None,
) -> dict[int, str]:
    """Cache every photo that is not there yet. Gives the unreadable ones' positions and reasons."""
    tables = [pixel_table(cache, side, crop) for crop in crops]
    reasons: dict[int, str] = {}

    def attempt(sample: int) -> list[np.ndarray] | None:
        try:
            return decode(paths[sample], side, crops)
        except UnreadableImage as error:
            reasons[sample] = str(error)
            return None

    def make(samples: np.ndarray) -> None:
        decoded = [crops for crops in pool.map(attempt, samples.tolist()) if crops is not None]
        read = keys[[sample for sample in samples if sample not in reasons]]
        for table, squares in zip(tables, zip(*decoded, strict=True), strict=False):
            new = table.missing(read)
            table.append(read[new], np.stack(squares)[new])
        progress(int(samples[-1]) + 1)

    # Pillow releases the interpreter lock while it decodes and resizes.
    with ThreadPoolExecutor(threads) as pool:
        fill(tables, keys, make)
    return reasons

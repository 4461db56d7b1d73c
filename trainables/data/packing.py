"""Name photos by their bytes, and decode them once, in parallel, into the cache."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ...spaces.errors import InputError
from ..fingerprints import fingerprint_bytes
from .cache import Cache, Table
from .decoding import Read, UnreadableImage, decode, load
from .filling import Exchange, fill


def pixel_table(cache: Cache, side: int, crop: str) -> Table:
    return cache.table("pixels", [side, crop], side * side * 3)


@dataclass(frozen=True)
class Packer:
    """Works in threads: hashing, decoding and resizing all release the interpreter lock."""

    cache: Cache
    read: Read
    threads: int
    exchange: Exchange | None = None

    def identify(self, paths: Sequence[str]) -> list[tuple[str, str]]:
        """Each file's sample id, or else the reason why it has none."""

        def attempt(path: str) -> tuple[str, str]:
            try:
                return fingerprint_bytes(load(self.read, path)), ""
            except UnreadableImage as error:
                return "", str(error)

        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(attempt, paths))

    def pack(
        self,
        keys: np.ndarray,
        paths: Sequence[str],
        side: int,
        crops: Sequence[str],
        progress: Callable[[int], None] = lambda count: None,
    ) -> dict[int, str]:
        """Cache the photos that are not there yet. Gives the bad ones' places and reasons."""
        tables = [pixel_table(self.cache, side, crop) for crop in crops]
        self._make_room(tables, keys)
        reasons: dict[int, str] = {}

        def attempt(sample: int) -> list[np.ndarray] | None:
            try:
                content = load(self.read, paths[sample])
                if int(fingerprint_bytes(content), 16) != keys[sample]:
                    raise UnreadableImage("it changed during the sweep")
                return decode(content, side, crops)
            except UnreadableImage as error:
                reasons[sample] = str(error)
                return None

        def make(samples: np.ndarray) -> None:
            decoded = [each for each in pool.map(attempt, samples.tolist()) if each is not None]
            read = keys[[sample for sample in samples if sample not in reasons]]
            for table, squares in zip(tables, zip(*decoded, strict=True), strict=False):
                table.append(read, np.stack(squares))
            progress(len(samples))

        with ThreadPoolExecutor(self.threads) as pool:
            fill(tables, keys, make, self.exchange)
        return reasons

    def _make_room(self, tables: Sequence[Table], keys: np.ndarray) -> None:
        if not self.cache.make_room(dict.fromkeys(tables, keys)):
            needed = len(keys) * sum(table.row_bytes for table in tables)
            raise InputError(f"the decoded photos need {needed / 1e9:.2f} GB; {self.cache.advice}")

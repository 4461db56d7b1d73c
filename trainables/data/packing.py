"""Name photos by their bytes, and decode them once, in parallel, into the cache."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ...spaces.errors import InputError
from ..fingerprints import DIGITS, fingerprint_bytes
from .cache import Cache, Table, sample_keys
from .copies.signatures import DECODED_SIDE, SIGNATURE_BYTES, SIGNATURE_VERSION, signature
from .decoding import Read, UnreadableImage, decode, drafts, load, squares
from .filling import Exchange, fill

Progress = Callable[[int], None]
# What is kept of each photo besides its pixels.
FACTS = np.dtype([("size", "<u4", 2), ("signature", "u1", SIGNATURE_BYTES)])


def pixel_table(cache: Cache, side: int, crop: str) -> Table:
    return cache.table("pixels", [side, crop], side * side * 3)


@dataclass(frozen=True)
class Decoded:
    # `FACTS` of each photo; zeros where it is unreadable.
    facts: np.ndarray
    # The positions of the unreadable ones, and the reasons.
    reasons: dict[int, str]


@dataclass(frozen=True)
class Packer:
    """Works in threads: hashing, decoding and resizing all release the interpreter lock."""

    cache: Cache
    read: Read
    threads: int
    exchange: Exchange | None = None

    def identify(self, paths: Sequence[str], stamps: Sequence[str | None]) -> list[tuple[str, str]]:
        """Each file's sample id, or else the reason why it has none.

        A file is not read again while its stamp stays the same.
        """
        table = self.cache.table("names", "stamp", 8)
        keys = sample_keys(fingerprint_bytes(ascii(stamp).encode()) for stamp in stamps)
        is_stamped = np.array([stamp is not None for stamp in stamps], dtype=bool)
        known = np.flatnonzero(is_stamped & ~table.missing(keys))
        found = [("", "")] * len(paths)
        if len(known):
            stored = table.open(keys[known]).take(np.arange(len(known))).view(np.uint64).ravel()
            for at, key in zip(known.tolist(), stored.tolist(), strict=True):
                found[at] = f"{key:0{DIGITS}x}", ""

        def attempt(part: np.ndarray) -> None:
            for at in part.tolist():
                try:
                    found[at] = fingerprint_bytes(load(self.read, paths[at])), ""
                except UnreadableImage as error:
                    found[at] = "", str(error)

        new = np.setdiff1d(np.arange(len(paths)), known)
        with ThreadPoolExecutor(self.threads) as pool:
            list(pool.map(attempt, np.array_split(new, max(4 * self.threads, len(new) // 64))))
        if named := [at for at in new[is_stamped[new]].tolist() if found[at][0]]:
            table.append(keys[named], sample_keys(found[at][0] for at in named))
        return found

    def pack(
        self,
        keys: np.ndarray,
        paths: Sequence[str],
        side: int,
        crops: Sequence[str],
        progress: Progress = lambda count: None,
    ) -> dict[int, str]:
        """Cache the photos that are not there yet. Gives the bad ones' places and reasons."""
        tables = [pixel_table(self.cache, side, crop) for crop in crops]
        return self._fill(tables, keys, paths, lambda photo: decode(photo, side, crops), progress)

    def inspect(
        self,
        keys: np.ndarray,
        paths: Sequence[str],
        side: int = DECODED_SIDE,
        crops: Sequence[str] = (),
        progress: Progress = lambda count: None,
    ) -> Decoded:
        """Take each photo's size and signature, and from the same decode pack any `crops`."""

        def rows(content: bytes) -> list[np.ndarray]:
            (photo, signed), size = drafts(content, [side, DECODED_SIDE])
            return [*squares(photo, side, crops), np.array((size, signature(signed)), FACTS)]

        table = self.cache.table("signatures", SIGNATURE_VERSION, FACTS.itemsize)
        pixels = [pixel_table(self.cache, side, crop) for crop in crops]
        reasons = self._fill([*pixels, table], keys, paths, rows, progress)
        facts, good = np.zeros(len(keys), FACTS), np.setdiff1d(np.arange(len(keys)), list(reasons))
        if len(good):
            stored = table.open(keys[good])
            for part in np.array_split(np.arange(len(good)), 1 + len(good) // 4096):
                facts[good[part]] = stored.take(part).view(FACTS).ravel()
        return Decoded(facts, reasons)

    def _fill(
        self,
        tables: Sequence[Table],
        keys: np.ndarray,
        paths: Sequence[str],
        rows: Callable[[bytes], list[np.ndarray]],
        progress: Progress,
    ) -> dict[int, str]:
        self._make_room(tables, keys)
        reasons: dict[int, str] = {}

        def attempt(sample: int) -> list[np.ndarray] | None:
            try:
                content = load(self.read, paths[sample])
                if int(fingerprint_bytes(content), 16) != keys[sample]:
                    raise UnreadableImage("it changed during the sweep")
                return rows(content)
            except UnreadableImage as error:
                reasons[sample] = str(error)
                return None

        def make(samples: np.ndarray) -> None:
            decoded = [each for each in pool.map(attempt, samples.tolist()) if each is not None]
            read = keys[[sample for sample in samples if sample not in reasons]]
            for table, made in zip(tables, zip(*decoded, strict=True), strict=False):
                table.append(read, np.stack(made))
            progress(len(samples))

        with ThreadPoolExecutor(self.threads) as pool:
            fill(tables, keys, make, self.exchange)
        return reasons

    def _make_room(self, tables: Sequence[Table], keys: np.ndarray) -> None:
        if not self.cache.make_room(dict.fromkeys(tables, keys)):
            needed = len(keys) * sum(table.row_bytes for table in tables)
            raise InputError(f"the decoded photos need {needed / 1e9:.2f} GB; {self.cache.advice}")

"""The disk cache: memory-mapped tables of equal-sized rows, one row per sample.

A table is two append-only files. A row exists once its key is written, which happens last, so a
killed writer leaves nothing half-made. Any process may add rows, and any file may be deleted.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from ...spaces.errors import InputError, StorageError
from ..fingerprints import fingerprint

# Raise when the same key would come to stand for other bytes.
CACHE_VERSION = 1
DEFAULT_LIMIT_GB = 50
_KEY_BYTES = 8


def sample_keys(sample_ids: Iterable[str]) -> np.ndarray:
    return np.array([int(sample_id, 16) for sample_id in sample_ids], dtype=np.uint64)


@dataclass(frozen=True)
class Rows:
    """Some samples' rows in a mapped file, which stays readable if the cache is deleted."""

    mapped: np.ndarray
    positions: np.ndarray

    def take(self, samples: np.ndarray) -> np.ndarray:
        return self.mapped[self.positions[samples]]


@dataclass(frozen=True)
class Table:
    folder: Path
    row_bytes: int

    def missing(self, keys: np.ndarray) -> np.ndarray:
        """A mask of the keys that have no row yet."""
        return self._positions(keys) < 0

    def append(self, keys: np.ndarray, rows: np.ndarray) -> None:
        """Add the rows that are not there yet."""
        try:
            with FileLock(self.folder / "lock"):
                count, new = self._count(), self.missing(keys)
                # Keys past the last whole row must not come to name the new rows.
                self._write("keys", count * _KEY_BYTES, keys[:0])
                self._write("rows", count * self.row_bytes, rows[new])
                self._write("keys", count * _KEY_BYTES, keys[new])
        except FileNotFoundError:
            raise
        except OSError as error:
            raise StorageError(
                f"cannot write to the cache in {self.folder.parents[1]}: {error.strerror}; "
                "free some space, or set PODIUM_CACHE_DIR"
            ) from error
        self.touch()

    def open(self, keys: np.ndarray) -> Rows:
        positions = self._positions(keys)
        if (positions < 0).any():
            raise FileNotFoundError(f"{self.folder} lost rows while it was being filled")
        self.touch()
        shape = (int(positions.max()) + 1, self.row_bytes)
        return Rows(np.asarray(np.memmap(self.folder / "rows", mode="r", shape=shape)), positions)

    def touch(self) -> None:
        if self.folder.exists():
            os.utime(self.folder)

    def _write(self, name: str, offset: int, array: np.ndarray) -> None:
        with open(self.folder / name, "ab") as file:
            file.truncate(offset)
            file.write(np.ascontiguousarray(array).data)
            if name == "rows":
                file.flush()
                os.fsync(file.fileno())

    def _count(self) -> int:
        try:
            keys, rows = ((self.folder / name).stat().st_size for name in ("keys", "rows"))
        except FileNotFoundError:
            return 0
        return min(keys // _KEY_BYTES, rows // self.row_bytes)

    def _positions(self, keys: np.ndarray) -> np.ndarray:
        count = self._count()
        if count == 0:
            return np.full(len(keys), -1)
        stored = np.fromfile(self.folder / "keys", dtype=np.uint64, count=count)
        # A few keys are asked for at a time, so a sieve on their low bits spares most sorting.
        sieve = np.zeros(2**16, dtype=bool)
        sieve[keys.astype(np.uint16)] = True
        near = np.flatnonzero(sieve[stored.astype(np.uint16)])
        if not len(near):
            return np.full(len(keys), -1)
        unique, first = np.unique(stored[near], return_index=True)
        found = np.searchsorted(unique, keys).clip(max=len(unique) - 1)
        return np.where(unique[found] == keys, near[first[found]], -1)


@dataclass(frozen=True)
class Cache:
    root: Path
    limit_bytes: int

    @classmethod
    def from_environment(cls) -> "Cache":
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        root = Path(os.environ.get("PODIUM_CACHE_DIR") or home / "podium").expanduser().absolute()
        limit = os.environ.get("PODIUM_CACHE_GB") or DEFAULT_LIMIT_GB
        try:
            cache = cls(root, int(float(limit) * 1e9))
        except (ValueError, OverflowError):
            raise InputError(f'PODIUM_CACHE_GB: "{limit}" is not a number of gigabytes') from None
        cache._tables.mkdir(parents=True, exist_ok=True)
        room = int(0.8 * shutil.disk_usage(root).free) + sum(cache.sizes().values())
        return cls(root, min(cache.limit_bytes, room))

    @property
    def advice(self) -> str:
        return (
            f"the cache in {self.root} may hold {self.limit_bytes / 1e9:.2f} GB. Raise "
            "PODIUM_CACHE_GB, point PODIUM_CACHE_DIR at a larger disk, or lower image_size."
        )

    @property
    def _tables(self) -> Path:
        return self.root / "podium-tables"

    def table(self, kind: str, content: object, row_bytes: int) -> Table:
        """The table for `content`, which must say everything that its rows depend on."""
        name = f"{kind}-{fingerprint(CACHE_VERSION, content, row_bytes)}"
        return Table(self._tables / name, row_bytes)

    def weights_file(self, name: str, fetch: Callable[[], bytes]) -> Path:
        """A local copy of a backbone's weights, fetched once for all of a machine's workers."""
        file = self._tables / f"backbone-{name}" / "weights.safetensors"
        with FileLock(file.with_name("lock")):
            if not file.exists():
                file.with_name("unfinished").write_bytes(fetch())
                file.with_name("unfinished").rename(file)
        os.utime(file.parent)
        return file

    def make_room(self, wanted: Mapping[Table, np.ndarray], share: float = 1) -> bool:
        """Delete the least recently used tables until the wanted rows fit under the limit.

        If those rows alone need more than `share` of the limit, do nothing and say so.
        """
        whole = {table.folder: len(keys) * table.row_bytes for table, keys in wanted.items()}
        if sum(whole.values()) > share * self.limit_bytes:
            return False
        for table in wanted:
            table.touch()
        sizes = self.sizes()
        to_write = {t.folder: t.missing(keys).sum() * t.row_bytes for t, keys in wanted.items()}
        excess = sum(sizes.values()) + sum(to_write.values()) - self.limit_bytes
        for folder in sorted(sizes, key=lambda f: f.stat().st_mtime if f.exists() else 0):
            freed = sizes[folder] + to_write.get(folder, 0) - whole.get(folder, 0)
            if excess > 0 and freed > 0:
                shutil.rmtree(folder, ignore_errors=True)
                excess -= freed
        return True

    def folder(self, kind: str, content: object) -> Path:
        """A place for a few small files, which is evicted like a table."""
        return self.table(kind, content, 0).folder

    def sizes(self) -> dict[Path, int]:
        """The bytes in each folder. Its name is its kind, a hyphen and a fingerprint."""
        sizes: dict[Path, int] = {}
        for pattern in ("*/rows", "*/*.safetensors", "check-*/*"):
            for file in self._tables.glob(pattern):
                with suppress(FileNotFoundError):
                    sizes[file.parent] = sizes.get(file.parent, 0) + file.stat().st_size
        return sizes

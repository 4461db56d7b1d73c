"""Fill cache tables together: with the machine's other workers, and with a cluster's other nodes.

Samples are dealt into chunks by their keys. A worker takes a chunk that nobody has claimed. On a
cluster it then publishes the rows, and the other nodes fetch them instead of computing them.
"""

import io
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np
from filelock import FileLock, Timeout

from .cache import Table


class Exchange(Protocol):
    @property
    def chunks(self) -> int:
        """The same on every node, whichever of the samples it asks for."""

    def fetch(self, name: str) -> bytes | None: ...
    def publish(self, name: str, content: bytes) -> None: ...
    def claim(self, name: str) -> AbstractContextManager[bool]: ...


def chunk_count(samples: int) -> int:
    return min(512, max(1, samples // 32))


def chunks_of(keys: np.ndarray, count: int) -> dict[int, np.ndarray]:
    """The positions of the keys in each chunk."""
    chunk_of = (keys % np.uint64(count)).astype(int)
    return {int(chunk): np.flatnonzero(chunk_of == chunk) for chunk in np.unique(chunk_of)}


def fill(
    tables: Sequence[Table],
    keys: np.ndarray,
    make: Callable[[np.ndarray], None],
    exchange: Exchange | None = None,
) -> None:
    """Have `make` append the rows that no worker has yet, given their positions in `keys`."""

    def lacking(samples: np.ndarray) -> np.ndarray:
        return samples[np.any([table.missing(keys[samples]) for table in tables], axis=0)]

    def attempt(chunk: int, samples: np.ndarray) -> bool:
        if not len(todo := lacking(samples)):
            return True
        if exchange is None:
            make(todo)
            return True
        with exchange.claim(_name(tables[0], chunk)) as is_ours:
            if is_ours:
                new = [t for t in tables if not _fetch(exchange, t, chunk, keys[samples])]
                if len(todo := lacking(samples)):
                    make(todo)
                for table in new:
                    _publish(exchange, table, chunk, keys[samples])
            return is_ours

    wanted = np.zeros(len(keys), dtype=bool)
    wanted[lacking(np.arange(len(keys)))] = True
    chunks = chunks_of(keys, exchange.chunks if exchange else chunk_count(len(keys)))
    left = {chunk: samples for chunk, samples in chunks.items() if wanted[samples].any()}
    while left:
        for chunk, samples in list(left.items()):
            try:
                with FileLock(tables[0].folder / f"claim-{chunk}", timeout=0):
                    if attempt(chunk, samples):
                        del left[chunk]
            except Timeout:
                continue
        time.sleep(0.05 if left else 0)


def _name(table: Table, chunk: int) -> str:
    return f"{table.folder.name}/{chunk}"


def _fetch(exchange: Exchange, table: Table, chunk: int, keys: np.ndarray) -> bool:
    """Whether nothing is left to publish: this node had the rows, or another has published them."""
    if not table.missing(keys).any():
        return True
    content = exchange.fetch(_name(table, chunk))
    if content is not None:
        arrays = np.load(io.BytesIO(content))
        table.append(arrays["keys"], arrays["rows"])
    return content is not None


def _publish(exchange: Exchange, table: Table, chunk: int, keys: np.ndarray) -> None:
    if len(keys := keys[~table.missing(keys)]):
        content = io.BytesIO()
        np.savez(content, keys=keys, rows=table.open(keys).take(np.arange(len(keys))))
        exchange.publish(_name(table, chunk), content.getvalue())

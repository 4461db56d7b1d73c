"""Keep freed memory in the process, which makes networks on a CPU much faster under glibc.

By default each large tensor is mapped afresh, and then faults in page by page.
"""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_KEEPING = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1}
# Once set, the thresholds no longer adapt. These are where large arrays make them settle.
_USUAL = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 32 << 20, _M_TRIM_THRESHOLD: 64 << 20}

_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_lock, _keepers = threading.Lock(), 0


def _count_keepers(change: int) -> None:
    global _keepers
    with _lock:
        _keepers += change
        if _libc:
            for option in (_KEEPING if _keepers else _USUAL).items():
                _libc.mallopt(*option)
            if not _keepers:
                _libc.malloc_trim(0)


def keep_freed_memory() -> None:
    """For good, in a process that is Podium's own."""
    _count_keepers(1)


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """For a while, in a caller's process. The system gets the memory back at the end."""
    _count_keepers(1)
    try:
        yield
    finally:
        _count_keepers(-1)

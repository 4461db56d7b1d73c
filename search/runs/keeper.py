"""Keep the leaderboard up to date on disk while a sweep runs."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ...spaces.errors import StorageError
from .ledger import Ledger

INTERVAL_SECONDS = 1.5


@contextmanager
def kept_current(ledger: Ledger, on_tick: Callable[[], None]) -> Iterator[None]:
    """Publish now, whenever new records appear, and once more however the block ends."""
    stop = threading.Event()
    published = -1

    def tick() -> None:
        nonlocal published
        ledger.refresh()
        if (count := len(ledger)) != published:
            ledger.publish()
            published = count
        on_tick()

    def keep() -> None:
        pause = INTERVAL_SECONDS
        while not stop.wait(pause):
            started = time.thread_time()
            with suppress(StorageError, OSError):  # if it lasts, the workers stop the sweep
                tick()
            # However large the run grows, this takes a twentieth of a core at most.
            pause = max(INTERVAL_SECONDS, 20 * (time.thread_time() - started))

    tick()
    thread = threading.Thread(target=keep, name="leaderboard", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        published = -1  # weights may have been dropped
        tick()

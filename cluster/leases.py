"""Cluster-wide claims on pieces of work, which lapse when their holder dies."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray

LEASE_SECONDS = 8.0


class LeaseKeeper:
    def __init__(self, label: str) -> None:
        self._label = label
        self._expiries: dict[str, float] = {}

    def __repr__(self) -> str:
        return self._label

    def take(self, name: str) -> bool:
        is_free = self._expiries.get(name, 0) < time.monotonic()
        if is_free:
            self.renew(name)
        return is_free

    def renew(self, name: str) -> None:
        self._expiries[name] = time.monotonic() + LEASE_SECONDS

    def release(self, name: str) -> None:
        self._expiries.pop(name, None)


class Leases:
    """Made by the driver, on whose node they are kept, and sent to the workers."""

    def __init__(self, label: str) -> None:
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        keeper = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1, label_selector=here)
        self._keeper: Any = keeper(LeaseKeeper).remote(label)

    @contextmanager
    def taken(self, name: str) -> Iterator[bool]:
        """Gives False at once if another worker has it."""
        if not ray.get(self._keeper.take.remote(name)):
            yield False
            return
        done = threading.Event()

        def renew() -> None:
            while not done.wait(LEASE_SECONDS / 4):
                self._keeper.renew.remote(name)

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield True
        finally:
            done.set()
            self._keeper.release.remote(name)

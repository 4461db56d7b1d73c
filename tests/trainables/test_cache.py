import os
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Lock

import numpy as np
import pytest

from podium.trainables.data.cache import Cache
from podium.trainables.data.filling import fill

KEYS = np.arange(200, dtype=np.uint64) + np.uint64(2**63)


def rows_of(keys):
    return keys.view(np.uint8).reshape(-1, 8)


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path, limit_bytes=4000)


def filled(table, keys, made=None, exchange=None):
    def make(samples):
        time.sleep(0.02)
        if made is not None:
            made.extend(samples)
        table.append(keys[samples], rows_of(keys[samples]))

    fill([table], keys, make, exchange)
    return table.open(keys).take(np.arange(len(keys)))


def test_only_new_rows_are_computed(cache):
    table, made = cache.table("t", "content", 8), []
    filled(table, KEYS[:150])
    assert (filled(table, KEYS[::-1].copy(), made) == rows_of(KEYS[::-1].copy())).all()
    assert len(made) == 50


def test_workers_share_the_work_and_repeat_none(cache):
    table, made = cache.table("t", "content", 8), [[], []]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda mine: filled(table, KEYS, mine), made))
    assert all((result == rows_of(KEYS)).all() for result in results)
    assert all(made) and sorted(made[0] + made[1]) == list(range(200))


@pytest.mark.parametrize("name", ["rows", "keys"])
@pytest.mark.parametrize("size", [None, 43])
def test_a_torn_or_deleted_file_is_mended(cache, name, size):
    table = cache.table("t", "content", 8)
    filled(table, KEYS[100:])
    os.truncate(table.folder / name, size) if size else (table.folder / name).unlink()
    assert (filled(table, KEYS) == rows_of(KEYS)).all()


def test_the_least_recently_used_table_makes_room(cache):
    used, idle, new = (cache.table("t", name, 8) for name in "abc")
    filled(used, KEYS), filled(idle, KEYS)
    os.utime(idle.folder, (0, 0))
    assert cache.make_room({new: KEYS})
    assert idle.missing(KEYS).all() and not used.missing(KEYS).any()
    assert not cache.make_room({cache.table("t", "large", 80): KEYS})
    assert not used.missing(KEYS).any()


class SharedStore:
    chunks = 8

    def __init__(self):
        self.files, self.fetched, self._locks = {}, [], defaultdict(Lock)

    def fetch(self, name):
        self.fetched += [name] * (name in self.files)
        return self.files.get(name)

    def publish(self, name, content):
        self.files[name] = content

    @contextmanager
    def claim(self, name):
        is_ours = self._locks[name].acquire(blocking=False)
        yield is_ours
        if is_ours:
            self._locks[name].release()


def test_nodes_compute_each_row_once_and_fetch_the_rest_once(tmp_path):
    store, made = SharedStore(), [[], [], [], []]
    tables = [Cache(tmp_path / node, 10**6).table("t", "content", 8) for node in "aabb"]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda *worker: filled(*worker, store), tables, [KEYS] * 4, made))
    assert all((result == rows_of(KEYS)).all() for result in results)
    assert all(made) and sorted(row for rows in made for row in rows) == list(range(200))
    assert sorted(store.fetched) == sorted(store.files)

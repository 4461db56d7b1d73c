"""Every command and its Python twin, on a small input and on one ten times as large.

python -m benchmarks.width [--only COMMAND...]

The large input has ten times the photos and ten times the classes. The network is tiny, so that
Podium's own work shows. Each call is a new process, timed with its imports; those that read data
start with an empty cache. `demo` is left out, since it always takes two minutes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tests.commands import PODIUM, TINY
from tests.photos import scene, write_table

PER_CLASS = 50
WAYS = ("command", "twin")
SQL = "select model_id, avg(list_max(probabilities)) from predictions group by all"


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@dataclass
class Call:
    name: str
    arguments: list[Any] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    command_only: dict[str, Any] = field(default_factory=dict)

    def command(self) -> list[str]:
        words = [PODIUM, self.name, *(word for given in self.arguments for word in _each(given))]
        for key, value in (self.options | self.command_only).items():
            for each in _each(value):
                words += [f"--{key.replace('_', '-')}", each]
        return list(map(str, words))

    def twin(self) -> list[str]:
        call = f"{self.name}(*{self.arguments}, **{self.options})"
        return [sys.executable, "-c", f"from podium import search; search.{call}"]


def write_data(folder: Path, classes: int) -> Path:
    rows = []
    for label in range(classes):
        (folder / f"photos/c{label}").mkdir(parents=True)
        tint = Image.new("RGB", (96, 96), tuple(np.random.default_rng(label).integers(256, size=3)))
        for number in range(PER_CLASS):
            path = f"photos/c{label}/{number}.jpg"
            Image.blend(scene(len(rows), tint.size), tint, 0.3).save(folder / path)
            rows.append({"path": path, "label": f"c{label}", "source": "ab"[number % 2]})
    return write_table(folder / "labels.csv", rows)


def calls(labels: Path, out: Path) -> Iterator[Call]:
    table, photos, run = str(labels), labels.with_name("photos"), f"{out}/run"
    heads = {"set": [*TINY, "depth=head", "epochs=4"]}
    yield Call("check", [table])
    yield Call("sweep", [table], heads | {"trials": 12, "out": run})
    one_table = {"set": [*heads["set"], "ablations.width={vary: dense_width}"]}
    yield Call("ablate", [table], one_table | {"seeds": 2, "out": f"{out}/ablate"})
    yield Call("lodo", [table], heads | {"trials": 2, "time": "170s", "out": f"{out}/lodo"})
    yield Call("query", [SQL, run])
    for name in ("status", "leaderboard", "report", "metrics", "latency"):
        yield Call(name, [run])
    yield Call("ensemble", [run], {"max_members": 2})
    yield Call("export", [run], {"to": f"{out}/bundle"})
    yield Call("predict", [run, str(photos)], command_only={"to": out / "labels.csv"})
    yield Call("evaluate", [run, table])
    yield Call("explain", [run, sorted(map(str, photos.glob("*/0.jpg")))], {"to": f"{out}/heat"})
    for name in ("spaces", "doctor", "cache"):
        yield Call(name)


def measure(words: list[str], cache: Path) -> tuple[float, float]:
    """Seconds, and the peak memory of its largest process in MB."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        environment = os.environ | {"PODIUM_CACHE_DIR": str(cache)}
        process = subprocess.Popen(words, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(f"{words[:3]} failed:\n{log.read()[-3000:]}")
    return time.perf_counter() - started, usage.ru_maxrss / 1e3


def main(folder: Path, classes: int, only: list[str]) -> None:
    tables = [write_data(folder / str(count), count) for count in (classes, 10 * classes)]
    # A command and its twin run back to back, since a machine's speed drifts.
    pairs = (zip(*(calls(t, t.parent / way) for t in tables), strict=True) for way in WAYS)
    for turn in zip(*pairs, strict=True):
        for way, pair in zip(WAYS, turn, strict=True):
            if only and pair[0].name not in ("sweep", *only):
                continue
            (small, low), (large, high) = (
                measure(getattr(call, way)(), Path(tempfile.mkdtemp(dir=folder))) for call in pair
            )
            print(
                f"{pair[0].name}, {way}: {small:.1f} s and {large:.1f} s, {large / small:.1f}x; "
                f"{low:,.0f} MB and {high:,.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=20, help="of the small input")
    parser.add_argument("--only", nargs="+", default=[], help="besides sweep, whose run they read")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(parser.parse_args()))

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
SQL = "select model_id, avg(list_max(probabilities)) from predictions group by all"


@dataclass
class Call:
    name: str
    arguments: list[Any] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    # Where the command takes `--to`, the twin takes the same or returns the result.
    to: Path | None = None

    def command(self) -> list[str]:
        words = [PODIUM, self.name, *self.arguments, *["--to", self.to] * bool(self.to)]
        for key, value in self.options.items():
            for each in value if isinstance(value, list) else [value]:
                words += [f"--{key.replace('_', '-')}", each]
        return list(map(str, words))

    def twin(self) -> list[str]:
        arguments: list[Any] = list(map(str, self.arguments))
        if self.name == "explain":
            arguments[1:] = [arguments[1:]]
        arguments += [str(self.to)] * (self.name in ("export", "explain"))
        call = f"{self.name}(*{arguments}, **{self.options})"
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


def calls(table: Path, out: Path) -> Iterator[Call]:
    photos, run = table.with_name("photos"), out / "run"
    heads = {"set": [*TINY, "depth=head", "epochs=4"]}
    yield Call("check", [table])
    yield Call("sweep", [table], heads | {"trials": 12, "out": str(run)})
    one_table = {"set": [*heads["set"], "ablations.width={vary: dense_width}"]}
    yield Call("ablate", [table], one_table | {"seeds": 2, "out": str(out / "ablate")})
    yield Call("lodo", [table], heads | {"trials": 2, "time": "170s", "out": str(out / "lodo")})
    yield Call("query", [SQL, run])
    for name in ("status", "leaderboard", "report", "metrics", "latency"):
        yield Call(name, [run])
    yield Call("ensemble", [run], {"max_members": 2})
    yield Call("export", [run], to=out / "bundle")
    yield Call("predict", [run, photos], to=out / "labels.csv")
    yield Call("evaluate", [run, table])
    yield Call("explain", [run, *sorted(photos.glob("*/0.jpg"))], to=out / "heat")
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


def main(folder: Path, classes: int, only: list[str], ways: list[str]) -> None:
    tables = [write_data(folder / str(count), count) for count in (classes, 10 * classes)]
    for way in ways:
        for pair in zip(*(calls(table, table.parent / way) for table in tables), strict=True):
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
    parser.add_argument("--ways", nargs="+", default=["command", "twin"])
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(parser.parse_args()))

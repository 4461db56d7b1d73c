"""Run Podium and each peer in turn, on the same machine, splits and seeds.

python -m benchmarks.peers DATA --autogluon PYTHON [--parts PART...]

DATA holds cocoa.csv, beans.csv and apple.csv with their photos. PYTHON is an interpreter that has
autogluon.multimodal, whose pins clash with Podium's. Download all weights first. All parts together
take about six hours on two cores. Searches that are in `searches.parquet` are not run again, so
delete that file's rows for Podium when its code has changed.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.peers import chores, throughput
from benchmarks.peers.quality import Contest
from benchmarks.peers.systems import LIMITED, Systems

SETS = ("cocoa", "beans", "apple")
CHORES = {f.__name__: f for f in (chores.ablation, chores.bag, chores.predict, chores.overhead)}
PARTS = (*SETS, "mobilenet", "to-the-end", "full", *CHORES)


def lines(part: str, given: argparse.Namespace) -> Iterator[str]:
    systems, data = Systems(given.autogluon), given.data.absolute()
    if part in CHORES:
        with tempfile.TemporaryDirectory() as folder:
            yield CHORES[part](systems, data, Path(folder))
    elif part == "full":
        yield from throughput.compare(data / "beans.csv", throughput.BACKBONES, ["full"], 2, True)
    else:
        for name in {"mobilenet": SETS, "to-the-end": ["cocoa"]}.get(part, [part]):
            table = data / f"{name}.csv"
            contest = Contest(systems, table, range(given.seeds), given.to / "searches.parquet")
            yield f"{table.name}, over {given.seeds} seed{'s' * (given.seeds > 1)}"
            if part == "mobilenet":
                yield contest.against_the_better_peer(LIMITED)
            elif part == "to-the-end":
                yield from contest.in_a_fifth_of_the_time()
            else:
                yield from contest.at_equal_time()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--autogluon", required=True, metavar="PYTHON")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--to", type=Path, default=Path("results/reference/peers"))
    given = parser.parse_args()
    given.to.mkdir(parents=True, exist_ok=True)
    for part in given.parts:
        found = []
        for line in lines(part, given):
            print(line, flush=True)
            found.append(f"{line}\n")
        (given.to / f"{part}.txt").write_text("".join(found))

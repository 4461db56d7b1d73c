"""Kill a sweep's driver, workers and nodes at random moments, and check that nothing is lost.

    python -m benchmarks.faults --kills 20 --seed 0

The cluster and S3 are those of the tests, and need the same rights.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import safetensors.numpy
from PIL import Image

from podium.search.runs.record import Record
from tests.cluster.testbed import Testbed, wait_for, why_not
from tests.commands import TINY, Command, sets
from tests.photos import write_photos

WORKERS = ("worker1", "worker2")
VICTIMS = ("worker", "node", "worker", "driver")
SPACE = sets(*TINY, "depth=head", "epochs=30", "ensembles.bagging=40", "ensembles.boosting=20")
TRIALS = 150
_STORED = """
import json
store = s3()
selector = fs.FileSelector('bucket/run/records', allow_not_found=True)
files = store.get_file_info(selector)
print(json.dumps({f.base_name: store.open_input_file(f.path).read().decode() for f in files}))
"""


class FaultRun:
    def __init__(self, bed: Testbed, seed: int) -> None:
        self._bed, self._random = bed, random.Random(seed)
        self._trials = TRIALS
        self._driver = self._start()
        self.kills: Counter[str] = Counter()
        # Every record that was ever seen, and when it was first seen.
        self.seen: dict[str, str] = {}
        self._starts_when_seen: dict[str, int] = {}
        self.lost: set[str] = set()

    def _start(self) -> Command:
        sweep = ["sweep", "s3://bucket/photos", "--out", "s3://bucket/run", "--address", "auto"]
        return self._bed.command("head", *sweep, "--trials", self._trials, *SPACE)

    def _lines(self) -> list[str]:
        return [line for host in WORKERS for line in self._bed.worker_lines(host)]

    def starts(self) -> Counter[str]:
        return Counter(line.split()[2].split("/")[-1] for line in self._lines())

    def observe(self) -> None:
        stored = json.loads(self._bed.python("laptop", _STORED))
        starts = self.starts()
        self.lost |= {name for name, text in self.seen.items() if stored.get(name) != text}
        for name, text in stored.items():
            if json.loads(text)["status"] != "failed" and name not in self.seen:
                self.seen[name] = text
                self._starts_when_seen[name] = starts[name.removesuffix(".json")]

    def retrained(self) -> list[str]:
        starts = self.starts()
        return [n for n, count in self._starts_when_seen.items() if starts[n[:-5]] > count]

    def _is_training(self, lines_before: int) -> bool:
        if self._driver.process.poll() is not None:
            self._driver.wait()
            self._trials += TRIALS // 3
            self._driver = self._start()
        return len(self._lines()) > lines_before

    def kill_one(self, victim: str) -> None:
        """At a random moment after training has got going again."""
        before = len(self._lines())
        wait_for(lambda: self._is_training(before), 300)
        time.sleep(self._random.uniform(0, 3))
        host = self._random.choice(WORKERS)
        busy = [
            p for h in WORKERS for p in self._bed.named(h, "Train(able|Worker)|Trial|ray::run/")
        ]
        phase = "members" if self._bed.named("head", "TrainController") else "search"
        if victim == "driver" and self._driver.process.poll() is None:
            self._driver.process.kill()
            self._driver.process.communicate()
            self._driver = self._start()
        elif victim == "node":
            self._bed.kill_host(host)
            self._bed.start_node(host)
        elif victim == "worker" and busy:
            with suppress(psutil.NoSuchProcess):
                self._random.choice(busy).kill()
        else:
            return self.kill_one(victim)
        self.kills[f"{victim} during {phase}"] += 1
        self.observe()
        print(f"{self.kills.total()}: {victim}, {phase}, {len(self.seen)} models", file=sys.stderr)
        return None

    def finish(self) -> None:
        self._driver.wait()
        self.observe()


def unreadable(run: Path) -> list[Path]:
    readers = {
        ".parquet": pd.read_parquet,
        ".safetensors": safetensors.numpy.load_file,
        ".json": lambda path: json.loads(path.read_text()),
        ".jpg": lambda path: Image.open(path).load(),
    }
    bad = []
    for path in run.rglob("*.*"):
        try:
            readers.get(path.suffix, Path.read_text)(path)
            if path.parent.name == "records":
                record = Record.model_validate_json(path.read_text())
                if record.status == "complete":
                    (run / f"predictions/{record.model_id}.parquet").stat()
        except Exception:
            bad.append(path)
    board = pd.read_parquet(run / "leaderboard.parquet")
    needed = {member for members in board["members"] for member in members}
    weights = (run / f"weights/{model_id}.safetensors" for model_id in needed)
    return bad + [file for file in weights if not file.exists()]


def main(kills: int, seed: int) -> int:
    with tempfile.TemporaryDirectory() as scratch, Testbed() as bed:
        write_photos(Path(scratch, "photos"))
        bed.upload(Path(scratch, "photos"), "photos")
        bed.start_node("head", cpus=0)
        for host in WORKERS:
            bed.start_node(host)
        faults = FaultRun(bed, seed)
        victims = [VICTIMS[index % len(VICTIMS)] for index in range(kills)]
        random.Random(seed).shuffle(victims)
        for victim in victims:
            faults.kill_one(victim)
        faults.finish()

        run = bed.download("run", Path(scratch, "run"))
        board = pd.read_parquet(run / "leaderboard.parquet")
        singles = board[board["kind"] == "single"]
        settings = list(board.loc[:, "backbone":"update_batch_norm"])
        counts = {
            "lost or changed": len(
                faults.lost | (set(faults.seen) - set(board["model_id"] + ".json"))
            ),
            "duplicated": int(
                singles.duplicated(settings).sum() + board["model_id"].duplicated().sum()
            ),
            "trained again after finishing": len(faults.retrained()),
            "unreadable files": len(unreadable(run)),
        }
        print(f"Kills: {faults.kills.total()} {dict(sorted(faults.kills.items()))}")
        print(f"Models: {board.groupby(['kind', 'status']).size().to_dict()}")
        print(f"Files: {sum(path.is_file() for path in run.rglob('*'))}. {counts}")
        return int(any(counts.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(why_not() or main(**vars(parser.parse_args())))

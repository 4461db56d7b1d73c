"""Each system as a process of its own, timed from its start, with a cold cache."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks.peers.plain import BACKBONE
from podium import search
from podium.search.runs.folder import RunFolder
from tests.commands import PODIUM, sets

PEERS = ("AutoGluon", "plain")
# Podium with the peers' backbone alone.
LIMITED = "Podium, MobileNetV3"


def timed(*command: object) -> tuple[float, float]:
    """When it started, and the seconds that it took."""
    with tempfile.TemporaryDirectory() as cache:
        started = time.time()
        done = subprocess.run(
            list(map(str, command)),
            env=os.environ | {"PODIUM_CACHE_DIR": cache},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise SystemExit(f"{command} failed:\n{done.stderr[-3000:]}")
        return started, time.time() - started


@dataclass(frozen=True)
class Systems:
    # An interpreter that has autogluon.multimodal.
    autogluon: str

    def program(self, peer: str) -> list[object]:
        if peer == "AutoGluon":
            return [self.autogluon, "-P", Path(__file__).with_name("gluon.py")]
        return [sys.executable, "-m", "benchmarks.peers.plain"]

    def search(
        self, system: str, table: Path, folder: Path, limit: int, seed: int
    ) -> tuple[float, list[str]]:
        """The seconds until it has its model, and that model's label for each test row."""
        if system in PEERS:
            started, _ = timed(*self.program(system), "search", table, folder, limit, seed)
            found = pd.read_csv(folder / "test.csv", dtype={"predicted": str}).sort_values("row")
            return found["ended"].iloc[0] - started, found["predicted"].tolist()
        options = ["--time", f"{limit}s", "--seed", seed, "--out", (run := folder / "run")]
        _, seconds = timed(
            PODIUM, "sweep", table, *options, *sets(f"backbone={BACKBONE}") * (system == LIMITED)
        )
        stored, rows = RunFolder(run), pd.read_csv(table).query("split == 'test'")
        ids = stored.read_table("samples").set_index("path")["sample_id"]
        paths = [str((table.parent / path).absolute()) for path in rows["path"]]
        best = stored.predictions(search.leaderboard(run)["model_id"].iloc[0])
        classes = stored.manifest().classes
        return seconds, [classes[at] for at in best.of(ids[paths].to_numpy()).argmax(axis=1)]

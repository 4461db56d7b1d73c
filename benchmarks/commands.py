"""How long commands take to answer, against `python -c "import pandas"`.

python -m benchmarks.commands
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from podium.search.runs.folder import RunFolder
from tests.commands import PODIUM
from tests.search.made_up import made_up_run


def large_run(folder: Path, rows: int) -> str:
    """A small run whose rows are repeated, each under a new id, with new numbers and a record."""
    run, rng = RunFolder(made_up_run(folder)), np.random.default_rng(0)
    board = run.read_parquet("leaderboard")
    added = board.take(rng.integers(1, len(board), rows - len(board))).to_pydict()
    for model_id, place in zip(added["model_id"], range(rows), strict=False):
        added["model_id"][place] = rng.bytes(8).hex()
        record = run.files.read(f"records/{model_id}.json")
        Path(run.files.path(f"records/{added['model_id'][place]}.json")).write_bytes(record)
    for field in board.schema:
        if field.type == pa.float64():
            added[field.name] = [x and x * rng.uniform(0.9, 1) for x in added[field.name]]
    run.write_table("leaderboard", pa.concat_tables([board, pa.table(added, board.schema)]))
    return run.name


def measure(folder: Path, rows: int, repeats: int) -> None:
    run = large_run(folder, rows)
    board = [PODIUM, "leaderboard", run]
    commands = {
        "import pandas": ([sys.executable, "-c", "import pandas"], None),
        "podium --help": ([PODIUM, "--help"], 0.5),
        f"podium leaderboard, {rows:,} rows": (board, 2),
        "the same with --sort": ([*board, "--sort", "val_accuracy"], 2),
        "the same with --where": ([*board, "--where", "val_accuracy > 0.5"], 2),
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    # In turns, so that a busy moment slows all alike. The first turn warms the disk's cache.
    for _ in range(1 + repeats):
        for name, (command, _) in commands.items():
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            seconds[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(taken[1:]) for name, taken in seconds.items()}
    print(f"Medians of {repeats}:")
    for name, (_, most) in commands.items():
        ratio = medians[name] / medians["import pandas"]
        print(f"{name}: {medians[name]:.3f} s" + (f", {ratio:.2f}x (at most {most}x)" * bool(most)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=7)
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), **vars(parser.parse_args()))

"""Images a second at each depth, beside the plain recipe, on a GPU if there is one. Needs no Ray.

python -m benchmarks.peers.throughput [--table TABLE] [--backbones NAME...] [--depths DEPTH...]

Without a table, the photos are generated and the weights are random. Both sides use every core,
224 px, batches of 32 and frozen batch-norm statistics, and validate after each epoch. The times
hold all decoding, and Podium's hold its features.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

from benchmarks.peers import recipe
from podium.search.intake import read_and_pack
from podium.search.job import Assignment
from podium.search.planning.budget import Clock
from podium.search.planning.plan import make_plan
from podium.search.planning.wishes import Wishes
from podium.search.request import Request
from podium.search.runs.ledger import Ledger
from podium.search.sites.local import LocalSite
from podium.search.terminal.display import Display
from podium.search.worker import Worker
from podium.trainables.allocator import keep_freed_memory
from tests.photos import scene, write_table

BACKBONES = ("resnet18.a1_in1k", "resnet50.a1_in1k", "mobilenetv3_large_100.ra_in1k")
LR, DECAY = 3e-4, 0.05


def plain(
    table: Path, folder: Path, name: str, depth: str, epochs: int, real: bool
) -> tuple[float, float]:
    root = recipe.as_folders(table, folder)
    cut, top = ("blocks.5", "classifier") if "mobilenet" in name else ("layer4", "fc")
    model = recipe.model_for(name, root, real, {"head": top, "tail": cut, "full": ""}[depth])
    started, val = time.time(), recipe.loader(root, "val")
    training = recipe.train(model, recipe.loader(root, "train"), epochs, LR, DECAY, norms=False)
    best = max(recipe.accuracy(model, val) for _ in training)
    return time.time() - started, best


def podium(
    table: Path, folder: Path, name: str, depth: str, epochs: int, real: bool
) -> tuple[float, float]:
    keep_freed_memory()
    os.environ["PODIUM_CACHE_DIR"] = str(folder / "cache")
    (folder / "space.yaml").write_text(
        f"{{backbone: {name}, weights: {'hub' if real else 'random'}, depth: {depth}, lr: {LR}, "
        f"weight_decay: {DECAY}, epochs: {epochs}, views: {min(epochs, 4)}, image_size: 224, "
        "search: {workers: 1, cross_validation: never}}"
    )
    request = Request.of("sweep", table, space=folder / "space.yaml", trials=1, out=folder / "run")
    run, space, clock = request.run, request.space, Clock(request.budget, time.time(), 0)
    display = Display(clock, quiet=True)
    site = LocalSite(run, space, None, display)
    corpus = read_and_pack(request.data, request.reading, site, 0, display).corpus()
    reading = clock.spent
    plan = make_plan(space, corpus, Ledger(run), site, clock, 0, folder, print, Wishes())
    entrant = plan.entrants[0]
    run.store_backbone(entrant.weights, entrant.weights_file)
    started, worker = time.time(), Worker(Assignment(run, corpus, 0, plan.slots))
    list(training := worker.start(plan.job(entrant.probe(space))))
    return reading + time.time() - started, max(e.val_accuracy for e in training.fit.history)


def _measured(
    side: Callable[..., tuple[float, float]], table: Path, *arguments: object
) -> tuple[float, str]:
    """In a process of its own, so that the allocator's settings stay with their side."""
    query = [
        "nvidia-smi",
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
        "-i",
        "0",
    ]
    spawn, busy = multiprocessing.get_context("spawn"), []
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as pool:
        future = pool.submit(_forking, side, table, Path(folder), *arguments)
        while recipe.DEVICE.type == "cuda" and not future.done():
            busy.append((time.time(), int(subprocess.check_output(query))))
            time.sleep(0.1)
        seconds, accuracy = future.result()
    shares = [share for at, share in busy if at > busy[-1][0] - seconds]
    gpu = f", GPU {statistics.mean(shares):.0f}% busy" if shares else ""
    return seconds, f"validation accuracy {accuracy:.3f}{gpu}"


def _forking(side: Callable[..., tuple[float, float]], *arguments: object) -> tuple[float, float]:
    """A DataLoader's workers would otherwise be spawned too, and import torch again."""
    multiprocessing.set_start_method("fork", force=True)
    return side(*arguments)


def compare(
    table: Path, backbones: Sequence[str], depths: Sequence[str], epochs: int, real: bool
) -> Iterator[str]:
    images = epochs * (pd.read_csv(table)["split"] == "train").sum()
    for name in backbones:
        for depth in depths:
            (ours, our_note), (theirs, their_note) = (
                _measured(side, table, name, depth, epochs, real) for side in (podium, plain)
            )
            yield (
                f"{name} at {depth}: {images / ours:.1f} images/s ({our_note}) against "
                f"{images / theirs:.1f} ({their_note}), {theirs / ours:.2f}x"
            )


def generated(folder: Path, count: int) -> Path:
    splits = ["train"] * 4 + ["val", "test"]
    rows = [{"path": f"{n}.jpg", "label": n % 5, "split": splits[n % 6]} for n in range(count)]
    for number, row in enumerate(rows):
        scene(number, (384, 288)).save(folder / row["path"])
    return write_table(folder / "labels.csv", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path)
    parser.add_argument("--photos", type=int, default=3000, help="how many to generate")
    parser.add_argument("--backbones", nargs="+", default=["resnet50.a1_in1k"])
    parser.add_argument("--depths", nargs="+", default=["head", "tail", "full"])
    parser.add_argument("--epochs", type=int, default=8)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        table = given.table or generated(Path(scratch), given.photos)
        for line in compare(table, given.backbones, given.depths, given.epochs, bool(given.table)):
            print(line, flush=True)

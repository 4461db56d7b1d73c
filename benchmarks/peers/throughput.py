"""Each kind of work beside the plain recipe, on a GPU if there is one. Needs no Ray.

python -m benchmarks.peers.throughput [--table TABLE] [--backbones NAME...] [--works WORK...]

`embedding` is one pass of a frozen trunk over all photos. The other works train at that depth, and
validate after each epoch. Without a table, the photos are generated and the weights are random.
Both sides use every core, 224 px, batches of 32 and frozen batch-norm statistics. The times hold
all decoding, and Podium's hold its features, which its 20 trials at `head` share.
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
from dataclasses import replace
from itertools import product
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
WORKS = ("embedding", "head", "tail", "full")
LR, DECAY, HEAD_TRIALS = 3e-4, 0.05, 20
# Seconds, and the best validation accuracy if anything was trained.
Outcome = tuple[float, float | None]


def plain(table: Path, folder: Path, name: str, work: str, epochs: int, real: bool) -> Outcome:
    root = recipe.as_folders(table, folder)
    cut, top = ("blocks.5", "classifier") if "mobilenet" in name else ("layer4", "fc")
    model = recipe.model_for(name, root, real, {"tail": cut, "full": ""}.get(work, top))
    started, val = time.time(), recipe.loader(root, "val")
    if work == "embedding":
        recipe.classify(model, recipe.loader(root, ""))
        return time.time() - started, None
    training = recipe.train(model, recipe.loader(root, "train"), epochs, LR, DECAY, norms=False)
    best = max(recipe.accuracy(model, val) for _ in training)
    return time.time() - started, best


def podium(table: Path, folder: Path, name: str, work: str, epochs: int, real: bool) -> Outcome:
    keep_freed_memory()
    depth, views = ("head", 1) if work == "embedding" else (work, min(epochs, 4))
    os.environ["PODIUM_CACHE_DIR"] = str(folder / "cache")
    (folder / "space.yaml").write_text(
        f"{{backbone: {name}, weights: {'hub' if real else 'random'}, depth: {depth}, lr: {LR}, "
        f"weight_decay: {DECAY}, epochs: {epochs}, views: {views}, image_size: 224, "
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
    job = plan.job(entrant.probe(space))
    if work == "embedding":
        worker.prepare(job)
        return reading + time.time() - started, None
    for seed in range(HEAD_TRIALS if work == "head" else 1):
        list(training := worker.start(replace(job, seed=seed)))
    best = max(epoch.val_accuracy for epoch in training.fit.history)
    return reading + time.time() - started, best


def _measured(side: Callable[..., Outcome], table: Path, *arguments: object) -> tuple[float, str]:
    """In a process of its own, so that the allocator's settings stay with their side."""
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--id=0"]
    spawn, busy = multiprocessing.get_context("spawn"), []
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as pool:
        future = pool.submit(_forking, side, table, Path(folder), *arguments)
        while recipe.DEVICE.type == "cuda" and not future.done():
            busy.append((time.time(), int(subprocess.check_output(query))))
            time.sleep(0.1)
        seconds, accuracy = future.result()
    shares = [share for at, share in busy if at > busy[-1][0] - seconds]
    notes = [] if accuracy is None else [f"validation accuracy {accuracy:.3f}"]
    notes += [f"GPU {statistics.mean(shares):.0f}% busy"] if shares else []
    return seconds, "".join(f", {note}" for note in notes)


def _forking(side: Callable[..., Outcome], *arguments: object) -> Outcome:
    """A DataLoader's workers would otherwise be spawned too, and import torch again."""
    multiprocessing.set_start_method("fork", force=True)
    return side(*arguments)


def compare(
    table: Path, backbones: Sequence[str], works: Sequence[str], epochs: int, real: bool
) -> Iterator[str]:
    splits = pd.read_csv(table)["split"]
    for name, work in product(backbones, works):
        (ours, our_note), (theirs, their_note) = (
            _measured(side, table, name, work, epochs, real) for side in (podium, plain)
        )
        amount = len(splits) if work == "embedding" else epochs * (splits == "train").sum()
        unit = "images a second"
        if work == "head":
            amount, unit, ours = 3600, "trials an hour", ours / HEAD_TRIALS
        yield (
            f"{name}, {work}: {theirs / ours:.2f}x. Podium: {amount / ours:.1f} {unit}{our_note}. "
            f"Plain: {amount / theirs:.1f}{their_note}."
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
    parser.add_argument("--works", nargs="+", choices=WORKS, default=WORKS)
    parser.add_argument("--epochs", type=int, default=8)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        table = given.table or generated(Path(scratch), given.photos)
        for line in compare(table, given.backbones, given.works, given.epochs, bool(given.table)):
            print(line, flush=True)

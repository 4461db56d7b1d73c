"""Fixed jobs, most of them for Podium and for a peer. Each gives a line with its figure."""

import time
from pathlib import Path

from benchmarks.peers import cores, recipe
from benchmarks.peers.plain import BACKBONE
from benchmarks.peers.systems import Systems, timed
from tests.commands import NO_MEMBERS, PODIUM, sets

_ONE_MODEL = [f"backbone={BACKBONE}", "image_size=224", "ensembles.boosting=0"]


def _line(what: str, ours: float, theirs: float, target: int) -> str:
    return f"{what}: {ours:.0f} s against {theirs:.0f} s, {theirs / ours:.1f}x (target: {target}x)"


def ablation(systems: Systems, data: Path, folder: Path) -> str:
    study = ["ablate", data / "apple.csv", "--space", "apple-inception", "--seeds", 1]
    _, ours = timed(PODIUM, *study, "--out", folder / "run")
    root = recipe.as_folders(data / "apple.csv", folder / "photos")
    model = recipe.model_for("inception_v3.tv_in1k", root, trains="fc")
    batches, val = recipe.loader(root, "train", 64), recipe.loader(root, "val", 64)
    started = time.time()
    list(recipe.train(model, batches, 1, 1e-3, 0, norms=False))
    recipe.accuracy(model, val)
    what = "The apple paper's 11 runs of 30 epochs; the plain recipe is extrapolated from one epoch"
    return _line(what, ours, 11 * 30 * (time.time() - started), 100)


def bag(systems: Systems, data: Path, folder: Path, epochs: int = 4) -> str:
    """Podium's time also holds the single model that its members are modelled on."""
    space = sets(*_ONE_MODEL, "depth=tail", f"epochs={epochs}", "views=4", "ensembles.bagging=8")
    space += sets("pooling=native", "dense_width=0")
    _, ours = timed(
        PODIUM, "sweep", data / "cocoa.csv", "--trials", 1, "--out", folder / "run", *space
    )
    _, theirs = timed(*systems.program("plain"), "bag", data / "cocoa.csv", folder, 8, epochs)
    return _line(f"A bag of 8 at depth tail, {epochs} epochs each", ours, theirs, 3)


def predict(systems: Systems, data: Path, folder: Path) -> str:
    """Both have a MobileNetV3 at 224 px. How well it was trained does not change its speed."""
    table, photos, gluon = data / "beans.csv", data / "apple", systems.program("AutoGluon")
    space = sets(*_ONE_MODEL, *NO_MEMBERS, "views=1")
    timed(PODIUM, "sweep", table, "--trials", 1, "--out", folder / "run", *space)
    timed(*gluon, "search", table, folder, 20, 0)
    _, ours = timed(PODIUM, "predict", folder / "run", photos, "--to", folder / "ours.csv")
    _, theirs = timed(*gluon, "predict", photos, folder)
    return _line("Predicting the apple folder", ours, theirs, 2)


def overhead(systems: Systems, data: Path, folder: Path) -> str:
    run = folder / "run"
    shares = cores.shares(PODIUM, "sweep", data / "cocoa.csv", "--time", "10m", "--out", run)
    lost = 1 - sum(shares.get(work, 0) for work in cores.WORK.values())
    parts = ", ".join(f"{doing} {share:.1%}" for doing, share in shares.items())
    return f"A ten-minute sweep's overhead: {lost:.1%} of core time (target: 15%). In all: {parts}"

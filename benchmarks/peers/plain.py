"""The plain recipe on Ray: a search with Tune, Optuna and ASHA, or a bag of separate Train runs.

python -m benchmarks.peers.plain search TABLE FOLDER SECONDS SEED
python -m benchmarks.peers.plain bag TABLE FOLDER MEMBERS EPOCHS

Ray is started as Podium starts it, so that it stays on loopback.
"""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import torch

from benchmarks.peers import recipe
from podium.cluster.local import local_ray
from podium.cluster.resources import Slots
from podium.cluster.session import environment

# AutoGluon's at `medium_quality`, and the best that a few minutes on a CPU can fine-tune.
BACKBONE = "mobilenetv3_large_100.ra_in1k"
GPUS = int(recipe.DEVICE.type == "cuda")
EPOCHS = 10 if GPUS else 4


@contextmanager
def _ray(folder: Path):
    with (
        environment({"PYTHONPATH": str(Path(__file__).parents[2])}),
        (folder / "ray.log").open("w") as log,
        local_ray(Slots(1, recipe.CORES, GPUS), log, {}),
    ):
        yield


def search(table: Path, folder: Path, seconds: int, seed: int) -> None:
    """Writes the best checkpoint's labels for the test rows, and when the search ended."""
    root = recipe.as_folders(table, folder / "photos")
    with _ray(folder):
        from ray import tune
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        def trial(config):
            torch.manual_seed(seed)
            model, val = recipe.model_for(BACKBONE, root), recipe.loader(root, "val")
            for _ in recipe.train(model, recipe.loader(root, "train"), EPOCHS, **config):
                with tempfile.TemporaryDirectory() as kept:
                    torch.save(model.state_dict(), f"{kept}/model.pt")
                    scores = {"accuracy": recipe.accuracy(model, val)}
                    tune.report(scores, checkpoint=tune.Checkpoint.from_directory(kept))

        results = tune.Tuner(
            tune.with_resources(trial, {"CPU": recipe.CORES, "GPU": GPUS}),
            param_space={"lr": tune.loguniform(1e-4, 3e-3), "decay": tune.loguniform(1e-4, 0.1)},
            tune_config=tune.TuneConfig(
                metric="accuracy",
                mode="max",
                search_alg=OptunaSearch(
                    points_to_evaluate=[{"lr": 1e-3, "decay": 0.01}], seed=seed
                ),
                scheduler=ASHAScheduler(max_t=EPOCHS),
                num_samples=-1,
                max_concurrent_trials=1,
                time_budget_s=seconds,
            ),
            run_config=tune.RunConfig(storage_path=str(folder / "tune"), verbose=0),
        ).fit()
        best = results.get_best_result(scope="all").get_best_checkpoint("accuracy", "max")
    ended = time.time()
    model, test = recipe.model_for(BACKBONE, root, False), recipe.loader(root, "test")
    model.load_state_dict(torch.load(f"{best.path}/model.pt"))
    rows = [int(Path(path).stem) for path, _ in test.dataset.samples]
    labels = [test.dataset.classes[index] for index in recipe.classify(model, test)]
    found = pd.DataFrame({"row": rows, "predicted": labels, "ended": ended})
    found.to_csv(folder / "test.csv", index=False)


def bag(table: Path, folder: Path, members: int, epochs: int) -> None:
    """Each member trains the last two stages on a bootstrap sample, in a fit of its own."""
    root = recipe.as_folders(table, folder / "photos")

    def member(config):
        torch.manual_seed(config["seed"])
        model, batches = (
            recipe.model_for(BACKBONE, root, trains="blocks.5"),
            recipe.loader(root, "train"),
        )
        photos = batches.dataset.samples
        photos[:] = [photos[at] for at in torch.randint(len(photos), [len(photos)])]
        val = recipe.loader(root, "val")
        for _ in recipe.train(model, batches, epochs, 3e-4, 0.05, norms=False):
            train.report({"accuracy": recipe.accuracy(model, val)})
        recipe.classify(model, recipe.loader(root, "test"))
        torch.save(model.state_dict(), folder / f"{config['seed']}.pt")

    with _ray(folder):
        from ray import train
        from ray.train.torch import TorchTrainer

        for seed in range(members):
            TorchTrainer(
                member,
                train_loop_config={"seed": seed},
                scaling_config=train.ScalingConfig(
                    num_workers=1, use_gpu=bool(GPUS), resources_per_worker={"CPU": recipe.CORES}
                ),
                run_config=train.RunConfig(name=str(seed), storage_path=str(folder / "train")),
            ).fit()


if __name__ == "__main__":
    work, table, folder, *numbers = sys.argv[1:]
    {"search": search, "bag": bag}[work](Path(table), Path(folder), *map(int, numbers))

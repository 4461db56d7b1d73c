"""A run whose models were never trained: real records and files, with made-up predictions."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from podium.search.judging import judge
from podium.search.runs.folder import Manifest, Predictions, RunFolder
from podium.search.runs.ledger import Ledger
from podium.search.runs.progress import Progress
from podium.search.runs.record import Record
from podium.spaces.loader import load_space
from podium.spaces.settings import Settings
from podium.trainables.data.corpus import Corpus
from podium.trainables.fingerprints import fingerprint
from podium.trainables.metrics import softmax
from podium.trainables.models.trunk import Cost, Trunk

NAMES = ["<script>alert(1)</script>", "=1+1", "[bold]", "O'Brien", "a_b%"]
# Each one's skill, and its latency and size.
BACKBONES = {"mobilenetv3_large_100.ra_in1k": (2.2, 11.0), "convnext_tiny.fb_in22k": (3.0, 90.0)}
START = datetime(2025, 1, 1, tzinfo=UTC)


def made_up_run(folder, classes=NAMES, trials=24, per_class=40, seed=0, split="one", **manifest):
    """Only the backbone and the dropout matter. Trial 5 fails, and each seventh is pruned."""
    run, rng = RunFolder(folder), np.random.default_rng(seed)
    labels = np.tile(np.arange(len(classes)), per_class)
    ids = [fingerprint(split, number) for number in range(len(labels))]
    samples = pd.DataFrame(
        {
            "sample_id": ids,
            "path": [f"{folder}/gone/{classes[label]}.jpg" for label in labels],
            "label": np.array(classes)[labels],
            "group": ids,
            "source": "",
            "split": np.array(["train", "val", "test"])[3 * np.arange(len(ids)) // len(ids)],
        }
    )
    run.write_manifest(
        Manifest(
            data=[f"{folder}/gone"],
            seed=seed,
            classes=classes,
            data_fingerprint="data",
            split_fingerprint=split,
            space=load_space().to_yaml(),
            resolved={},
            versions={"podium": "0"},
            **manifest,
        )
    )
    run.write_table("samples", samples)
    Progress(seconds=10 * trials, state="finished").write(run)
    corpus, hard = Corpus.of(samples, classes), rng.normal(size=(len(ids), len(classes)))
    metric, made = run.manifest().metric, {}

    def commit(number, probabilities, history=(), **fields):
        roles = {"shipped": Predictions(np.array(ids), probabilities)}
        record = Record(
            model_id=fingerprint(seed, number),
            seed=seed,
            metric=metric,
            finished_at=START + timedelta(seconds=10 * number),
            fit_seconds=9,
            **(judge(corpus, roles, metric) if fields["status"] != "failed" else {}),
            **fields,
        )
        if record.status == "complete":
            run.commit(record, b"", roles, history)
            made[record.model_id] = record, probabilities
        else:
            run.commit(record)

    for number in range(trials):
        backbone, (skill, size) = list(BACKBONES.items())[number % 2]
        cost = Cost(latency_ms=size, size_mb=size, parameters=1, device="CPU")
        settings = Settings(
            backbone=backbone, dropout=rng.uniform(0, 0.8), lr=rng.uniform(1, 9) / 1e3
        )
        signal = (skill - 2 * settings.dropout) * np.eye(len(classes))[labels]
        status = "failed" if number == 5 else "pruned" if number % 7 == 6 else "complete"
        commit(
            number,
            softmax(1.5 * (signal + hard + 0.3 * rng.normal(size=hard.shape))),
            [_epoch(epoch) for epoch in range(1, 5)],
            kind="single",
            status=status,
            reason="diverged <b>early</b>" * (status == "failed"),
            settings=settings,
            trunk=_trunk(backbone),
            rungs=(1.0, 0.5),
            costs={backbone: cost} if status == "complete" else {},
        )
    for count in range(2, min(5, len(made))):
        records, probabilities = zip(*list(made.values())[:count], strict=True)
        commit(
            trials + count,
            np.mean(probabilities, axis=0),
            kind="bagging",
            status="complete",
            options={"voting": "soft"},
            members=tuple(record.model_id for record in records),
            networks=count,
            costs={part: cost for record in records for part, cost in record.costs.items()},
        )
    Ledger(run).publish()
    return folder


def _trunk(backbone):
    sizes = {"pack_size": 224, "image_size": 224}
    return Trunk(backbone=backbone, weights="0", crop="center", precision="fp32", **sizes)


def _epoch(epoch):
    losses = dict.fromkeys(("val_log_loss", "val_objective"), 1 / epoch) | {
        "train_loss": 0.9 / epoch
    }
    accuracies = {"train_accuracy": 1 - 0.4 / epoch, "val_accuracy": 1 - 0.5 / epoch}
    return {"epoch": epoch, **losses, **accuracies, "seconds": 1.0}

import shutil
import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load, save

from podium.cluster import storage
from podium.search.planning.entrants import trunk_of
from podium.spaces.choices import OPTIMIZERS, SCHEDULES
from podium.spaces.settings import Settings
from podium.trainables.data.cache import Cache
from podium.trainables.data.packing import Packer
from podium.trainables.metrics import calibrated, fit_temperature, log_loss
from podium.trainables.training.evaluation import Diverged, logits_of, start_head
from podium.trainables.training.feeds import CachedFeed, LiveFeed
from podium.trainables.training.loop import Examples, Fit
from podium.trainables.training.team import SOLO, Team
from podium.trainables.training.workbench import Workbench


class Rig:
    def __init__(self, prepared, device="cpu", precision="fp32", **settings):
        plan, entrant = prepared.plan, prepared.plan.entrants[0]
        base = {
            "backbone": entrant.name,
            "image_size": 32,
            "epochs": 3,
            "views": 3,
            "batch_size": 16,
            "standardize": True,
        }
        self.settings = Settings(**base | settings)
        self.corpus = plan.corpus
        self.trunk = trunk_of(self.settings, entrant.weights, plan.space, precision)
        cache = prepared.assignment.cache
        weights = partial(prepared.run.backbone_file, cache=cache)
        packer = Packer(cache, storage.read, 1)
        self.bench = Workbench(self.corpus, packer, weights, 0, torch.device(device))

    def fit(self, **options):
        self.history = list(self.begin(**options))
        return self.network.snapshot()

    def begin(self, live=False, train=None, weights=None, **options):
        self.network = self.bench.network(self.settings, self.trunk, 0)
        self.feed = (self.bench.live_feed if live else self.bench.feed)(self.network, self.trunk)
        train, val = self.corpus.train if train is None else train, self.corpus.val
        labels = self.corpus.labels
        start_head(self.network, self.feed, train, labels[train])
        self.training = Fit(
            self.network,
            self.feed,
            Examples(train, labels[train], weights),
            Examples(val, labels[val]),
            0,
            **options,
        )
        return self.training


@pytest.mark.parametrize(
    "settings",
    [
        {"pooling": "multi", "dense_width": 8, "dropout": 0.3, "batch_norm": True},
        {"attention": "cbam", "pooling": "multi", "augmentation": "strong"},
        {"depth": "tail", "update_batch_norm": True, "augmentation": "mild"},
        {"depth": "tail", "pooling": "stages"},
    ],
)
@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit"])
def test_training_from_the_cache_equals_training_through_the_trunk(
    prepare, backbone, settings, device
):
    rig = Rig(prepare(f"backbone={backbone}"), device, optimizer="momentum", lr=0.003, **settings)
    cached = rig.fit()
    assert isinstance(rig.feed, CachedFeed) and cached["head.classifier.weight"].abs().max() > 1e-3
    torch.testing.assert_close(rig.fit(live=True), cached, rtol=1e-3, atol=1e-5)


def test_features_too_large_for_memory_or_for_the_cache_give_the_same_model(prepare, monkeypatch):
    prepared = prepare()
    expected = Rig(prepared, depth="tail", optimizer="sgd").fit()
    monkeypatch.setattr("podium.trainables.training.feeds.RESIDENT_BYTES", 0)
    torch.testing.assert_close(Rig(prepared, depth="tail", optimizer="sgd").fit(), expected)

    cache = prepared.assignment.cache
    shutil.rmtree(cache.root)
    prepared.assignment = replace(prepared.assignment, cache=Cache(cache.root, 300_000))
    rig = Rig(prepared, depth="tail", optimizer="sgd")
    torch.testing.assert_close(rig.fit(), expected, rtol=1e-3, atol=1e-5)
    assert isinstance(rig.feed, LiveFeed)


@pytest.mark.parametrize("depth", ["tail", "full"])
def test_a_deep_model_classifies_before_its_first_step(prepare, depth, device):
    rig = Rig(prepare(), device, depth=depth, pooling="stages")
    rig.begin()
    predicted = logits_of(rig.network, rig.feed, rig.corpus.val).argmax(axis=1)
    assert (predicted == rig.corpus.labels[rig.corpus.val]).mean() > 0.6


def test_the_trunk_runs_once_per_photo_and_view(prepare):
    prepared, photos = prepare(), []
    for settings in ({"lr": 0.1}, {"lr": 0.2}, {"depth": "tail"}, {"pooling": "max"}):
        rig = Rig(prepared, **settings)
        network = rig.bench.network(rig.settings, rig.trunk, 0)
        blank = rig.bench.blank(rig.trunk)
        blank.backbone.model.layer1.register_forward_hook(lambda _, x, y: photos.append(len(y)))
        rig.bench.feed(network, rig.trunk, keep=("cut", "pooled-max"))
    assert sum(photos) == 90 + 2 * 54


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("depth", ["head", "tail", "full"])
def test_every_depth_learns_in_every_precision(prepare, depth, precision, device):
    rig = Rig(
        prepare(),
        device,
        precision,
        depth=depth,
        pooling="multi",
        lr=1e-2 if depth == "head" else 1e-3,
        epochs=4,
    )
    training = rig.begin()
    # A fitted classifier would pass without a single step.
    for parameter in rig.network.head.classifier.parameters():
        torch.nn.init.zeros_(parameter)
    history = list(training)
    assert max(epoch.val_accuracy for epoch in history) > 0.6
    assert history[-1].train_loss < history[0].train_loss


def test_every_optimizer_and_balance_learns(prepare, device):
    prepared = prepare()
    variants = [{"optimizer": name} for name in OPTIMIZERS] + [{"class_balance": "resample"}]
    for variant in variants:
        rig = Rig(prepared, device, lr=0.02, epochs=5, **variant)
        rig.fit()
        assert rig.history[-1].train_loss < 0.95 * np.log(3), variant


@pytest.mark.parametrize("balance", ["weights", "resample"])
def test_balancing_lifts_a_rare_class(prepare, balance):
    prepared = prepare()
    labels = prepared.plan.corpus.labels[:54]
    train = np.r_[np.flatnonzero(labels > 0), np.flatnonzero(labels == 0)[:2]]

    def share_of_rare(class_balance):
        rig = Rig(prepared, class_balance=class_balance, lr=0.003, epochs=1)
        rig.fit(train=train)
        return calibrated(rig.training.val_logits, 1)[
            rig.corpus.labels[rig.corpus.val] == 0, 0
        ].mean()

    assert share_of_rare(balance) > share_of_rare("none")


def test_early_stopping_restores_the_best_epoch(prepare):
    rig = Rig(prepare(), lr=0.3, epochs=200, patience=4, schedule="constant")
    rig.fit()
    losses = [epoch.val_log_loss for epoch in rig.history]
    assert len(losses) == np.argmin(losses) + 1 + 4
    logits, labels = (
        logits_of(rig.network, rig.feed, rig.corpus.val),
        rig.corpus.labels[rig.corpus.val],
    )
    assert log_loss(calibrated(logits, fit_temperature(logits, labels)), labels) == pytest.approx(
        min(losses)
    )


def test_a_last_batch_of_one(prepare):
    rig = Rig(
        prepare(), depth="full", batch_norm=True, update_batch_norm=True, batch_size=53, epochs=1
    )
    rig.fit()
    assert len(rig.corpus.train) == 54 and np.isfinite(rig.history[0].train_loss)


def test_divergence(prepare):
    with pytest.raises(Diverged, match="diverged"):
        Rig(prepare(), depth="tail", optimizer="sgd", lr=1e12).fit()


def test_a_passed_deadline_stops_after_one_step(prepare):
    rig = Rig(prepare(), epochs=50)
    rig.fit(deadline=time.time())
    assert len(rig.history) == 1 and rig.training.out_of_time


@pytest.mark.parametrize("optimizer", list(OPTIMIZERS))
def test_a_resumed_fit_equals_an_uninterrupted_one(prepare, optimizer, device):
    rig = Rig(
        prepare(),
        device,
        depth="tail",
        optimizer=optimizer,
        dropout=0.3,
        update_batch_norm=True,
        epochs=4,
    )
    epochs = iter(rig.begin())
    next(epochs), next(epochs)
    checkpoint = save(rig.training.checkpoint())
    losses = [epoch.train_loss for epoch in epochs]
    expected = rig.network.snapshot()
    rig.begin().resume(load(checkpoint))
    assert [epoch.train_loss for epoch in rig.training] == pytest.approx(losses, rel=1e-4)
    assert [epoch.epoch for epoch in rig.training.history] == [1, 2, 3, 4]
    torch.testing.assert_close(rig.network.snapshot(), expected, rtol=1e-3, atol=1e-5)


def test_out_of_memory_means_micro_batches_and_the_same_weights(prepare, device):
    rig = Rig(prepare(), device, depth="full", optimizer="momentum", lr=0.003, batch_size=25)
    weights = np.random.default_rng(0).exponential(size=54)
    expected = rig.fit(weights=weights)

    def refuse_more_than_seven(module, gradients):
        if len(gradients[0]) > 7:
            raise torch.OutOfMemoryError

    # In the backward pass, when the later layers already hold the failed try's gradients.
    training = rig.begin(weights=weights)
    rig.network.tuned.model.layer2.register_full_backward_pre_hook(refuse_more_than_seven)
    rig.network.tuned.model.layer1.register_forward_pre_hook(
        lambda module, x: None if torch.is_grad_enabled() else refuse_more_than_seven(module, x)
    )
    list(training)
    assert training.micro_batch == 6
    torch.testing.assert_close(rig.network.snapshot(), expected, rtol=1e-3, atol=1e-5)


def test_schedules():
    paper = Settings(backbone="x", lr=5.1e-3, final_lr_ratio=1e-4 / 5.1e-3, epochs=100)
    rates = [paper.lr * SCHEDULES.load("exponential")(epoch, paper) for epoch in (0, 15, 30, 80)]
    assert rates == pytest.approx([5.1e-3, (5.1e-3 * 1e-4) ** 0.5, 1e-4, 1e-4])
    shares = [SCHEDULES.load("cosine")(epoch, paper) for epoch in (5, 10, 100)]
    assert shares == pytest.approx([0.5, 1, paper.final_lr_ratio])


def fit_in_team(rank, prepared, folder, size):
    team = SOLO
    if size > 1:
        torch.distributed.init_process_group(
            "gloo", f"file://{folder}/meet", rank=rank, world_size=size
        )
        team = Team(rank, size)
    weights = np.random.default_rng(0).exponential(size=54)
    rig = Rig(prepared, depth="tail", optimizer="momentum", lr=0.003, batch_size=15)
    torch.save(rig.fit(weights=weights, team=team), folder / f"{size}-{rank}.pt")
    if size > 1:
        torch.distributed.destroy_process_group()


def test_two_workers_reach_the_weights_of_one(prepare, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    prepared = prepare()
    fit_in_team(0, prepared, tmp_path, 1)
    torch.multiprocessing.spawn(fit_in_team, (prepared, tmp_path, 2), nprocs=2)
    for rank in (0, 1):
        together, alone = (torch.load(tmp_path / name) for name in (f"2-{rank}.pt", "1-0.pt"))
        torch.testing.assert_close(together, alone, rtol=1e-3, atol=1e-5)

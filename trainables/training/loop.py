"""The fit loop: one for every depth, for trials and ensemble members, on CPU and CUDA."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...spaces.choices import OPTIMIZERS, SCHEDULES
from ...spaces.settings import Settings
from ..devices import upload
from ..metrics import calibrated, fit_temperature, scores
from ..models.network import Network
from ..models.profiling import inference_batch_size
from .feeds import Feed
from .optimizers import parameter_groups
from .team import SOLO, Team

# Guessing costs a few units of loss. No run recovers usefully from thousands.
DIVERGED_LOSS = 1e4


class Diverged(Exception):
    pass


@dataclass(frozen=True)
class Examples:
    """Samples of a feed, with their class indices. A sample may stand more than once."""

    samples: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class Epoch:
    epoch: int
    train_loss: float
    train_accuracy: float
    val_log_loss: float
    val_accuracy: float
    seconds: float


def cached_views(settings: Settings) -> int:
    return 1 if settings.augmentation == "none" else settings.views


def _plain_batches(
    network: Network, feed: Feed, samples: np.ndarray
) -> Iterator[dict[str, Tensor]]:
    network.eval()
    step = 256 if network.tuned is None else inference_batch_size(network.backbone.device)
    for start in range(0, len(samples), step):
        batch = samples[start : start + step]
        yield feed.batch(batch, np.zeros(len(batch), dtype=int))


@torch.no_grad()
def logits_of(network: Network, feed: Feed, samples: np.ndarray) -> np.ndarray:
    """The logits of unaugmented samples."""
    logits = torch.cat([network(batch) for batch in _plain_batches(network, feed, samples)])
    if not logits.isfinite().all():
        raise Diverged("diverged: the model's outputs are not finite")
    return logits.cpu().numpy()


@torch.no_grad()
def standardize(network: Network, feed: Feed, samples: np.ndarray) -> None:
    """Set the head's input scale from some of the training samples."""
    some = np.unique(samples)[: 2048 if network.tuned is None else 128]
    vectors = [network.vectors(batch) for batch in _plain_batches(network, feed, some)]
    network.head.standardize(torch.cat(vectors))


class Fit:
    """Iterating trains epoch by epoch. At the end the network holds its best epoch's weights.

    Training stops at `epochs`, after `patience` epochs without a lower calibrated validation log
    loss, or in time to predict `held_out` samples before `deadline`.
    """

    def __init__(
        self,
        network: Network,
        feed: Feed,
        train: Examples,
        val: Examples,
        seed: int,
        deadline: float = math.inf,
        held_out: int = 0,
        team: Team = SOLO,
    ) -> None:
        self._network, self._feed, self._train, self._val = network, feed, train, val
        self._deadline, self._held_out, self._team = deadline, held_out, team
        self._settings = network.settings
        self._device = network.backbone.device
        self._rng = np.random.default_rng(seed)
        self._optimizer = OPTIMIZERS.load(self._settings.optimizer)(parameter_groups(network))
        self._parameters = [p for group in self._optimizer.param_groups for p in group["params"]]
        self._scaler = torch.amp.GradScaler(
            self._device.type, enabled=network.backbone.trunk.precision == "fp16"
        )
        self._first_view = self._rng.integers(cached_views(self._settings), size=len(train.labels))
        self.out_of_time = False
        self.best_epoch = 0
        self.val_logits = np.empty(0)

    def __iter__(self) -> Iterator[Epoch]:
        best_loss, best_weights = math.inf, {}
        for number in range(1, self._settings.epochs + 1):
            start = time.time()
            loss, accuracy = self._train_epoch(number)
            if not loss < DIVERGED_LOSS:
                raise Diverged(f"diverged: the training loss was {loss:.3g} in epoch {number}")
            logits = logits_of(self._network, self._feed, self._val.samples)
            temperature = fit_temperature(logits, self._val.labels)
            val = scores(calibrated(logits, temperature), self._val.labels)
            if self._team.any(val["log_loss"] < best_loss):
                best_loss, best_weights = val["log_loss"], self._network.snapshot()
                self.best_epoch, self.val_logits = number, logits
            yield Epoch(
                number, loss, accuracy, val["log_loss"], val["accuracy"], time.time() - start
            )
            if self.out_of_time or number - self.best_epoch >= self._settings.patience:
                break
        self._network.restore(best_weights)

    def _draw(self) -> tuple[np.ndarray, np.ndarray]:
        """This epoch's order of examples, and each one's weight, with a mean of 1."""
        labels, balance = self._train.labels, self._settings.class_balance
        rarity = 1 / np.bincount(labels)[labels]
        weights = np.ones(len(labels)) if self._train.weights is None else self._train.weights
        if balance == "weights":
            weights = weights * rarity
        if balance == "resample":
            order = self._rng.choice(len(labels), len(labels), p=rarity / rarity.sum())
        else:
            order = self._rng.permutation(len(labels))
        return order, (weights[order] / weights[order].mean()).astype(np.float32)

    def _views(self, order: np.ndarray, epoch: int) -> np.ndarray:
        if self._settings.depth == "full":
            return np.full(len(order), epoch)
        return (self._first_view[order] + epoch) % cached_views(self._settings)

    def _train_epoch(self, epoch: int) -> tuple[float, float]:
        """Nothing here waits for the device until the totals are read at the end."""
        settings, team = self._settings, self._team
        order, weights = self._draw()
        samples, views = self._train.samples[order], self._views(order, epoch)
        labels = upload(torch.from_numpy(self._train.labels[order]), self._device)
        shares = upload(torch.from_numpy(weights), self._device)
        schedule = SCHEDULES.load(settings.schedule)
        totals = torch.zeros(2, device=self._device)
        started, end = time.time(), 0
        self._network.train()
        for start, end in batch_bounds(len(order), settings.batch_size, 2 * team.size):
            rate = schedule(epoch - 1 + (start + end) / 2 / len(order), settings)
            mine = slice(start + team.rank, end, team.size)
            logits = self._network(self._feed.batch(samples[mine], views[mine]))
            losses = F.cross_entropy(
                logits, labels[mine], reduction="none", label_smoothing=settings.label_smoothing
            )
            loss = losses @ shares[mine]
            self._step(loss / (end - start), rate)
            totals += torch.stack([loss.detach(), (logits.argmax(dim=1) == labels[mine]).sum()])
            # Predicting a photo takes less than half as long as training on it.
            closing = (time.time() - started) / end * self._held_out / 2
            self.out_of_time = team.any(time.time() + closing > self._deadline)
            if self.out_of_time:
                break
        team.add_up([totals])
        self._share_statistics()
        loss_sum, hits = totals.tolist()
        return loss_sum / end, hits / end

    def _step(self, loss: Tensor, rate: float) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak_lr"] * rate
        self._optimizer.zero_grad()
        self._scaler.scale(loss).backward()
        self._team.add_up(p.grad for p in self._parameters if p.grad is not None)
        self._scaler.step(self._optimizer)
        self._scaler.update()

    def _share_statistics(self) -> None:
        """Average the batch-norm statistics that each member gathered from its own share."""
        if self._team.size > 1:
            updating = [module for module in self._network.modules() if module.training]
            running = [
                buffer
                for module in updating
                for name, buffer in module.named_buffers(recurse=False)
                if name.startswith("running_")
            ]
            self._team.add_up(buffer.div_(self._team.size) for buffer in running)


def batch_bounds(count: int, size: int, smallest: int) -> list[tuple[int, int]]:
    """Batch normalisation needs two photos, so too small a remainder joins the batch before."""
    starts = list(range(0, max(1, count - smallest + 1), max(size, smallest)))
    return list(zip(starts, [*starts[1:], count], strict=True))

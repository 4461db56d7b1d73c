"""The fit loop: one for every depth, for trials and ensemble members, on CPU and CUDA."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...spaces.choices import OPTIMIZERS, SCHEDULES
from ..devices import upload
from ..metrics import calibrated, fit_temperature, objective, scores
from ..models.network import Network
from .evaluation import Diverged, logits_of
from .feeds import Feed
from .optimizers import parameter_groups
from .shortcuts import Shortcuts
from .team import SOLO, Team

# Guessing costs a few units of loss. No run recovers usefully from thousands.
DIVERGED_LOSS = 1e4
# Batch normalisation needs two photos.
SMALLEST_BATCH = 2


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
    val_objective: float
    seconds: float


@dataclass(frozen=True)
class _Draw:
    """Examples in the order in which they are trained on."""

    samples: np.ndarray
    views: np.ndarray
    labels: Tensor
    weights: Tensor

    def __getitem__(self, part: slice) -> "_Draw":
        return _Draw(self.samples[part], self.views[part], self.labels[part], self.weights[part])


class Fit:
    """Iterating trains epoch by epoch. At the end the network holds its best epoch's weights.

    Training stops at `epochs`, after `patience` epochs without a better calibrated validation
    `metric`, or in time to predict `held_out` samples before `deadline`. With no metric, the
    validation split decides nothing, and the last epoch is kept.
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
        metric: str | None = "log_loss",
    ) -> None:
        self._metric = metric
        self._network, self._feed, self._train, self._val = network, feed, train, val
        self._seed, self._deadline, self._held_out, self._team = seed, deadline, held_out, team
        self._settings = network.settings
        self._device = network.backbone.device
        self._optimizer = OPTIMIZERS.load(self._settings.optimizer)(parameter_groups(network))
        self._parameters = [p for group in self._optimizer.param_groups for p in group["params"]]
        self._scaler = torch.amp.GradScaler(
            self._device.type, enabled=network.backbone.trunk.precision == "fp16"
        )
        self._shortcuts = Shortcuts(
            network, lambda: feed.batch(train.samples[:1], np.zeros(1, int))
        )
        self._best_weights: Mapping[str, Tensor] = {}
        self._predicting_seconds: float | None = None  # per photo
        self.micro_batch = self._settings.batch_size + SMALLEST_BATCH * team.size
        self.history: list[Epoch] = []
        self.out_of_time = False
        self.best_epoch = 0
        self.val_logits = np.empty(0)

    def __iter__(self) -> Iterator[Epoch]:
        most = self._settings.epochs
        while not self.out_of_time and len(self.history) < min(
            most, self.best_epoch + self._settings.patience
        ):
            self.history.append(self._run_epoch(len(self.history) + 1))
            yield self.history[-1]
        self._network.restore(self._best_weights)

    def checkpoint(self) -> dict[str, Tensor]:
        """All that `resume` needs to go on as if nothing had happened."""
        moments = self._optimizer.state_dict()["state"]
        return {
            **{f"now/{name}": tensor for name, tensor in self._network.snapshot().items()},
            **{f"best/{name}": tensor for name, tensor in self._best_weights.items()},
            **{
                f"optimizer/{index}/{name}": tensor.contiguous()
                for index, state in moments.items()
                for name, tensor in state.items()
                if tensor is not None
            },
            "history": torch.tensor([astuple(e) for e in self.history], dtype=torch.float64),
            "best_epoch": torch.tensor(self.best_epoch),
            "val_logits": torch.from_numpy(self.val_logits),
        }

    def resume(self, checkpoint: Mapping[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {
                k.removeprefix(prefix): v for k, v in checkpoint.items() if k.startswith(prefix)
            }

        self._network.restore(under("now/"))
        self._best_weights = under("best/")
        state = self._optimizer.state_dict()
        for index, parameter in enumerate(self._parameters):
            # A fused optimizer needs each moment laid out in memory as its parameter is.
            if moments := under(f"optimizer/{index}/"):
                state["state"][index] = {
                    name: torch.empty_like(parameter).copy_(moment) if moment.ndim else moment
                    for name, moment in moments.items()
                }
        self._optimizer.load_state_dict(state)
        self.history = [Epoch(int(row[0]), *row[1:]) for row in checkpoint["history"].tolist()]
        self.best_epoch = int(checkpoint["best_epoch"])
        self.val_logits = checkpoint["val_logits"].numpy()

    def _run_epoch(self, number: int) -> Epoch:
        start = time.time()
        loss, accuracy = self._train_epoch(number)
        if not loss < DIVERGED_LOSS:
            raise Diverged(f"diverged: the training loss was {loss:.3g} in epoch {number}")
        trained = time.time()
        logits = logits_of(self._network, self._feed, self._val.samples)
        self._predicting_seconds = (time.time() - trained) / len(logits)
        val = scores(
            calibrated(logits, fit_temperature(logits, self._val.labels)), self._val.labels
        )
        found = objective(val, self._metric or "log_loss")
        best = self.history[self.best_epoch - 1].val_objective if self.history else math.inf
        if self._metric is None or self._team.any(found < best):
            self._best_weights = self._network.snapshot()
            self.best_epoch, self.val_logits = number, logits
        return Epoch(
            number, loss, accuracy, val["log_loss"], val["accuracy"], found, time.time() - start
        )

    def _draw(self, epoch: int) -> _Draw:
        """An epoch's randomness follows from its number alone, so that a resumed fit repeats it."""
        settings, labels = self._settings, self._train.labels
        rng = np.random.default_rng([self._seed, epoch])
        torch.manual_seed(int(rng.integers(2**62)) + self._team.rank)
        rarity = 1 / np.bincount(labels)[labels]
        weights = np.ones(len(labels)) if self._train.weights is None else self._train.weights
        if settings.class_balance == "weights":
            weights = weights * rarity
        if settings.class_balance == "resample":
            order = rng.choice(len(labels), len(labels), p=rarity / rarity.sum())
        else:
            order = rng.permutation(len(labels))
        # Each example goes through its cached views in turn, from a start of its own.
        views = (order + epoch) % settings.cached_views
        if settings.depth == "full":
            views = np.full(len(order), epoch)
        scaled = (weights[order] / weights[order].mean()).astype(np.float32)
        on_device = (
            upload(torch.from_numpy(each), self._device) for each in (labels[order], scaled)
        )
        return _Draw(self._train.samples[order], views, *on_device)

    def _train_epoch(self, epoch: int) -> tuple[float, float]:
        """Nothing here waits for the device until the totals are read at the end."""
        settings, team = self._settings, self._team
        draw, count = self._draw(epoch), len(self._train.labels)
        schedule = SCHEDULES.load(settings.schedule)
        totals = torch.zeros(2, device=self._device)
        end, paces = 0, list[float]()
        self._network.train()
        for start, end in batch_bounds(count, settings.batch_size, SMALLEST_BATCH * team.size):
            started = time.time()
            totals += self._backward(draw[start + team.rank : end : team.size], end - start)
            self._step(schedule(epoch - 1 + (start + end) / 2 / count, settings))
            # Until it is measured, predicting is taken to cost half as much as training does
            # once the first, slow steps are over.
            paces = [*paces[-3:], (time.time() - started) / (end - start)]
            predicting = self._predicting_seconds or min(paces) / 2 * (len(paces) > 2)
            self.out_of_time = team.any(time.time() + predicting * self._held_out > self._deadline)
            if self.out_of_time:
                break
        team.add_up([totals])
        self._share_statistics()
        loss_sum, hits = totals.tolist()
        return loss_sum / end, hits / end

    def _backward(self, mine: _Draw, batch_size: int) -> Tensor:
        """This worker's part of a batch's gradient, in smaller pieces if memory runs out."""
        while True:
            self._optimizer.zero_grad()
            pieces = batch_bounds(len(mine.samples), self.micro_batch, SMALLEST_BATCH)
            try:
                return torch.stack([self._piece(mine[a:b], batch_size) for a, b in pieces]).sum(0)
            except torch.OutOfMemoryError:
                if self.micro_batch <= SMALLEST_BATCH:
                    raise
                self.micro_batch = max(
                    SMALLEST_BATCH, min(self.micro_batch, len(mine.samples)) // 2
                )

    def _piece(self, piece: _Draw, batch_size: int) -> Tensor:
        """Adds to the gradients, and gives the piece's summed loss and its hits."""
        with self._shortcuts.taken():
            logits = self._network(self._feed.batch(piece.samples, piece.views))
        smoothing = self._settings.label_smoothing
        losses = F.cross_entropy(logits, piece.labels, reduction="none", label_smoothing=smoothing)
        loss = (losses * piece.weights).sum()
        self._scaler.scale(loss / batch_size).backward()
        return torch.stack([loss.detach(), (logits.argmax(dim=1) == piece.labels).sum()])

    def _step(self, rate: float) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak_lr"] * rate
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
    """A remainder of fewer than `smallest` photos joins the batch before it."""
    starts = list(range(0, max(1, count - smallest + 1), max(size, smallest)))
    return list(zip(starts, [*starts[1:], count], strict=True))

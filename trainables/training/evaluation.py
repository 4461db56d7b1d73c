"""Run a network over unaugmented samples."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..devices import in_batches
from ..models.network import Batch, Network
from ..models.profiling import inference_batch_size
from .feeds import Feed, LiveFeed


class Diverged(Exception):
    pass


@torch.no_grad()
def _outputs(
    network: Network, of: Callable[[Batch], Tensor], feed: Feed, samples: np.ndarray
) -> Tensor:
    network.eval()
    runs_backbone = network.tuned is not None or isinstance(feed, LiveFeed)
    size = inference_batch_size(network.backbone.device) if runs_backbone else 256
    return torch.cat(in_batches(lambda some: of(feed.batch(some, 0 * some)), samples, size))


def logits_of(network: Network, feed: Feed, samples: np.ndarray) -> np.ndarray:
    logits = _outputs(network, network, feed, samples)
    if not logits.isfinite().all():
        raise Diverged("diverged: the model's outputs are not finite")
    return logits.cpu().numpy()


def standardize(network: Network, feed: Feed, samples: np.ndarray) -> None:
    """Set the head's input scale from some of the training samples."""
    some = np.unique(samples)[: 2048 if network.tuned is None else 128]
    network.head.standardize(_outputs(network, network.vectors, feed, some))

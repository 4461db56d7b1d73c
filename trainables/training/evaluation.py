"""Run a network over unaugmented samples, to score it or to start its head."""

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


def start_head(network: Network, feed: Feed, samples: np.ndarray, labels: np.ndarray) -> None:
    """Fit a new head's input scale, and its classifier too if the backbone is to train."""
    settings = network.settings
    # Batch normalisation would change the classifier's input as soon as training began.
    probes = network.tuned is not None and not settings.batch_norm
    if not (probes or settings.standardize):
        return
    some = np.unique(samples, return_index=True)[1][: 2048 if network.tuned is None else 192]
    vectors = _outputs(network, network.vectors, feed, samples[some])
    if settings.standardize:
        network.head.standardize(vectors)
    if probes:
        network.head.probe(vectors, torch.from_numpy(labels[some]).long().to(vectors.device))

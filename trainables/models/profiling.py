"""Measure a backbone, so that a sweep is planned from this machine's real speed."""

import time
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from ...spaces.choices import POOLINGS
from . import taps
from .backbone import Backbone
from .features import blank_features
from .trunk import Cost, Profile


def inference_batch_size(device: torch.device) -> int:
    """Small batches keep a CPU's activations in its caches."""
    return 128 if device.type == "cuda" else 8


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    """The best of up to three runs; work that is slow anyway is not repeated."""
    timings: list[float] = []
    while len(timings) < 3 and sum(timings) < 0.2:
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        timings.append(time.perf_counter() - start)
    return min(timings)


def megabytes(tensors: Iterable[Tensor]) -> float:
    return sum(tensor.nbytes for tensor in tensors) / 1e6


@torch.no_grad()
def profile(backbone: Backbone) -> Profile:
    device = backbone.device

    def halves(count: int) -> tuple[float, float]:
        features = blank_features(backbone, count)
        features[taps.MAP]  # the first pass at a shape pays for choosing kernels
        return (
            seconds_of(lambda: backbone.lower(features[taps.INPUT]), device) / count,
            seconds_of(lambda: backbone.native_pool(backbone.upper(features[taps.CUT])), device)
            / count,
        )

    alone = halves(1)
    # A CPU that needs this long for one photo gains next to nothing from a batch.
    is_saturated = device.type == "cpu" and sum(alone) > 0.04
    batched = alone if is_saturated else halves(inference_batch_size(device))
    lower_mb = megabytes(backbone.lower_tensors())
    upper_mb = megabytes(backbone.model.state_dict().values()) - lower_mb
    blank = blank_features(backbone)
    names = [taps.CUT, taps.CUT_MEAN, taps.MAP, *map(taps.pooled, POOLINGS)]
    return Profile(
        image_size=backbone.trunk.image_size,
        can_cut=backbone.can_cut,
        lower_seconds=batched[0],
        upper_seconds=batched[1],
        lower=Cost(latency_ms=1e3 * alone[0], size_mb=lower_mb),
        upper=Cost(latency_ms=1e3 * alone[1], size_mb=upper_mb),
        tap_bytes={tap: blank[tap].nbytes for tap in names},
    )

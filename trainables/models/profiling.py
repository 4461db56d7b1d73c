"""Measure a backbone, so that a sweep is planned from this machine's real speed."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil
import torch
from torch import Tensor

from ...spaces.choices import POOLINGS
from ..devices import default_device
from . import taps
from .backbone import Backbone
from .features import blank_features
from .trunk import Cost, Profile, Trunk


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


def load_and_profile(trunk: Trunk, weights: Path, threads: int, on_gpu: bool) -> Profile:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        return profile(Backbone(trunk, weights, default_device(on_gpu)), for_training=on_gpu)
    finally:
        torch.set_num_threads(before)
        torch.cuda.empty_cache()


@torch.enable_grad()
def _kept_bytes(backbone: Backbone) -> tuple[float, float]:
    """The activations that each half saves for one photo's backward pass."""
    copy, sizes = backbone.trainable_copy(whole=True), {}
    weights = {tensor.shape for tensor in copy.parameters()}

    def note(tensor: Tensor) -> Tensor:
        if tensor.shape not in weights and tensor.shape[::-1] not in weights:
            sizes[tensor.data_ptr()] = tensor.nbytes
        return tensor

    features, totals = blank_features(copy), []
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        for tap in (taps.CUT, taps.MAP):
            features[tap]
            totals.append(sum(sizes.values()))
    return totals[0], totals[1] - totals[0]


@torch.no_grad()
def profile(backbone: Backbone, for_training: bool = False) -> Profile:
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
    batched = alone if is_saturated else halves(min(32, inference_batch_size(device)))
    lower_mb = megabytes(backbone.lower_tensors())
    upper_mb = megabytes(backbone.model.state_dict().values()) - lower_mb
    blank = blank_features(backbone)
    names = [taps.CUT, taps.CUT_MEAN, taps.MAP, *map(taps.pooled, POOLINGS)]
    kept = _kept_bytes(backbone) if for_training else (0, 0)
    return Profile(
        image_size=backbone.trunk.image_size,
        can_cut=backbone.can_cut,
        lower_seconds=batched[0],
        upper_seconds=batched[1],
        lower=Cost(latency_ms=1e3 * alone[0], size_mb=lower_mb),
        upper=Cost(latency_ms=1e3 * alone[1], size_mb=upper_mb),
        lower_kept_bytes=kept[0],
        upper_kept_bytes=kept[1],
        host_bytes=psutil.Process().memory_info().rss,
        tap_bytes={tap: blank[tap].nbytes for tap in names},
    )

"""Measure a backbone, so that a sweep is planned from this machine's real speed."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil
import torch
from torch import Tensor

from ...spaces.choices import POOLINGS
from ...spaces.settings import DEPTHS, Depth
from ..devices import default_device, device_name
from ..fingerprints import fingerprint
from . import taps
from .backbone import Backbone
from .features import Features, blank_features
from .network import Network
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


def _cost(seconds: float, tensors: Iterable[Tensor], device: torch.device) -> Cost:
    tensors = list(tensors)
    return Cost(
        latency_ms=1e3 * seconds,
        size_mb=sum(tensor.nbytes for tensor in tensors) / 1e6,
        parameters=sum(t.numel() for t in tensors if isinstance(t, torch.nn.Parameter)),
        device=device_name(device),
    )


def frozen_costs(trunk: Trunk, measured: Profile, depth: Depth) -> dict[str, Cost]:
    """The halves that do not train go under the trunk's name, since other models share them."""
    halves = [("lower", measured.lower), ("upper", measured.upper)][: 2 - DEPTHS.index(depth)]
    return {f"{fingerprint(trunk.content)}/{name}": cost for name, cost in halves}


@torch.no_grad()
def own_cost(network: Network, blank: Features, measured: Profile) -> Cost:
    """Of the part of a model that trains. Its backbone's halves take as long as frozen ones."""
    settings, device = network.settings, blank.backbone.device
    has_stages = settings.attention_at == "stages"
    start = blank.select(network.taps if has_stages else network.head_taps)
    seconds = seconds_of(lambda: network.eval()(start), device)
    halves = [measured.upper, measured.lower][: 0 if has_stages else DEPTHS.index(settings.depth)]
    seconds += sum(half.latency_ms for half in halves) / 1e3
    return _cost(seconds, network.own_tensors().values(), device)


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
            seconds_of(lambda: backbone.lower_stages(features[taps.INPUT]), device) / count,
            seconds_of(lambda: backbone.native_pool(backbone.upper(features[taps.CUT])), device)
            / count,
        )

    alone = halves(1)
    # A slow network gets a small batch, which already spreads most of the cost of its weights.
    is_slow = device.type == "cpu" and sum(alone) > 0.04
    batched = halves(3 if is_slow else min(32, inference_batch_size(device)))
    lower = {id(tensor): tensor for tensor in backbone.lower_tensors()}
    upper = [t for t in backbone.model.state_dict(keep_vars=True).values() if id(t) not in lower]
    blank = blank_features(backbone)
    names = [taps.CUT, *taps.EARLY.values(), taps.MAP, *map(taps.pooled, POOLINGS)]
    kept = _kept_bytes(backbone) if for_training else (0, 0)
    return Profile(
        image_size=backbone.trunk.image_size,
        can_cut=backbone.can_cut,
        lower_seconds=batched[0],
        upper_seconds=batched[1],
        lower=_cost(alone[0], lower.values(), device),
        upper=_cost(alone[1], upper, device),
        lower_kept_bytes=kept[0],
        upper_kept_bytes=kept[1],
        host_bytes=psutil.Process().memory_info().rss,
        tap_bytes={tap: blank[tap].nbytes for tap in names},
    )

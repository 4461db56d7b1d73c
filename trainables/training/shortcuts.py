"""Quicker ways to the same gradients for a backbone's convolutions, used only while it trains."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

from ..models import taps
from ..models.features import Features
from ..models.network import Batch, Network
from ..models.pairing import find_pairs, has_batch_norms

# Of a folded feature map, against the plain one. Half precision rounds by a few hundredths.
_TOLERANCE = {"fp32": 1e-3, "fp16": 0.02, "bf16": 0.1}


class Shortcuts:
    """Folds frozen batch norms into their convolutions, and gives depthwise ones `_Depthwise`."""

    def __init__(self, network: Network, example: Callable[[], Batch]) -> None:
        self._forwards: dict[nn.Module, Callable[[Tensor], Tensor]] = {}
        if (backbone := network.tuned) is None:
            return
        model, settings = backbone.model, network.settings
        plain = {m: partial(_convolve, m, None) for m in model.modules() if _is_slow(m)}
        self._forwards |= plain
        # Attention may be hooked between a convolution and its norm.
        is_frozen = not settings.update_batch_norm and settings.attention_at != "stages"
        if not (is_frozen and has_batch_norms(model)):
            return
        batch = example()

        @torch.no_grad()
        def run() -> Tensor:
            return Features(backbone, batch)[taps.MAP].float()

        pairs, expected = find_pairs(model, run)
        for convolution, norm in (map(model.get_submodule, pair) for pair in pairs.items()):
            if type(convolution) is nn.Conv2d and norm.affine:
                self._forwards[convolution] = partial(_convolve, convolution, norm)
                self._forwards[norm] = getattr(norm, "act", nn.Identity())
        with self.taken():
            error = (run() - expected).norm()
        if not error <= _TOLERANCE[backbone.trunk.precision] * expected.norm():
            self._forwards = dict(plain)

    @contextmanager
    def taken(self) -> Iterator[None]:
        for module, forward in self._forwards.items():
            vars(module)["forward"] = forward
        try:
            yield
        finally:
            for module in self._forwards:
                del vars(module)["forward"]


def _is_slow(layer: Any) -> bool:
    """On a CPU, oneDNN has no quick backward pass for these."""
    return (
        type(layer) is nn.Conv2d
        and layer.weight.is_cpu
        and 1 < layer.groups == layer.in_channels == layer.out_channels
        and (max(layer.kernel_size) > 3 or max(layer.stride) > 1)
        and (layer.dilation, layer.padding_mode) == ((1, 1), "zeros")
        and not isinstance(layer.padding, str)
    )


def _convolve(layer: Any, norm: Any, x: Tensor) -> Tensor:
    weight, bias = layer.weight, layer.bias
    if norm is not None:
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight = weight * scale[:, None, None, None]
        bias = norm.bias + scale * ((0 if bias is None else bias) - norm.running_mean)
    if not _is_slow(layer):
        return layer._conv_forward(x, weight, bias)
    return _Depthwise.apply(x, weight, bias, layer.stride, layer.padding)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any
    ) -> Tensor:
        out = F.conv2d(x, weight, bias, stride, padding, groups=len(weight))
        ctx.save_for_backward(x.to(out.dtype), weight)
        ctx.stride, ctx.padding = stride, padding
        return out

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), stride, padding = ctx.saved_tensors, ctx.stride, ctx.padding
        count, channels, (height, width) = len(x), len(weight), weight.shape[2:]
        of_x = None
        if ctx.needs_input_grad[0]:
            # With a stride, only the kernel for float32 is quick.
            dtype = torch.float32 if max(stride) > 1 else slope.dtype
            like = torch.empty_like(x, dtype=dtype)
            layout = (None, stride, padding, (1, 1), False, (0, 0), channels, (True, False, False))
            of_x = torch.ops.aten.convolution_backward(
                slope.to(dtype), like, weight.to(dtype), *layout
            )[0]
        if max(height, width) <= 3:
            of_weight = conv2d_weight(x, weight.shape, slope, stride, padding, groups=channels)
        else:
            # Each photo's share is a forward convolution of its input with its slope.
            joined = x.reshape(1, -1, *x.shape[2:]).contiguous(memory_format=torch.channels_last)
            kernels = slope.reshape(-1, 1, *slope.shape[2:])
            shares = F.conv2d(joined, kernels, None, 1, padding, stride, count * channels)
            of_weight = shares[0, :, :height, :width].reshape(count, *weight.shape).float().sum(0)
        of_bias = slope.sum((0, 2, 3), dtype=torch.float32) if ctx.needs_input_grad[2] else None
        return of_x, of_weight, of_bias, None, None

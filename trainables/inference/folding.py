"""Fold batch norms into the convolutions before them, which saves a pass over every map."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch
from timm.layers import BatchNormAct2d, Conv2dSame
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from ..models import taps
from ..models.backbone import Backbone
from ..models.features import Features
from .predictor import Predictor

# Exact types: a subclass may do anything with its weights.
_CONVOLUTIONS, _NORMS = (nn.Conv2d, Conv2dSame), (nn.BatchNorm2d, BatchNormAct2d)


@torch.no_grad()
def fold_batch_norms(predictor: Predictor) -> None:
    """Only in float32. In half precision the result would round differently from the stored one."""
    noise = torch.Generator().manual_seed(0)
    pixels = {
        square: torch.randint(256, blank.shape, generator=noise, dtype=torch.uint8).numpy()
        for square, blank in predictor.blank(1).items()
    }
    done: set[Backbone] = set()
    for place, features in predictor.with_features(predictor.upload(pixels)):
        network = predictor.networks[place]
        if features.backbone.trunk.precision != "fp32":
            continue
        if network.settings.depth != "full" and features.backbone not in done:
            done.add(features.backbone)
            _fold(features.backbone, features.select((taps.INPUT,)))
        # Attention is hooked onto the stages, and would be lost with a module that is replaced.
        if network.tuned and network.settings.attention_at != "stages":
            _fold(network.tuned, features.select(network.taps))


def _fold(backbone: Backbone, batch: dict[str, Tensor]) -> None:
    """A convolution's output may also go elsewhere, so the result is checked, or undone."""
    model = backbone.model
    if not any(type(module) in _NORMS for module in model.modules()):
        return

    def run() -> Tensor:
        return Features(backbone, batch)[taps.MAP]

    pairs, expected = _pairs(model, run)
    originals = {name: model.get_submodule(name) for pair in pairs for name in pair}
    for convolution, norm in pairs:
        fused = fuse_conv_bn_eval(originals[convolution], originals[norm])
        model.set_submodule(convolution, fused.to(memory_format=torch.channels_last))
        model.set_submodule(norm, getattr(originals[norm], "act", nn.Identity()))
    if not (run() - expected).abs().max() <= 1e-4 * expected.abs().max():
        for name, module in originals.items():
            model.set_submodule(name, module)


def _pairs(model: nn.Module, run: Callable[[], Tensor]) -> tuple[list[tuple[str, str]], Tensor]:
    """The names of each convolution and of the norm that reads its output, and `run`'s result."""
    pairs: list[tuple[str, str]] = []
    last: tuple[str, Tensor | None] = ("", None)

    def note(name: str, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal last
        if type(module) in _CONVOLUTIONS:
            last = name, output
        elif inputs[0] is last[1] and module.running_mean is not None:
            pairs.append((last[0], name))

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if type(module) in (*_CONVOLUTIONS, *_NORMS):
                hooks.enter_context(module.register_forward_hook(partial(note, name)))
        return pairs, run()

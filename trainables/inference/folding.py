"""Fold batch norms into the convolutions before them, which saves a pass over every map."""

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from ..models import taps
from ..models.backbone import Backbone
from ..models.features import Features
from ..models.pairing import find_pairs, has_batch_norms
from .predictor import Predictor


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
    model = backbone.model
    if not has_batch_norms(model):
        return

    def run() -> Tensor:
        return Features(backbone, batch)[taps.MAP]

    pairs, expected = find_pairs(model, run)
    originals = {name: model.get_submodule(name) for pair in pairs.items() for name in pair}
    for convolution, norm in pairs.items():
        fused = fuse_conv_bn_eval(originals[convolution], originals[norm])
        model.set_submodule(convolution, fused.to(memory_format=torch.channels_last))
        model.set_submodule(norm, getattr(originals[norm], "act", nn.Identity()))
    if not (run() - expected).abs().max() <= 1e-4 * expected.abs().max():
        for name, module in originals.items():
            model.set_submodule(name, module)

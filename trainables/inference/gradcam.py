"""Grad-CAM (Selvaraju et al., 2017): where in a photo a model found the class that it predicts."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import logsumexp
from torch import Tensor, nn

from ..models.backbone import Backbone
from .predictor import Ensemble, Pixels, Predictor, Single, Square, probabilities


def grad_cam(predictor: Predictor, pixels: Pixels) -> tuple[np.ndarray, dict[Square, np.ndarray]]:
    """The probabilities, and `[batch, side, side]` heat over each square that the model reads.

    An ensemble's heat is that of its networks, each scaled from 0 to 1 and weighted by its say.
    """
    backbones = {network.backbone for network in predictor.networks}
    with torch.enable_grad(), ExitStack() as stack:
        layers = {backbone: stack.enter_context(_watching(backbone)) for backbone in backbones}
        outputs = predictor.outputs(predictor.upload(pixels))
        arrays = [logits.detach().cpu().numpy() for logits in outputs]
        predicted = probabilities(predictor.rule, arrays)
        chosen = predicted.argmax(axis=1)
        heat = {each: np.zeros(pixels[each].shape[:3], np.float32) for each in predictor.squares}
        says = _says(predictor.rule, arrays, chosen)
        for network, logits, say in zip(predictor.networks, outputs, says, strict=True):
            # What all classes have in common is evidence for none of them.
            score = (logits[np.arange(len(chosen)), chosen] - logits.mean(dim=1)).sum()
            square = Square.of(network.backbone.trunk)
            own = _heat(network.backbone, layers[network.backbone], score, square.side)
            heat[square] += say[:, None, None] * own
    return predicted, heat


@contextmanager
def _watching(backbone: Backbone) -> Iterator[list[Tensor]]:
    """Collects the last map and, of a model with a class token, what its last attention reads.

    A class token has gathered its evidence by then: no gradient would reach the last map's patches.
    """
    layers: list[Tensor] = []
    upper = backbone.upper

    def watch(values: Tensor) -> Tensor:
        layers.append(values if values.requires_grad else values.detach().requires_grad_())
        return layers[-1].clone()  # the next layer may work in place

    def before(module: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return (watch(inputs[0]), *inputs[1:]) if inputs else inputs

    with ExitStack() as undo:
        attentions = [m for name, m in backbone.model.named_modules() if name.endswith(".attn")]
        if attentions and getattr(backbone.model, "num_prefix_tokens", None):
            undo.enter_context(attentions[-1].register_forward_pre_hook(before))
        vars(backbone)["upper"] = lambda x: watch(upper(x))
        undo.callback(vars(backbone).pop, "upper")
        yield layers


def _heat(backbone: Backbone, layers: Sequence[Tensor], score: Tensor, side: int) -> np.ndarray:
    layers = [layer for layer in layers if layer.shape == layers[-1].shape]
    gradients = torch.autograd.grad(score, layers, retain_graph=True, materialize_grads=True)
    evidence = [
        backbone.to_grid(gradient).mean(dim=(2, 3), keepdim=True) * backbone.to_grid(layer.detach())
        for gradient, layer in zip(gradients, layers, strict=True)
    ]
    heat = torch.cat(evidence, dim=1).sum(dim=1, keepdim=True)
    # Where the bias carries the class, nothing is above zero. What comes nearest is then shown.
    heat = torch.where(heat.amax(dim=(2, 3), keepdim=True) > 0, heat.relu(), heat)
    heat = heat - heat.amin(dim=(2, 3), keepdim=True)
    heat = heat / heat.amax(dim=(2, 3), keepdim=True).clamp(min=1e-30)
    return F.interpolate(heat, (side, side), mode="bilinear")[:, 0].cpu().numpy()


def _says(rule: Single | Ensemble, outputs: Sequence[np.ndarray], chosen: np.ndarray) -> np.ndarray:
    """`[networks, batch]`: how far each network alone raises the odds of the chosen class.

    Votes and trees have no gradient, so this is measured: the others are made to lean just
    slightly against that class. Where no network can move the result alone, all count the same.
    """
    count, (photos, classes) = len(outputs), outputs[0].shape
    is_chosen = np.tile(np.arange(classes) == chosen[:, None], (count + 1, 1))
    trials = []
    for place, logits in enumerate(outputs):
        trials.append(np.float32(-0.01) * is_chosen)
        trials[-1][place * photos : (place + 1) * photos] = logits
    joint = rule.logits(trials)
    odds = (joint[is_chosen] - logsumexp(joint, axis=1, b=~is_chosen)).reshape(count + 1, photos)
    says = (odds[:-1] - odds[-1]).clip(min=0)
    says[:, ~says.any(axis=0)] = 1
    return says / says.sum(axis=0)

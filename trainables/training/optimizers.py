"""The optimizers, fused where torch has a fused kernel, and each parameter's rate and decay."""

from typing import Any

from timm.models import group_parameters
from torch import nn, optim

from ..models.network import Network

Groups = list[dict[str, Any]]


def adamw(groups: Groups) -> optim.Optimizer:
    return optim.AdamW(groups, fused=True)


def adam(groups: Groups) -> optim.Optimizer:
    return optim.Adam(groups, fused=True)


def rmsprop(groups: Groups) -> optim.Optimizer:
    return optim.RMSprop(groups, alpha=0.9, foreach=True)


def adagrad(groups: Groups) -> optim.Optimizer:
    # Older releases of torch fuse Adagrad on the CPU alone.
    on_cpu = groups[0]["params"][0].is_cpu
    return optim.Adagrad(groups, fused=on_cpu, foreach=not on_cpu)


def momentum(groups: Groups) -> optim.Optimizer:
    # The fused kernel would keep unset momentum if fp16's loss scaler skipped its first step.
    return optim.SGD(groups, momentum=0.9, foreach=True)


def sgd(groups: Groups) -> optim.Optimizer:
    return optim.SGD(groups, fused=True)


def parameter_groups(network: Network) -> Groups:
    """The rate falls by `layer_decay` per stage below the head. Biases and norms do not decay."""
    settings = network.settings
    levels: list[tuple[int, nn.Parameter]] = [(0, p) for p in network.head.parameters()]
    if network.tuned:
        model = network.tuned.model
        stage_of = _stages(model)
        top = max(stage_of.values())
        levels += [
            (1 + top - stage_of[name], parameter)
            for name, parameter in model.named_parameters()
            if parameter.requires_grad
        ]
    grouped: dict[tuple[float, float], list[nn.Parameter]] = {}
    for level, parameter in levels:
        rate = settings.lr * settings.layer_decay**level
        decay = settings.weight_decay if parameter.ndim > 1 else 0.0
        grouped.setdefault((rate, decay), []).append(parameter)
    return [
        {"params": parameters, "lr": rate, "peak_lr": rate, "weight_decay": decay}
        for (rate, decay), parameters in grouped.items()
    ]


def _stages(model: Any) -> dict[str, int]:
    if not hasattr(model, "group_matcher"):
        return {name: 0 for name, _ in model.named_parameters()}
    return group_parameters(model, model.group_matcher(coarse=True), reverse=True)

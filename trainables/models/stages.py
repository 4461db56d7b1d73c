"""Attention after each of a backbone's stages."""

from typing import Any

import torch
from torch import Tensor, nn

from ...spaces.choices import ACTIVATIONS, ATTENTIONS
from ...spaces.errors import InputError
from ...spaces.settings import Settings
from .backbone import Backbone


class StageAttention(nn.Module):
    """Blended in by a learnt share that starts at 0, or it would upset the pretrained stages."""

    def __init__(self, settings: Settings, channels: int) -> None:
        super().__init__()
        activation = ACTIVATIONS.load(settings.activation)
        self.inner = ATTENTIONS.load(settings.attention)(channels, settings.reduction, activation)
        self.share = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.share * (self.inner(x) - x)


def attend_to_stages(backbone: Backbone, settings: Settings, example: Tensor) -> nn.ModuleList:
    """Hook a module onto each stage that timm lists but the last, which has the head's own."""
    listed = list(getattr(backbone.model, "feature_info", []))[:-1]
    with torch.no_grad():
        is_spatial = backbone.model.forward_features(example).ndim == 4
    if not (listed and is_spatial):
        raise InputError(f"attention_at: {settings.backbone} has no stages of feature maps")
    modules = nn.ModuleList(StageAttention(settings, stage["num_chs"]) for stage in listed)
    for stage, module in zip(listed, modules, strict=True):

        def attend(_: nn.Module, inputs: Any, raw: Tensor, module: nn.Module = module) -> Tensor:
            return backbone.from_grid(module(backbone.to_grid(raw)), like=raw).to(raw.dtype)

        backbone.model.get_submodule(stage["module"]).register_forward_hook(attend)
    return modules

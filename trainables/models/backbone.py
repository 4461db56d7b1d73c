"""A timm model behind one interface: two halves, a feature map and its own pooling."""

import math
from collections import deque
from copy import deepcopy
from functools import reduce
from itertools import accumulate
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from ...spaces.choices import BACKBONES
from ...spaces.errors import InputError
from ..devices import DTYPES, autocast
from .cuts import CUTS, Halves, Step
from .trunk import Trunk


class PluggedModel(nn.Module):
    """A plug-in's module, which turns images into a feature map, behind timm's interface."""

    def __init__(self, body: nn.Module, weights: Path | None) -> None:
        super().__init__()
        self.body = body
        self.pretrained_cfg = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}
        self.pretrained_cfg |= getattr(body, "pretrained_cfg", {})
        if weights:
            stored = timm.models.load_state_dict(str(weights))
            body.load_state_dict({key.removeprefix("body."): t for key, t in stored.items()})

    def forward_features(self, x: Tensor) -> Tensor:
        return self.body(x)

    def forward_head(self, x: Tensor, pre_logits: bool) -> Tensor:
        return x.mean(dim=(2, 3))


def create_model(name: str, weights: Path | None, image_size: int | None = None) -> Any:
    """The model without its classifier. timm fits position embeddings to the size as it loads."""
    if name in BACKBONES:
        return PluggedModel(BACKBONES.load(name)(), weights).eval()
    config = timm.models.get_pretrained_cfg(name)
    is_fixed = image_size and config and config.fixed_input_size
    sized: dict[str, Any] = {"img_size": image_size} if is_fixed else {}
    source = {"file": str(weights), "custom_load": False} if weights else None
    return timm.create_model(
        name, pretrained=bool(weights), pretrained_cfg_overlay=source, num_classes=0, **sized
    ).eval()


def _take(x: Tensor, step: Step) -> Tensor:
    return step(x)


def _run(steps: list[Step], x: Tensor) -> Tensor:
    return reduce(_take, steps, x)


class Backbone(nn.Module):
    """Frozen and in eval mode, until `trainable_copy` says otherwise.

    A model that cannot be cut has an empty lower half. Raw features keep the model's own layout;
    `to_grid` turns them into `[batch, channels, height, width]`.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, trunk: Trunk, weights: Path | None, device: torch.device) -> None:
        super().__init__()
        self.trunk = trunk
        self.device = device
        self.model = create_model(trunk.backbone, weights, trunk.image_size)
        for name, key in (("mean", "mean"), ("deviation", "std")):
            values = torch.tensor(self.model.pretrained_cfg[key]).view(1, 3, 1, 1)
            self.register_buffer(name, values, persistent=False)
        self.requires_grad_(False).eval()
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._prefix_tokens = getattr(self.model, "num_prefix_tokens", 0)
        self.can_cut = type(self.model).__name__ in CUTS
        self._check()

    def _halves(self) -> Halves:
        if not self.can_cut:
            return [], [self.model.forward_features]
        return CUTS[type(self.model).__name__](self.model)

    def _check(self) -> None:
        """Run the model once, learn its layout, and keep the cut only if it changes nothing."""
        side = self.trunk.image_size
        x = torch.rand(1, 3, side, side, generator=torch.Generator().manual_seed(0)).to(self.device)
        try:
            whole = self.model.forward_features(x)
            if not isinstance(whole, Tensor):
                raise ValueError("it has no single feature map")
            self.model.forward_head(whole, pre_logits=True)
            channels = getattr(self.model, "num_features", None)
            self._channels_last = (
                whole.ndim == 4
                and (
                    getattr(self.model, "output_fmt", None) == "NHWC" or whole.shape[1] != channels
                )
                and whole.shape[-1] == channels
            )
        except (RuntimeError, AssertionError, ValueError) as error:
            name = self.trunk.backbone
            raise InputError(f"backbone: {name} cannot run at {side} px: {error}") from None
        if self.can_cut:
            try:
                lower, upper = self._halves()
                self.can_cut = torch.allclose(_run(upper, _run(lower, x)), whole, 1e-3, 1e-3)
            except (RuntimeError, AttributeError, ValueError, TypeError):
                self.can_cut = False

    def _mixed(self, steps: list[Step], x: Tensor) -> Tensor:
        # Results are rounded as the cache would round them, so that caching changes nothing.
        with autocast(self.device, self.trunk.precision):
            return _run(steps, x.float()).to(DTYPES[self.trunk.precision])

    def normalise(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)

    def lower_stages(self, x: Tensor) -> list[Tensor]:
        """The outputs of the lower half's last four steps, of which the last is the cut."""
        with autocast(self.device, self.trunk.precision):
            outputs = accumulate(self._halves()[0], _take, initial=x.float())
            *earlier, cut = deque(outputs, maxlen=4)
        return [*earlier, cut.to(DTYPES[self.trunk.precision])]

    def upper(self, x: Tensor) -> Tensor:
        return self._mixed(self._halves()[1], x)

    def native_pool(self, raw: Tensor) -> Tensor:
        """The model's own pooling, with any pretrained layers that follow it."""
        return self._mixed([lambda x: self.model.forward_head(x, pre_logits=True)], raw).flatten(1)

    def to_grid(self, raw: Tensor) -> Tensor:
        if raw.ndim == 2:
            return raw[:, :, None, None].float()
        if raw.ndim == 3:
            patches = raw[:, self._prefix_tokens :]
            side = math.isqrt(patches.shape[1])
            rows = side if side * side == patches.shape[1] else 1
            return patches.unflatten(1, (rows, -1)).permute(0, 3, 1, 2).float()
        return (raw.permute(0, 3, 1, 2) if self._channels_last else raw).float()

    def from_grid(self, grid: Tensor, like: Tensor) -> Tensor:
        """Undo `to_grid`. Prefix tokens become the patches' mean, so that they see the change."""
        if like.ndim == 2:
            return grid.flatten(1)
        if like.ndim == 3:
            patches = grid.flatten(2).transpose(1, 2)
            prefix = patches.mean(dim=1, keepdim=True).expand(-1, self._prefix_tokens, -1)
            return torch.cat([prefix, patches], dim=1)
        return grid.permute(0, 2, 3, 1) if self._channels_last else grid

    def lower_tensors(self) -> list[Tensor]:
        """The parameters and buffers that the lower half owns."""
        if not self.can_cut:
            return []
        modules = [step for step in self._halves()[0] if isinstance(step, nn.Module)]
        # A ViT's position embedding and class token belong to the model itself.
        own = list(self.model.parameters(recurse=False))
        return own + [tensor for m in modules for tensor in (*m.parameters(), *m.buffers())]

    def trainable_copy(self, whole: bool) -> "Backbone":
        """A copy whose upper half, or all of which, trains. The frozen part is shared."""
        shared = {} if whole else {id(tensor): tensor for tensor in self.lower_tensors()}
        copy = deepcopy(self, dict(shared))
        for parameter in copy.parameters():
            parameter.requires_grad_(id(parameter) not in shared)
        return copy

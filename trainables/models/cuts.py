"""Where each family of timm models can be cut in two, for training at depth `tail`.

timm cannot resume in mid-network, so an entry lists the steps of `forward_features` as a lower
and an upper half. `Backbone` checks every cut against the model itself before it is used.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

Step = Callable[[Tensor], Tensor]
Halves = tuple[list[Step], list[Step]]


def _children(model: nn.Module, first_upper: str, last: str) -> Halves:
    """For models that run their children in the order in which they were defined."""
    children = {name: child for name, child in model.named_children() if name != "AuxLogits"}
    names, steps = list(children), list[Step](children.values())
    cut = names.index(first_upper)
    return steps[:cut], steps[cut : names.index(last) + 1]


def _around(before: list[Step], stages: Any, upper_count: int, after: list[Step]) -> Halves:
    stages = list(stages)
    return [*before, *stages[:-upper_count]], [*stages[-upper_count:], *after]


def _mobile(model: Any, after: list[Step]) -> Halves:
    return _around([model.conv_stem, model.bn1], model.blocks, 2, after)


def _vit(model: Any) -> Halves:
    stem = [model.patch_embed, model._pos_embed, model.patch_drop, model.norm_pre]
    return _around(stem, model.blocks, max(1, len(model.blocks) // 4), [model.norm])


def _vgg(model: Any) -> Halves:
    pools = [i for i, layer in enumerate(model.features) if isinstance(layer, nn.MaxPool2d)]
    return _around([], model.features, pools[-1] - pools[-2], [])


# By the name of the model's class.
CUTS: dict[str, Callable[[Any], Halves]] = {
    "ConvNeXt": lambda m: _around([m.stem], m.stages, 1, [m.norm_pre]),
    "DenseNet": lambda m: _children(m.features, "denseblock4", "norm5"),
    "EfficientNet": lambda m: _mobile(m, [m.conv_head, m.bn2]),
    "InceptionV3": lambda m: _children(m, "Mixed_7a", "Mixed_7c"),
    "MobileNetV3": lambda m: _mobile(m, []),
    "RegNet": lambda m: _children(m, "s4", "final_conv"),
    "ResNet": lambda m: _children(m, "layer4", "layer4"),
    "ResNetV2": lambda m: _around([m.stem], m.stages, 1, [m.norm]),
    "SwinTransformer": lambda m: _around([m.patch_embed], m.layers, 1, [m.norm]),
    "VGG": _vgg,
    "VisionTransformer": _vit,
    "Xception": lambda m: _children(m, "block12", "act4"),
    "XceptionAligned": lambda m: _around([m.stem], m.blocks, 2, [m.act]),
}

from contextlib import nullcontext

import pytest
import torch

from podium.spaces.settings import Settings
from podium.trainables.models.backbone import Backbone
from podium.trainables.models.features import blank_features, features_of
from podium.trainables.models.network import Network
from podium.trainables.models.trunk import Trunk
from podium.trainables.training.shortcuts import Shortcuts


@pytest.mark.parametrize(
    ("name", "is_changed"),
    [
        ("mobilenetv3_small_050", True),
        ("test_convnext", True),
        ("test_resnet", True),
        ("resnet10t", False),
    ],
)
def test_shortcuts_give_the_same_gradients(name, is_changed):
    torch.manual_seed(0)
    sizes = {"pack_size": 72, "image_size": 72, "crop": "center", "precision": "fp32"}
    backbone = Backbone(Trunk(backbone=name, weights="", **sizes), None, torch.device("cpu"))
    for tensor in backbone.model.state_dict().values():
        if tensor.ndim == 1:
            tensor.uniform_(0.5, 1.5)
    if not is_changed:  # a convolution's output also goes around its norm
        backbone.model.bn1.register_forward_hook(lambda norm, inputs, out: out + 9 * inputs[0])
    network = Network(Settings(backbone=name, depth="full"), blank_features(backbone), 3)
    torch.nn.init.normal_(network.head.classifier.weight)
    batch = features_of(backbone, torch.rand(3, 3, 72, 72)).select(network.taps)

    gradients = []
    for way in (Shortcuts(network, lambda: batch).taken, nullcontext):
        with way():
            loss = network(batch).square().sum()
        gradients.append(torch.autograd.grad(loss, list(network.parameters())))
    assert all(map(torch.equal, *gradients)) != is_changed
    for quick, plain in zip(*gradients, strict=True):
        assert (quick - plain).norm() <= 1e-2 * plain.norm()

"""Small models, built without a run."""

import numpy as np
import torch

from podium.spaces.settings import Settings
from podium.trainables.ensembles.bagging import Seeds
from podium.trainables.inference.predictor import Ensemble, Predictor, Single
from podium.trainables.models.backbone import Backbone
from podium.trainables.models.features import blank_features
from podium.trainables.models.network import Network
from podium.trainables.models.trunk import Trunk


def backbone(name, size=64, pack=None, crop="center", device="cpu"):
    """With batch norms that do something, as pretrained ones do."""
    torch.manual_seed(0)
    sizes = {"pack_size": pack or size, "image_size": size}
    trunk = Trunk(backbone=name, weights="", crop=crop, precision="fp32", **sizes)
    made = Backbone(trunk, None, torch.device(device))
    for module in made.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.uniform_(0.5, 1.5)
            module.running_mean.normal_(0, 0.1)
    return made


def network(frozen, classes=3, **settings):
    made = Network(
        Settings(backbone=frozen.trunk.backbone, **settings), blank_features(frozen), classes
    )
    weight = made.head.classifier.weight
    torch.nn.init.normal_(weight, std=weight.shape[1] ** -0.5)
    return made


def predictor(backbones, networks, rule=None):
    singles = [Single(place, 1.0) for place in range(len(networks))]
    return Predictor(backbones, networks, rule or Ensemble(Seeds(), {}, singles, 0.7))


def noise(model, count=5):
    rng = np.random.default_rng(0)
    return {
        s: rng.integers(256, size=(count, s.side, s.side, 3), dtype=np.uint8) for s in model.squares
    }

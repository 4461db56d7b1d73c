"""Load a model from a run or a bundle."""

from functools import cache

import safetensors.numpy
import safetensors.torch
import torch
from safetensors import SafetensorError

from ...spaces.choices import ENSEMBLES
from ...spaces.errors import InputError
from ...spaces.settings import Precision
from ...trainables.devices import DTYPES, default_device, serving_precision
from ...trainables.inference.folding import fold_batch_norms
from ...trainables.inference.predictor import Ensemble, Predictor, Single
from ...trainables.models.backbone import Backbone
from ...trainables.models.features import Features, blank_features
from ...trainables.models.network import Network
from ...trainables.models.trunk import Trunk
from ...trainables.models.weights import check_name
from .bundle import Location, Plugins, Stored, find
from .model import Model


def load(
    source: Location,
    *,
    model: str | None = None,
    plugins: Plugins = (),
    precision: Precision | None = None,
) -> Model:
    """A model of a run or a bundle, to predict with many times.

    `model` is an id or the start of one; by default it is the run's recommended model. It runs in
    the precision that it was trained in where this device is made for that, and else in `fp32`.
    """
    if precision not in (None, *DTYPES):
        raise InputError(f'precision: "{precision}" is not one of {", ".join(DTYPES)}')
    return ready(find(source, model, plugins), precision)


def ready(stored: Stored, precision: Precision | None = None) -> Model:
    predictor = build(stored, default_device(), precision)
    fold_batch_norms(predictor)
    return Model(stored.contents.classes, stored.record, predictor)


def build(stored: Stored, device: torch.device, precision: Precision | None = None) -> Predictor:
    folder, contents = stored.folder, stored.contents
    backbones: list[Backbone] = []
    networks: list[Network] = []

    @cache
    def blank(trunk: Trunk) -> Features:
        # timm would fetch a name such as hf-hub:someone/model.
        check_name(trunk.backbone)
        is_needed = trunk.weights in contents.frozen_weights
        file = folder.backbone_file(trunk.weights) if is_needed else None
        backbones.append(backbone := Backbone(trunk, file, device))
        if normalisation := contents.normalisation.get(trunk.backbone):
            backbone.mean.view(3).copy_(torch.tensor(normalisation.mean))
            backbone.deviation.view(3).copy_(torch.tensor(normalisation.deviation))
        return blank_features(backbone)

    @cache
    def rule(model_id: str) -> Single | Ensemble:
        record = contents.records[model_id]
        weights = stored.weights(model_id)
        if not (record.settings and record.trunk):
            method = ENSEMBLES.load(record.kind)(**record.options)
            members = [rule(member) for member in record.members]
            return Ensemble(method, safetensors.numpy.load(weights), members, record.temperature)
        trunk = record.trunk
        served_in = precision or serving_precision(trunk.precision, device)
        trunk = trunk.model_copy(update={"precision": served_in})
        networks.append(Network(record.settings, blank(trunk), len(contents.classes)))
        networks[-1].restore(safetensors.torch.load(weights))
        return Single(len(networks) - 1, record.temperature)

    try:
        # Making a network draws random numbers, and the caller's must not move.
        with torch.random.fork_rng(devices=[]):
            whole = rule(contents.model_id)
    except (FileNotFoundError, SafetensorError) as error:
        raise InputError(
            f'"{folder.name}" has a missing or damaged file of weights ({error}); copy it again'
        ) from None
    return Predictor(backbones, networks, whole)

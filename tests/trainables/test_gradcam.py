import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.ndimage import maximum_filter

from podium.spaces.choices import POOLINGS
from podium.trainables.ensembles.bagging import Seeds
from podium.trainables.ensembles.boosting import Boosting
from podium.trainables.ensembles.greedy import Greedy
from podium.trainables.inference.gradcam import grad_cam
from podium.trainables.inference.predictor import Ensemble, Single
from podium.trainables.models.features import features_of, to_images
from tests.trainables.predictors import backbone, network, noise, predictor


def leaves(count, side, seed):
    """Green noise. Every second one has a red lesion, on a sixteenth of its area."""
    rng, width = np.random.default_rng(seed), side // 4
    pixels = rng.normal((70, 140, 70), 12, (count, side, side, 3)).astype(np.uint8)
    lesions = np.zeros((count, side, side), bool)
    for lesion in lesions[1::2]:
        top, left = rng.integers(side - width, size=2)
        lesion[top : top + width, left : left + width] = True
    pixels[lesions] = (220, 40, 30)
    return pixels, lesions


def trained(frozen, **settings):
    made, side = network(frozen, classes=2, **settings).eval(), frozen.trunk.image_size
    torch.nn.init.zeros_(made.head.classifier.weight)
    images = to_images(torch.from_numpy(leaves(16, side, 0)[0]), side)
    batch = features_of(frozen, images).select(made.taps)
    rest = [p for name, p in made.named_parameters() if "classifier" not in name]
    groups = [{"params": made.head.classifier.parameters(), "lr": 0.01}, {"params": rest}]
    optimizer = torch.optim.Adam(groups, 1e-5)
    with torch.no_grad():
        made.head.standardize(made.vectors(batch))
    for _ in range(4):
        optimizer.zero_grad()
        F.cross_entropy(made(batch), torch.arange(16) % 2).backward()
        optimizer.step()
    return made


def hits(model):
    """The share of new diseased leaves on which the heat peaks in the lesion.

    The map has 6 by 6 cells, so half a cell around the lesion counts too: a sixth of the leaf.
    """
    (square,) = model.squares
    pixels, lesions = (each[1::2] for each in leaves(16, square.side, 1))
    probabilities, heat = grad_cam(model, {square: pixels})
    np.testing.assert_allclose(probabilities, model({square: pixels}), atol=1e-5)
    assert (probabilities.argmax(axis=1) == 1).all()
    peaks = heat[square].reshape(8, -1).argmax(axis=1)
    lesions = maximum_filter(lesions, square.side // 6 + 1, axes=(1, 2))
    return lesions.reshape(8, -1)[np.arange(8), peaks].mean()


@pytest.mark.parametrize(
    ("name", "side", "settings"),
    [
        ("test_resnet", 192, {}),
        ("test_resnet", 192, {"depth": "tail", "attention": "lgf-cbam"}),
        ("test_resnet", 192, {"depth": "full", "attention": "cbam", "attention_at": "stages"}),
        ("test_vit", 96, {}),
        ("test_vit", 96, {"depth": "tail"}),
        ("test_vit", 96, {"depth": "full", "pooling": "avg"}),
        ("test_vit", 96, {"attention": "cbam", "pooling": "multi"}),
    ],
)
def test_the_peak_is_on_a_planted_lesion(name, side, settings):
    frozen = backbone(name, side)
    assert hits(predictor([frozen], [trained(frozen, **settings)], Single(0, 1.0))) > 0.8


def test_an_ensemble_is_explained_by_the_members_that_have_a_say():
    frozen = backbone("test_resnet", 192)
    good, contrary = trained(frozen), trained(frozen)
    # It is sure of disease whatever it sees, and finds its evidence in the healthy parts.
    contrary.head.classifier.weight.data *= -1
    contrary.head.classifier.bias.data[1] += 100
    singles = [Single(0, 1.0), Single(1, 1.0)]

    def joined(method, **parameters):
        arrays = {name: np.array(values) for name, values in parameters.items()}
        return predictor([frozen], [good, contrary], Ensemble(method, arrays, singles, 1.0))

    assert hits(joined(Boosting(), votes=[0.8, 0.2])) > 0.8
    assert hits(joined(Boosting(), votes=[0.2, 0.8])) < 0.2
    assert hits(joined(Greedy(), weights=[0.9, 0.1])) > 0.8
    assert hits(joined(Greedy(), weights=[0.1, 0.9])) < 0.2


def test_average_pooling_gives_the_class_activation_map(device):
    """For that head, Grad-CAM equals CAM (Zhou et al., 2016), which needs no gradient."""
    frozen = backbone("test_resnet", 96, device=device)
    head = network(frozen, pooling="avg")
    model = predictor([frozen], [head], Single(0, 1.0))
    ((square, pixels),) = noise(model).items()
    probabilities, heat = grad_cam(model, {square: pixels})
    weights = head.head.classifier.weight
    weights = (weights - weights.mean(dim=0))[probabilities.argmax(axis=1)]
    grid = features_of(frozen, to_images(torch.from_numpy(pixels).to(device), 96)).grid
    cam = torch.einsum("bc,bchw->bhw", weights, grid).relu()[:, None]
    cam -= cam.amin(dim=(2, 3), keepdim=True)
    cam = F.interpolate(cam / cam.amax(dim=(2, 3), keepdim=True), 96, mode="bilinear")
    np.testing.assert_allclose(heat[square], cam[:, 0].cpu(), atol=1e-4)


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_mambaout"])
def test_every_pooling_gives_a_map(name):
    frozen = backbone(name, 64)
    for pooling in POOLINGS:
        rule = Ensemble(Seeds("hard"), {}, [Single(0, 1.0)], 1.0)
        model = predictor([frozen], [network(frozen, pooling=pooling)], rule)
        (heat,) = grad_cam(model, noise(model, 2))[1].values()
        assert heat.min() >= 0 and heat.max() <= 1 + 1e-6 and heat.std() > 0.01, pooling

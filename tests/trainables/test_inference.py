import io
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle, islice, zip_longest

import numpy as np
import pytest
import torch
from torch import nn

from podium.spaces.choices import ATTENTIONS, POOLINGS
from podium.spaces.errors import PodiumError
from podium.trainables.data.decoding import UnreadableImage
from podium.trainables.ensembles.bagging import Seeds
from podium.trainables.inference import graph
from podium.trainables.inference.folding import fold_batch_norms
from podium.trainables.inference.predictor import Ensemble, Single
from podium.trainables.inference.streaming import predict_stream
from tests.photos import photo
from tests.trainables.predictors import backbone, network, noise, predictor


def norms(module):
    return sum(isinstance(each, nn.BatchNorm2d) for each in module.modules())


def test_what_members_share_runs_once_in_a_nested_ensemble(device):
    frozen = backbone("test_resnet", device=device)
    settings = [{}, {"attention": "cbam"}, {"pooling": "multi"}, *[{"depth": "tail"}] * 2]
    networks = [network(frozen, **each) for each in settings]
    singles = [Single(place, 1.0) for place in range(5)]
    bags = [Ensemble(Seeds(), {}, some, 1.0) for some in (singles[:3], singles[2:])]
    model, runs = predictor([frozen], networks, Ensemble(Seeds(), {}, bags, 1.0)), Counter()
    for name, module in model.named_modules():
        if name.endswith(("layer1", "layer4", "classifier")):
            key = name.rpartition(".")[2]
            module.register_forward_hook(lambda *_, key=key: runs.update([key]))
    found = model(noise(model))
    assert runs == {"layer1": 1, "layer4": 3, "classifier": 5}
    alone = [predictor([frozen], [each], Single(0, 1.0))(noise(model)) for each in networks]
    np.testing.assert_allclose(found, np.average(alone, 0, [1, 1, 2, 1, 1]), atol=1e-5)


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet"])
def test_folding_removes_batch_norms_and_changes_nothing(name, device):
    frozen = backbone(name, device=device)
    networks = [network(frozen, depth=depth) for depth in ("tail", "head", "full")]
    networks.append(network(frozen, depth="full", attention="cbam", attention_at="stages"))
    model = predictor([frozen], networks)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        before = model(noise(model))
        fold_batch_norms(model)
        np.testing.assert_allclose(model(noise(model)), before, atol=1e-5)
    assert norms(frozen) == norms(networks[2].tuned) == 0
    assert norms(networks[0].tuned) < norms(networks[3].tuned)


def test_folding_is_undone_where_a_convolution_also_feeds_a_shortcut():
    class Forked(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)
            nn.init.constant_(self.norm.weight, 3)

        def forward(self, x):
            return (y := self.conv(x)) + self.norm(y)

    frozen = backbone("test_resnet")
    frozen.model.conv1 = nn.Sequential(Forked(), frozen.model.conv1).eval()
    model, unfolded = predictor([frozen], [network(frozen)]), norms(frozen)
    before = model(noise(model))
    fold_batch_norms(model)
    assert norms(frozen) == unfolded and (model(noise(model)) == before).all()


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


def test_an_endless_stream_is_read_only_a_little_ahead(threads):
    frozen, taken = backbone("test_resnet", 32), count()
    model = predictor([frozen], [network(frozen)])
    photo().save(good := io.BytesIO(), "PNG")
    items = ((next(taken), content) for content in cycle([good.getvalue(), b"junk"]))
    inside = set()
    model.register_forward_hook(lambda *_: inside.add(torch.get_num_threads()))
    rows = list(islice(predict_stream(model, items, lambda item: item[1]), 50))
    assert [item[0] for item, _ in rows] == list(range(50))
    assert [isinstance(row, UnreadableImage) for _, row in rows] == [False, True] * 25
    assert next(taken) <= 50 + 16 * threads and inside == {1}
    with ThreadPoolExecutor() as pool:
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == threads


def test_the_graph_holds_every_pooling_and_attention(tmp_path, monkeypatch):
    """Also two crops, shrinking with antialiasing, and weights too large for one file."""
    frozen = backbone("test_resnet", 64, pack=100)
    pairs = zip_longest(POOLINGS, ATTENTIONS, fillvalue="none")
    networks = [network(frozen, pooling=pooling, attention=each) for pooling, each in pairs]
    other = backbone("test_resnet", 32, crop="pad")
    networks.append(network(other, dense_width=8, batch_norm=True))
    model, file = predictor([frozen, other], networks), tmp_path / "model.onnx"
    monkeypatch.setattr(graph, "MOST_INLINE_BYTES", 1000)
    graph.write_graph(model, file, "abc")
    assert (tmp_path / "model.onnx.data").stat().st_size > file.stat().st_size
    assert b"site-packages" not in file.read_bytes()
    assert graph.check_graph(model, file, noise(model)) < 1e-5

    networks[0].head.classifier.bias[0] += 0.1
    with pytest.raises(PodiumError, match="differ from PyTorch's"):
        graph.check_graph(model, file, noise(model))

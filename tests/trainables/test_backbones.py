import pytest
import timm
import torch
from safetensors.torch import load, load_file, save

from podium.spaces.errors import InputError
from podium.spaces.settings import DEPTHS, Settings
from podium.trainables.models import cuts
from podium.trainables.models.backbone import Backbone
from podium.trainables.models.features import blank_features, features_of
from podium.trainables.models.network import Network
from podium.trainables.models.trunk import Trunk
from podium.trainables.models.weights import check_name, fetch_weights
from podium.trainables.training.optimizers import parameter_groups

FAMILIES = {
    "ConvNeXt": ("test_convnext", 64),
    "DenseNet": ("densenet121", 32),
    "EfficientNet": ("test_efficientnet", 64),
    "InceptionV3": ("inception_v3", 96),
    "MobileNetV3": ("mobilenetv3_small_050", 64),
    "RegNet": ("regnetx_002", 64),
    "ResNet": ("test_resnet", 64),
    "ResNetV2": ("resnetv2_50", 32),
    "SwinTransformer": ("swin_tiny_patch4_window7_224", 64),
    "VGG": ("vgg16", 32),
    "VisionTransformer": ("test_vit", 64),
    "Xception": ("legacy_xception", 64),
    "XceptionAligned": ("xception41", 64),
}


# With those above, every architecture that the three papers name.
PAPERS = ["vgg19", "resnet50", "resnet101", "resnet152", "resnetv2_101", "resnetv2_152"]


def build(name, size, device=None):
    trunk = Trunk(
        backbone=name, weights="", pack_size=size, image_size=size, crop="center", precision="fp32"
    )
    return Backbone(trunk, None, device or torch.device("cpu"))


def test_every_family_is_tested():
    assert set(FAMILIES) == set(cuts.CUTS)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        *FAMILIES.values(),
        *((name, 32) for name in PAPERS),
        ("test_mambaout", 64),
        ("test_byobnet", 64),
    ],
)
def test_contract(name, size, device):
    """Cut, train a step at each depth, store, reload: the same output, and nothing frozen moved."""
    backbone = build(name, size, device)
    assert backbone.can_cut == (type(backbone.model).__name__ in FAMILIES)
    frozen = {key: value.clone() for key, value in backbone.state_dict().items()}
    blank, features = (
        blank_features(backbone),
        features_of(backbone, torch.rand(2, 3, size, size).to(device)),
    )
    torch.testing.assert_close(features["pooled-native"], backbone.model(features["input"]))
    assert features.grid.shape[1] == backbone.model.num_features

    for depth in DEPTHS if backbone.can_cut else ("head", "full"):
        settings = Settings(
            backbone=name,
            depth=depth,
            attention="lgf-cbam",
            pooling="stages",
            update_batch_norm=True,
            lr=1e-5,
        )
        network = Network(settings, blank, 3).train()
        torch.nn.init.normal_(network.head.classifier.weight, std=0.01)
        batch = features.select(network.taps)
        network(batch).square().sum().backward()
        assert network.head.attention.spatial_conv.weight.grad is not None
        if network.tuned:
            assert all(p.grad is not None for p in network.tuned.parameters() if p.requires_grad)
        torch.nn.utils.clip_grad_value_(network.parameters(), 1)
        torch.optim.SGD(parameter_groups(network), fused=True).step()
        again = Network(settings, blank, 3)
        again.restore(load(save(network.snapshot())))
        torch.testing.assert_close(again.eval()(batch), network.eval()(batch))
    assert all(torch.equal(value, frozen[key]) for key, value in backbone.state_dict().items())


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext"])
def test_attention_at_every_stage_starts_as_none_and_then_acts(name):
    backbone = build(name, 64)
    features, blank = features_of(backbone, torch.rand(2, 3, 64, 64)), blank_features(backbone)
    settings = Settings(backbone=name, depth="full", attention="cbam", attention_at="stages")
    network, again = Network(settings, blank, 3), Network(settings, blank, 3)
    batch = features.select(network.taps)
    torch.testing.assert_close(
        network.tuned.model.forward_features(batch["input"]), features["map"]
    )
    before = network.vectors(batch)
    before[:, ::3].sum().backward()
    assert len(network.head.stages) >= 3
    for stage in network.head.stages:
        assert stage.share.grad != 0
        torch.nn.init.ones_(stage.share)
    again.restore(network.snapshot())
    torch.testing.assert_close(again.vectors(batch), network.vectors(batch))
    assert not torch.allclose(again.vectors(batch), before, atol=1e-7)


def test_weights_that_are_published_as_a_file_are_fetched(tmp_path, monkeypatch):
    state = timm.create_model("test_resnet").state_dict()
    torch.save(state, tmp_path / "published.pth")
    published = timm.models.PretrainedCfg(
        url=(tmp_path / "published.pth").as_uri(), classifier="fc"
    )
    monkeypatch.setitem(timm.models._registry._model_pretrained_cfgs, "test_resnet", published)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    found = load_file(fetch_weights("test_resnet", "hub", 0, tmp_path))
    assert torch.equal(found["layer2.0.conv1.weight"], state["layer2.0.conv1.weight"])


def test_a_wrong_cut_is_caught(monkeypatch):
    monkeypatch.setitem(
        cuts.CUTS, "ResNet", lambda m: ([m.conv1], [m.layer1, m.layer2, m.layer3, m.layer4])
    )
    backbone = build("test_resnet", 64)
    assert not backbone.can_cut
    with pytest.raises(InputError, match="cannot be cut"):
        Network(Settings(backbone="test_resnet", depth="tail"), blank_features(backbone), 2)


def test_the_papers_head_has_6147_parameters():
    blank = blank_features(build("resnet26", 32))
    network = Network(Settings(backbone="resnet26", pooling="avg"), blank, 3)
    assert sum(parameter.numel() for parameter in network.parameters()) == 6147


def test_the_rate_falls_from_the_head_down():
    settings = Settings(
        backbone="test_resnet", depth="full", lr=1, layer_decay=0.5, weight_decay=0.1
    )
    network = Network(settings, blank_features(build("test_resnet", 32)), 2)
    group_of = {id(p): group for group in parameter_groups(network) for p in group["params"]}
    model = network.tuned.model
    layers = [network.head.classifier, model.layer4[0].conv1, model.layer3[0].conv1]
    rates = [group_of[id(layer.weight)]["lr"] for layer in layers]
    assert rates == [1, 0.5, 0.25]
    assert [group_of[id(p)]["weight_decay"] for p in network.head.classifier.parameters()] == [
        0.1,
        0,
    ]


def test_a_local_file_is_loaded_whole_or_refused(tmp_path):
    state = timm.create_model("test_resnet", num_classes=7).state_dict()
    torch.save(state, tmp_path / "mine.pth")
    found = load_file(fetch_weights("test_resnet", str(tmp_path / "mine.pth"), 0, tmp_path))
    assert torch.equal(found["layer2.0.conv1.weight"], state["layer2.0.conv1.weight"])
    with pytest.raises(InputError, match=r"lacks \d+ tensors of test_vit"):
        fetch_weights("test_vit", str(tmp_path / "mine.pth"), 0, tmp_path)
    torch.save(state | {"layer1.5.conv1.weight": torch.ones(1)}, tmp_path / "deeper.pth")
    with pytest.raises(InputError, match="is of another model"):
        fetch_weights("test_resnet", str(tmp_path / "deeper.pth"), 0, tmp_path)
    (tmp_path / "junk.pth").write_text("junk")
    with pytest.raises(InputError, match="does not load"):
        fetch_weights("test_resnet", str(tmp_path / "junk.pth"), 0, tmp_path)


@pytest.mark.parametrize(
    ("name", "hint"), [("resnet188", "resnet18"), ("resnet18.a1_in1", "resnet18.a1_in1k")]
)
def test_unknown_names(name, hint):
    with pytest.raises(InputError, match=f'did you mean "{hint}"'):
        check_name(name)

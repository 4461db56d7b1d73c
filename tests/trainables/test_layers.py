import numpy as np
import pytest
import torch
from scipy.signal import correlate2d
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge
from torch import nn

from podium.spaces.choices import ATTENTIONS, POOLINGS
from podium.spaces.settings import Settings
from podium.trainables.models.network import PROBE_LOGIT, Head

X = np.random.default_rng(0).normal(size=(2, 8, 4, 3)).astype(np.float32)
FLAT = X.reshape(2, 8, -1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("avg", FLAT.mean(2)),
        ("max", FLAT.max(2)),
        ("min", FLAT.min(2)),
        ("l2", np.linalg.norm(FLAT, axis=2)),
        ("median", np.median(FLAT, axis=2)),
        ("flatten", X.reshape(2, -1)),
        ("stochastic", np.average(FLAT, axis=2, weights=FLAT.clip(0))),
    ],
)
def test_pooling(name, expected):
    found = POOLINGS.load(name)().eval().pool(torch.from_numpy(FLAT))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_median_is_the_same_in_training():
    odd = FLAT[:, :, :9]
    np.testing.assert_equal(
        POOLINGS.load("median")().pool(torch.tensor(odd)).numpy(), np.median(odd, 2)
    )


def test_stochastic_pooling_draws_by_activation_and_survives_dead_maps():
    torch.manual_seed(0)
    maps = torch.tensor([[1.0, 3.0, -5.0], [0.0, 0.0, 0.0], [-1.0, -2.0, -6.0]])
    pooling = POOLINGS.load("stochastic")()
    drawn = pooling.pool(maps.expand(20_000, 3, 3))
    assert set(drawn[:, 0].tolist()) == {1.0, 3.0}
    np.testing.assert_allclose(drawn.mean(0), [2.5, 0, -3], atol=0.05)
    np.testing.assert_allclose(pooling.eval().pool(maps[None])[0], [2.5, 0, -3])


@pytest.mark.parametrize("name", ["cbam", "lgf-cbam", "lgf-cbam-serial"])
def test_attention_against_its_formulas(name):
    module = ATTENTIONS.load(name)(8, 4, nn.Tanh)
    w = {key: value.numpy() for key, value in module.state_dict().items()}
    assert w["channel_mlp.0.weight"].shape == (2, 8)

    def mlp(key, x):
        return (
            w[f"{key}.2.weight"] @ np.tanh(w[f"{key}.0.weight"] @ x + w[f"{key}.0.bias"])
            + w[f"{key}.2.bias"]
        )

    def spatial(f):
        kernels = w["spatial_conv.weight"][0]
        score = correlate2d(f.mean(0), kernels[0], "same") + correlate2d(
            f.max(0), kernels[1], "same"
        )
        return f * expit(score + w["spatial_conv.bias"])

    maps = torch.from_numpy(X)
    torch.testing.assert_close(module.average(maps), module(maps).mean(dim=(2, 3)))
    for f, found in zip(X, module(maps).detach(), strict=True):
        gains = expit(mlp("channel_mlp", f.mean((1, 2))) + mlp("channel_mlp", f.max((1, 2))))
        f_ch = f * gains[:, None, None]
        expected = f_sp = spatial(f if name == "lgf-cbam" else f_ch)
        if name != "cbam":
            alpha, beta = softmax(mlp("gate", np.r_[f_ch.mean((1, 2)), f_sp.mean((1, 2))]))
            expected = alpha * f_ch + beta * f_sp
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_probe_is_ridge_regression_with_an_unpenalised_intercept():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(1, 2, (40, 60)), rng.integers(3, size=40)
    head = Head(Settings(backbone="any"), channels=1, width=60, classes=3).eval()
    head.probe(torch.tensor(x, dtype=torch.float32), torch.tensor(labels))
    strength = x.var(axis=0).sum() + 0.01 * (x**2).sum(axis=1).mean()
    ridge = Ridge(strength).fit(x, PROBE_LOGIT * np.eye(3)[labels])
    assert np.allclose(head.classifier.weight.detach(), ridge.coef_, atol=1e-5)
    assert np.allclose(head.classifier.bias.detach(), ridge.intercept_, atol=1e-4)

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import metrics as reference

from podium.trainables.metrics import accuracy_interval, calibrated, fit_temperature, scores


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize(("classes", "present"), [(2, 2), (5, 5), (5, 3)])
def test_scores_match_scikit_learn(classes, present):
    rng = np.random.default_rng(classes)
    probabilities, labels = rng.dirichlet(np.ones(classes), 80), rng.integers(present, size=80)
    predicted = probabilities.argmax(axis=1)
    assert scores(probabilities, labels) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(labels, predicted),
            "balanced_accuracy": reference.balanced_accuracy_score(labels, predicted),
            "macro_f1": reference.f1_score(labels, predicted, average="macro"),
            "log_loss": reference.log_loss(labels, probabilities, labels=range(classes)),
        }
    )


def test_the_temperature_minimises_log_loss():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)

    def loss(temperature):
        return reference.log_loss(labels, special.softmax(3 * logits / temperature, axis=1))

    best = optimize.minimize_scalar(loss, bounds=(0.5, 10)).x
    assert fit_temperature(3 * logits, labels) == pytest.approx(best, rel=0.01)


def test_a_perfect_small_validation_set_does_not_make_a_model_certain():
    logits, labels = 5 * np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4)
    assert calibrated(logits, fit_temperature(logits, labels)).max() == pytest.approx(0.9, abs=1e-3)


def test_no_errors_give_wilsons_interval():
    expected = stats.binomtest(50, 50).proportion_ci(method="wilson")
    assert accuracy_interval(np.ones(50, bool), np.arange(50), 0) == pytest.approx(tuple(expected))


def test_the_interval_counts_groups_and_not_photos():
    by_group = np.random.default_rng(0).random(100) < 0.8
    expected = stats.bootstrap((by_group,), np.mean, method="percentile", rng=0).confidence_interval
    found = accuracy_interval(np.repeat(by_group, 20), np.repeat(np.arange(100), 20), 0)
    assert found == pytest.approx(tuple(expected), abs=0.015)

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from podium.trainables.metrics import calibrated, fit_temperature, scores
from podium.trainables.scorecard import Scorecard
from podium.trainables.statistics import accuracy_interval


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize(("classes", "present"), [(2, 2), (5, 5), (5, 3)])
def test_scores_match_scikit_learn(classes, present):
    rng = np.random.default_rng(classes)
    probabilities, labels = rng.dirichlet(np.ones(classes), 80), rng.integers(present, size=80)
    predicted = probabilities.argmax(axis=1)
    averaged = {
        f"{average}_{name}": getattr(reference, f"{name}_score")(
            labels, predicted, average=average, zero_division=0
        )
        for average in ("macro", "weighted")
        for name in ("precision", "recall", "f1")
    }
    negatives = reference.multilabel_confusion_matrix(labels, predicted)[:, 0]
    confidence = probabilities.max(axis=1)
    hits, means = calibration_curve(predicted == labels, confidence, n_bins=10)
    counts = np.histogram(confidence, 10, (0, 1))[0]
    assert scores(probabilities, labels) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(labels, predicted),
            "balanced_accuracy": reference.balanced_accuracy_score(labels, predicted),
            "macro_fpr": (negatives[:, 1] / negatives.sum(axis=1)).mean(),
            "calibration_error": np.average(abs(hits - means), weights=counts[counts > 0]),
            **averaged,
            "log_loss": reference.log_loss(labels, probabilities, labels=range(classes)),
        }
    )


def test_a_scorecard_matches_scikit_learn_and_leaves_the_undefined_empty():
    rng = np.random.default_rng(0)
    probabilities, labels = rng.dirichlet([1, 1, 1, 1e-3], 300), rng.integers(3, size=300)
    probabilities[:, 3] = 0
    card, predicted = (
        Scorecard.of(probabilities, labels, np.arange(300), "abcd"),
        probabilities.argmax(1),
    )
    expected = reference.precision_recall_fscore_support(labels, predicted)
    np.testing.assert_allclose(
        card.per_class[["precision", "recall", "f1", "support"]][:3].T, expected
    )
    assert card.to_dict()["per_class"][3]["recall"] is None
    assert (card.confusion == reference.confusion_matrix(labels, predicted, labels=range(4))).all(
        axis=None
    )

    def macro_f1(labels, predicted):
        counts = np.bincount(3 * labels + predicted, minlength=9).reshape(3, 3)
        return (2 * counts.diagonal() / (counts.sum(0) + counts.sum(1))).mean()

    bounds = stats.bootstrap(
        (labels, predicted), macro_f1, n_resamples=2000, paired=True, method="percentile", rng=0
    )
    found = card.overall.set_index("metric").loc["macro_f1", ["low", "high"]]
    assert found.tolist() == pytest.approx(tuple(bounds.confidence_interval), abs=0.01)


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

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import logit
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier

from podium.spaces.choices import ENSEMBLES
from podium.trainables.ensembles.bagging import Bagging, Folds
from podium.trainables.ensembles.boosting import Boosting, samme_round
from podium.trainables.ensembles.greedy import Greedy
from podium.trainables.ensembles.method import Pool
from podium.trainables.ensembles.stacking import Stacking
from podium.trainables.metrics import softmax


def pool(skills, classes=3, count=200, families=None):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=count)
    signal = np.multiply.outer(skills, np.eye(classes)[labels])
    families = np.arange(len(skills)) if families is None else np.array(families)
    return Pool(
        softmax(signal + rng.normal(size=signal.shape)), labels, families, np.ones(len(skills))
    )


@pytest.mark.parametrize("classes", [2, 5])
def test_samme_matches_scikit_learn(classes):
    x, y = make_classification(300, n_classes=classes, n_informative=6, random_state=0)
    ada = AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=2), n_estimators=8, random_state=0
    ).fit(x, y)
    weights, votes = np.ones(len(y)), []
    for tree in ada.estimators_:
        vote, weights = samme_round(weights, tree.predict(x) != y, classes)
        votes.append(vote)
    np.testing.assert_allclose(votes, ada.estimator_weights_)
    outputs = np.stack([tree.predict_proba(x) for tree in ada.estimators_])
    tally = Boosting().combine({"votes": np.array(votes)}, outputs)
    assert (tally.argmax(axis=1) == ada.predict(x)).all()


def test_perfect_and_useless_rounds():
    even = np.full(9, 1 / 9)
    one_error = samme_round(even, np.arange(9) < 1, 3)[0]
    vote, weights = samme_round(even, np.zeros(9, bool), 3)
    assert one_error < vote < np.inf and weights == pytest.approx(even)
    assert samme_round(even, np.arange(9) < 6, 3)[0] == 0


def test_a_tied_vote_goes_to_the_higher_mean_probability():
    outputs = np.array([[[0.6, 0.4]], [[0.1, 0.9]]])
    assert Boosting().combine({"votes": np.array([0.5, 0.5])}, outputs).argmax() == 1


def test_a_hard_vote_is_the_majoritys_and_a_soft_one_the_means():
    outputs = np.array([[[0.55, 0.45]], [[0.55, 0.45]], [[0.0, 1.0]]])
    assert [Bagging(voting).combine({}, outputs).argmax() for voting in ("hard", "soft")] == [0, 1]
    assert Bagging("hard").combine({}, outputs[1:]).argmax() == 1


def test_a_vote_of_one_is_its_member():
    alone = np.array([[[0.6, 0.4], [0.1, 0.9]]])
    for method in (Bagging("hard"), Boosting()):
        np.testing.assert_allclose(softmax(method.combine({"votes": np.ones(1)}, alone)), alone[0])


def test_folds_leave_out_each_group_once():
    groups = np.repeat(np.arange(23), 3)
    counts = np.array([np.bincount(Folds().rows(groups, i, 5, 0), minlength=69) for i in range(5)])
    assert (counts.sum(axis=0) == 4).all() and (counts[:, ::3] == counts[:, 2::3]).all()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in ENSEMBLES),
        ("bagging", {"voting": "hard"}),
        ("stacking", {"meta_model": "logistic"}),
    ],
)
def test_every_rule_gives_the_same_on_tensors(kind, options):
    models, method = pool([1.5, 0.5, 1.0]), ENSEMBLES.load(kind)(**options)
    members, parameters = method.fit(models, 3)
    chosen = models.probabilities_mnk[members]
    tensors = {name: torch.tensor(values) for name, values in parameters.items()}
    found = method.combine(tensors, torch.tensor(chosen))
    np.testing.assert_allclose(found, method.combine(parameters, chosen), atol=1e-6)


@pytest.mark.parametrize("method", [Greedy(), Stacking()])
def test_a_learning_method_keeps_within_limits(method):
    models = pool([1.0] * 6)
    assert len(method.fit(models, 20)[0]) > 2
    assert len(method.fit(replace(models, allows=lambda some: len(some) <= 2), 20)[0]) == 2


def test_the_logistic_meta_model_is_scikit_learns():
    models, method = pool([1.5, 0.5], classes=4), Stacking("logistic", prior_strength=0)
    logs = np.hstack(np.log(models.probabilities_mnk))
    expected = LogisticRegression(C=np.inf, tol=1e-9, max_iter=999).fit(logs, models.labels)
    members, parameters = method.fit(models, 2)
    found = softmax(method.combine(parameters, models.probabilities_mnk[members]))
    np.testing.assert_allclose(found, expected.predict_proba(logs), atol=5e-3)


def test_a_bootstrap_draws_whole_groups():
    groups = np.repeat(np.arange(500), 3)
    counts = np.bincount(Bagging().rows(groups, 0, 1, 0), minlength=1500).reshape(500, 3)
    assert (counts == counts[:, :1]).all() and counts.sum() == 1500
    assert (counts == 0).mean() == pytest.approx(np.exp(-1), abs=0.05)


def test_stacking_without_its_prior_is_logistic_regression():
    models = pool([1.5, 0.5, 1.0], classes=2)
    log_odds = logit(models.probabilities_mnk[:, :, 1]).T
    expected = LogisticRegression(C=np.inf, tol=1e-9).fit(log_odds, models.labels)
    method = Stacking(prior_strength=0)
    members, parameters = method.fit(models, 3)
    found = softmax(method.combine(parameters, models.probabilities_mnk[members]))
    np.testing.assert_allclose(found, expected.predict_proba(log_odds), atol=1e-3)


def test_greedy_finds_the_best_pair_and_leaves_out_noise():
    models = pool([2.0, 0.0, 2.0, -1.0])
    fitted = Greedy().fit_calibrated(models, 20)
    assert sorted(fitted.members) == [0, 2]
    alone = min(log_loss(models.labels, each) for each in models.probabilities_mnk)
    assert log_loss(models.labels, Greedy().predict(fitted, models.probabilities_mnk)) < alone


def test_the_shortlist_takes_each_family_in_turn():
    assert pool([3, 2.5, 2, 0.5], families=list("aaab")).shortlist(3).tolist() == [0, 3, 1]


@pytest.mark.parametrize("method", [Greedy(), Stacking()])
def test_a_cross_fitted_prediction_ignores_its_own_groups_labels(method):
    models, groups = pool([1.0, 0.8, 0.6, 0.9], count=60), np.arange(60) // 6
    before = method.cross_fit(models, 4, groups, 0)
    models.labels[:6] = (models.labels[:6] + 1) % 3
    after = method.cross_fit(models, 4, groups, 0)
    assert (after[:6] == before[:6]).all() and not np.allclose(after, before)

import numpy as np
import pytest
from scipy import stats

from podium.trainables.metrics import Outcomes, softmax
from podium.trainables.statistics import are_tied, bootstrap_p, holm, jackknife, paired_t, resampled


def outcomes(skill, seed, count=400):
    labels = np.arange(count) % 3
    noise = np.random.default_rng(seed).normal(size=(count, 3))
    return Outcomes(softmax(skill * np.eye(3)[labels] + noise), labels)


def test_the_paired_t_test_matches_scipy():
    a, b = np.random.default_rng(0).normal([[0], [0.8]], 1, (2, 10))
    expected = stats.ttest_rel(a, b)
    assert paired_t(a - b) == pytest.approx(expected.pvalue)
    # Two rounds of five folds: the variance grows from 1/10 to 1/10 + 1/4.
    corrected = expected.statistic * np.sqrt(0.1 / 0.35)
    assert paired_t(a - b, overlap=1 / 4) == pytest.approx(2 * stats.t.sf(abs(corrected), 9))
    assert paired_t(np.zeros(5)) == 1 and np.isnan(paired_t(np.ones(1)))


def test_holm_steps_down():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("metric", ["accuracy", "weighted_recall"])
def test_the_paired_bootstrap_agrees_with_a_t_test_on_many_photos(metric):
    a, b = outcomes(1.0, 0), outcomes(1.0, 1)
    expected = stats.ttest_rel(a.correct * 1.0, b.correct * 1.0).pvalue
    found = bootstrap_p(np.subtract(*resampled([a, b], np.arange(400), metric)))
    assert 0.01 < expected < 0.8 and found == pytest.approx(expected, abs=0.06)
    assert bootstrap_p(np.zeros(100)) == 1


def test_a_tie_is_what_a_one_sided_t_test_over_groups_cannot_reject():
    models, groups = [outcomes(1.5 - n / 40, n + 1) for n in range(16)], np.arange(400) // 20
    parts = np.array([jackknife(each, groups, "log_loss") for each in models])
    by_group = [[each.scores(groups == g)["log_loss"] for g in range(20)] for each in models]
    losses = np.mean(by_group, axis=1)
    expected = [
        stats.ttest_rel(each, by_group[0], alternative="greater").pvalue > 0.05
        for each in by_group[1:]
    ]
    assert are_tied(losses - losses[0], parts - parts[0])[1:].tolist() == expected
    assert any(expected) and not all(expected)

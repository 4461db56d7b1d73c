"""Intervals and tests. Photos of one group are alike, so it is groups that are drawn."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import stdtr, stdtrit

from .metrics import METRICS, Outcomes, objective

ALPHA = 0.05
DRAWS = 2000
JACKKNIFE_PARTS = 20


def accuracy_interval(
    correct: np.ndarray, groups: np.ndarray, seed: int, draws: int = DRAWS
) -> tuple[float, float]:
    """A 95% interval from a bootstrap over groups, widened to Wilson's where that is wider.

    The bootstrap alone would give no width at all to a model that made no error.
    """
    group_of = np.unique(groups, return_inverse=True)[1]
    tallies = np.stack([np.bincount(group_of, correct), np.bincount(group_of)], axis=1)
    # Groups with equal tallies are interchangeable, so a draw needs only a count of each.
    kinds, counts = np.unique(tallies, axis=0, return_counts=True)
    drawn = np.random.default_rng(seed).multinomial(len(tallies), counts / len(tallies), draws)
    hits, sizes = (drawn @ kinds).T
    low, high = np.quantile(hits / sizes, [0.025, 0.975])

    n, share, z = len(correct), correct.mean(), 1.959964
    reach = z * np.sqrt(z * z + 4 * n * share * (1 - share))
    wilson = (2 * n * share + z * z + np.array([-reach, reach])) / (2 * (n + z * z))
    return float(min(low, wilson[0])), float(min(1, max(high, wilson[1])))


def group_draws(groups: np.ndarray, seed: int, draws: int = DRAWS) -> Iterator[np.ndarray]:
    """How often each sample stands in each bootstrap draw of groups."""
    names, group_of = np.unique(groups, return_inverse=True)
    rng = np.random.default_rng(seed)
    for _ in range(draws):
        yield np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))[group_of]


def intervals(outcomes: Outcomes, groups: np.ndarray) -> dict[str, tuple[float, float]]:
    """A 95% interval for each metric."""
    draws = int(np.clip(5e6 / len(groups), 200, 1000))
    drawn = [list(outcomes.scores(each).values()) for each in group_draws(groups, 0, draws)]
    bounds = np.quantile(drawn, [ALPHA / 2, 1 - ALPHA / 2], axis=0).T.tolist()
    found = {name: (low, high) for name, (low, high) in zip(METRICS, bounds, strict=True)}
    return found | {"accuracy": accuracy_interval(outcomes.correct, groups, seed=0)}


def resampled(runs: Sequence[Outcomes], groups: np.ndarray, metric: str) -> np.ndarray:
    """Each run's score in each draw. The same groups give the same draws, so these pair up."""
    if metric == "accuracy":
        correct = np.array([run.correct for run in runs], dtype=float)
        return np.array([correct @ each / each.sum() for each in group_draws(groups, 0)]).T
    draws = group_draws(groups, 0, DRAWS // 4)
    return np.array([[run.scores(each)[metric] for run in runs] for each in draws]).T


def interval(runs: Sequence[Outcomes], groups: np.ndarray, metric: str) -> tuple[float, float]:
    """A 95% interval for the mean score of some runs."""
    if metric == "accuracy":
        return accuracy_interval(np.mean([run.correct for run in runs], axis=0), groups, seed=0)
    low, high = np.quantile(resampled(runs, groups, metric).mean(axis=0), [0.025, 0.975])
    return float(low), float(high)


def bootstrap_p(differences: np.ndarray) -> float:
    """Two-sided, from the draws of a paired difference."""
    fewer = min((differences <= 1e-12).sum(), (differences >= -1e-12).sum())
    return float(min(1, 2 * (fewer + 1) / (len(differences) + 1)))


def paired_t(differences: np.ndarray, overlap: float = 0) -> float:
    """The two-sided p-value of a paired t-test; not a number for a single pair.

    Folds share training rows. `overlap`, the size of a fold over that of its training rows,
    corrects for that (Nadeau and Bengio, 2003).
    """
    count = len(differences)
    if count < 2:
        return float("nan")
    error = np.sqrt((1 / count + overlap) * differences.var(ddof=1))
    if error < 1e-12:
        return float(abs(differences.mean()) < 1e-12)
    return float(2 * stdtr(count - 1, -abs(differences.mean()) / error))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Corrected for being tested together (Holm, 1979)."""
    order = np.argsort(p_values, kind="stable")
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(1, stepped)[np.argsort(order)]


def jackknife(outcomes: Outcomes, groups: np.ndarray, metric: str) -> tuple[float, ...]:
    """The objective without each part of the groups: enough to compare two models later."""
    part_of = np.unique(groups, return_inverse=True)[1] % JACKKNIFE_PARTS
    if not part_of.any():
        return ()
    without = (outcomes.scores(part_of != part) for part in range(part_of.max() + 1))
    return tuple(round(objective(found, metric), 6) for found in without)


def are_tied(gaps: np.ndarray, jackknife_gaps_mp: np.ndarray) -> np.ndarray:
    """Which models a one-sided paired test cannot show to be behind the best."""
    parts = jackknife_gaps_mp.shape[1]
    errors = np.sqrt((parts - 1) * jackknife_gaps_mp.var(axis=1))
    return gaps <= stdtrit(parts - 1, 1 - ALPHA) * errors + 1e-9

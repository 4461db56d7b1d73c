"""A stratified split that keeps groups whole."""

import numpy as np
import pandas as pd

SHARES = {"train": 0.70, "val": 0.15, "test": 0.15}


def stratified_split(
    labels: np.ndarray, groups: np.ndarray, shares: dict[str, float], seed: int
) -> np.ndarray:
    """Name each sample's split.

    Groups are dealt in random order, the largest first, each to the split that is furthest from
    its share of the group's classes. A class's first group goes to the first split, and a
    class with as many groups as there are splits stands in all of them.
    """
    label_of, _ = pd.factorize(labels)
    group_of, _ = pd.factorize(groups)
    fractions = np.array(list(shares.values())) / sum(shares.values())
    target = np.outer(fractions, np.bincount(label_of))
    filled = np.zeros_like(target)

    sizes = np.bincount(group_of)
    members = np.split(np.argsort(group_of, kind="stable"), np.cumsum(sizes)[:-1])
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    # Sizes are compared coarsely, or the seed would hardly matter where they vary.
    order = shuffled[np.argsort(-np.log2(sizes[shuffled]).astype(int), kind="stable")]

    split_of = np.empty(len(label_of), dtype=int)
    for group in order:
        classes = label_of[members[group]]
        split = int((filled[:, classes] / target[:, classes]).sum(axis=1).argmin())
        if not filled[0, classes].all():
            split = 0
        np.add.at(filled[split], classes, 1)
        split_of[members[group]] = split
    return np.array(list(shares))[split_of]

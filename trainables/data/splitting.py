"""A stratified split that keeps groups whole."""

import numpy as np
import pandas as pd

SHARES = {"train": 0.70, "val": 0.15, "test": 0.15}


def stratified_split(
    labels: np.ndarray,
    groups: np.ndarray,
    shares: dict[str, float],
    seed: int,
    sources: np.ndarray | None = None,
    placed: np.ndarray | None = None,
) -> np.ndarray:
    """Name each sample's split.

    Groups are dealt in random order, the largest first, each to the split that is furthest from
    its share of the group's classes, in all and within their sources. A class's first group goes
    to the first split, and a class with as many groups as there are splits stands in all of them.
    `placed` names the split of the groups that have one already, and is empty elsewhere.
    """
    label_of, _ = pd.factorize(labels)
    group_of, _ = pd.factorize(groups)
    source_of = pd.factorize(sources)[0] if sources is not None else np.zeros_like(label_of)
    stratum_of, strata = pd.factorize(source_of * len(labels) + label_of)
    fractions = np.array(list(shares.values())) / sum(shares.values())
    target = np.outer(fractions, np.bincount(label_of))
    filled, within = np.zeros_like(target), np.zeros((len(shares), len(strata)))

    split_of = np.full(len(labels), -1)
    if placed is not None:
        split_of = pd.Index(list(shares)).get_indexer(pd.Index(placed))
    is_placed = split_of >= 0
    np.add.at(filled, (split_of[is_placed], label_of[is_placed]), 1)
    np.add.at(within, (split_of[is_placed], stratum_of[is_placed]), 1)

    sizes = np.bincount(group_of)
    members = np.split(np.argsort(group_of, kind="stable"), np.cumsum(sizes)[:-1])
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    # Sizes are compared coarsely, or the seed would hardly matter where they vary.
    order = shuffled[np.argsort(-np.log2(sizes[shuffled]).astype(int), kind="stable")]

    for group in order[~np.isin(order, group_of[is_placed])]:
        classes, cells = label_of[members[group]], stratum_of[members[group]]
        fullness = (filled[:, classes] + within[:, cells]) / target[:, classes]
        split = int(fullness.sum(axis=1).argmin())
        if not filled[0, classes].all():
            split = 0
        np.add.at(filled[split], classes, 1)
        np.add.at(within[split], cells, 1)
        split_of[members[group]] = split
    return np.array(list(shares))[split_of]

"""Near neighbours in n log n time: a random projection tree, and a full search in each leaf.

Points are small whole numbers, whose products are exact, so every machine finds the same pairs.
"""

import math

import numpy as np

# Each tree parts some neighbours, so a search takes several.
LEAF, TREES = 1024, 14
_BLOCK = 8192


def leaves(points: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Halve the points at the median of a random direction, until the parts are small."""
    parts = [np.arange(len(points))]
    depth = max(0, math.ceil(math.log2(len(points) / LEAF)))
    # From one point to another, so that they lie where the points differ.
    starts, ends = points[rng.integers(len(points), size=(2, depth))].astype(np.float32)
    blocks = range(0, len(points), _BLOCK)
    heights = np.concatenate([points[at : at + _BLOCK] @ (ends - starts).T for at in blocks])
    for height in heights.T:
        ordered = (part[np.argsort(height[part], kind="stable")] for part in parts)
        parts = [half for part in ordered for half in np.array_split(part, 2)]
    return parts


def nearest(points: np.ndarray, sets: np.ndarray, count: int, reach: float) -> np.ndarray:
    """Pairs `[m, 2]` of each point and its `count` nearest within reach, outside its own set."""
    floats = points.astype(np.float32)
    lengths = np.einsum("ij,ij->i", floats, floats)
    # The squared distance, less the row's own squared length.
    distances = floats @ (-2 * floats.T)
    distances += lengths
    np.putmask(distances, sets[:, None] == sets, np.inf)
    rows, pairs = np.arange(len(points)), []
    for _ in range(count):
        best = distances.argmin(axis=1)
        is_near = distances[rows, best] + lengths <= reach**2
        pairs.append(np.column_stack([rows, best])[is_near])
        distances[rows, best] = np.inf
    return np.concatenate(pairs)

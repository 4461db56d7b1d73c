"""From signatures to sets of copies, without labels.

Candidates are neighbours by their strengths. A pair is confirmed by its correlation at the best
turn, plain or mirrored.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .neighbours import TREES, leaves, nearest
from .signatures import HARMONICS, spectra, views_of
from .strengths import LENGTH, strengths

MIN_SIMILARITY = 0.85
# A pair must also be this unlikely by chance, in nats. Simple pictures agree more easily.
_MIN_EVIDENCE, _MIN_FREEDOM = 30, 8
# And this many times nearer to a perfect match than either photo's look-alikes are.
_MIN_CONTRAST = 5
_CANDIDATES, _REACH = 3, 0.33 * LENGTH
# A member of a set is at least this like its leader, or a sure copy of one that is.
_LIKE_LEADER, _SURE = 0.8, 0.95
_TURNS = 256
_BATCH = 2048


def find_copies(signatures: np.ndarray) -> np.ndarray:
    """For each photo, the first photo of its set of copies."""
    return _unchained(signatures, *_confirmed_pairs(signatures))


def likeness(signatures: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each pair of photos, the best correlation of any view of one with any of the other."""
    views, best = views_of(signatures), np.zeros(len(pairs), dtype=np.float32)
    for batch in _batches(len(pairs)):
        present = views[pairs[batch]].any(axis=3)
        pair, *which = np.nonzero(present[:, 0, :, None] & present[:, 1, None, :])
        found, _ = _similarities(views, pairs[batch][pair], np.column_stack(which))
        np.maximum.at(best[batch], pair, found)
    return best


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` things, the first that a chain of pairs leads to."""
    graph = coo_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), shape=(count, count))
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def _confirmed_pairs(signatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    views = views_of(signatures)
    photos, which = np.nonzero(views.any(axis=2))
    pairs, similarities = np.empty((0, 2), dtype=np.intp), np.empty(0, dtype=np.float32)
    if not len(photos):
        return pairs, similarities
    points = strengths(signatures)[photos, which]
    rng, tried = np.random.default_rng(0), np.empty(0, dtype=np.intp)
    crowd, crowd_size = np.zeros(len(views)), np.zeros(len(views))
    for _ in range(TREES):
        # Each tree looks past what is joined already, or many copies would hide the next one.
        sets = components(len(views), pairs)[photos]
        near = [
            leaf[nearest(points[leaf], sets[leaf], _CANDIDATES, _REACH)]
            for leaf in leaves(points, rng)
        ]
        codes = np.setdiff1d(np.sort(np.concatenate(near), axis=1) @ [len(photos), 1], tried)
        if not len(codes) and len(near) == 1:
            break
        tried = np.concatenate([tried, codes])
        candidates = np.column_stack(np.divmod(codes, len(photos)))
        found, freedom = _similarities(views, photos[candidates], which[candidates])
        evidence = -freedom / 2 * np.log(np.maximum(1 - found**2, 1e-6))
        is_copy = (
            (found >= MIN_SIMILARITY) & (evidence >= _MIN_EVIDENCE) & (freedom >= _MIN_FREEDOM)
        )
        pairs = np.concatenate([pairs, photos[candidates[is_copy]]])
        similarities = np.concatenate([similarities, found[is_copy]])
        others = photos[candidates[~is_copy]].ravel()
        crowd += np.bincount(others, found[~is_copy].repeat(2), len(views))
        crowd_size += np.bincount(others, minlength=len(views))
    # One or two near misses are no crowd.
    usual = (crowd / (crowd_size + 2))[pairs].max(axis=1)
    stands_out = _MIN_CONTRAST * (1 - similarities) <= 1 - usual
    return pairs[stands_out], similarities[stands_out]


def _batches(count: int) -> Iterator[slice]:
    return (slice(start, start + _BATCH) for start in range(0, count, _BATCH))


def _similarities(
    views: np.ndarray, photos: np.ndarray, which: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best correlation of each pair of views, and its degrees of freedom."""
    found, freedom = np.zeros((2, len(photos)), dtype=np.float32)
    for batch in _batches(len(photos)):
        one, other = (spectra(views[photos[batch, i], which[batch, i]]) for i in (0, 1))
        cross = np.zeros((len(one), 2, HARMONICS + 1), dtype=np.complex64)
        cross[:, 0, 1:] = np.einsum("nrh,nrh->nh", one, other.conj())
        cross[:, 1, 1:] = np.einsum("nrh,nrh->nh", one, other)
        found[batch] = np.fft.irfft(cross, _TURNS).max(axis=(1, 2)) * _TURNS / 2
        freedom[batch] = np.minimum(_freedom(one), _freedom(other))
    return found.clip(max=1), freedom


def _freedom(spectra_nrh: np.ndarray) -> np.ndarray:
    """How many harmonics carry the picture, in effect."""
    power = spectra_nrh.real**2 + spectra_nrh.imag**2
    return 1 / np.einsum("nrh,nrh->n", power, power)


def _unchained(signatures: np.ndarray, pairs: np.ndarray, similarities: np.ndarray) -> np.ndarray:
    """Copies are all like each other, while look-alikes are each like the next: cut such chains."""
    firsts = components(len(signatures), pairs)
    to_first = np.column_stack([np.arange(len(signatures)), firsts])[
        firsts != np.arange(len(signatures))
    ]
    is_stray = likeness(signatures, to_first) < _LIKE_LEADER
    is_chained = np.isin(firsts, to_first[is_stray, 1])
    links: dict[int, dict[int, float]] = {int(photo): {} for photo in np.flatnonzero(is_chained)}
    inside = is_chained[pairs[:, 0]]
    for (one, other), similarity in zip(pairs[inside].tolist(), similarities[inside], strict=True):
        links[one][other] = links[other][one] = max(similarity, links[one].get(other, 0))
    free = set(links)

    def gather(leader: int) -> list[int]:
        members, reached, seen = [], [leader], {leader}
        while reached:
            members += reached
            free.difference_update(reached)
            next_ones = sorted({b for a in reached for b in links[a] if b in free} - seen)
            seen.update(next_ones)
            asked = np.array([(photo, leader) for photo in next_ones], dtype=np.intp).reshape(-1, 2)
            reached = asked[likeness(signatures, asked) >= _LIKE_LEADER, 0].tolist()
        return members

    for leader in sorted(links, key=lambda photo: -sum(links[photo].values())):
        if leader in free:
            members = gather(leader)
            # A stretched copy is like its original, but not like a turned one.
            for sure in [b for a in members for b, like in links[a].items() if like >= _SURE]:
                members += gather(sure) if sure in free else []
            firsts[members] = min(members)
    return firsts

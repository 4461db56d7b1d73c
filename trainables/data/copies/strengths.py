"""A signature without its phases: how strong each harmonic is, which no turn or flip changes.

The phases hold a photo's outlines. Runs and bundles get passed on, so they keep only these.
"""

import numpy as np
from safetensors import numpy as safetensors

from ....spaces.errors import InputError
from .neighbours import TREES, leaves
from .signatures import HARMONICS, RINGS, SIGNATURE_VERSION, VIEWS, spectra, views_of

LENGTH = 400
# Different photos lie about 0.3 lengths apart or more, and copies under 0.15.
_COPY = 0.2 * LENGTH
# Simple pictures all lie closer, so a copy must also be well inside its photo's crowd.
_CROWD, _INSIDE = 32, 0.6
_BATCH = 2048


def strengths(signatures: np.ndarray) -> np.ndarray:
    """`[photos, VIEWS, bytes]`. Each view has about `LENGTH`, or is all zeros as it was."""
    views = views_of(signatures)
    found = np.zeros((len(views), VIEWS, RINGS * HARMONICS), dtype=np.uint8)
    photos, which = np.nonzero(views.any(axis=2))
    for start in range(0, len(photos), _BATCH):
        some = photos[start : start + _BATCH], which[start : start + _BATCH]
        roots = np.sqrt(abs(spectra(views[some]))).reshape(-1, RINGS * HARMONICS)
        roots *= LENGTH / np.linalg.norm(roots, axis=1, keepdims=True)
        found[some] = np.rint(roots).clip(max=255)
    return found


def are_copies(new: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """From strengths, whether each new photo is a copy of a stored one."""
    from sklearn.metrics import euclidean_distances  # slow to import, and a check does without

    both = np.concatenate([new, stored])
    photos, which = np.nonzero(both.any(axis=2))
    points, is_copy, rng = both[photos, which], np.zeros(len(new), bool), np.random.default_rng(0)
    for _ in range(TREES if len(points) else 0):
        for leaf in (parts := leaves(points, rng)):
            is_new = photos[leaf] < len(new)
            if is_new.any() and not is_new.all():
                distances = euclidean_distances(points[leaf[is_new]], points[leaf])
                crowd = np.sort(distances, axis=1)[:, :_CROWD][:, -1]
                bar = np.minimum(_COPY, _INSIDE * crowd) if len(leaf) > _CROWD else _COPY
                is_copy[photos[leaf[is_new]][distances[:, ~is_new].min(axis=1) <= bar]] = True
        if len(parts) == 1:
            break
    return is_copy


def to_bytes(values: np.ndarray) -> bytes:
    return safetensors.save({f"strengths-{SIGNATURE_VERSION}": np.ascontiguousarray(values)})


def from_bytes(content: bytes) -> np.ndarray:
    stored = safetensors.load(content).get(f"strengths-{SIGNATURE_VERSION}")
    if stored is None:
        raise InputError("the stored signatures of the photos are from another version of Podium")
    return stored

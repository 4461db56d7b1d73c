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
# Simple pictures all lie closer, so a copy must also be well inside the nearest quarter.
_INSIDE, _SMALLEST_CROWD = 0.6, 8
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


def originals(new: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """From strengths, the stored photo that each new one is a copy of, or -1."""
    from sklearn.metrics import euclidean_distances  # slow to import, and a check does without

    both = np.concatenate([stored, new])
    photos, which = np.nonzero(both.any(axis=2))
    points, found, rng = both[photos, which], np.full(len(both), -1), np.random.default_rng(0)
    for _ in range(TREES if len(points) else 0):
        for leaf in (parts := leaves(points, rng)):
            old, asked = leaf[photos[leaf] < len(stored)], leaf[photos[leaf] >= len(stored)]
            if len(old) and len(asked):
                distances = euclidean_distances(points[asked], points[old])
                crowd = (
                    np.quantile(distances, 0.25, axis=1) if len(old) >= _SMALLEST_CROWD else np.inf
                )
                is_copy = distances.min(axis=1) <= np.minimum(_COPY, _INSIDE * crowd)
                found[photos[asked[is_copy]]] = photos[old[distances[is_copy].argmin(axis=1)]]
        if len(parts) == 1:
            break
    return found[len(stored) :]


def to_bytes(values: np.ndarray) -> bytes:
    return safetensors.save({f"strengths-{SIGNATURE_VERSION}": np.ascontiguousarray(values)})


def from_bytes(content: bytes) -> np.ndarray:
    stored = safetensors.load(content).get(f"strengths-{SIGNATURE_VERSION}")
    if stored is None:
        raise InputError("the stored signatures of the photos are from another version of Podium")
    return stored

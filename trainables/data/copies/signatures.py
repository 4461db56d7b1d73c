"""A small description of a photo, in which a turn is a change of phase.

A disc in the photo's centre is sampled on rings, in grey and without its broad shading. The
signature holds each ring's first Fourier harmonics. It has two views: the round disc, which
survives any turn, and the ellipse that fills the frame, which survives stretching.
"""

import numpy as np
from PIL import Image

# Raise when the same photo would get another signature.
SIGNATURE_VERSION = 1
# Photos are always decoded as for this side, so that groups do not depend on the space.
DECODED_SIDE = 224
VIEWS, RINGS, HARMONICS = 2, 12, 20
SIGNATURE_BYTES = VIEWS * RINGS * HARMONICS * 2
# Below this many pixels a side, different pictures look too alike to be told from copies.
MIN_SIDE = 32

_SIDE, _ANGLES = 48, 96
# Shading broader than this many pixels of the disc is removed.
_BLUR = 2.5
_OUTLINE_SIDE = 128
_FILL_TOLERANCE = 8
_DIRECTIONS = np.exp(1j * np.radians(np.arange(0, 180, 0.5)))
_RADII = np.linspace(0.14, 0.92, RINGS)[:, None] * _SIDE / 2
_BLUR_ACROSS = np.exp(-0.5 * ((_RADII - _RADII.T) / _BLUR) ** 2)
_BLUR_ACROSS /= _BLUR_ACROSS.sum(axis=1, keepdims=True)
_BLUR_ALONG = np.exp(-0.5 * (_BLUR * np.arange(_ANGLES // 2 + 1) / _RADII) ** 2)


def _ring_sampler() -> tuple[np.ndarray, np.ndarray]:
    """For each point of each ring, its four nearest pixels and their weights."""
    points = _RADII * np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)
    x, y = points.real + (_SIDE - 1) / 2, points.imag + (_SIDE - 1) / 2
    near = [(np.floor(x) + dx, np.floor(y) + dy) for dx in (0, 1) for dy in (0, 1)]
    pixels = [row * _SIDE + column for column, row in near]
    weights = [(1 - abs(x - column)) * (1 - abs(y - row)) for column, row in near]
    return np.array(pixels, dtype=np.intp), np.array(weights, dtype=np.float32)


_PIXELS, _WEIGHTS = _ring_sampler()


def signature(photo: Image.Image) -> np.ndarray:
    """`SIGNATURE_BYTES` bytes. A view is all zeros if it says nothing, or repeats the first."""
    views = np.zeros((VIEWS, RINGS, HARMONICS, 2), dtype=np.int8)
    if min(photo.size) >= MIN_SIDE:
        grey = photo.convert("L")
        width, height = grey.size
        diameter = _inner_diameter(grey)
        views[0] = _view(grey, diameter, diameter)
        if max(width, height) > 1.02 * diameter:
            views[1] = _view(grey, width, height)
    return views.view(np.uint8).ravel()


def views_of(signatures: np.ndarray) -> np.ndarray:
    return signatures.reshape(len(signatures), VIEWS, SIGNATURE_BYTES // VIEWS)


def spectra(views: np.ndarray) -> np.ndarray:
    """From rows of one view's bytes to complex `[n, RINGS, HARMONICS]`, each of unit length."""
    flat = views.view(np.int8).astype(np.float32)
    flat /= np.sqrt(np.einsum("ij,ij->i", flat, flat))[:, None]
    return flat.view(np.complex64).reshape(-1, RINGS, HARMONICS)


def _view(grey: Image.Image, width: float, height: float) -> np.ndarray:
    left, top = (grey.width - width) / 2, (grey.height - height) / 2
    box = (left, top, grey.width - left, grey.height - top)
    small = np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, box))
    rings = (small.ravel()[_PIXELS] * _WEIGHTS).sum(axis=0)
    shades = rings.mean(axis=1, keepdims=True)
    harmonics = np.fft.rfft(rings - shades)
    detail = np.fft.irfft(harmonics - (_BLUR_ACROSS @ harmonics) * _BLUR_ALONG)
    # What is left of a flat or a circular picture is the pixel grid's, and the same in all.
    if (strength := abs(detail).mean()) < max(0.15, 0.02 * shades.std()):
        return np.zeros((RINGS, HARMONICS, 2))
    # Strong edges are damped, or an outline would count for more than all that is inside it.
    kept = np.fft.rfft(np.tanh(detail / (1.5 * strength)))[:, 1 : HARMONICS + 1] * np.sqrt(_RADII)
    parts = np.stack([kept.real, kept.imag], axis=-1)
    return np.rint(parts * 127 / abs(parts).max())


def _inner_diameter(grey: Image.Image) -> float:
    """The photo's shorter side, without the plain margins that turning or padding adds."""
    width, height = grey.size
    shorter = min(width, height)
    corners = np.array([grey.getpixel((x, y)) for x in (0, width - 1) for y in (0, height - 1)])
    is_black_or_white = (
        corners.max() < 3 * _FILL_TOLERANCE or corners.min() > 255 - 3 * _FILL_TOLERANCE
    )
    if np.ptp(corners) > 2 and not is_black_or_white:
        return shorter
    scale = min(1, _OUTLINE_SIDE / shorter)
    size = round(width * scale), round(height * scale)
    pixels = np.asarray(grey.resize(size, Image.Resampling.BOX), dtype=np.int16)
    contrast = abs(pixels - int(np.median(corners)))
    if not (clear := contrast[contrast > _FILL_TOLERANCE]).size:
        return shorter
    # JPEG's ripples spread from the photo's edge into the margin.
    content = contrast > 0.4 * clear.mean()
    # Margins are the same after half a turn; a dark part of the photo seldom is.
    content = content | content[::-1, ::-1]
    rows = np.flatnonzero(content.any(axis=1))
    firsts = content[rows].argmax(axis=1)
    # A photo reaches its canvas's edge. A thing on a plain background does not.
    if min(rows[0], firsts.min()) > 0.04 * min(size):
        return shorter
    x, y = (
        (firsts + 0.5) * width / size[0] - width / 2,
        (rows + 0.5) * height / size[1] - height / 2,
    )
    reach = abs(np.outer(x, _DIRECTIONS.real) + np.outer(y, _DIRECTIONS.imag)).max(axis=0)
    diameter = 2 * float(reach.min()) - 0.6 / scale
    return diameter if MIN_SIDE <= diameter < 0.975 * shorter else shorter

"""The report's photos. Each is kept in the run once drawn, so a run that moves loses none."""

import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from ...cluster.storage import read
from ...spaces.errors import InputError, PodiumError
from ...trainables.data.decoding import UnreadableImage, load, upright
from ...trainables.fingerprints import fingerprint, fingerprint_bytes
from ..runs.folder import RunFolder
from .findings import Findings

MOST_MISTAKES, MOST_PAIRS = 12, 6
SIDE = 256
# Guesses, on the slow side, at what comes before the first heat map.
_IMPORT_SECONDS, _LOAD_SECONDS, _LOAD_SECONDS_PER_MB = 8.0, 0.5, 0.01


@dataclass(frozen=True)
class Mistake:
    sample_id: str
    path: str
    label: str
    predicted: str
    confidence: float
    # JPEG files.
    photo: bytes | None = None
    heat: bytes | None = None


@dataclass(frozen=True)
class Gallery:
    mistakes: list[Mistake]
    count: int
    # Why heat maps are missing, if any is.
    excuse: str


class Album:
    def __init__(self, run: RunFolder) -> None:
        self._files = run.files
        self._stored = set(run.files.names("pictures"))

    def get(self, name: str) -> bytes | None:
        return self._files.read(f"pictures/{name}.jpg") if f"{name}.jpg" in self._stored else None

    def keep(self, name: str, image: Image.Image) -> bytes:
        # Pixels alone: a photo's tags can say where it was taken.
        small, buffer = Image.fromarray(np.asarray(image)), io.BytesIO()
        small.thumbnail((SIDE, SIDE))
        small.save(buffer, "JPEG", quality=85)
        self._files.write(f"pictures/{name}.jpg", buffer.getvalue())
        return buffer.getvalue()

    def photo(self, path: str, sample_id: str | None = None) -> bytes | None:
        name = sample_id or fingerprint(path)
        if stored := self.get(name):
            return stored
        try:
            content = _content(path, sample_id)
            image = content and upright(content, SIDE)
        except UnreadableImage:
            return None
        return self.keep(name, image) if image else None


def _content(path: str, sample_id: str | None) -> bytes | None:
    """None if the file is out of reach, or is now another photo."""
    try:
        content = load(read, path)
    except (UnreadableImage, PodiumError, OSError):
        return None
    return content if sample_id in (None, fingerprint_bytes(content)) else None


def gallery(found: Findings, album: Album, seconds: float) -> Gallery:
    """The recommended model's most confident mistakes on the test split."""
    test, classes = found.test, found.manifest.classes
    predicted, confidence = found.probabilities.argmax(axis=1), found.probabilities.max(axis=1)
    wrong = np.flatnonzero(predicted != found.labels)
    places = wrong[np.argsort(-confidence[wrong], kind="stable")][:MOST_MISTAKES]

    def mistake(place: int) -> Mistake:
        sample_id, path, label = test.iloc[place][["sample_id", "path", "label"]]
        pictures = album.photo(path, sample_id), album.get(_heat_name(found, sample_id))
        called = classes[predicted[place]]
        return Mistake(sample_id, path, label, called, float(confidence[place]), *pictures)

    with ThreadPoolExecutor(4) as pool:
        mistakes = list(pool.map(mistake, places))
    heats, excuse = _draw_heat(found, album, [m for m in mistakes if not m.heat], seconds)
    mistakes = [replace(m, heat=m.heat or heats.get(m.sample_id)) for m in mistakes]
    return Gallery(mistakes, len(wrong), excuse)


def _heat_name(found: Findings, sample_id: str) -> str:
    return f"{sample_id}-{found.best['model_id']}"


def _draw_heat(
    found: Findings, album: Album, wanted: list[Mistake], seconds: float
) -> tuple[dict[str, bytes], str]:
    late = "Time ran out for some heat maps; “podium report” adds them."
    gone = "Some photos are no longer where the sweep found them."
    best, deadline = found.best, time.monotonic() + seconds
    if not wanted:
        return {}, ""
    if not best["exportable"]:
        return {}, "There are no heat maps, because this model's weights were not kept."
    each = 2 * best["latency_ms"] / 1000
    start = _LOAD_SECONDS + _LOAD_SECONDS_PER_MB * best["size_mb"]
    if start + each + _IMPORT_SECONDS * ("torch" not in sys.modules) > seconds:
        return {}, late if any(mistake.photo for mistake in wanted) else gone
    present = [mistake for mistake in wanted if _content(mistake.path, mistake.sample_id)]
    if not present:
        return {}, gone
    from ..shipping.explanation import explanations

    heats: dict[str, bytes] = {}
    try:
        paths = [mistake.path for mistake in present]
        explained = explanations(found.run.name, paths, model=best["model_id"], side=SIDE)
        for mistake, explanation in zip(present, explained, strict=True):
            # In another precision a close call can go the other way.
            if explanation.overlay and explanation.label == mistake.predicted:
                name = _heat_name(found, mistake.sample_id)
                heats[mistake.sample_id] = album.keep(name, explanation.overlay)
            if time.monotonic() + each > deadline and mistake is not present[-1]:
                return heats, late
    except InputError:
        return heats, "There are no heat maps: the model needs a plug-in, or files that are gone."
    except RuntimeError as error:  # a full GPU must not cost a sweep its report
        return heats, f"Drawing the heat maps failed: {error}"
    return heats, gone if len(present) < len(wanted) else ""


def suspects(check: dict[str, Any], album: Album) -> list[dict[str, Any]]:
    """The first pairs of photos that the data check found alike, with their pictures."""
    pairs = check["pairs"][:MOST_PAIRS]
    paths = list(dict.fromkeys(path for pair in pairs for path in pair["paths"]))
    with ThreadPoolExecutor(4) as pool:
        photos = dict(zip(paths, pool.map(album.photo, paths), strict=True))
    return [pair | {"photos": [photos[path] for path in pair["paths"]]} for pair in pairs]

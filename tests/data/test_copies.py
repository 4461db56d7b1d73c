import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from sklearn.datasets import load_digits

from podium.trainables.data.copies import neighbours
from podium.trainables.data.copies.matching import find_copies, likeness
from podium.trainables.data.copies.signatures import signature
from podium.trainables.data.copies.strengths import originals as originals_of
from podium.trainables.data.copies.strengths import strengths
from tests.photos import photo, scene

CHANGES = {
    "re-saved": lambda image: image,
    "halved": lambda image: image.reduce(2),
    "stretched": lambda image: image.resize((100, 100)),
    "padded": lambda image: ImageOps.pad(image, (160, 160)),
    "flipped": ImageOps.flip,
    "quarter turn": lambda image: image.rotate(90, expand=True),
    "turned": lambda image: ImageOps.mirror(image.rotate(30)),
    "turned on a larger canvas": lambda image: image.rotate(133, expand=True),
    "slightly turned, on white": lambda image: image.rotate(7, expand=True, fillcolor="white"),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "greyed": ImageOps.grayscale,
}


def signed(images):
    def saved(image):
        image.save(file := io.BytesIO(), "JPEG", quality=85)
        return Image.open(file)

    return np.array([signature(saved(image)) for image in images])


@pytest.fixture(scope="module")
def originals():
    return signed(scene(seed) for seed in range(20))


@pytest.mark.parametrize("change", CHANGES)
def test_each_change_is_seen_through(originals, change):
    new = signed(CHANGES[change](scene(seed)) for seed in (3, 11, 17, 99))
    assert find_copies(np.concatenate([originals, new]))[20:].tolist() == [3, 11, 17, 23]
    assert originals_of(strengths(new), strengths(originals)).tolist() == [3, 11, 17, -1]


def test_all_versions_of_a_photo_are_one_set_in_any_order(monkeypatch):
    monkeypatch.setattr(neighbours, "LEAF", 32)
    signatures = signed(change(scene(seed)) for seed in range(12) for change in CHANGES.values())
    order = np.random.default_rng(0).permutation(len(signatures))
    photos = order // len(CHANGES)
    firsts = find_copies(signatures[order])
    assert ((firsts[:, None] == firsts) == (photos[:, None] == photos)).all()


def test_many_copies_do_not_hide_the_rest():
    signatures = signed([scene(), scene().rotate(40), scene(1)]).repeat(30, axis=0)
    assert find_copies(signatures).tolist() == [0] * 60 + [60] * 30


def test_many_copies_of_a_stored_photo_are_all_recognised(originals):
    new = strengths(signed(scene(3).rotate(angle) for angle in range(0, 360, 9)))
    assert set(originals_of(new, strengths(originals))) == {3}


def test_plain_pictures_are_not_copies_of_each_other():
    ramp, disc = Image.linear_gradient("L"), Image.radial_gradient("L")
    images = [
        *(photo(seed % 3, seed) for seed in range(300)),
        *(Image.fromarray((d * 15).astype(np.uint8)) for d in load_digits().images[:200]),
        *(Image.new("RGB", (64, 64), (shade, 90, 200)) for shade in range(0, 250, 25)),
        *(shape.point(lambda v, n=n: v // n) for shape in (ramp, disc) for n in (1, 2, 3)),
    ]
    assert find_copies(signatures := signed(images)).tolist() == list(range(len(images)))
    assert originals_of(strengths(signatures[::2]), strengths(signatures[1::2])).max() == -1


def test_look_alikes_do_not_chain():
    """A slow fade through five scenes: each frame is nearly the next, and unlike distant ones."""
    steps = np.arange(0, 1, 0.05)
    signatures = signed(Image.blend(scene(n), scene(n + 1), t) for n in range(5) for t in steps)
    neighbouring = np.column_stack([np.arange(99), np.arange(1, 100)])
    assert likeness(signatures, neighbouring).min() > 0.95
    firsts = find_copies(signatures)
    assert 1 < np.bincount(firsts).max() <= 50 and len(set(firsts)) >= 3


def test_the_search_compares_each_point_with_one_leaf_only():
    points = np.random.default_rng(0).integers(0, 60, (9000, 16), dtype=np.uint8)
    leaves = neighbours.leaves(points, np.random.default_rng(0))
    assert max(map(len, leaves)) <= neighbours.LEAF
    assert sorted(np.concatenate(leaves)) == list(range(9000))


def test_nothing_to_compare(originals):
    some = strengths(originals)
    assert originals_of(some[:2], some[:0]).tolist() == [-1, -1]
    assert originals_of(some[:0], some).tolist() == []

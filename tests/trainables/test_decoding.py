import numpy as np
import pytest
from PIL import Image

from podium.trainables.data.decoding import UnreadableImage, decode
from tests.photos import photo


def decoded(image, path, **options):
    image.save(path, **options)
    return decode(path, 32, ["squash"])[0].astype(int)


def test_crops(tmp_path):
    wide = np.zeros((20, 60, 3), np.uint8)
    wide[:, 15:45] = 255
    Image.fromarray(wide).save(tmp_path / "a.png")
    center, squash, pad = decode(tmp_path / "a.png", 12, ["center", "squash", "pad"])
    assert center.min() == 255
    assert (squash[6, 0, 0], squash[6, 6, 0], squash[0, 6, 0]) == (0, 255, 255)
    assert (pad[6, 0, 0], pad[6, 6, 0], pad[0, 6, 0]) == (0, 255, 128)


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    lying = photo().transpose(Image.ROTATE_90)
    assert (
        decoded(lying, tmp_path / "a.png", exif=exif) == decoded(photo(), tmp_path / "b.png")
    ).all()


def test_colour_modes(tmp_path):
    grey = photo().convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    assert (decoded(deep, tmp_path / "a.png") == decoded(grey, tmp_path / "b.png")).all()
    assert (
        decoded(photo().convert("CMYK"), tmp_path / "c.tif") == decoded(photo(), tmp_path / "d.png")
    ).all()
    assert decoded(Image.new("RGBA", (9, 9), (0, 0, 0, 0)), tmp_path / "e.png").min() == 255


def test_a_reduced_jpeg_decode_is_close_to_a_full_one(tmp_path):
    reduced = decoded(photo(size=(1200, 900)), tmp_path / "a.jpg", quality=95)
    full = decoded(Image.open(tmp_path / "a.jpg"), tmp_path / "b.png")
    assert 0 < np.abs(reduced - full).mean() < 2


def test_unreadable(tmp_path):
    (tmp_path / "a.jpg").write_text("text")
    with pytest.raises(UnreadableImage, match="not an image"):
        decode(tmp_path / "a.jpg", 8, ["center"])

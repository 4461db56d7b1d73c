import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from podium.trainables.data.decoding import UnreadableImage, decode
from tests.photos import photo


def decoded(image, path, **options):
    image.save(path, **options)
    return decode(path.read_bytes(), 32, ["squash"])[0].astype(int)


def test_crops(tmp_path):
    wide = np.zeros((20, 60, 3), np.uint8)
    wide[:, 15:45] = 255
    Image.fromarray(wide).save(tmp_path / "a.png")
    center, squash, pad = decode((tmp_path / "a.png").read_bytes(), 12, ["center", "squash", "pad"])
    assert center.min() == 255
    assert (squash[6, 0, 0], squash[6, 6, 0], squash[0, 6, 0]) == (0, 255, 255)
    assert (pad[6, 0, 0], pad[6, 6, 0], pad[0, 6, 0]) == (0, 255, 128)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    found = decoded(photo(), tmp_path / f"a.{suffix}", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / f"a.{suffix}"))
    assert (found == decoded(upright, tmp_path / "b.bmp")).all()


def test_a_malformed_tag_does_not_spoil_a_photo(tmp_path):
    tags = struct.pack("<HHHIIHHI4sI", 2, 0x0112, 3, 1, 6, 0x011A, 2, 3, b"72", 0)
    found = decoded(photo(), tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)
    upright = Image.open(tmp_path / "a.jpg").transpose(Image.ROTATE_270)
    assert (found == decoded(upright, tmp_path / "b.bmp")).all()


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


def test_unreadable():
    with pytest.raises(UnreadableImage, match="not an image"):
        decode(b"text", 8, ["center"])

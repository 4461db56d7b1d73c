import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from podium.trainables.data.decoding import UnreadableImage, decode, drafts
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


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.webp", "RGB", {"lossless": True}),
        ("a.TIFF", "RGB", {"compression": "tiff_lzw"}),
        ("a.bmp", "RGB", {}),
        ("a.gif", "P", {}),
        ("a.png", "P", {}),
        ("a.png", "RGBA", {}),
        ("a.png", "LA", {}),
        ("a.png", "1", {}),
        ("a.JPG", "CMYK", {"quality": 100}),
        ("a.jpeg", "L", {"quality": 100, "progressive": True}),
    ],
)
def test_formats(tmp_path, name, mode, options):
    image = photo().convert(mode)
    clean = decoded(image.convert("RGB"), tmp_path / "clean.png")
    allowed = 1 if "quality" in options else 0
    assert np.abs(decoded(image, tmp_path / name, **options) - clean).mean() <= allowed


def test_heic():
    """The file is 64 by 32, red on the left and blue on the right, to be turned clockwise."""
    (image,), size = drafts((Path(__file__).parents[1] / "fixtures/turned.heic").read_bytes(), [8])
    assert size == image.size == (32, 64)
    corners = [image.getpixel((16, 4)), image.getpixel((16, 60))]
    np.testing.assert_allclose(corners, [(255, 0, 0), (0, 0, 255)], atol=12)


def test_sides_that_need_the_same_draft_share_a_decode():
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    photo(size=(1200, 900)).save(file, "JPEG", exif=exif)
    (one, same, smaller), size = drafts(file.getvalue(), [224, 160, 64])
    assert one is same and (one.size, smaller.size, size) == ((225, 300), (113, 150), (900, 1200))


def test_a_callers_image_is_left_as_it_is(tmp_path):
    photo(size=(400, 300)).save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as image:
        assert decode(image, 16, ["center"])[0].shape == (16, 16, 3)
        assert np.asarray(image).shape == (300, 400, 3)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    file = io.BytesIO()
    photo().save(file, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + file.getvalue()[24:29]
    parts = (
        file.getvalue()[:12],
        header,
        struct.pack(">I", zlib.crc32(header)),
        file.getvalue()[33:],
    )
    with pytest.raises(UnreadableImage, match="more than 250 megapixels"):
        decode(b"".join(parts), 8, ["center"])

"""How well copies are found, and how seldom different photos are joined.

python -m benchmarks.copies DATA

DATA holds apple/, apple.csv (with each photo's leaf as its group), beans/ and cocoa/. The method
was tuned on apple.csv's training photos and a third of the beans. It never saw the cocoa photos.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageOps

from benchmarks.apple_augmented import augment
from podium.search.checking import list_here
from podium.trainables.data.options import DataOptions

SMOOTH = Image.Resampling.BICUBIC
# Each takes the photo and a random angle. All are then saved as JPEG of quality 75.
CHANGES: dict[str, Callable[[Image.Image, float], Image.Image]] = {
    "re-saved": lambda photo, _: photo,
    "a third of the size": lambda photo, _: photo.resize((photo.width // 3, photo.height // 3)),
    "stretched to a square": lambda photo, _: photo.resize((224, 224)),
    "padded to a square": lambda photo, _: ImageOps.pad(photo, (416, 416)),
    "flipped": lambda photo, _: ImageOps.flip(photo),
    "turned, black corners": lambda photo, angle: photo.rotate(angle),
    "turned, larger canvas": lambda photo, angle: photo.rotate(angle, SMOOTH, expand=True),
    "turned, white canvas": lambda p, angle: p.rotate(angle, SMOOTH, True, fillcolor="white"),
    "brightened by 30%": lambda photo, _: ImageEnhance.Brightness(photo).enhance(1.3),
    "darkened by half": lambda photo, _: ImageEnhance.Brightness(photo).enhance(0.5),
    "greyed": lambda photo, _: ImageOps.grayscale(photo),
    "turned, flipped, brightened, halved": lambda photo, angle: (
        ImageEnhance.Brightness(ImageOps.mirror(photo.rotate(angle, SMOOTH, expand=True)))
        .enhance(1.2)
        .reduce(2)
    ),
    "cropped by 10% (not promised)": lambda photo, _: ImageOps.crop(photo, photo.width // 20),
}


def groups_in(folder: Path) -> pd.Series:
    """Each file's group, by path."""
    return list_here(folder, DataOptions()).files.set_index("path")["group"]


def pairs(table: pd.DataFrame, *columns: str) -> int:
    sizes = table.groupby(list(columns)).size()
    return int((sizes * (sizes - 1) // 2).sum())


def apple(data: Path, scratch: Path) -> None:
    originals = augment(data / "apple", scratch / "apple", lambda *_: f"{uuid4().hex}.jpg")
    started = time.perf_counter()
    files = groups_in(scratch / "apple").to_frame()
    print(f"apple, augmented: {len(files):,} files, read in {time.perf_counter() - started:.1f} s")
    known = pd.read_csv(data / "apple.csv", index_col="path")
    files["photo"] = [originals[Path(path)].relative_to(data).as_posix() for path in files.index]
    files["leaf"], files["split"] = (files["photo"].map(known[c]) for c in ("group", "split"))
    for name, part in (("all", files), ("not tuned on", files[files["split"] != "train"])):
        joined, possible = pairs(part, "photo", "group"), pairs(part, "photo")
        leaves = part.groupby("group")["leaf"].nunique()
        print(
            f"  {name}: {joined:,} of {possible:,} pairs from one photo share a group "
            f"({joined / possible:.2%}); {(leaves > 1).sum()} of {len(leaves):,} groups "
            f"hold two leaves ({(leaves > 1).mean():.2%})"
        )
    photos = files.drop_duplicates("photo")
    mates = photos.duplicated(["leaf", "group"], keep=False).sum()
    print(
        f"  different photos of one leaf: {pairs(photos, 'leaf', 'group'):,} of "
        f"{pairs(photos, 'leaf'):,} pairs are joined, {mates:,} of {len(photos):,} photos"
    )


def alone(folder: Path) -> None:
    is_alone = ~groups_in(folder).duplicated(keep=False)
    print(f"{folder.name}: {is_alone.sum():,} of {len(is_alone):,} alone ({is_alone.mean():.2%})")


def changed(folder: Path, scratch: Path, count: int) -> None:
    """Each copy is of another photo, so that none is found by way of a second copy."""
    photos = sorted(folder.glob("*/*.jpg"))
    rng, out = np.random.default_rng(0), scratch / "changed" / "all"
    jobs = [
        (name, photos[at], rng.uniform(0, 360), out / f"{uuid4().hex}.jpg")
        for at, name in zip(rng.permutation(len(photos)), list(CHANGES) * count, strict=False)
    ]

    def write(name: str, photo: Path, angle: float, copy: Path) -> None:
        with Image.open(photo) as image:
            CHANGES[name](image, angle).save(copy, quality=75)

    out.mkdir(parents=True)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda job: write(*job), jobs))
    groups = list_here([folder, out.parent], DataOptions()).files.set_index("path")["group"]
    print(f"{folder.name}, copies that join their original:")
    for name in CHANGES:
        found = [groups[str(a)] == groups[str(b)] for how, a, _, b in jobs if how == name]
        print(f"  {name:<36} {sum(found):>4} of {len(found)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).absolute())
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PODIUM_CACHE_DIR"] = f"{scratch}/cache"
        apple(data, Path(scratch))
        alone(data / "beans")
        alone(data / "cocoa")
        changed(data / "cocoa", Path(scratch), 115)

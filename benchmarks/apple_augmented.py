"""Grow the PlantVillage apple photos as the apple paper's Table 2 does: 3,171 files to 9,714.

python -m benchmarks.apple_augmented APPLE_FOLDER NEW_FOLDER

The recipe differs by class, and so gives labels away: it serves only the leaky protocol.
"""

import argparse
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "90deg": lambda image: image.rotate(-90, expand=True),
    "270deg": lambda image: image.rotate(-270, expand=True),
    "30degFlipTB": lambda image: ImageOps.flip(image.rotate(30, Image.Resampling.BILINEAR)),
    "180deg": lambda image: image.rotate(180),
    "30degFlipLR": lambda image: ImageOps.mirror(image.rotate(30, Image.Resampling.BILINEAR)),
    "grey": ImageOps.grayscale,
    "bright": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "flipLR": ImageOps.mirror,
}
# By a word of the class's name: its changes, and the share of its photos that get them.
RECIPES = {
    "scab": (list(CHANGES)[:3], 1),
    "black_rot": (list(CHANGES)[:3], 1),
    "rust": (list(CHANGES)[:7], 1),
    "healthy": (["flipLR"], 865 / 1645),
}


def recipe(apple: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each photo, with the names of its changes."""
    for word, (changes, share) in RECIPES.items():
        folders = [folder for folder in apple.iterdir() if word in folder.name.lower()]
        if len(folders) != 1:
            raise SystemExit(f'{apple} must hold one class folder with "{word}" in its name')
        photos = sorted(folders[0].glob("*.[jJ][pP][gG]"))
        ranks = np.random.default_rng(0).permutation(len(photos))
        for photo, rank in zip(photos, ranks, strict=True):
            yield photo, changes if rank < round(share * len(photos)) else []


def augment(
    apple: Path, out: Path, name: Callable[[Path, str], str] = lambda p, how: f"{p.stem}_{how}.jpg"
) -> dict[Path, Path]:
    """Write class folders. Gives each new file's original."""

    def write(photo: Path, changes: list[str]) -> dict[Path, Path]:
        folder = out / photo.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        files = [folder / name(photo, how) for how in ("original", *changes)]
        shutil.copyfile(photo, files[0])
        with Image.open(photo) as image:
            for how, file in zip(changes, files[1:], strict=True):
                CHANGES[how](image.convert("RGB")).save(file, quality=90)
        return dict.fromkeys(files, photo)

    with ThreadPoolExecutor(2) as pool:
        written = pool.map(lambda job: write(*job), recipe(apple))
        return {file: photo for files in written for file, photo in files.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("apple", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    print(f"{len(augment(arguments.apple, arguments.out)):,} files in {arguments.out}")

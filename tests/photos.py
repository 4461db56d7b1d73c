"""Made-up photos that a network with random weights can still tell apart, but not perfectly."""

import csv

import numpy as np
from PIL import Image

CLASSES = ("blight", "healthy", "rust")
TINTS = np.array([[150, 110, 110], [110, 150, 110], [110, 110, 150]])


def photo(label=0, seed=0, size=(48, 40)):
    rng = np.random.default_rng([label, seed])
    coarse = TINTS[label] + rng.normal(0, 22, 3) + rng.normal(0, 30, (5, 6, 3))
    return Image.fromarray(coarse.clip(0, 255).astype(np.uint8)).resize(size, Image.BICUBIC)


def write_photos(folder, per_class=30):
    """Class folders. Gives a row per photo, with a split of 3:1:1."""
    rows = []
    for label, name in enumerate(CLASSES):
        (folder / name).mkdir(parents=True)
        for number in range(per_class):
            photo(label, number).save(folder / name / f"{number:03}.jpg", quality=95)
            split = ("train", "train", "train", "val", "test")[number % 5]
            rows.append({"path": f"{name}/{number:03}.jpg", "label": name, "split": split})
    return rows


def write_table(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path

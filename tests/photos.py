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


def scene(seed=0, size=(120, 90)):
    """With detail at several scales, as a real photo has, so that its copies can be told."""
    rng = np.random.default_rng(seed)
    layers = [
        Image.fromarray(rng.integers(0, 256, (3 * n, 4 * n, 3), np.uint8)).resize(size)
        for n in (1, 3, 6)
    ]
    return Image.fromarray(np.mean(layers, axis=0).astype(np.uint8))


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


def essence(samples):
    """What must be the same however the data is laid out."""
    return samples.table[["sample_id", "label", "split"]].to_numpy().tolist()

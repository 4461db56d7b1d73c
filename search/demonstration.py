"""A real sweep on data that needs no download: scikit-learn's 8 by 8 digits, as image files."""

import io
import time
from pathlib import Path

import numpy as np
from PIL import Image

from ..cluster.storage import Folder
from .sweeping import SweepResult, sweep

DEMO_RUN = "results/demo"


def digits_folder(out: str | Path) -> Path:
    """The demo's images lie beside its run."""
    return Path(f"{Path(out)}-digits")


def demo(
    out: str | Path = DEMO_RUN, *, quiet: bool = False, started: float | None = None
) -> SweepResult:
    """Sweep the digits for two minutes."""
    started = started or time.time()
    from sklearn.datasets import load_digits

    digits, folder = load_digits(), Folder.at(digits_folder(out))
    for number, (pixels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        if not folder.exists(name := f"{label}/{number:04}.png"):
            file = io.BytesIO()
            Image.fromarray((255 - pixels * 255 / 16).astype(np.uint8)).save(file, "PNG")
            folder.write(name, file.getvalue())
    # These weights are a short download, the images are tiny, and a mirrored digit is no digit.
    backbones = ["mobilenetv3_large_100.ra_in1k", "efficientnet_b0.ra_in1k"]
    small = {"backbone": backbones, "image_size": 64, "augmentation": "none"}
    return sweep(digits_folder(out), time="2m", out=out, set=small, quiet=quiet, started=started)

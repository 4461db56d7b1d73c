"""Ten heads on one trunk against one head, from JPEG files to a table.

python -m benchmarks.prediction

Time does not depend on the weights, so they are random and nothing is downloaded.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from podium.search.runs.record import Record
from podium.search.shipping.model import Model
from podium.spaces.settings import Settings
from podium.trainables.allocator import keep_freed_memory
from podium.trainables.devices import default_device, device_name, fastest_precision
from podium.trainables.ensembles.greedy import Greedy
from podium.trainables.inference.folding import fold_batch_norms
from podium.trainables.inference.predictor import Ensemble, Predictor, Single
from podium.trainables.models.backbone import Backbone
from podium.trainables.models.features import blank_features
from podium.trainables.models.network import Network
from podium.trainables.models.trunk import Trunk

CLASSES = list("abcdefghij")
# The one head is the first, which is the cheapest. The ten differ as a search's heads do.
HEADS = [
    {"pooling": pooling, "attention": attention, "dense_width": width}
    for pooling, attention, width in [
        ("native", "none", 0),
        ("native", "none", 256),
        ("multi", "none", 0),
        ("multi", "none", 512),
        ("avg", "none", 128),
        ("max", "none", 256),
        ("native", "cbam", 0),
        ("avg", "cbam", 256),
        ("multi", "lgf-cbam", 0),
        ("avg", "lgf-cbam", 128),
    ]
]


def model_of(name: str, count: int) -> Model:
    device = default_device()
    sizes = {"pack_size": 224, "image_size": 224, "crop": "center"}
    trunk = Trunk(backbone=name, weights="", precision=fastest_precision(device), **sizes)
    blank = blank_features(Backbone(trunk, None, device))
    networks = [Network(Settings(backbone=name, **h), blank, len(CLASSES)) for h in HEADS[:count]]
    singles = [Single(place, 1.0) for place in range(count)]
    joined = Ensemble(Greedy(), {"weights": np.full(count, 1 / count)}, singles, 1.0)
    predictor = Predictor([blank.backbone], networks, joined if count > 1 else singles[0])
    fold_batch_norms(predictor)
    return Model(CLASSES, Record(model_id="", kind="greedy", status="complete", seed=0), predictor)


def best_seconds(works: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """In turns, so that a busy spell harms all alike."""
    best = dict.fromkeys(works, np.inf)
    for _ in range(rounds):
        for name, work in works.items():
            started = time.perf_counter()
            work()
            best[name] = min(best[name], time.perf_counter() - started)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbones", nargs="+", default=["resnet18", "mobilenetv3_large_100"])
    parser.add_argument("--photos", type=int, default=256)
    arguments = parser.parse_args()
    keep_freed_memory()
    device, rng = default_device(), np.random.default_rng(0)
    print(f"{device_name(device)}, {fastest_precision(device)}, 224 px, from 500 px JPEGs")
    with tempfile.TemporaryDirectory() as folder:
        for number in range(arguments.photos):
            coarse = Image.fromarray(rng.integers(256, size=(60, 60, 3), dtype=np.uint8))
            coarse.resize((500, 500)).save(Path(folder, f"{number}.jpg"), quality=90)
        for name in arguments.backbones:
            models = {"one": model_of(name, 1), "ten": model_of(name, 10)}
            took = best_seconds({k: partial(m.predict, folder) for k, m in models.items()}, 5)
            print(
                f"{name}: one head {arguments.photos / took['one']:.0f} photos/s; ten heads take "
                f"{took['ten'] / took['one']:.2f}x its time (target: at most 1.2x)"
            )


if __name__ == "__main__":
    main()

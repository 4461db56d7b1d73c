"""Predict photos with a trained model. A trunk that several members share runs once."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from .data.decoding import Read, UnreadableImage, decode, load
from .devices import upload
from .ensembles.method import Fitted, Method
from .metrics import calibrated
from .models.backbone import Backbone
from .models.features import Features, features_of, to_images
from .models.network import Network
from .models.profiling import inference_batch_size
from .models.trunk import Trunk

Squares = dict[tuple[int, str], np.ndarray]


@dataclass(frozen=True)
class Single:
    network: Network
    temperature: float

    def __call__(self, features: Mapping[Trunk, Features]) -> np.ndarray:
        batch = features[self.network.backbone.trunk].select(self.network.taps)
        return calibrated(self.network.eval()(batch).cpu().numpy(), self.temperature)


@dataclass(frozen=True)
class Ensemble:
    method: Method
    fitted: Fitted
    members: Sequence["Single | Ensemble"]

    def __call__(self, features: Mapping[Trunk, Features]) -> np.ndarray:
        return self.method.predict(self.fitted, np.stack([each(features) for each in self.members]))


def predict_files(
    model: Single | Ensemble, backbones: Sequence[Backbone], paths: Sequence[str], reader: Read
) -> Iterator[np.ndarray | UnreadableImage]:
    """Each file's probabilities, or the reason why it has none."""
    crops: dict[int, set[str]] = {}
    for backbone in backbones:
        crops.setdefault(backbone.trunk.pack_size, set()).add(backbone.trunk.crop)

    def read(path: str) -> Squares | UnreadableImage:
        try:
            content = load(reader, path)
            return {
                (side, crop): square
                for side, names in crops.items()
                for crop, square in zip(names, decode(content, side, list(names)), strict=True)
            }
        except UnreadableImage as error:
            return error

    threads = torch.get_num_threads()
    step = max(inference_batch_size(backbones[0].device), 4 * threads)
    with ThreadPoolExecutor(threads) as pool:
        ahead = pool.map(read, paths[:step])
        for start in range(step, len(paths) + step, step):
            batch, ahead = list(ahead), pool.map(read, paths[start : start + step])
            readable = [each for each in batch if isinstance(each, dict)]
            rows = iter(_predict(model, backbones, readable) if readable else ())
            yield from (next(rows) if isinstance(each, dict) else each for each in batch)


@torch.no_grad()
def _predict(
    model: Single | Ensemble, backbones: Sequence[Backbone], photos: Sequence[Squares]
) -> np.ndarray:
    features = {}
    for backbone in backbones:
        trunk = backbone.trunk
        pixels = np.stack([squares[trunk.pack_size, trunk.crop] for squares in photos])
        images = to_images(upload(torch.from_numpy(pixels), backbone.device), trunk.image_size)
        features[trunk] = features_of(backbone, images)
    return model(features)

"""Run a model over any number of photos, holding two batches: one decodes while the other runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import torch
from PIL import Image

from ..data.decoding import UnreadableImage, drafts, squares, upright
from ..devices import in_batches
from ..models.profiling import inference_batch_size
from .predictor import Pixels, Predictor, Square

Item = TypeVar("Item")
Decoded = dict[Square, np.ndarray]


def decode_squares(photo: bytes | Image.Image, wanted: Sequence[Square]) -> Decoded:
    sides = [square.side for square in wanted]
    if isinstance(photo, bytes):
        images = drafts(photo, sides)[0]
    else:
        images = [upright(photo, max(sides))] * len(sides)
    return {
        square: squares(image, square.side, [square.crop])[0]
        for square, image in zip(wanted, images, strict=True)
    }


def stacked(photos: Sequence[Decoded]) -> Pixels:
    return {square: np.stack([photo[square] for photo in photos]) for square in photos[0]}


def predict_stream(
    predictor: Predictor, items: Iterable[Item], fetch: Callable[[Item], bytes | Image.Image]
) -> Iterator[tuple[Item, np.ndarray | UnreadableImage]]:
    """Each item with its probabilities, or with the reason why it has none."""

    def prepare(item: Item) -> tuple[Item, Decoded | UnreadableImage]:
        try:
            return item, decode_squares(fetch(item), predictor.squares)
        except UnreadableImage as error:
            # A fresh one, whose traceback does not keep the file's bytes alive.
            return item, UnreadableImage(str(error))

    def predict(photos: list[Decoded]) -> Iterator[np.ndarray]:
        def run(places: np.ndarray) -> np.ndarray:
            return predictor(stacked([photos[place] for place in places]))

        return chain.from_iterable(in_batches(run, np.arange(len(photos)), len(photos)))

    threads, waiting = torch.get_num_threads(), iter(items)
    step = max(inference_batch_size(predictor.device), 4 * threads)
    with ThreadPoolExecutor(threads) as pool:
        ahead = pool.map(prepare, islice(waiting, step))
        while batch := list(ahead):
            ahead = pool.map(prepare, islice(waiting, step))
            rows = predict([photo for _, photo in batch if isinstance(photo, dict)])
            for item, photo in batch:
                yield item, next(rows) if isinstance(photo, dict) else photo

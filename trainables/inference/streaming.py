"""Run a model over any number of photos, holding only a few batches.

Each worker decodes and predicts batches of its own. Cores that share each layer instead wait for
one another, and for long when anything else runs, the decoding included.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import chain, islice
from threading import Barrier, Lock
from typing import TypeVar

import numpy as np
import torch
from PIL import Image

from ..allocator import freed_memory_kept
from ..data.decoding import UnreadableImage, drafts, squares, upright
from ..devices import in_batches
from ..models.profiling import inference_batch_size
from .predictor import Pixels, Predictor, Square

# More would queue for the interpreter's lock. Further cores then help these.
MOST_WORKERS = 16

Item = TypeVar("Item")
Decoded = dict[Square, np.ndarray]
Outcome = np.ndarray | UnreadableImage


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
) -> Iterator[tuple[Item, Outcome]]:
    """Each item, in order, with its probabilities or with the reason why it has none."""
    # A GPU takes one batch at a time, while the other workers decode.
    turn = nullcontext() if predictor.device.type == "cpu" else Lock()

    def prepare(item: Item) -> Decoded | UnreadableImage:
        try:
            return decode_squares(fetch(item), predictor.squares)
        except UnreadableImage as error:
            # A fresh one, whose traceback does not keep the file's bytes alive.
            return UnreadableImage(str(error))

    def work(batch: list[Item]) -> list[tuple[Item, Outcome]]:
        prepared = [prepare(item) for item in batch]
        photos = [each for each in prepared if isinstance(each, dict)]

        def run(places: np.ndarray) -> np.ndarray:
            return predictor(stacked([photos[place] for place in places]))

        with turn:
            rows = chain.from_iterable(in_batches(run, np.arange(len(photos)), len(photos)))
        outcomes = [next(rows) if isinstance(each, dict) else each for each in prepared]
        return list(zip(batch, outcomes, strict=True))

    threads = math.ceil(torch.get_num_threads() / MOST_WORKERS)
    workers, waiting = torch.get_num_threads() // threads, iter(items)
    step = workers * inference_batch_size(predictor.device)
    first = list(islice(waiting, step))
    if len(first) < workers:  # too few to share out, so all cores take each layer together
        yield from work(first)
        return
    with freed_memory_kept(), _pool(workers, threads) as pool:

        def start(some: list[Item]) -> list[Future[list[tuple[Item, Outcome]]]]:
            size = max(1, math.ceil(len(some) / workers))
            return [pool.submit(work, some[at : at + size]) for at in range(0, len(some), size)]

        ahead = start(first)
        while running := ahead:
            ahead = start(list(islice(waiting, step)))
            for future in running:
                yield from future.result()


@contextmanager
def _pool(workers: int, threads: int) -> Iterator[ThreadPoolExecutor]:
    """Workers in which torch uses this many threads. Its other threads keep their number."""
    before, together, pool = torch.get_num_threads(), Barrier(workers), ThreadPoolExecutor(workers)

    def settle(_: int) -> None:
        torch.get_num_threads()  # a thread's first use of torch resets its number
        torch.set_num_threads(threads)
        together.wait()

    try:
        try:
            list(pool.map(settle, range(workers)))
        finally:
            together.abort()
            torch.set_num_threads(before)  # the last call also sets what new threads start with
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)

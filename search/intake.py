"""Read a user's data for a sweep: list it, decode it into the cache, and split it."""

from ..cluster import storage
from ..trainables.data.samples import SPLITS, Samples, read_samples
from .sites.site import Site
from .terminal.display import Display


def read_and_pack(data: str, site: Site, seed: int, display: Display) -> Samples:
    display.phase("read")
    samples = read_samples(data, storage, site, seed)
    counts = ", ".join(f"{samples.count(split):,} {split}" for split in SPLITS)
    display.note(f"{len(samples.table):,} images in {len(samples.classes)} classes: {counts}.")
    for note in samples.notes:
        display.note(note)
    return samples

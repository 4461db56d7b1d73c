"""Read a user's data for a sweep: list it, decode it into the cache, and split it."""

from collections.abc import Sequence

from ..cluster import storage
from ..trainables.data.copies.strengths import from_bytes
from ..trainables.data.layouts.rows import SPLITS
from ..trainables.data.listing import list_data
from ..trainables.data.options import DataOptions
from ..trainables.data.samples import Samples, read_samples
from ..trainables.data.sides import Earlier
from .checking import locate_sources
from .runs.folder import SIGNATURES, RunFolder
from .sites.site import Site
from .terminal.display import Display


def read_and_pack(
    sources: Sequence[str],
    options: DataOptions,
    site: Site,
    seed: int,
    display: Display,
    earlier: RunFolder | None = None,
) -> Samples:
    display.phase("read")
    listing = list_data(locate_sources(sources), options, storage)
    old = None
    if earlier:
        old = Earlier(earlier.read_table("samples"), from_bytes(earlier.files.read(SIGNATURES)))
    samples = read_samples(listing, options, site, seed, old)
    counts = ", ".join(f"{samples.count(split):,} {split}" for split in SPLITS)
    display.note(f"{len(samples.table):,} images in {len(samples.classes)} classes: {counts}.")
    for note in samples.notes:
        display.note(note)
    return samples

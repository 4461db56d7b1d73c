"""Read a user's data for a sweep: list it, decode it into the cache, and split it."""

from collections.abc import Sequence
from pathlib import Path

from ..cluster.resources import cpu_count
from ..spaces.errors import InputError
from ..spaces.space import Space
from ..trainables.data.cache import Cache, sample_keys
from ..trainables.data.packing import pack, pixel_table
from ..trainables.data.samples import SPLITS, Samples, read_samples
from .terminal.display import Display


def read_and_pack(data: Path, space: Space, seed: int, cache: Cache, display: Display) -> Samples:
    side, crops, threads = space.pack_size, space.extremes("crop"), cpu_count()

    def decoder(sample_ids: Sequence[str], paths: Sequence[str]) -> dict[int, str]:
        keys = sample_keys(sample_ids)
        tables = [pixel_table(cache, side, crop) for crop in crops]
        if not cache.make_room(dict.fromkeys(tables, keys)):
            needed = len(keys) * sum(table.row_bytes for table in tables)
            raise InputError(
                f"the decoded photos need {needed / 1e9:.2f} GB, and the cache in {cache.root} may "
                f"hold {cache.limit_bytes / 1e9:.2f} GB. Raise PODIUM_CACHE_GB, point "
                "PODIUM_CACHE_DIR at a larger disk, or lower image_size."
            )

        def progress(done: int) -> None:
            display.detail(f"{done:,} of {len(keys):,} photos")

        return pack(cache, keys, paths, side, crops, threads, progress)

    display.phase("read")
    samples = read_samples(data, seed, decoder, threads)
    counts = ", ".join(f"{samples.count(split):,} {split}" for split in SPLITS)
    display.note(f"{len(samples.table):,} images in {len(samples.classes)} classes: {counts}.")
    for note in samples.notes:
        display.note(note)
    return samples

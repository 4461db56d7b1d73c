"""Read data on this machine, with no Ray, no torch and no packed pixels.

A check of unchanged files is answered from the cache, so pandas is imported only when it is not.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..cluster import storage
from ..spaces.errors import InputError
from ..trainables.data.cache import Cache, sample_keys
from ..trainables.data.listing import Listing, list_data
from ..trainables.data.options import DataOptions
from ..trainables.fingerprints import fingerprint, fingerprint_file

if TYPE_CHECKING:
    from ..trainables.data.inventory import Inventory
    from ..trainables.data.packing import Decoded, Packer
    from ..trainables.data.samples import Samples

Sources = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_SUMMARY, _SHEET = "check.json", "suspects.png"


def locate_sources(data: Sources) -> list[str]:
    several = [data] if isinstance(data, str | os.PathLike) else data
    return [storage.locate(os.fspath(each)) for each in several]


def check(
    data: Sources,
    *,
    seed: int = 0,
    sheet: str | Path | None = None,
    quiet: bool = True,
    **reading: Any,
) -> dict[str, Any]:
    """What a sweep of `data` would see: classes, splits, rejected files, copies and leaks.

    `reading` takes the fields of `DataOptions`. The result's `sheet` is the contact sheet's path,
    if any pair is suspect: in the cache, unless `sheet` names a file.
    """
    options = DataOptions.of(**reading)
    if not 0 <= seed < 2**31:
        raise InputError(f"--seed: {seed} is outside [0, {2**31})")
    if sheet is not None and Path(sheet).suffix.lower() != ".png":
        raise InputError(f'--sheet: "{sheet}" must end in .png')
    if sheet is not None and not Path(sheet).parent.is_dir():
        raise InputError(f'--sheet: there is no folder "{Path(sheet).parent}"')
    listing = list_data(locate_sources(data), options, storage)
    paths = [row.path for row in listing.rows]
    if sheet is not None and storage.locate(sheet) in paths:
        raise InputError(f'--sheet: "{sheet}" is one of the images; give another name')

    stamps = storage.stamps(paths)
    asked = [_code_version(), listing.rows, listing.notes, stamps, options.model_dump(), seed]
    kept = storage.Folder.at(Cache.from_environment().folder("check", asked))
    summary = None if None in stamps else _stored(kept)
    if summary is None:
        summary = _examine(listing, options, seed, kept, quiet)
    if not summary["pairs"]:
        return summary | {"sheet": None}
    if sheet is not None:
        Path(sheet).write_bytes(kept.read(_SHEET))
    return summary | {"sheet": kept.path(_SHEET) if sheet is None else os.fspath(sheet)}


def read_here(sources: Sources, options: DataOptions, seed: int = 0) -> "Samples":
    """The samples that a sweep would have."""
    from ..trainables.data.samples import read_samples

    return read_samples(
        list_data(locate_sources(sources), options, storage), options, LocalReader(), seed
    )


def list_here(sources: Sources, options: DataOptions) -> "Inventory":
    """Each distinct readable image with its label and group: not split, and of any classes."""
    from ..trainables.data.inventory import take_inventory

    listing = list_data(locate_sources(sources), options, storage)
    found = take_inventory(listing, options.group_by, LocalReader())
    found.drop_conflicts()
    found.drop_repeats()
    return found


@dataclass(frozen=True)
class LocalReader:
    progress: Callable[[int], None] = lambda count: None

    @property
    def _packer(self) -> "Packer":
        from ..cluster.resources import cpu_count
        from ..trainables.data.packing import Packer

        return Packer(Cache.from_environment(), storage.read, cpu_count())

    def identify(self, paths: Sequence[str]) -> list[tuple[str, str]]:
        return self._packer.identify(paths, storage.stamps(paths))

    def decode(self, sample_ids: Sequence[str], paths: Sequence[str]) -> "Decoded":
        return self._packer.inspect(sample_keys(sample_ids), paths, progress=self.progress)


def _code_version() -> str:
    """A stored answer holds only for the code that gave it."""
    source = Path(__file__).parents[1] / "trainables" / "data"
    return fingerprint([fingerprint_file(file) for file in sorted(source.rglob("*.py"))])


def _stored(kept: storage.Folder) -> dict[str, Any] | None:
    content = kept.read_if_there(_SUMMARY)
    summary = json.loads(content) if content else None
    return summary if summary and (kept.exists(_SHEET) or not summary["pairs"]) else None


def _examine(
    listing: Listing, options: DataOptions, seed: int, kept: storage.Folder, quiet: bool
) -> dict[str, Any]:
    from ..trainables.data.copies.sheet import contact_sheet
    from ..trainables.data.samples import read_samples

    with _counting(len(listing.rows), quiet) as progress:
        summary = read_samples(listing, options, LocalReader(progress), seed).summary()
    if summary["pairs"]:
        kept.write(_SHEET, contact_sheet(summary["pairs"], storage.read))
    kept.write(_SUMMARY, json.dumps(summary).encode())
    return summary


@contextmanager
def _counting(total: int, quiet: bool) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    is_shown = not quiet and sys.stderr.isatty()
    with Progress(console=Console(stderr=True), transient=True, disable=not is_shown) as bar:
        task = bar.add_task("Reading the images", total=total)
        yield lambda count: bar.advance(task, count)

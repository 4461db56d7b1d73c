"""This machine. Data is read and backbones are timed in this process, before Ray starts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...cluster import storage
from ...cluster.local import local_ray
from ...cluster.resources import Slots, cpu_count, divide, this_machine
from ...cluster.session import Session
from ...spaces.errors import InputError
from ...spaces.settings import Precision
from ...spaces.space import Space
from ...trainables.data.cache import Cache, sample_keys
from ...trainables.data.packing import Decoded, Packer
from ...trainables.models.trunk import Profile, Trunk
from ..runs.folder import RunFolder
from ..runs.status import RUN_KEY
from ..terminal.display import Display
from .site import Site


class LocalSite(Site):
    is_local = True

    def __init__(
        self, run: RunFolder, space: Space, max_gpus: int | None, display: Display
    ) -> None:
        super().__init__(space, max_gpus, display)
        self._run = run
        self.cache = Cache.from_environment()

    @property
    def _packer(self) -> Packer:
        return Packer(self.cache, storage.read, cpu_count())

    def identify(self, paths: Sequence[str]) -> list[tuple[str, str]]:
        return self._packer.identify(paths, storage.stamps(paths))

    def decode(self, sample_ids: Sequence[str], paths: Sequence[str]) -> Decoded:
        side, crops = self._space.pack_size, self._space.extremes("crop")
        keys = sample_keys(sample_ids)
        return self._packer.inspect(keys, paths, side, crops, self._display.decoded)

    def slots(self, max_workers: int) -> Slots:
        from ...trainables.devices import gpu_sizes

        sizes = gpu_sizes()
        if self._max_gpus and not sizes:
            raise InputError("--max-gpus: torch finds no CUDA GPU here; see `podium doctor`")
        slots = divide([this_machine(len(sizes))], self._max_gpus, max_workers)
        return replace(slots, gpu_bytes=min(sizes, default=0))

    def fastest_precision(self, slots: Slots) -> Precision:
        from ...trainables.devices import default_device, fastest_precision

        return fastest_precision(default_device(slots.gpus > 0))

    def profile(self, trunk: Trunk, weights: Path, slots: Slots) -> Profile:
        from ...trainables.models.profiling import load_and_profile

        return load_and_profile(trunk, weights, slots.threads(), slots.gpus > 0)

    @contextmanager
    def session(self, slots: Slots) -> Iterator[Session]:
        metadata = {RUN_KEY: self._run.files.root}
        with self._run.log() as log, local_ray(slots, log, metadata) as session:
            yield session

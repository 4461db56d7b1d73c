"""A joined cluster. All work on data and devices is done by its nodes, as Ray tasks."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import ray

from ...cluster import storage
from ...cluster.capacity import nodes, wait_for_workers
from ...cluster.leases import Leases
from ...cluster.resources import Slots, divide
from ...cluster.session import Session
from ...spaces.errors import InputError, PodiumError
from ...spaces.settings import Precision
from ...spaces.space import Space
from ...trainables.data.cache import Cache, sample_keys
from ...trainables.data.filling import Exchange, chunk_count, chunks_of
from ...trainables.data.packing import FACTS, Decoded, Packer
from ...trainables.models.trunk import Profile, Trunk
from ..runs.folder import EXCHANGE, RunFolder
from ..terminal.display import Display
from .doctor import examine_cluster, require_health
from .site import Site

# Reading is mostly waiting, for a shared disk or for S3.
READING_THREADS = 4


@dataclass(frozen=True)
class RunExchange:
    """Nodes pass cache rows to each other through the run's storage."""

    files: storage.Folder
    leases: Leases
    chunks: int

    def fetch(self, name: str) -> bytes | None:
        return self.files.read_if_there(f"{EXCHANGE}/{self.chunks}/{name}")

    def publish(self, name: str, content: bytes) -> None:
        self.files.write(f"{EXCHANGE}/{self.chunks}/{name}", content)

    def claim(self, name: str) -> AbstractContextManager[bool]:
        return self.leases.taken(name)


def _packer(exchange: Exchange | None = None) -> Packer:
    return Packer(Cache.from_environment(), storage.read, READING_THREADS, exchange)


def _identify(paths: Sequence[str]) -> list[tuple[str, str]]:
    return _packer().identify(paths, storage.stamps(paths))


def _pack(exchange: Exchange | None, *what: Any) -> Decoded:
    return _packer(exchange).inspect(*what)


def _profile(trunk: Trunk, weights: bytes, slots: Slots) -> Profile:
    from ...trainables.allocator import keep_freed_memory
    from ...trainables.models.profiling import load_and_profile

    keep_freed_memory()
    with tempfile.NamedTemporaryFile(suffix=".safetensors") as file:
        Path(file.name).write_bytes(weights)
        return load_and_profile(trunk, Path(file.name), slots.threads(), slots.gpus > 0)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, PodiumError):
            raise error.cause from None
        raise


class ClusterSite(Site):
    is_local = False

    def __init__(
        self,
        session: Session,
        data: Sequence[str],
        run: RunFolder | None,
        space: Space,
        max_gpus: int | None,
        display: Display,
    ) -> None:
        """Without a run, as in a dry run, nothing is written to shared storage."""
        super().__init__(space, max_gpus, display)
        self._session, self._run = session, run
        self._title = run.title if run else "plan"
        wait_for_workers(max_gpus, display.note)
        for source in data:
            reports = examine_cluster(source, run.files.root if run else None)
            require_health(reports)
        self._workers = [report for report in reports if report.trains]
        self.cache = min((r.cache for r in self._workers if r.cache), key=lambda c: c.limit_bytes)

    def _spread(
        self, name: str, task: Callable[..., Any], calls: Sequence[Sequence[Any]]
    ) -> list[Any]:
        remote = ray.remote(num_cpus=1, scheduling_strategy="SPREAD", max_retries=10)(task)
        named = remote.options(name=f"{self._title}/{name}")
        with _plain_errors():
            return list(ray.get([named.remote(*arguments) for arguments in calls]))

    def _parts(self, count: int) -> list[np.ndarray]:
        tasks = 4 * int(ray.cluster_resources().get("CPU", 1))
        return np.array_split(np.arange(count), min(count, tasks))

    def identify(self, paths: Sequence[str]) -> list[tuple[str, str]]:
        calls = [([paths[i] for i in part],) for part in self._parts(len(paths))]
        return [each for found in self._spread("read", _identify, calls) for each in found]

    def decode(self, sample_ids: Sequence[str], paths: Sequence[str]) -> Decoded:
        keys, count = sample_keys(sample_ids), chunk_count(len(paths))
        side, crops = self._space.pack_size, self._space.extremes("crop")
        if (
            needed := len(keys) * (len(crops) * 3 * side**2 + FACTS.itemsize)
        ) > self.cache.limit_bytes:
            node = next(report.name for report in self._workers if report.cache == self.cache)
            raise InputError(f"{node}: the photos need {needed / 1e9:.2f} GB; {self.cache.advice}")
        if self._run:
            self.exchange = RunExchange(self._run.files, Leases(f"{self._title}/leases"), count)
        chunks = list(chunks_of(keys, count).values())
        parts = [np.concatenate([chunks[i] for i in part]) for part in self._parts(len(chunks))]
        calls = [(self.exchange, keys[p], [paths[i] for i in p], side, crops) for p in parts]
        facts = np.zeros(len(keys), FACTS)
        reasons: dict[int, str] = {}
        for part, decoded in zip(parts, self._spread("decode", _pack, calls), strict=True):
            facts[part] = decoded.facts
            reasons |= {int(part[i]): reason for i, reason in decoded.reasons.items()}
        return Decoded(facts, reasons)

    def slots(self, max_workers: int) -> Slots:
        slots = divide([node.machine for node in nodes()], self._max_gpus, max_workers)
        sizes = [size for report in self._workers for size in report.gpu_sizes]
        return replace(slots, gpu_bytes=min(sizes, default=0))

    def fastest_precision(self, slots: Slots) -> Precision:
        found = {
            report.gpu_precision if slots.gpus else report.cpu_precision
            for report in self._workers
            if report.gpu_sizes or not slots.gpus
        }
        if len(found) == 1:
            return found.pop()
        return "fp16" if found == {"fp16", "bf16"} else "fp32"

    def profile(self, trunk: Trunk, weights: Path, slots: Slots) -> Profile:
        task = ray.remote(num_cpus=slots.cpus, num_gpus=slots.gpus, max_retries=10)(_profile)
        named = task.options(name=f"{self._title}/plan/{trunk.backbone}")
        self._display.detail("waiting for a free worker")
        with _plain_errors():
            return ray.get(named.remote(trunk, weights.read_bytes(), slots))

    def session(self, slots: Slots) -> AbstractContextManager[Session]:
        return nullcontext(self._session)

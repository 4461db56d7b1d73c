"""How a machine is divided into slots, each of which trains one model at a time."""

from dataclasses import dataclass

import joblib
import psutil

# A worker with torch, a few backbones and a batch's activations.
WORKER_BYTES = 2.5e9


@dataclass(frozen=True)
class Slots:
    count: int
    # Each slot's share.
    cpus: int
    gpus: int

    def __str__(self) -> str:
        share = "1 GPU and " * self.gpus + f"{self.cpus} CPU core" + "s" * (self.cpus > 1)
        return f"{self.count} worker{'s' * (self.count > 1)} with {share} each"


def cpu_count() -> int:
    """The physical cores that this process may use, under any affinity or container limit."""
    return int(joblib.cpu_count(only_physical_cores=True))


def local_slots(gpus: int, most: int) -> Slots:
    """A slot per GPU. Without one, many narrow slots: torch scales poorly over threads."""
    cpus = cpu_count()
    count = gpus or min(cpus, max(1, int(psutil.virtual_memory().total / WORKER_BYTES) - 1))
    count = min(count, most or count)
    if not gpus and not most:
        count = cpus // -(-cpus // count)
    return Slots(count, max(1, cpus // count), min(gpus, 1))

"""How machines are divided into slots: a GPU each, or a few cores where there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import joblib
import psutil

# A worker with torch, a few backbones and a batch's activations.
WORKER_BYTES = 2.5e9
MOST_CPUS_PER_GPU = 4


@dataclass(frozen=True)
class Machine:
    cpus: float
    gpus: int
    memory_bytes: float


@dataclass(frozen=True)
class Slots:
    count: int
    # Each slot's share.
    cpus: float
    gpus: int
    memory_bytes: float = 0
    gpu_bytes: float = 0
    # The most slots that may be used, however the cluster grows.
    most: int | None = None

    def __str__(self) -> str:
        cores = f"{self.cpus:g} CPU core" + "s" * (self.cpus != 1)
        workers = f"{self.count} worker" + "s" * (self.count != 1)
        return f"{workers} with {'1 GPU and ' * self.gpus}{cores} each"

    def room_on(self, machines: Sequence[Machine]) -> int:
        """How many such slots the machines hold."""
        by_cores = [(machine, int(machine.cpus / self.cpus + 1e-9)) for machine in machines]
        room = sum(min(fit, machine.gpus) if self.gpus else fit for machine, fit in by_cores)
        return min(room, self.most or room)

    def resources(self, share: float = 1) -> dict[str, float]:
        return {"CPU": self.cpus * share, "GPU": self.gpus * share}

    def threads(self, share: float = 1) -> int:
        return max(1, int(self.cpus * share))


def cpu_count() -> int:
    """The physical cores that this process may use, under any affinity or container limit."""
    return int(joblib.cpu_count(only_physical_cores=True))


def this_machine(gpus: int) -> Machine:
    return Machine(cpu_count(), gpus, psutil.virtual_memory().total)


def divide(machines: Sequence[Machine], max_gpus: int | None, max_workers: int) -> Slots:
    """Slots of one size that suit every machine which can train."""
    machines = [machine for machine in machines if machine.cpus]
    if max_gpus != 0 and (with_gpus := [machine for machine in machines if machine.gpus]):
        cpus = min(MOST_CPUS_PER_GPU, *(machine.cpus / machine.gpus for machine in with_gpus))
        memory = min(machine.memory_bytes / machine.gpus for machine in with_gpus)
        most = min(filter(None, (max_gpus, max_workers)), default=None)
        # Ray shares only single cores in fractions.
        slots = Slots(0, int(cpus) or int(100 * cpus) / 100, 1, memory, most=most)
    else:
        cpus = min(
            max(_cpus_per_slot(m, max_workers) for m in machines), min(m.cpus for m in machines)
        )
        slots = Slots(0, cpus, 0, most=max_workers or None)
    return replace(slots, count=slots.room_on(machines))


def _cpus_per_slot(machine: Machine, max_workers: int) -> int:
    """As narrow as memory allows, since torch scales poorly over threads."""
    workers = max(1, int(machine.memory_bytes / WORKER_BYTES) - 1)
    if 0 < max_workers <= workers:
        return max(1, int(machine.cpus // max_workers))
    return int(-(-machine.cpus // workers))

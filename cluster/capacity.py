"""What the connected cluster holds now, and what it may grow to."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import ray
from ray._private.state import state

from ..spaces.errors import InputError, PodiumError
from .resources import Machine, Slots

# How long a cluster with nowhere to train is given: to grow, or for a lost node to come back.
GROWTH_SECONDS = 20 * 60
RETURN_SECONDS = 60
RELEASE_SECONDS = 10


@dataclass(frozen=True)
class Node:
    node_id: str
    name: str
    machine: Machine


def nodes() -> list[Node]:
    return [
        Node(
            node["NodeID"],
            f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})",
            Machine(has.get("CPU", 0), int(has.get("GPU", 0)), has.get("memory", 0)),
        )
        for node in ray.nodes()
        if node["Alive"] and (has := node["Resources"])
    ]


def ceiling(resource: str) -> float:
    """The most of a resource that the autoscaler may provide; 0 without one."""
    return (state.get_max_resources_from_cluster_config() or {}).get(resource, 0)


def wait_for_workers(max_gpus: int | None, note: Callable[[str], None]) -> None:
    """Return once some node can train, on a GPU if the cluster has or can get one."""
    present = ray.cluster_resources()
    has_gpus = present.get("GPU") or ceiling("GPU")
    if max_gpus and not has_gpus:
        raise InputError("--max-gpus: the cluster has no GPU, and cannot grow to have one")
    kind = "GPU" if has_gpus and max_gpus != 0 else "CPU"
    if any(node.machine.cpus and (kind == "CPU" or node.machine.gpus) for node in nodes()):
        return
    if ceiling(kind) <= present.get(kind, 0):
        raise PodiumError(
            f"no node of the cluster offers a {'GPU and a ' * (kind == 'GPU')}CPU core, and it "
            "cannot grow; start a worker, or raise its --num-cpus"
        )
    note(f"Waiting for the cluster to grow a node with a {kind}.")
    # A pending request is what makes the autoscaler start a node.
    group = ray.util.placement_group([{"CPU": 1, kind: 1}])
    try:
        if not group.wait(GROWTH_SECONDS):
            raise PodiumError(
                f"no {kind} node came in {GROWTH_SECONDS // 60} minutes; see `ray status`"
            )
    finally:
        ray.util.remove_placement_group(group)


class Capacity:
    """The number of slots, read again every second as nodes come and go."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        kind, each = ("GPU", 1) if slots.gpus else ("CPU", slots.cpus)
        self._ceiling = min(ceiling(kind) // each, slots.most or math.inf)
        self._count, self._read_at, self._seen_at = 0, -math.inf, time.time()

    def now(self) -> int:
        if time.time() > self._read_at + 1:
            self._count = self._slots.room_on([node.machine for node in nodes()])
            self._read_at = time.time()
        if self._count:
            self._seen_at = time.time()
        elif time.time() > self._seen_at + (GROWTH_SECONDS if self._ceiling else RETURN_SECONDS):
            raise PodiumError("every worker node is gone; start one, and run the same command")
        return self._count

    def free(self) -> int:
        """The slots that nothing holds. Those of actors that just ended take a moment to return."""
        deadline = time.time() + RELEASE_SECONDS
        while True:
            idle = ray.available_resources()
            pooled = Machine(idle.get("CPU", 0), int(idle.get("GPU", 0)), 0)
            count = min(self.now(), self._slots.room_on([pooled]))
            if count == self.now() > 0 or time.time() > deadline:
                return count
            time.sleep(0.2)

    def wanted(self) -> float:
        """How many slots to ask for: more than there are, if the autoscaler could add some."""
        return max(1, self.now(), min(self._ceiling, 2 * self.now()))

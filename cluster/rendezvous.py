"""A Ray Train backend whose workers meet through a file, or across nodes at the first one.

Torch's default rendezvous listens on every network interface and finds its peers by host name.
This module also spares Train's controller the import of torch.
"""

import os
import socket
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import ray
from ray.train.backend import Backend, BackendConfig

# A worker may wait hours for the others to finish their members. Train notices the dead ones.
PATIENCE = timedelta(days=7)
# On the first worker, between the two steps of the meeting.
_listeners: list[socket.socket] = []


@dataclass
class Rendezvous(BackendConfig):
    backend: str
    # Where all workers are on one machine.
    file: str | None

    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


class _Backend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        size = len(worker_group)
        host = None if backend_config.file else worker_group.execute_single(0, _listen)
        joining = [
            worker_group.execute_single_async(rank, _join, backend_config, host, rank, size)
            for rank in range(size)
        ]
        ray.get(joining)


def _listen() -> tuple[str, int]:
    address = ray.util.get_node_ip_address()
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    _listeners.append(socket.create_server((address, 0), family=family))
    return address, _listeners[-1].getsockname()[1]


def _join(config: Rendezvous, host: tuple[str, int] | None, rank: int, size: int) -> None:
    import torch
    import torch.distributed as dist

    address = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(each.address == address for each in addresses):
            for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
                os.environ.setdefault(name, interface)
    store: dist.Store
    if host:
        listener = _listeners.pop().detach() if rank == 0 else None
        store = dist.TCPStore(*host, size, is_master=rank == 0, master_listen_fd=listener)
    else:
        store = dist.FileStore(str(config.file), size)
    backend = config.backend if torch.cuda.is_available() else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=PATIENCE)

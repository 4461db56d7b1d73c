"""A Ray Train backend whose workers meet through a file.

Torch's default rendezvous listens on every network interface and looks up the host's name. This
module also spares Train's controller the import of torch.
"""

from dataclasses import dataclass
from typing import Any

import ray
from ray.train.backend import Backend, BackendConfig


@dataclass
class FileRendezvous(BackendConfig):
    backend: str
    file: str

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        size = len(worker_group)
        joining = [
            worker_group.execute_single_async(rank, _join, backend_config, rank, size)
            for rank in range(size)
        ]
        ray.get(joining)


def _join(config: FileRendezvous, rank: int, size: int) -> None:
    import torch.distributed as dist

    store = dist.FileStore(config.file, size)
    dist.init_process_group(config.backend, store=store, rank=rank, world_size=size)

"""A Ray Train backend whose workers meet through a file.

Torch's default rendezvous listens on every network interface and looks up the host's name.
"""

from dataclasses import dataclass
from typing import Any

import ray
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig


@dataclass
class FileRendezvous(TorchConfig):
    file: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        size = len(worker_group)
        ray.get(
            [
                worker_group.execute_single_async(rank, _join, backend_config, rank, size)
                for rank in range(size)
            ]
        )


def _join(config: FileRendezvous, rank: int, size: int) -> None:
    store = dist.FileStore(config.file, size)
    dist.init_process_group(config.backend, store=store, rank=rank, world_size=size)

"""The workers that train one model together, each on its share of every batch."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Team:
    """A team of one, the default, needs no process group."""

    rank: int = 0
    size: int = 1
    # None for all the workers.
    group: dist.ProcessGroup | None = None

    def add_up(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor by its sum over the team, in one exchange."""
        if self.size == 1 or not (tensors := list(tensors)):
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat, group=self.group)
        for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape))

    def any(self, flag: bool) -> bool:
        """Whether any member says so. Members that decided apart would wait for ever."""
        if self.size == 1:
            return flag
        votes = torch.tensor(float(flag))
        self.add_up([votes])
        return bool(votes)


SOLO = Team()

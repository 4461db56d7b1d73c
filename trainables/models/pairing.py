"""Find each convolution whose output a batch norm reads, so that the two can be one step."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from timm.layers import BatchNormAct2d, Conv2dSame
from torch import Tensor, nn

# Exact types: a subclass may do anything with its weights.
_CONVOLUTIONS, _NORMS = (nn.Conv2d, Conv2dSame), (nn.BatchNorm2d, BatchNormAct2d)


def has_batch_norms(model: nn.Module) -> bool:
    return any(type(module) in _NORMS for module in model.modules())


def find_pairs(model: nn.Module, run: Callable[[], Tensor]) -> tuple[dict[str, str], Tensor]:
    """The norms' names by their convolutions', and `run`'s result.

    A convolution's output may also go elsewhere, so whoever folds them must check that result.
    """
    pairs: dict[str, str] = {}
    last: tuple[str, Tensor | None] = ("", None)

    def note(name: str, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal last
        if type(module) in _CONVOLUTIONS:
            last = name, output
        elif inputs[0] is last[1] and module.running_mean is not None:
            pairs[last[0]] = name

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if type(module) in (*_CONVOLUTIONS, *_NORMS):
                hooks.enter_context(module.register_forward_hook(partial(note, name)))
        return pairs, run()

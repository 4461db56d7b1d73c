"""The device that a worker uses, and the precision that is fastest on it."""

import platform
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from ..spaces.settings import Precision

Result = TypeVar("Result")

DTYPES: dict[Precision, torch.dtype] = {
    "fp32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
}


def default_device(allow_gpu: bool = True) -> torch.device:
    """CUDA if this process may use it. Any other GPU, such as a Mac's, is left alone."""
    if allow_gpu and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info, threads = Path("/proc/cpuinfo"), torch.get_num_threads()
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return f"{named[1] if named else platform.machine()}, {threads} thread{'s' * (threads > 1)}"


def gpu_sizes() -> list[float]:
    """The memory of each GPU that torch can use, in bytes."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [torch.cuda.get_device_properties(index).total_memory for index in range(count)]


def fastest_precision(device: torch.device) -> Precision:
    """Half precision only where the hardware has instructions for it: emulated, it is slower."""
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return "bf16" if generation >= 8 else "fp16" if generation >= 7 else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def serving_precision(trained_in: Precision, device: torch.device) -> Precision:
    """Half precision is kept only where the device is made for it."""
    return trained_in if trained_in == fastest_precision(device) else "fp32"


def autocast(device: torch.device, precision: Precision) -> AbstractContextManager[object]:
    mixed = precision != "fp32"
    return torch.autocast(device.type, DTYPES[precision] if mixed else None, enabled=mixed)


def upload(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy to the device without waiting for the work that is queued on it."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def in_batches(
    work: Callable[[np.ndarray], Result], samples: np.ndarray, size: int
) -> list[Result]:
    """Each batch's result. The batches are halved whenever the device runs out of memory."""
    results = []
    while len(samples):
        try:
            results.append(work(samples[:size]))
            samples = samples[size:]
        except torch.OutOfMemoryError:
            if size == 1:
                raise
            size = max(1, min(size, len(samples)) // 2)
    return results

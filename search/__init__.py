"""Podium's Python API. Each function is the twin of the command of the same name."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..spaces.errors import InputError, PodiumError

if TYPE_CHECKING:
    from .catalogue import spaces
    from .demonstration import demo
    from .diagnosis import doctor
    from .prediction import predict
    from .runs.reading import leaderboard
    from .runs.status import status
    from .sweeping import SweepResult, sweep

VERSION = "0.1.0"

__all__ = [
    "InputError",
    "PodiumError",
    "SweepResult",
    "demo",
    "doctor",
    "leaderboard",
    "predict",
    "spaces",
    "status",
    "sweep",
]

# Loaded on first use, so that reading a leaderboard does not wait for torch.
_MODULES = {
    "SweepResult": ".sweeping",
    "demo": ".demonstration",
    "doctor": ".diagnosis",
    "status": ".runs.status",
    "leaderboard": ".runs.reading",
    "predict": ".prediction",
    "spaces": ".catalogue",
    "sweep": ".sweeping",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)

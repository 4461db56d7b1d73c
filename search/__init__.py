"""Podium's Python API. Each function is the twin of the command of the same name."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..spaces.errors import InputError as InputError
from ..spaces.errors import PodiumError as PodiumError

if TYPE_CHECKING:
    from .caches import cache as cache
    from .catalogue import spaces as spaces
    from .checking import check as check
    from .demonstration import demo as demo
    from .diagnosis import doctor as doctor
    from .picking.latency import latency as latency
    from .picking.scoring import metrics as metrics
    from .picking.selection import ensemble as ensemble
    from .reporting.writing import report as report
    from .results.board import leaderboard as leaderboard
    from .results.optuna_study import study as study
    from .results.sql import query as query
    from .runs.status import status as status
    from .shipping.evaluation import evaluate as evaluate
    from .shipping.explanation import explain as explain
    from .shipping.exporting import export as export
    from .shipping.loading import load as load
    from .shipping.prediction import predict as predict
    from .studies.ablation import ablate as ablate
    from .studies.lodo import lodo as lodo
    from .sweeping import SweepResult as SweepResult
    from .sweeping import sweep as sweep

VERSION = "0.2.1"

# Loaded on first use, so that reading a leaderboard does not wait for torch.
_MODULES = {
    "SweepResult": ".sweeping",
    "ablate": ".studies.ablation",
    "cache": ".caches",
    "check": ".checking",
    "demo": ".demonstration",
    "doctor": ".diagnosis",
    "ensemble": ".picking.selection",
    "evaluate": ".shipping.evaluation",
    "explain": ".shipping.explanation",
    "export": ".shipping.exporting",
    "latency": ".picking.latency",
    "leaderboard": ".results.board",
    "load": ".shipping.loading",
    "lodo": ".studies.lodo",
    "metrics": ".picking.scoring",
    "predict": ".shipping.prediction",
    "query": ".results.sql",
    "report": ".reporting.writing",
    "spaces": ".catalogue",
    "status": ".runs.status",
    "study": ".results.optuna_study",
    "sweep": ".sweeping",
}
__all__ = ["InputError", "PodiumError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)

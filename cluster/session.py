"""What a local Ray and a joined cluster have in common."""

import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from ..spaces.errors import InputError

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` has the working directory uploaded
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_DEDUP_LOGS": "0",  # or one trial's line would hide the next one's
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


@dataclass(frozen=True)
class Session:
    # None if there is no dashboard.
    dashboard: str | None
    # On the driver's machine, for Tune's and Train's own state, which nothing needs afterwards.
    scratch: Path
    is_local: bool


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def ready_for_ray(log: TextIO) -> Iterator[None]:
    """Whatever Ray and its workers print inside the block goes to `log`."""
    terminal = sys.stderr
    with (
        environment(_ENVIRONMENT),
        redirect_stdout(log),
        redirect_stderr(log),
        warnings.catch_warnings(),
    ):
        import ray
        from ray._private import ray_constants

        if ray.is_initialized():
            raise InputError("Ray is running in this process; call ray.shutdown() first")
        # Ray read this when it was first imported, which may have been by the caller.
        ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
        _point_loggers_at(log)
        try:
            yield
        finally:
            _point_loggers_at(terminal)


def disconnect() -> None:
    """A reference that another thread collects while Ray shuts down would end this process."""
    import ray

    was_collecting = gc.isenabled()
    gc.disable()
    try:
        ray.shutdown()
    finally:
        if was_collecting:
            gc.enable()


def _point_loggers_at(stream: TextIO) -> None:
    """Ray's handlers keep whichever stream was standard error when they were made."""
    from ray._private.log import PlainRayHandler

    for name in ("ray", "ray.data"):
        for handler in logging.getLogger(name).handlers:
            if isinstance(handler, PlainRayHandler):
                handler.stream = stream

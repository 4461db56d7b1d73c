"""A private Ray on this machine: loopback only, with a token, and gone when the block ends."""

import os
import secrets
import site
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import psutil

from ..spaces.errors import InputError
from .janitor import end, janitor, ray_processes
from .resources import Slots

# Ray would wait a minute for a dashboard that has failed.
DASHBOARD_SECONDS = 15
_LOOPBACK = "lo0" if psutil.MACOS else "lo"
_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: take 127.0.0.1, not the LAN address
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` has the working directory uploaded
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
}


@dataclass(frozen=True)
class LocalRay:
    # None if the dashboard did not start.
    dashboard: str | None
    # For Tune's and Train's own state, which nothing needs after the block.
    scratch: Path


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
def local_ray(slots: Slots, log: TextIO) -> Iterator[LocalRay]:
    """Whatever Ray and its workers print inside the block goes to `log`."""
    with ExitStack() as stack:
        # Not under TMPDIR, which may be too long for Ray's socket paths.
        scratch = Path(tempfile.mkdtemp(prefix="podium-", dir="/tmp"))
        stack.enter_context(janitor(scratch))
        stack.enter_context(environment(_ENVIRONMENT | _token(scratch)))
        stack.enter_context(redirect_stdout(log))
        stack.enter_context(redirect_stderr(log))
        stack.enter_context(warnings.catch_warnings())

        import ray
        from ray._private import ray_constants

        if ray.is_initialized():
            raise InputError("Ray is running in this process; call ray.shutdown() before a sweep")
        # Ray read these when it was first imported, which may have been by the caller.
        ray_constants.ENABLE_RAY_CLUSTER = False
        ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
        ray_constants.RAY_DASHBOARD_STARTUP_TIMEOUT_S = DASHBOARD_SECONDS

        stack.callback(_shut_down, scratch)
        real_home = str(Path.home())
        with environment(_private_home(scratch)):
            context = ray.init(
                address="local",
                num_cpus=slots.count * slots.cpus,
                num_gpus=slots.count * slots.gpus,
                # With None, unlike True, Ray goes on if the dashboard fails to start.
                include_dashboard=None,
                dashboard_host="127.0.0.1",
                object_store_memory=512 * 2**20,
                runtime_env={"env_vars": {"HOME": real_home}},
                _temp_dir=str(scratch),
            )
        address = context.dashboard_url
        yield LocalRay(f"http://{address}" if address else None, scratch)


def _private_home(scratch: Path) -> dict[str, str]:
    """Ray asks cloud metadata addresses where it runs, unless its HOME has this file."""
    home = scratch / "home"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}


def _token(scratch: Path) -> dict[str, str]:
    """Use the token that `ray get-auth-token` shows, making one where Ray would."""
    if os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH"):
        return {}
    usual = Path.home() / ".ray" / "auth_token"
    path = usual if usual.exists() or os.access(Path.home(), os.W_OK) else scratch / "auth_token"
    path.parent.mkdir(exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
        path.write_text(secrets.token_hex(32))
    return {"RAY_AUTH_TOKEN_PATH": str(path)}


def _shut_down(scratch: Path) -> None:
    """`ray.shutdown` leaves busy workers to notice for themselves, so they are ended here."""
    import ray

    started = ray_processes(psutil.Process(), scratch)
    try:
        ray.shutdown()
    finally:
        end(started)

"""A private Ray on this machine: loopback only, with a token, and gone when the block ends."""

import math
import os
import secrets
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

import psutil

from .garbage import WORKER_HOOK
from .janitor import end, janitor, ray_processes
from .resources import Slots
from .session import Session, disconnect, environment, ready_for_ray

# Ray would wait a minute for a dashboard that has failed.
DASHBOARD_SECONDS = 15
_LOOPBACK = "lo0" if psutil.MACOS else "lo"
_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: take 127.0.0.1, not the LAN address
    "RAY_AUTH_MODE": "token",
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
}


@contextmanager
def local_ray(slots: Slots, log: TextIO, metadata: Mapping[str, str]) -> Iterator[Session]:
    with ExitStack() as stack:
        # Not under TMPDIR, which may be too long for Ray's socket paths.
        scratch = Path(tempfile.mkdtemp(prefix="podium-", dir="/tmp"))
        stack.enter_context(janitor(scratch))
        stack.enter_context(environment(_ENVIRONMENT | _token(scratch)))
        stack.enter_context(ready_for_ray(log))

        import ray
        from ray._private import ray_constants
        from ray.job_config import JobConfig

        # Ray read these when it was first imported, which may have been by the caller.
        ray_constants.ENABLE_RAY_CLUSTER = False
        ray_constants.RAY_DASHBOARD_STARTUP_TIMEOUT_S = DASHBOARD_SECONDS

        stack.callback(_shut_down, scratch)
        real_home = str(Path.home())
        with environment(_private_home(scratch)):
            context = ray.init(
                address="local",
                num_cpus=math.ceil(slots.count * slots.cpus),
                num_gpus=slots.count * slots.gpus,
                # With None, unlike True, Ray goes on if the dashboard fails to start.
                include_dashboard=None,
                dashboard_host="127.0.0.1",
                object_store_memory=512 * 2**20,
                runtime_env={"env_vars": {"HOME": real_home}, **WORKER_HOOK},
                job_config=JobConfig(metadata=dict(metadata)),
                _temp_dir=str(scratch),
            )
        address = context.dashboard_url
        yield Session(f"http://{address}" if address else None, scratch, is_local=True)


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
    started = ray_processes(psutil.Process(), scratch)
    try:
        disconnect()
    finally:
        end(started)

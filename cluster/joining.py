"""Join a running Ray cluster, and bring Podium's code along."""

import os
import shutil
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ..spaces.errors import InputError, PodiumError
from .garbage import WORKER_HOOK
from .session import Session, disconnect, ready_for_ray

PACKAGES = ("search", "cluster", "trainables", "spaces")
TOKEN_ADVICE = (
    "put the cluster's token in ~/.ray/auth_token, or set RAY_AUTH_TOKEN_PATH or RAY_AUTH_TOKEN"
)


def check_address(address: str) -> None:
    if "@" in address or "?" in address:
        raise InputError(f"--address: leave credentials out of it; {TOKEN_ADVICE}")
    if not (address == "auto" or is_job_address(address) or _host_and_port(address)):
        raise InputError(f'--address: "{address}" is not auto, HOST:PORT or http://HOST:8265')


def is_job_address(address: str) -> bool:
    return address.startswith(("http://", "https://"))


def _host_and_port(address: str) -> tuple[str, int] | None:
    host, _, port = address.rpartition(":")
    is_valid = host and "/" not in host and port.isdigit() and int(port) < 2**16
    return (host.strip("[]"), int(port)) if is_valid else None


def copy_code(scratch: Path) -> str:
    """Podium alone, without the rest of a checkout, for Ray's `py_modules`."""
    source, copy = Path(__file__).parents[1], scratch / "podium"
    for name in PACKAGES:
        shutil.copytree(source / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    return str(copy)


@contextmanager
def joined(address: str, log: TextIO, metadata: Mapping[str, str]) -> Iterator[Session]:
    if head := _host_and_port(address):
        try:  # Ray would keep trying for minutes
            socket.create_connection(head, timeout=5).close()
        except OSError as error:
            raise InputError(f"--address: no Ray head answers at {address}: {error}") from None
    with tempfile.TemporaryDirectory(prefix="podium-") as scratch, ready_for_ray(log):
        import ray
        from ray.job_config import JobConfig

        # A submitted job has its code and its metadata already.
        is_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
        code = {} if is_job else {"py_modules": [copy_code(Path(scratch))]}
        try:
            context = ray.init(
                address=address,
                runtime_env={**code, **WORKER_HOOK},
                job_config=JobConfig(metadata=dict(metadata)),
            )
        except ray.exceptions.AuthenticationError:
            raise InputError(f"the cluster at {address} refused us; {TOKEN_ADVICE}") from None
        except (ConnectionError, RuntimeError) as error:
            raise PodiumError(f"cannot join the cluster at {address}: {error}") from None
        try:
            dashboard = context.dashboard_url
            yield Session(f"http://{dashboard}" if dashboard else None, Path(scratch), False)
        finally:
            disconnect()

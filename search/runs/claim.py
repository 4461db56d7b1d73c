"""Take a run folder for a sweep: a new one, or the same sweep's to resume."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...spaces.errors import InputError
from ...spaces.space import Space
from ...trainables.data.samples import Samples
from .folder import Manifest, RunFolder
from .record import DIVERGED

_LIBRARIES = ("podium", "ray", "optuna", "torch", "timm", "numpy", "pillow")
_ADVICE = "give another --out, or delete that folder to start again"


def check_request(run: RunFolder, space: Space, seed: int) -> None:
    """Refuse a folder that holds anything but this sweep, before any work is done."""
    root = Path(run.files.root)
    if not run.is_started:
        if root.is_file() or (root.is_dir() and run.files.names()):
            raise InputError(f'"{run.name}" exists and is not a Podium run; give another --out')
        return
    manifest = run.manifest()
    if manifest.seed != seed:
        raise InputError(f'"{run.name}" was swept with --seed {manifest.seed}; {_ADVICE}')
    asked = _comparable(space.to_yaml())
    for key, stored in _comparable(manifest.space).items():
        if asked.get(key) != stored:
            raise InputError(
                f'"{run.name}" was swept with another space ({key}: {stored}, '
                f"not {asked.get(key)}); {_ADVICE}"
            )


def _comparable(space: dict[str, Any]) -> dict[str, Any]:
    """The number of workers belongs to the hardware, which may change between attempts."""
    return space | {"search": {k: v for k, v in space["search"].items() if k != "workers"}}


def check_data(run: RunFolder, samples: Samples) -> None:
    if not run.is_started:
        return
    manifest = run.manifest()
    if manifest.data_fingerprint != samples.fingerprint("label"):
        raise InputError(f'"{run.name}" was swept on other images or labels; {_ADVICE}')
    if manifest.split_fingerprint != samples.fingerprint("group", "split"):
        raise InputError(f'"{run.name}" was swept with another split or other groups; {_ADVICE}')


@contextmanager
def claimed(run: RunFolder) -> Iterator[None]:
    """Hold the run against a second sweep. The system frees the claim if this process dies."""
    lock = FileLock(run.files.path(".lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f'another sweep is running in "{run.name}"') from None
    try:
        yield
    finally:
        lock.release()


def begin(
    run: RunFolder, data: Path, samples: Samples, space: Space, resolved: dict[str, Any], seed: int
) -> None:
    """Write what describes the run, and clear what an earlier attempt left half done."""
    run.write_manifest(
        Manifest(
            data=str(data),
            seed=seed,
            classes=samples.classes,
            data_fingerprint=samples.fingerprint("label"),
            split_fingerprint=samples.fingerprint("group", "split"),
            space=space.to_yaml(),
            resolved=resolved,
            versions={library: version(library) for library in _LIBRARIES},
        )
    )
    run.write_table("samples", samples.table)
    run.write_table("left_out", samples.left_out)
    for model_id in run.model_ids():
        record = run.record(model_id)
        # A crash or a full disk says nothing about the settings, so those are tried again.
        if record.status == "failed" and not record.reason.startswith(DIVERGED):
            run.forget(model_id)
    run.delete_uncommitted()

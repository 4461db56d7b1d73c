"""Open a run folder for a sweep, new or resumed, and close it when the sweep is over."""

import json
from collections import Counter
from dataclasses import replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from ...cluster.storage import is_file, is_folder
from ...spaces.errors import InputError, PodiumError
from ...spaces.loader import as_stored
from ...spaces.space import Space
from ...trainables.data.copies.strengths import strengths, to_bytes
from ...trainables.data.samples import Samples
from .. import VERSION
from .choice import Choice
from .folder import CHECKPOINTS, EARLY_FILES, EXCHANGE, SIGNATURES, Manifest, RunFolder
from .ledger import Ledger
from .progress import Claim, Progress

if TYPE_CHECKING:
    from ..planning.plan import Plan
    from ..request import Request

_LIBRARIES = ("ray", "optuna", "torch", "timm", "numpy", "pillow")
_ADVICE = "give another --out, or delete that folder to start again"


def checked(request: "Request") -> "Request":
    """Refuse a folder that holds anything but this sweep, before any work is done."""
    run, space, seed = request.run, request.space, request.seed
    if not run.is_started:
        if is_file(run.files.root) or _holds_other_files(run):
            raise InputError(f'"{run.name}" exists and is not a Podium run; give another --out')
        return request
    manifest = run.manifest()
    if manifest.command != request.command:
        raise InputError(f'"{run.name}" was made by `podium {manifest.command}`; {_ADVICE}')
    if manifest.plugins != _plugins(space):
        raise InputError(f'"{run.name}" was swept with other code in its plug-ins; {_ADVICE}')
    if manifest.seed != seed:
        raise InputError(f'"{run.name}" was swept with --seed {manifest.seed}; {_ADVICE}')
    space = as_stored(space, manifest.space)
    asked = _comparable(space.to_yaml())
    for key, stored in _comparable(manifest.space).items():
        if asked.get(key) != stored:
            raise InputError(
                f'"{run.name}" was swept with another space ({key}: {stored}, '
                f"not {asked.get(key)}); {_ADVICE}"
            )
    return replace(request, space=space)


def _plugins(space: Space) -> dict[str, str]:
    return {plugin.name: plugin.fingerprint for plugin in space.plugins}


def _holds_other_files(run: RunFolder) -> bool:
    """A sweep deletes its early and temporary files, so a user's own must not pass for them."""
    found = set(run.files.names())
    found |= {name for name in (CHECKPOINTS, EXCHANGE) if is_folder(run.files.path(name))}
    ours = {*EARLY_FILES, CHECKPOINTS, EXCHANGE} if Progress.of(run).driver else set()
    return bool(found - ours)


def _comparable(space: dict[str, Any]) -> dict[str, Any]:
    """Workers and disk belong to the hardware, and a new table changes no stored model."""
    search = {k: v for k, v in space["search"].items() if k not in ("workers", "weights_gb")}
    return space | {"search": search, "ablations": None}


def check_data(run: RunFolder, samples: Samples) -> None:
    if not run.is_started:
        return
    manifest = run.manifest()
    if manifest.data_fingerprint != samples.fingerprint("label"):
        raise InputError(f'"{run.name}" was swept on other images or labels; {_ADVICE}')
    if manifest.split_fingerprint != samples.fingerprint("group", "split"):
        raise InputError(f'"{run.name}" was swept with another split or other groups; {_ADVICE}')


def begin(ledger: Ledger, claim: Claim, request: "Request", samples: Samples, plan: "Plan") -> None:
    """Write what describes the run, and clear what an earlier attempt left half done."""
    run, resolved = ledger.run, plan.resolved()
    claim.renew()
    claim.check()
    claim.has_begun = True
    if run.is_started:
        resolved["backbones"] = run.manifest().resolved["backbones"] | resolved["backbones"]
    manifest = Manifest(
        command=request.command,
        data=request.data,
        leaky=samples.is_leaky,
        metric=request.space.options.search.metric,
        plugins=_plugins(request.space),
        seed=plan.seed,
        classes=samples.classes,
        data_fingerprint=samples.fingerprint("label"),
        split_fingerprint=samples.fingerprint("group", "split"),
        space=request.space.to_yaml(),
        resolved=resolved,
        versions={"podium": VERSION} | {library: version(library) for library in _LIBRARIES},
    )
    run.write_manifest(manifest)
    run.write_table("samples", samples.table)
    run.write_table("left_out", samples.left_out)
    run.files.write("check.json", json.dumps(samples.summary(), indent=1).encode())
    run.files.write(SIGNATURES, to_bytes(strengths(samples.signatures)))
    run.write_json("choice", Choice(limits=request.limits))
    for plugin in request.space.plugins:
        run.files.write(f"plugins/{plugin.file}", plugin.source.encode())
    for entrant in plan.entrants:
        run.store_backbone(entrant.weights, entrant.weights_file)
    ledger.forget_crashes()
    run.delete_uncommitted()


def finish(ledger: Ledger, claim: Claim) -> None:
    run, records = ledger.run, ledger.records
    claim.is_whole &= not any(record.crashed for record in records)
    if not any(record.is_contender for record in records):
        reasons = Counter(record.reason for record in records if record.status == "failed")
        cause = f" {reasons.total()} failed: {reasons.most_common()[0][0]}." if reasons else ""
        log = f" Ray's log is {run.name}/ray.log." * run.files.exists("ray.log")
        raise PodiumError(f"no model finished.{cause}{log}")
    if claim.is_held():
        run.delete_temporary()

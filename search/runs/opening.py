"""Open a run folder for a sweep, new or resumed, and close it when the sweep is over."""

from collections import Counter
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from ...cluster.storage import is_file, is_folder
from ...spaces.errors import InputError, PodiumError
from ...spaces.space import Space
from ...trainables.data.samples import Samples
from .. import VERSION
from .folder import CHECKPOINTS, EARLY_FILES, EXCHANGE, Manifest, RunFolder
from .ledger import Ledger
from .progress import Claim, Progress

if TYPE_CHECKING:
    from ..planning.plan import Plan

_LIBRARIES = ("ray", "optuna", "torch", "timm", "numpy", "pillow")
_ADVICE = "give another --out, or delete that folder to start again"


def check_request(run: RunFolder, space: Space, seed: int) -> None:
    """Refuse a folder that holds anything but this sweep, before any work is done."""
    if not run.is_started:
        if is_file(run.files.root) or _holds_other_files(run):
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


def _holds_other_files(run: RunFolder) -> bool:
    """A sweep deletes its early and temporary files, so a user's own must not pass for them."""
    found = set(run.files.names())
    found |= {name for name in (CHECKPOINTS, EXCHANGE) if is_folder(run.files.path(name))}
    ours = {*EARLY_FILES, CHECKPOINTS, EXCHANGE} if Progress.of(run).driver else set()
    return bool(found - ours)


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


def begin(ledger: Ledger, claim: Claim, data: str, samples: Samples, plan: "Plan") -> None:
    """Write what describes the run, and clear what an earlier attempt left half done."""
    run, resolved = ledger.run, plan.resolved()
    claim.renew()
    claim.check()
    claim.has_begun = True
    if run.is_started:
        resolved["backbones"] = run.manifest().resolved["backbones"] | resolved["backbones"]
    manifest = Manifest(
        data=data,
        seed=plan.seed,
        classes=samples.classes,
        data_fingerprint=samples.fingerprint("label"),
        split_fingerprint=samples.fingerprint("group", "split"),
        space=plan.space.to_yaml(),
        resolved=resolved,
        versions={"podium": VERSION} | {library: version(library) for library in _LIBRARIES},
    )
    run.write_manifest(manifest)
    run.write_table("samples", samples.table)
    run.write_table("left_out", samples.left_out)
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

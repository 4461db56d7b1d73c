"""`podium ensemble`: the best ensemble within limits, from stored predictions alone."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ...spaces.choices import ENSEMBLES
from ...spaces.errors import InputError, suggestion
from ...spaces.options import SIZES, EnsembleOptions
from ...spaces.plugins import read_plugin
from ...trainables.data.corpus import Corpus
from ..ensembling.assembly import Assembler
from ..reporting.writing import report
from ..results.board import leaderboard
from ..runs import ranking
from ..runs.choice import Choice, Limits
from ..runs.folder import RunFolder
from ..runs.ledger import Ledger
from ..runs.progress import require_idle
from ..runs.record import Record


def ensemble(
    run: str | Path,
    *,
    method: str | None = None,
    max_members: int | None = None,
    max_latency_ms: float | None = None,
    max_size_mb: float | None = None,
    plugins: Sequence[str | Path] = (),
) -> pd.Series:
    """Build ensembles within the limits, recommend the best one, and give its leaderboard row.

    Those that the sweep built take part too. `method` admits only one kind.
    """
    folder, limits = RunFolder(run), Limits.of(max_members, max_latency_ms, max_size_mb)
    folder.manifest()
    require_idle(folder)
    for plugin in plugins:
        read_plugin(plugin).load()
    ledger = Ledger(folder)
    kinds = [*ENSEMBLES, *(record.kind for record in ledger.records if record.members)]
    if method and method not in kinds:
        raise InputError(f'--method: no ensemble is called "{method}"; {suggestion(method, kinds)}')
    _build(ledger, [method] if method else ["stacking", "greedy"], limits)

    ledger.refresh()
    offered = [r for r in ledger.records if r.members and r.kind == (method or r.kind)]
    best = ranking.recommend(ranking.rivals(offered), limits)
    if best is None or not limits.allow(best):
        ledger.publish()
        raise InputError(_nothing_fits(ledger, offered if method else [], method, limits))
    folder.write_json("choice", Choice(limits=limits, picked=best.model_id))
    ledger.publish()
    report(folder, seconds=0)
    return leaderboard(folder.name).iloc[0]


def _build(ledger: Ledger, kinds: list[str], limits: Limits) -> None:
    manifest = ledger.run.manifest()
    corpus = Corpus.of(ledger.run.read_table("samples"), manifest.classes)
    swept = manifest.space["ensembles"]
    sizes = {
        kind: tuple(filter(None, swept.get(kind, ()))) or SIZES.get(kind, (6,)) for kind in kinds
    }
    asked = EnsembleOptions(sizes=sizes, voting=swept["voting"], meta_model=swept["meta_model"])
    assembler = Assembler(ledger, corpus, asked, limits, manifest.seed)
    singles = assembler.candidates()
    for kind in kinds:
        if singles and kind in ENSEMBLES and ENSEMBLES.load(kind).learns:
            assembler.of_singles(kind, singles)


def _nothing_fits(ledger: Ledger, offered: list[Record], method: str | None, limits: Limits) -> str:
    kept = ledger.run.weighted_ids()
    usable = offered or [record for record in ledger.records if record.model_id in kept]
    closest = ranking.recommend(ranking.rivals(usable), limits)
    if closest is None:
        return f'"{ledger.run.name}" has no finished model yet'
    if not limits.allow(closest):
        return limits.missed(closest)
    if method:
        return f"the run has no {method} members; sweep with --set ensembles.{method}=6"
    return "the validation split has too few groups to fit an ensemble on"

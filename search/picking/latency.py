"""`podium latency`: time every part of a run's models again, on this machine."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ...spaces.plugins import read_plugin, require
from ...spaces.settings import ARCHITECTURE
from ...trainables.devices import default_device, device_name, serving_precision
from ...trainables.models.backbone import Backbone
from ...trainables.models.features import blank_features
from ...trainables.models.network import Network
from ...trainables.models.profiling import frozen_costs, own_cost, profile
from ...trainables.models.trunk import Trunk
from ..reporting.writing import report
from ..results.board import leaderboard
from ..runs.choice import Latencies
from ..runs.folder import RunFolder
from ..runs.ledger import Ledger
from ..runs.progress import require_idle
from ..runs.record import Record


def latency(run: str | Path, *, plugins: Sequence[str | Path] = ()) -> pd.DataFrame:
    """Replace the run's latencies by this machine's, at batch 1, and give the leaderboard."""
    folder = RunFolder(run)
    classes = len(folder.manifest().classes)
    require_idle(folder)
    for plugin in plugins:
        read_plugin(plugin).load()
    by_trunk: dict[Trunk, list[Record]] = {}
    for record in Ledger(folder).records:
        if record.trunk and record.costs:
            require(record.plugins)
            by_trunk.setdefault(record.trunk, []).append(record)
    parts: dict[str, float] = {}
    for trunk, records in by_trunk.items():
        parts |= _measure(folder, trunk, records, classes)
    folder.write_json("latency", Latencies(device=device_name(default_device()), parts=parts))
    Ledger(folder).publish()
    report(folder, seconds=0)
    return leaderboard(folder.name)


def _measure(run: RunFolder, trunk: Trunk, records: list[Record], classes: int) -> dict[str, float]:
    """Time does not depend on trained weights, so each architecture is timed once, untrained."""
    device = default_device()
    here = trunk.model_copy(update={"precision": serving_precision(trunk.precision, device)})
    blank = blank_features(Backbone(here, run.backbone_file(trunk.weights), device))
    measured = profile(blank.backbone)
    parts = {part: cost.latency_ms for part, cost in frozen_costs(trunk, measured, "head").items()}
    timed: dict[tuple[object, ...], float] = {}
    for record in records:
        if settings := record.settings:
            shape = tuple(
                getattr(settings, key) for key in (*ARCHITECTURE, "depth", "attention_at")
            )
            if shape not in timed:
                timed[shape] = own_cost(
                    Network(settings, blank, classes), blank, measured
                ).latency_ms
            parts[record.model_id] = timed[shape]
    return parts

"""Write `report.html`: one file, which needs no network and runs no script but its own."""

import base64
import hashlib
import math
import os
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd
import yaml
from markupsafe import Markup

from ...spaces.settings import Settings
from ..planning.budget import format_duration
from ..results import naming
from ..results.board import Location, split_id
from ..runs.folder import RunFolder
from ..runs.progress import Progress
from ..runs.record import SINGLE
from ..studies.tables import stored_tables
from ..terminal.text import printable
from . import comparison, plots, verdict
from .confusion import confusion_of
from .findings import Findings, metric_name
from .influence import influences, setting_text
from .mistakes import Album, gallery, suspects

FILE = "report.html"
MOST_NOTES = 20


def report(run: Location | RunFolder, *, test: bool = False, seconds: float = math.inf) -> str:
    """Write the run's report, and give its location.

    Only the recommended model has its test scores there, unless `test` is true. `seconds` is the
    time that heat maps may take; the photos that get none are shown without.
    """
    folder = run if isinstance(run, RunFolder) else RunFolder(os.fspath(run))
    page = _templates().get_template("page.html").render(_contents(Findings(folder, test), seconds))
    folder.files.write(FILE, page.encode())
    return f"{folder.name.rstrip('/')}/{FILE}"


def _contents(found: Findings, seconds: float) -> dict[str, Any]:
    album, networks = Album(found.run), found.networks(found.best)
    trials = found.board[found.board["kind"] == SINGLE]
    progress, is_sweep = Progress.of(found.run), found.manifest.command == "sweep"
    # A sweep writes its report just before it ends.
    is_ending = progress.driver is not None and progress.driver.pid == os.getpid()
    return {
        "found": found,
        "best": found.best,
        "score": found.score,
        "card": found.card,
        "progress": progress,
        "is_finished": progress.state == "finished" or (progress.state == "running" and is_ending),
        "trials": trials["status"].value_counts().to_dict(),
        "failures": trials.loc[trials["status"] == "failed", "reason"].value_counts().head(3),
        "headline": verdict.headline(found.best),
        "reasons": verdict.reasons(found),
        "cautions": verdict.cautions(found),
        "members": found.rows(found.best["members"]),
        "settings": [key for key in Settings.model_fields if key != "weights"],
        "studies": stored_tables(found.run),
        "rows": comparison.listed(found),
        "search": [plots.against_time(found), plots.against_latency(found)],
        # An ablation's repeats are no independent trials, and its tables say it better.
        "influences": influences(found.board, found.manifest) if is_sweep else None,
        "networks": len(networks),
        "curves": plots.learning_curves(found, networks),
        "methods": comparison.side_by_side(found),
        "growth": plots.against_size(found),
        "confusion": confusion_of(found.card.confusion),
        "calibration": plots.calibration(found),
        "gallery": gallery(found, album, seconds),
        "notes": _notes(found),
        "suspects": suspects(found.check, album) if found.check else [],
        "split_id": split_id(found.manifest),
        "space": yaml.safe_dump(_without_paths(found.manifest.space), sort_keys=False),
    }


def _notes(found: Findings) -> list[str]:
    """The data check's remarks. A report is sent on, so it does not say where the files lay."""
    notes = found.check["notes"][:MOST_NOTES] if found.check else []
    places = [*found.manifest.data, *found.samples["path"].str.rpartition("/")[0].unique()]
    for folder in sorted({place.rpartition("/")[0] for place in places} - {""}, reverse=True):
        notes = [note.replace(f"{folder}/", "") for note in notes]
    return notes


def _without_paths(space: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in space.items() if key not in ("weights", "plugins")}


@cache
def _templates() -> jinja2.Environment:
    folder = files(f"{__package__}.templates")
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (folder / name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    style, script = ((folder / f"report.{end}").read_text("utf-8") for end in ("css", "js"))
    environment.globals |= {
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": _base64(hashlib.sha256(script.encode()).digest()),
        "naming": naming,
        "counted": verdict.counted,
        "most_dots": plots.MOST_DOTS,
        "most_curves": plots.MOST_CURVES,
    }
    environment.tests["given"] = pd.notna
    environment.filters |= {
        "base64": _base64,
        "duration": format_duration,
        "metric": metric_name,
        "setting": setting_text,
        "shown": lambda value, form: format(value, form) if pd.notna(value) else "",
        "file": lambda path: "/".join(path.split("/")[-2:]),
    }
    return environment


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()

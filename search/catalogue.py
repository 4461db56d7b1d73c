"""Spaces for a user to read and to edit: the built-in ones, or that of a trained model."""

from pathlib import Path
from typing import Any

import yaml

from ..spaces.errors import InputError, suggestion
from ..spaces.loader import BUILTIN


def spaces(
    name: str | None = None, *, from_run: str | Path | None = None, model: str | None = None
) -> str:
    """The YAML of a built-in space, or of a run's model. With neither, a line about each space."""
    if from_run is not None and name is None:
        return _of_model(from_run, model)
    if from_run is not None or model is not None:
        raise InputError("give a space's NAME, or else --from RUN and perhaps --model ID")
    if name is None:
        titles = {key: spaces(key).splitlines()[0].lstrip("# ") for key in BUILTIN}
        width = max(map(len, titles))
        return "".join(f"{key:<{width}}  {title}\n" for key, title in titles.items())
    if name not in BUILTIN:
        raise InputError(f'no built-in space "{name}"; {suggestion(name, BUILTIN)}')
    return BUILTIN[name].read_text(encoding="utf-8")


def _of_model(run: str | Path, wanted: str | None) -> str:
    from ..spaces.options import SIZES
    from .runs.finding import choose_model
    from .runs.folder import RunFolder
    from .runs.ledger import Ledger

    folder = RunFolder(run)
    record = folder.record(choose_model(folder, wanted))
    networks = sorted(Ledger(folder).networks(record), key=lambda each: each.loss)
    # A space tells its models apart by backbone and depth, so each of those gets its best one.
    bests = {each.family: each.settings for each in networks[::-1] if each.settings}
    rows = [bests[family].model_dump() for family in dict.fromkeys(n.family for n in networks)]
    space = {key: _domain(rows, key, ("backbone", "depth")) for key in rows[0]}
    sizes = dict.fromkeys(SIZES, 0) | ({record.kind: len(record.members)} if record.members else {})
    if record.kind == "kfold-stacking":
        sizes["kfold"] = record.networks // len(record.members)
    lineup = {"members": "mixed"} if len(rows) > 1 else {}
    space["ensembles"] = sizes | record.options | lineup
    space["search"] = {
        "metric": record.metric,
        "cross_validation": "always" if record.cv else "never",
    }
    if record.plugins:
        space["plugins"] = [folder.files.path(f"plugins/{name}.py") for name in record.plugins]
    lines = [f"# The settings of {record.model_id} ({record.kind})."]
    if any(each.parent for each in networks):
        lines.append("# It started from a shallower model's weights, which this space does not.")
    return "\n".join([*lines, yaml.safe_dump(space, sort_keys=False, allow_unicode=True)])


def _domain(rows: list[dict[str, Any]], key: str, conditions: tuple[str, ...]) -> Any:
    values = list(dict.fromkeys(row[key] for row in rows))
    if len(values) == 1:
        return values[0]
    if key in ("backbone", "depth"):
        return values
    by, rest = conditions[0], conditions[1:]
    cases = {row[by]: _domain([r for r in rows if r[by] == row[by]], key, rest) for row in rows}
    # A weights file is one backbone's.
    return {"when": by, "cases": cases} | ({} if key == "weights" else {"else": values[0]})

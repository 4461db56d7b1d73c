"""From YAML values to the `search`, `ensembles` and `ablations` sections of a space."""

from collections.abc import Mapping
from functools import partial
from typing import Any, get_args

from pydantic.fields import FieldInfo

from .choices import ENSEMBLES
from .errors import suggestion
from .options import SIZES, Ablation, EnsembleOptions, Options, SearchOptions, Size
from .settings import Settings
from .values import checked, listed, only_keys, setting

SECTIONS = ("search", "ensembles", "ensembles.settings", "ablations")
_LISTS = ("members", "voting", "meta_model")


def section_keys() -> list[str]:
    return [
        *(f"search.{name}" for name in SearchOptions.model_fields),
        *(f"ensembles.{name}" for name in (*ENSEMBLES, *_LISTS)),
    ]


def is_section_key(key: str) -> bool:
    return key in section_keys() or key.startswith(("ensembles.settings.", "ablations."))


def section_value(key: str, raw: Any) -> Any:
    section, _, name = key.partition(".")
    if section == "search":
        return checked(SearchOptions.model_fields[name], raw)
    if section == "ablations":
        return _ablation(raw)
    if name.startswith("settings."):
        if (name := name.removeprefix("settings.")) in ("backbone", "weights"):
            raise ValueError("members take their backbones from `ensembles.members`")
        return listed(raw, partial(_fixed, name))
    each = get_args(EnsembleOptions.model_fields[name].annotation)[0] if name in _LISTS else Size
    return listed(raw, lambda value: checked(FieldInfo.from_annotation(each), value))


def assemble_options(parsed: Mapping[str, Any]) -> Options:
    def under(prefix: str) -> dict[str, Any]:
        return {k.removeprefix(prefix): v for k, v in parsed.items() if k.startswith(prefix)}

    ensembles = under("ensembles.")
    return Options(
        search=SearchOptions(**under("search.")),
        ensembles=EnsembleOptions(
            sizes=SIZES | {kind: ensembles[kind] for kind in ENSEMBLES if kind in ensembles},
            settings=under("ensembles.settings."),
            **{name: ensembles[name] for name in _LISTS if name in ensembles},
        ),
        ablations=under("ablations."),
    )


def _fixed(key: str, raw: Any) -> Any:
    if (value := setting(key, raw)) == "auto":
        raise ValueError(f"{key} needs a value here, not auto")
    return value


def _changes(raw: Any, lists: bool = False) -> dict[str, Any]:
    if not isinstance(raw, dict):
        raise ValueError(f'expected settings, as in {{dropout: 0.5}}, not "{raw}"')
    if {"backbone", "weights", "depth"} & set(raw):
        raise ValueError("backbone, weights and depth are set in the space itself")
    if lists:
        return {key: listed(values, partial(_fixed, key)) for key, values in raw.items()}
    return {key: _fixed(key, value) for key, value in raw.items()}


def factors(raw: Any) -> tuple[str, ...]:
    keys = listed(raw, str)
    for key in keys:
        if key not in Settings.model_fields:
            raise ValueError(f'no setting "{key}"; {suggestion(key, Settings.model_fields)}')
    if len(keys) > 2:
        raise ValueError("vary one setting, or cross two")
    return keys


def _ablation(raw: Any) -> Ablation:
    if not isinstance(raw, dict) or "vary" not in raw or not isinstance(raw.get("rows", {}), dict):
        raise ValueError("write an ablation as {vary: KEY, base: {...}, rows: {NAME: {...}}}")
    only_keys(raw, *Ablation.model_fields)
    return Ablation(
        vary=factors(raw["vary"]),
        base=_changes(raw.get("base", {})),
        tune=_changes(raw.get("tune", {}), lists=True),
        rows={str(name): _changes(changes) for name, changes in raw.get("rows", {}).items()},
    )

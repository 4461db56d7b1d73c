"""From YAML values to a checked `Space`. Every error names its key."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any

from .choices import ENSEMBLES, PLUGGABLE
from .domains import Choice, Domain, Range, When, branch, conditions, leaves, midpoint
from .errors import InputError, suggestion
from .plugins import Plugin
from .sections import SECTIONS, assemble_options, is_section_key, section_keys, section_value
from .settings import Settings
from .space import AUTO, PLANNED, Space
from .values import listed, only_keys, setting

FIELDS = Settings.model_fields


def parse_entries(entries: Mapping[Any, Any], origin: str) -> dict[str, Any]:
    """Check the keys of one file or one `--set`. Gives settings' domains and options' values."""
    parsed = {}
    for key, raw in _flatten(entries):
        with _blaming(f"{origin}: {key}"):
            if key in FIELDS:
                parsed[key] = _domain(key, raw)
            elif is_section_key(key):
                parsed[key] = section_value(key, raw)
            else:
                raise ValueError(f"unknown key; {suggestion(key, [*FIELDS, *section_keys()])}")
    return parsed


def assemble(parsed: Mapping[str, Any], plugins: tuple[Plugin, ...], origin: str) -> Space:
    """Fill in the defaults, and put the settings in the order of their conditions."""
    domains = {key: parsed.get(key, _default(key)) for key in FIELDS}
    _check_weights(domains, origin)
    try:
        graph = {key: conditions(domain) for key, domain in domains.items()}
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        circle = " -> ".join(error.args[1])
        raise InputError(f"{origin}: these settings depend on each other: {circle}") from None
    space = Space({key: domains[key] for key in order}, assemble_options(parsed), plugins)
    _check_plugins(space, origin)
    _check_stages(space, origin)
    return space


def _check_plugins(space: Space, origin: str) -> None:
    """This process may know entries that the workers would not."""
    used = [(table, name) for key, table in PLUGGABLE.items() for name in space.extremes(key)]
    used += [(ENSEMBLES, kind) for kind in space.options.ensembles.sizes]
    for table, name in used:
        if set(table.plugin(name)) - {plugin.name for plugin in space.plugins}:
            raise InputError(f'{origin}: plugins: name the file that adds "{name}"')


def _check_stages(space: Space, origin: str) -> None:
    if "stages" in space.extremes("attention_at") and "full" not in space.depths:
        raise InputError(f"{origin}: attention_at: stages needs depth full")


def _check_weights(domains: Mapping[str, Domain], origin: str) -> None:
    sources = [leaf.extremes for _, leaf in leaves("weights", domains["weights"])]
    if any(len(each) > 1 for each in sources) or set(conditions(domains["weights"])) - {"backbone"}:
        raise InputError(f"{origin}: weights: give one value, or one per backbone with `when`")
    is_named = AUTO not in branch("backbone", domains["backbone"], {})[1]
    if not is_named and branch("weights", domains["weights"], {"backbone": AUTO})[1].start not in (
        "hub",
        "random",
    ):
        raise InputError(f"{origin}: weights: a file needs `backbone` to name its model")


def _flatten(entries: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    for key, raw in entries.items():
        if key in SECTIONS and isinstance(raw, dict | None):
            yield from _flatten({f"{key}.{name}": value for name, value in (raw or {}).items()})
        else:
            yield str(key), raw


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None


def _default(key: str) -> Choice:
    return Choice((AUTO if key in PLANNED else FIELDS[key].default,))


def _domain(key: str, raw: Any) -> Domain:
    if not isinstance(raw, dict):
        return Choice(listed(raw, lambda value: setting(key, value)))
    if key in ("backbone", "depth"):
        raise ValueError("give one value or a list: this setting takes no range or condition")
    return _when(key, raw) if "when" in raw or "cases" in raw else _range(key, raw)


def _range(key: str, raw: dict[Any, Any]) -> Range:
    only_keys(raw, "range", "log", "start")
    if FIELDS[key].annotation not in (int, float):
        raise ValueError("only numbers take a range; list the choices, as in [a, b]")
    log = "log" in raw
    bounds = raw.get("log" if log else "range")
    if (log and "range" in raw) or not isinstance(bounds, list) or len(bounds) != 2:
        raise ValueError("write a range as {range: [low, high]} or {log: [low, high]}")
    low, high = (setting(key, bound) for bound in bounds)
    if AUTO in (low, high) or not low < high:
        raise ValueError(f"the range from {low} to {high} must rise")
    if log and low <= 0:
        raise ValueError(f"a log range must start above 0, not at {low}")
    start = setting(key, raw["start"]) if "start" in raw else midpoint(low, high, log)
    domain = Range(low, high, log, start)
    if start not in domain:
        raise ValueError(f"start {start} is outside [{low}, {high}]")
    return domain


def _when(key: str, raw: dict[Any, Any]) -> When:
    only_keys(raw, "when", "cases", "else")
    other, cases = raw.get("when"), raw.get("cases")
    if not isinstance(other, str) or not isinstance(cases, dict) or not cases:
        raise ValueError("write a condition as {when: KEY, cases: {VALUE: ...}, else: ...}")
    if other not in FIELDS:
        raise ValueError(f'when: unknown key "{other}"; {suggestion(other, FIELDS)}')
    return When(
        other,
        tuple((_case(other, case), _domain(key, inner)) for case, inner in cases.items()),
        _domain(key, raw["else"]) if "else" in raw else _default(key),
    )


def _case(key: str, raw: Any) -> Any:
    if raw == AUTO:
        raise ValueError(f"a case must name the {key} itself, not auto")
    is_pattern = isinstance(raw, str) and "*" in raw and FIELDS[key].annotation is str
    return raw if is_pattern else setting(key, raw)

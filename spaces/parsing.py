"""From YAML values to a checked `Space`. Every error names its key."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, get_args

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from .domains import Choice, Domain, Range, When, branch, conditions, leaves, midpoint
from .errors import InputError, suggestion
from .settings import Frozen, Settings
from .space import AUTO, PLANNED, EnsembleOptions, Options, SearchOptions, Space

SECTIONS: dict[str, type[Frozen]] = {"search": SearchOptions, "ensembles": EnsembleOptions}
FIELDS: dict[str, FieldInfo] = dict(Settings.model_fields) | {
    f"{section}.{name}": field
    for section, model in SECTIONS.items()
    for name, field in model.model_fields.items()
}


def parse_entries(entries: Mapping[Any, Any], origin: str) -> dict[str, Any]:
    """Check the keys of one file or one `--set`. Gives settings' domains and options' values."""
    parsed = {}
    for key, raw in _flatten(entries):
        with _blaming(f"{origin}: {key}"):
            if key not in FIELDS:
                raise ValueError(f"unknown key; {suggestion(key, FIELDS)}")
            parsed[key] = _domain(key, raw) if key in Settings.model_fields else _value(key, raw)
    return parsed


def assemble(parsed: Mapping[str, Any], origin: str) -> Space:
    """Fill in the defaults, and put the settings in the order of their conditions."""
    domains = {key: parsed.get(key, _default(key)) for key in Settings.model_fields}
    _check_weights(domains, origin)
    try:
        graph = {key: conditions(domain) for key, domain in domains.items()}
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        circle = " -> ".join(error.args[1])
        raise InputError(f"{origin}: these settings depend on each other: {circle}") from None
    options = {
        section: {
            name: parsed[key]
            for name in model.model_fields
            if (key := f"{section}.{name}") in parsed
        }
        for section, model in SECTIONS.items()
    }
    return Space({key: domains[key] for key in order}, Options.model_validate(options))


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
            yield from ((f"{key}.{name}", value) for name, value in (raw or {}).items())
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
        listed = raw if isinstance(raw, list) else [raw]
        if not listed:
            raise ValueError("a list of choices cannot be empty")
        return Choice(tuple(dict.fromkeys(_value(key, value) for value in listed)))
    if key in ("backbone", "depth"):
        raise ValueError("give one value or a list: this setting takes no range or condition")
    return _when(key, raw) if "when" in raw or "cases" in raw else _range(key, raw)


def _only_keys(raw: dict[Any, Any], *valid: str) -> None:
    for word in raw:
        if word not in valid:
            raise ValueError(f'unknown key "{word}"; {suggestion(word, valid)}')


def _range(key: str, raw: dict[Any, Any]) -> Range:
    _only_keys(raw, "range", "log", "start")
    if FIELDS[key].annotation not in (int, float):
        raise ValueError("only numbers take a range; list the choices, as in [a, b]")
    log = "log" in raw
    bounds = raw.get("log" if log else "range")
    if (log and "range" in raw) or not isinstance(bounds, list) or len(bounds) != 2:
        raise ValueError("write a range as {range: [low, high]} or {log: [low, high]}")
    low, high = (_value(key, bound) for bound in bounds)
    if AUTO in (low, high) or not low < high:
        raise ValueError(f"the range from {low} to {high} must rise")
    if log and low <= 0:
        raise ValueError(f"a log range must start above 0, not at {low}")
    start = _value(key, raw["start"]) if "start" in raw else midpoint(low, high, log)
    domain = Range(low, high, log, start)
    if start not in domain:
        raise ValueError(f"start {start} is outside [{low}, {high}]")
    return domain


def _when(key: str, raw: dict[Any, Any]) -> When:
    _only_keys(raw, "when", "cases", "else")
    other, cases = raw.get("when"), raw.get("cases")
    if not isinstance(other, str) or not isinstance(cases, dict) or not cases:
        raise ValueError("write a condition as {when: KEY, cases: {VALUE: ...}, else: ...}")
    if other not in Settings.model_fields:
        raise ValueError(f'when: unknown key "{other}"; {suggestion(other, Settings.model_fields)}')
    return When(
        other,
        tuple((_case(other, case), _domain(key, inner)) for case, inner in cases.items()),
        _domain(key, raw["else"]) if "else" in raw else _default(key),
    )


def _case(key: str, raw: Any) -> Any:
    if raw == AUTO:
        raise ValueError(f"a case must name the {key} itself, not auto")
    is_pattern = isinstance(raw, str) and "*" in raw and FIELDS[key].annotation is str
    return raw if is_pattern else _value(key, raw)


def _value(key: str, raw: Any) -> Any:
    if key in PLANNED and raw == AUTO:
        return AUTO
    field = FIELDS[key]
    if raw is None:
        raise ValueError("a value is missing")
    # pydantic would take true for 1.
    if isinstance(raw, bool) and field.annotation is not bool:
        raise ValueError(f"{str(raw).lower()} is not a valid value: this setting is not a switch")
    try:
        return _adapter(key).validate_python(raw)
    except ValidationError as error:
        raise ValueError(_explain(error, raw, field)) from None


@cache
def _adapter(key: str) -> TypeAdapter[Any]:
    field = FIELDS[key]
    hint: Any = Annotated[field.annotation, None, *field.metadata]
    return TypeAdapter(hint, config={"allow_inf_nan": False})


def _explain(error: ValidationError, raw: Any, field: FieldInfo) -> str:
    problem = error.errors()[0]
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    if problem["type"] == "literal_error":
        parts = get_args(field.annotation)
        words = [word for part in parts for word in get_args(part) or [part]]
        return f'"{raw}" is not one of {", ".join(words)}; {suggestion(raw, words)}'
    if problem["type"].startswith(("greater_than", "less_than")):
        return f"{raw} is outside {_interval(field)}"
    return f'"{raw}": {problem["msg"].replace("Input should be", "expected").split(",")[0]}'


def _interval(field: FieldInfo) -> str:
    ends = {"ge": "[{}", "gt": "({}", "le": "{}]", "lt": "{})"}
    found = [
        form.format(getattr(rule, name))
        for name, form in ends.items()
        for rule in field.metadata
        if hasattr(rule, name)
    ]
    return ", ".join([*found, "inf)"][:2])

"""Check one YAML value against its field. A `ValueError` says what is wrong, in plain words."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, get_args

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from .choices import Choices
from .errors import suggestion
from .settings import Settings
from .space import AUTO, PLANNED


def only_keys(raw: dict[Any, Any], *valid: str) -> None:
    for word in raw:
        if word not in valid:
            raise ValueError(f'unknown key "{word}"; {suggestion(word, valid)}')


def listed(raw: Any, check: Callable[[Any], Any]) -> tuple[Any, ...]:
    """One value or a list of them, without repeats."""
    if raw == []:
        raise ValueError("a list of choices cannot be empty")
    return tuple(dict.fromkeys(map(check, raw if isinstance(raw, list) else [raw])))


def setting(key: str, raw: Any) -> Any:
    only_keys({key: raw}, *Settings.model_fields)
    return AUTO if key in PLANNED and raw == AUTO else checked(Settings.model_fields[key], raw)


def checked(field: FieldInfo, raw: Any) -> Any:
    if raw is None:
        raise ValueError("a value is missing")
    # pydantic would take true for 1.
    if isinstance(raw, bool) and field.annotation is not bool:
        raise ValueError(f"{str(raw).lower()} is not a valid value: this setting is not a switch")
    try:
        value = _adapter(field).validate_python(raw)
    except ValidationError as error:
        raise ValueError(_explain(error, raw, field)) from None
    table = next((rule for rule in field.metadata if isinstance(rule, Choices)), None)
    return table.check(value) if table else value


@cache
def _adapter(field: FieldInfo) -> TypeAdapter[Any]:
    hint: Any = Annotated[field.annotation, None, *field.metadata]
    return TypeAdapter(hint, config={"allow_inf_nan": False})


def _explain(error: ValidationError, raw: Any, field: FieldInfo) -> str:
    problem = error.errors()[0]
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

"""Find a space by name or path, read it, and lay `--set` overrides on it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from .domains import Choice, Domain, When
from .errors import InputError, suggestion
from .parsing import assemble, parse_entries
from .plugins import Plugin, read_plugin
from .space import Space

BUILTIN = {path.stem: path for path in sorted(Path(__file__).with_name("builtin").glob("*.yaml"))}
# What `auto` held in earlier releases.
FORMER_DEFAULTS = [("pooling", ["multi", "native"])]

Overrides = Mapping[str, Any] | Sequence[str]


def load_space(name_or_file: str | Path = "auto", overrides: Overrides = ()) -> Space:
    """Load a built-in space or a YAML file. Overrides are a mapping, or `KEY=VALUE` strings."""
    overrides, plugins = _mapping(overrides), dict[str, Plugin]()
    _load_plugins(overrides, Path.cwd(), plugins)
    parsed = _layered(_read(str(name_or_file), plugins), overrides, "--set", Path.cwd())
    return assemble(parsed, tuple(plugins.values()), str(name_or_file))


def as_stored(space: Space, stored: Mapping[str, Any]) -> Space:
    """A stored run keeps the defaults that it began with, so that its command still resumes it."""
    kept = {
        key: former
        for key, former in FORMER_DEFAULTS
        if stored.get(key) == former and space.domains[key] == load_space().domains[key]
    }
    return replace(space, domains=space.domains | parse_entries(kept, "auto"))


def override(overrides: Overrides, key: str, value: Any) -> Overrides:
    """With one more, if it has a value."""
    return overrides if value is None else _mapping(overrides) | {key: value}


def _mapping(overrides: Overrides) -> dict[str, Any]:
    return dict(overrides if isinstance(overrides, Mapping) else map(_assignment, overrides))


def _load_plugins(entries: dict[str, Any], folder: Path, plugins: dict[str, Plugin]) -> None:
    """They come first, since the other keys may name what they add."""
    named = entries.pop("plugins", None) or []
    for file in named if isinstance(named, list) else [named]:
        plugin = read_plugin(str(file), folder)
        if plugins.setdefault(plugin.name, plugin) != plugin:
            raise InputError(f"plugins: two different files are named {plugin.file}")
        plugin.load()


def _layered(
    below: dict[str, Any], entries: Mapping[str, Any], origin: str, folder: Path
) -> dict[str, Any]:
    # A backbone that the user names is never skipped.
    named = {"search.skip_unavailable": False} if "backbone" in entries else {}
    return below | named | _anchored(parse_entries(entries, origin), folder)


def _read(name_or_file: str, plugins: dict[str, Plugin]) -> dict[str, Any]:
    path = BUILTIN.get(name_or_file, Path(name_or_file).expanduser())
    if not path.is_file():
        raise InputError(
            f'no space file "{name_or_file}", and no built-in space of that name; '
            + suggestion(name_or_file, BUILTIN)
        )
    entries = _yaml(path.read_bytes(), name_or_file)
    if not isinstance(entries, dict):
        raise InputError(f"{name_or_file}: a space is a YAML mapping, with lines like `epochs: 10`")
    inherited = {}
    if "extends" in entries:
        base = str(entries.pop("extends"))
        if base not in BUILTIN:
            raise InputError(
                f'{name_or_file}: extends: no built-in space "{base}"; {suggestion(base, BUILTIN)}'
            )
        inherited = _read(base, plugins)
    _load_plugins(entries, path.parent, plugins)
    return _layered(inherited, entries, name_or_file, path.parent)


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: write it as KEY=VALUE, as in --set epochs=10")
    return key.strip(), _yaml(value, f"--set {key}")


def _anchored(parsed: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make weight files' paths absolute, taking them from the place where they were written."""

    def anchor(domain: Domain) -> Domain:
        if isinstance(domain, When):
            cases = tuple((case, anchor(inner)) for case, inner in domain.cases)
            return replace(domain, cases=cases, otherwise=anchor(domain.otherwise))
        return Choice(tuple(absolute(value) for value in domain.extremes))

    def absolute(value: str) -> str:
        is_file = value not in ("hub", "random")
        return str((folder / Path(value).expanduser()).resolve()) if is_file else value

    return parsed | {"weights": anchor(parsed["weights"])} if "weights" in parsed else parsed


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = []
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f'"{key.value}" is set twice', key.start_mark
                )
            seen.append(key.value)
        return super().construct_mapping(node, deep)


def _yaml(source: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(source, _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin}{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{origin}: not a YAML text file; save it as UTF-8") from None

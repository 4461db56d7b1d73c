"""Plug-ins: single Python files that add entries to the tables in `choices`.

A plug-in travels as its source, so that workers need no copy of the file.
"""

import hashlib
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType

from .errors import InputError

# The name of the plug-in whose code is running.
RUNNING: ContextVar[str] = ContextVar("plugin", default="")
# The fingerprints of those that have run in this process.
LOADED: dict[str, str] = {}


@dataclass(frozen=True)
class Plugin:
    name: str
    source: str

    @property
    def file(self) -> str:
        return f"{self.name}.py"

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()[:16]

    def load(self) -> None:
        if LOADED.get(self.name) == self.fingerprint:
            return
        module = ModuleType(f"podium_plugin_{self.name}")
        sys.modules[module.__name__] = module
        token = RUNNING.set(self.name)
        try:
            exec(compile(self.source, self.file, "exec"), vars(module))
        except Exception as error:
            raise InputError(f"plug-in {self.file}: {type(error).__name__}: {error}") from error
        finally:
            RUNNING.reset(token)
        LOADED[self.name] = self.fingerprint


def read_plugin(file_or_module: str | Path, folder: Path = Path()) -> Plugin:
    """From a `.py` file, whose path is taken from `folder`, or from an installed module."""
    path = folder / Path(file_or_module).expanduser()
    if path.suffix != ".py":
        try:
            spec = find_spec(str(file_or_module))
        except (ImportError, ValueError):
            spec = None
        if not (spec and spec.origin) or spec.submodule_search_locations is not None:
            raise InputError(f'plug-in "{file_or_module}": give a .py file, or a one-file module')
        path = Path(spec.origin)
    try:
        return Plugin(path.stem, decode_source(path.read_bytes()))
    except FileNotFoundError:
        raise InputError(f'no plug-in file "{path}"') from None
    except (SyntaxError, UnicodeDecodeError):
        raise InputError(f'plug-in "{path}": not UTF-8 text') from None


def require(needed: Mapping[str, str]) -> None:
    """Stored code is never run unasked, so a model's plug-ins must have been loaded."""
    for name, fingerprint in needed.items():
        if LOADED.get(name) != fingerprint:
            state = "as it was in training" if name in LOADED else "which is code to run"
            raise InputError(
                f"this model needs the plug-in {name}.py, {state}; add --plugin with that file. "
                f"Its run keeps a copy in plugins/{name}.py"
            )

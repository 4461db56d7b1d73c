"""The built-in spaces, for a user to read and to edit."""

from ..spaces.errors import InputError, suggestion
from ..spaces.loader import BUILTIN


def spaces(name: str | None = None) -> str:
    """The YAML of one built-in space; without a name, a line about each."""
    if name is None:
        titles = {key: spaces(key).splitlines()[0].lstrip("# ") for key in BUILTIN}
        return "".join(f"{key}  {title}\n" for key, title in titles.items())
    if name not in BUILTIN:
        raise InputError(f'no built-in space "{name}"; {suggestion(name, BUILTIN)}')
    return BUILTIN[name].read_text(encoding="utf-8")

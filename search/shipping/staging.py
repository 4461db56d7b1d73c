"""Make a new folder that appears whole or not at all, and never replaces anything."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...cluster import storage
from ...spaces.errors import InputError
from .bundle import Location


def require_new(to: Location) -> storage.Folder:
    if not str(to):
        raise InputError("--to: the folder's name is empty")
    target = storage.Folder.at(str(to))
    if target.is_on_disk:
        path = Path(target.root)
        is_taken = any(path.iterdir()) if path.is_dir() else path.exists() or path.is_symlink()
    else:
        is_taken = storage.is_file(target.root) or bool(target.names())
    if is_taken:
        raise InputError(f'--to: "{to}" exists and is not an empty folder; name a new one')
    return target


@contextmanager
def staged(to: Location, last: str) -> Iterator[Path]:
    """A folder to fill. Where it cannot be renamed into place, the file `last` goes there last."""
    target = require_new(to)
    final = Path(target.root)
    # An empty folder is filled and not replaced: it may be a mount, or someone's working folder.
    is_renamed = target.is_on_disk and not final.exists()
    home = final.parent if is_renamed else final if target.is_on_disk else tempfile.gettempdir()
    stage = Path(home, f".unfinished-{uuid.uuid4().hex}")
    try:
        stage.mkdir(parents=True)
    except OSError as error:
        raise InputError(f'--to: cannot make "{to}": {error.strerror}') from None
    try:
        yield stage
        if is_renamed:
            stage.rename(final)
        elif target.is_on_disk:
            for entry in sorted(stage.iterdir(), key=lambda entry: entry.name == last):
                entry.rename(final / entry.name)
        else:
            for name in sorted(storage.walk(str(stage)), key=lambda name: name == last):
                target.write(name, (stage / name).read_bytes())
    finally:
        shutil.rmtree(stage, ignore_errors=True)

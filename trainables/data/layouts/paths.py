"""From what a table calls an image, a path or a bare id, to its file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from posixpath import basename, commonpath, dirname, expanduser, join, normpath, splitext

from ....spaces.errors import InputError
from ..options import DataOptions
from .rows import SPLIT_NAMES, Files, as_text, composed, is_image

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


def find_files(table: str, names: Sequence[str], files: Files, options: DataOptions) -> list[str]:
    """A name with no file gives the path at which it was expected."""
    root = files.locate(options.images) if options.images else dirname(table)
    if options.images and not files.is_folder(root):
        raise InputError(f'--images: there is no folder "{root}"')
    names = [name.replace("\\", "/") for name in names]
    # Numeric ids that went through a column of floats.
    if all(re.fullmatch(r"\d+\.0+", name) for name in names):
        names = [name.partition(".")[0] for name in names]
    expected = [_below(root, name) for name in names]
    for place in {path.split("/")[2]: path for path in expected if "://" in path}.values():
        try:
            files.locate(place)
        except InputError as error:
            raise InputError(f"{table}: {error} Download images from the web first.") from None
    found = _in_their_folders(table, expected, files)
    # A few missing files are missing. They must not be replaced by namesakes from elsewhere.
    if 2 * sum(map(bool, found)) <= len(found):
        searched = _anywhere_below(table, root, names, files)
        found = max(found, searched, key=lambda paths: sum(map(bool, paths)))
    return [path or instead for path, instead in zip(found, expected, strict=True)]


def _below(root: str, path: str) -> str:
    """Where a table's path leads, on a disk or in a bucket."""
    if "://" in path:
        return path
    scheme, separator, rest = root.rpartition("://")
    return scheme + separator + normpath(join(rest, expanduser(path)))


def _loose(name: str) -> str:
    """Windows and macOS find a file whatever its case, and tables come from there."""
    return composed(name).casefold()


def _by_name(paths: Iterable[str]) -> dict[str, list[str]]:
    """Images by their names, with and without the extension."""
    index: dict[str, list[str]] = {}
    for path in paths:
        if is_image(path) and as_text(path) == path:
            name = _loose(basename(path))
            index.setdefault(name, []).append(path)
            index.setdefault(splitext(name)[0], []).append(path)
    return index


def _only(table: str, name: str, paths: Sequence[str]) -> str:
    if len(paths) > 1:
        paths = [path for path in paths if basename(name) in splitext(basename(path))] or paths
    if len(paths) > 1:
        raise InputError(
            f'{table}: "{name}" could be "{paths[0]}" or "{paths[1]}"; '
            "give the right folder with --images, or whole file names in the table"
        )
    return paths[0] if paths else ""


def _in_their_folders(table: str, paths: Sequence[str], files: Files) -> list[str]:
    listings: dict[str, set[str]] = {}
    indexes: dict[str, dict[str, list[str]]] = {}
    folders: dict[str, str] = {}

    def listing(folder: str) -> set[str]:
        if folder not in listings:
            listings[folder] = set(files.names(folder or "/"))
        return listings[folder]

    def real_folder(folder: str) -> str:
        if folder not in folders:
            parent, _, name = folder.rpartition("/")
            folders[folder] = folder
            if not listing(folder) and parent and not parent.endswith(":/"):
                parent = real_folder(parent)
                twins = [each for each in listing(parent) if _loose(each) == _loose(name)]
                folders[folder] = f"{parent}/{twins[0]}" if len(twins) == 1 else folder
        return folders[folder]

    def find(path: str) -> str:
        asked, _, name = path.rpartition("/")
        folder = real_folder(asked)
        if name in listing(folder) and (is_image(name) or files.is_file(f"{folder}/{name}")):
            return f"{folder}/{name}"
        if folder not in indexes:
            indexes[folder] = _by_name(f"{folder}/{each}" for each in sorted(listing(folder)))
        return _only(table, name, indexes[folder].get(_loose(name), []))

    return [find(path) for path in paths]


def _anywhere_below(table: str, root: str, names: Sequence[str], files: Files) -> list[str]:
    if not names or not files.is_folder(root):
        return [""] * len(names)
    if all(_ABSOLUTE.match(name) for name in names):
        # They are another machine's paths, of which only the ends can be right.
        names = [normpath(_ABSOLUTE.sub("/", name, count=1)).lstrip("/") for name in names]
        shared = len(commonpath([dirname(name) for name in names]))
        names = [name[shared:].lstrip("/") for name in names]
    try:
        index = _by_name(files.walk(root))
    except PermissionError:
        return [""] * len(names)

    def homes(name: str) -> dict[str, list[str]]:
        """The files that a name fits, by the folder from which it would lead to them."""
        *folders, last = _loose(normpath(name)).split("/")
        found: dict[str, list[str]] = {}
        for path in index.get(last, []):
            parts = path.split("/")[:-1]
            cut = len(parts) - len(folders)
            if cut >= 0 and list(map(_loose, parts[cut:])) == folders:
                found.setdefault("/".join(parts[:cut]), []).append(f"{root}/{path}")
        return found

    fits = [homes(name) for name in names]
    if any(len(fit) > 1 for fit in fits):
        # Ids start again in each of a competition's folders, and train.csv means train_images.
        counts = Counter(home for fit in fits for home in fit)
        full = [home for home, count in counts.items() if 2 * count > len(names)]
        sides = set(re.split(r"[\W_]+", _loose(basename(table)))) & set(SPLIT_NAMES)
        named = [home for home in full if any(side in _loose(home) for side in sides)]
        if len(chosen := named or full) == 1:
            fits = [{chosen[0]: fit.get(chosen[0], [])} for fit in fits]
    return [
        _only(table, name, [path for paths in fit.values() for path in paths])
        for name, fit in zip(names, fits, strict=True)
    ]

"""Class folders, perhaps inside split folders, perhaps inside a wrapper."""

from collections.abc import Iterator
from posixpath import basename, splitext

from ....spaces.errors import InputError
from .rows import Files, Row, as_text, is_image, limit_rows, split_of

_OTHER_PICTURES = {
    *(".avif", ".jxl", ".jp2", ".ppm", ".pgm", ".dcm", ".psd"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
}


def folder_rows(root: str, files: Files) -> tuple[list[Row], list[str]]:
    """The rows, and notes on the pictures that are not among them."""
    names = outside_runs(files.walk(root))
    images = [name for name in names if is_image(name)]
    limit_rows(root, len(images))
    rows, notes = list(_rows(root, images)), []
    if len(rows) < len(images):
        taken = {row.path for row in rows}
        loose = [path for name in images if (path := as_text(f"{root}/{name}")) not in taken]
        notes.append(
            f'Passed over images in no class folder: {len(loose):,}, such as "{loose[0]}".'
        )
    if other := [name for name in names if splitext(name)[1].lower() in _OTHER_PICTURES]:
        notes.append(
            f"Passed over pictures in formats that are not read: {len(other):,}, "
            f'such as "{as_text(other[0])}". Save them as JPEG or PNG to use them.'
        )
    return rows, notes + _about_twins(rows)


def outside_runs(names: list[str]) -> list[str]:
    """A run may lie among the photos, and has its report's pictures in it."""
    runs = [name.removesuffix("sweep.yaml") for name in names if name.endswith("/sweep.yaml")]
    pictures = tuple(f"{run}pictures/" for run in runs)
    return [name for name in names if not name.startswith(pictures)]


def _about_twins(rows: list[Row]) -> list[str]:
    """Folders that all hold the same subfolders may be sources, with the classes one level down."""
    below: dict[str, set[str]] = {}
    for row in rows:
        below.setdefault(row.label, set()).add(row.path.rsplit("/", 2)[1])
    inner = [names for label, names in below.items() if label not in names]
    if len(inner) < 2 or len(shared := sorted(set.intersection(*inner))) < 2:
        return []
    one, other = list(below)[:2]
    return [
        f'"{one}" and "{other}" are taken as classes. If "{shared[0]}" and "{shared[1]}" inside '
        "them are the classes, give the outer folders as several DATA."
    ]


def _subfolders(images: list[str]) -> dict[str, list[str]]:
    below: dict[str, list[str]] = {}
    for image in images:
        folder, slash, rest = image.partition("/")
        if slash:
            below.setdefault(folder, []).append(rest)
    return below


def _rows(root: str, images: list[str], split: str = "") -> Iterator[Row]:
    folders = _subfolders(images)
    splits = [name for name in folders if split_of(name) and not split]
    # Beside `invalid`, a folder of images that is called `valid` is a class.
    if len(splits) < len(folders) and not any(_subfolders(folders[name]) for name in splits):
        splits = []
    if splits and len(splits) < len(folders):
        other = next(name for name in folders if name not in splits)
        raise InputError(
            f'{root}: "{splits[0]}" looks like a split and "{other}" like a class; '
            "keep only split folders or only class folders here, or list the files in a CSV"
        )
    for name, inside in folders.items():
        folder = f"{root}/{name}"
        if splits:
            side = split_of(name)
            # A competition's test images have no labels.
            if not _subfolders(inside) and side != "test":
                raise InputError(
                    f"{folder}: its images have no labels; put them in class folders, "
                    "or give their table as DATA"
                )
            yield from _rows(folder, inside, side)
        elif len(folders) == 1 and _is_wrapper(name, inside, split):
            yield from _rows(folder, inside, split)
        else:
            yield from _class_rows(folder, inside, split)


def _is_wrapper(name: str, inside: list[str], split: str) -> bool:
    """A split may hold one class, so only a twin such as `train/train` wraps anything there."""
    return bool(_subfolders(inside)) and (not split or split_of(name) == split)


def _class_rows(folder: str, images: list[str], split: str) -> Iterator[Row]:
    label = as_text(basename(folder))
    for image in images:
        text = as_text(path := f"{folder}/{image}")
        reason = "" if text == path else "its name is not UTF-8; rename it"
        yield Row(text, label, split=split, reason=reason)

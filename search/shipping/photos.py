"""The photos that a caller gives: files, folders, tables, PIL images, arrays or bytes."""

import os
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from itertools import chain
from posixpath import splitext
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from ...cluster import storage
from ...spaces.errors import InputError
from ...trainables.data.decoding import load
from ...trainables.data.layouts.cells import TABLE_SUFFIXES
from ...trainables.data.layouts.rows import as_text, is_image
from ...trainables.data.layouts.tables import list_paths
from ...trainables.data.listing import find_images
from ...trainables.data.options import DataOptions

One = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
Images = One | pd.DataFrame | Iterable[One]
# Told the photos done, and their number if it is known.
Progress = Callable[[int, int | None], None]


class Photo(NamedTuple):
    name: str | None
    # Text is a file's location.
    content: str | bytes | Image.Image

    @classmethod
    def at(cls, path: str) -> "Photo":
        return cls(as_text(path), path)

    def fetch(self) -> bytes | Image.Image:
        return load(storage.read, self.content) if isinstance(self.content, str) else self.content


@dataclass(frozen=True)
class Photos:
    items: Iterable[Photo]
    # None for a generator, which is read only as fast as it is predicted.
    count: int | None


def list_photos(given: Any, **reading: Any) -> Photos:
    options = DataOptions.of(**reading)
    if isinstance(given, pd.DataFrame):
        if (column := options.path_column or "path") not in given:
            raise InputError(f'the DataFrame has no column "{column}"; name one with path_column')
        given = (
            f"{options.images}/" + given[column].astype(str) if options.images else given[column]
        )
    elif isinstance(given, str | bytes) or _is_pixels(given) or not isinstance(given, Iterable):
        given = [given]
    found = chain.from_iterable(_expand(each, options) for each in given)
    if not isinstance(given, Sized):
        return Photos(map(_photo, found), None)
    listed = list(found)
    if not listed:
        raise InputError("found no images; give image files, folders of them, or a table of paths")
    return Photos(map(_photo, listed), len(listed))


def _is_pixels(given: object) -> bool:
    """A NumPy array or a tensor, but not an array of paths."""
    if isinstance(given, np.ndarray):
        return given.dtype.kind in "buif"
    return hasattr(given, "__dlpack__")


def _expand(given: Any, options: DataOptions) -> Iterator[Any]:
    if isinstance(given, str | os.PathLike):
        yield from _files(os.fspath(given), options)
    elif isinstance(given, bytes | Image.Image):
        yield given
    elif _is_pixels(given):
        yield from given if given.ndim == 4 else [given]
    else:
        raise InputError(f"{given!r:.60} is no photo; give a path, a PIL image, an array or bytes")


def _files(given: str, options: DataOptions) -> list[str]:
    if not given:
        raise InputError("a path is empty; give . for the working folder")
    place, shown = storage.locate(given), os.path.expanduser(given).rstrip("/")
    suffix = splitext(shown)[1].lower()
    is_uri = "://" in place
    # A photo that is missing gets a row. In a bucket, looking first would double the requests.
    if is_image(shown) and (is_uri or not os.path.isdir(place)):
        return [shown]
    if storage.is_folder(place):
        return [f"{shown}/{name}" for name in find_images(place, storage)]
    if not storage.is_file(place):
        raise InputError(f'no file or folder "{given}"')
    return list_paths(place, storage, options) if suffix in TABLE_SUFFIXES else [shown]


def _photo(given: Any) -> Photo:
    if isinstance(given, str):
        return Photo.at(given)
    if isinstance(given, bytes):
        return Photo(None, given)
    if not isinstance(given, Image.Image):
        return Photo(None, _from_array(np.asarray(given)))
    name = as_text(os.fsdecode(getattr(given, "filename", ""))) or None
    file = getattr(given, "fp", None)
    # Opened but not yet decoded: from its bytes it gives just what its path would.
    if file and not file.closed and getattr(given, "tile", None) and given.tell() == 0:
        file.seek(0)
        return Photo(name, file.read())
    return Photo(name, given)


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise InputError(
            f"an array of shape {array.shape} is no photo; give [height, width], "
            "[height, width, 1, 3 or 4], or a batch of those with the channels last"
        )
    if array.dtype == np.uint16:
        array = array >> 8
    elif array.dtype != np.uint8:
        top = 255 if array.dtype.kind in "iu" else 1
        if not (array.min() >= 0 and array.max() <= top):
            raise InputError(
                f"an array of {array.dtype} must lie in [0, {top}], but runs from {array.min()} to "
                f"{array.max()}; give plain RGB pixels, best as uint8, and not normalised ones"
            )
        array = np.rint(array * (255 / top))
    # Always a copy: a camera's loop may fill the same array again before it is decoded.
    return Image.fromarray(array.astype(np.uint8))

"""Predict new photos with a model of a run or a bundle."""

from typing import Any

import pandas as pd

from .bundle import Location, Plugins, find
from .loading import ready
from .photos import Images, Progress, list_photos


def predict(
    source: Location,
    photos: Images,
    *,
    model: str | None = None,
    plugins: Plugins = (),
    progress: Progress | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """A row per photo: `path`, `label`, `confidence`, `p_<class>` for each class, and `error`.

    `photos` are files, folders to search, tables of paths, PIL images, arrays or encoded bytes.
    A file that cannot be read has only its `error`. To predict many times, use `load`.
    """
    stored = find(source, model, plugins)
    listed = list_photos(photos, **reading)
    return ready(stored).predict(listed, progress)

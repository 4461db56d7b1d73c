"""Run a frozen trunk once per photo and view, and keep its features in the cache."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ...spaces.choices import AUGMENTATIONS
from ..data.cache import Cache, Rows, Table
from ..data.filling import Exchange, fill
from ..data.packing import pixel_table
from ..devices import in_batches
from ..models.features import Features
from ..models.profiling import inference_batch_size
from .feeds import CachedFeed, Feed, LiveFeed, to_rows


class OutOfTime(Exception):
    """The deadline came before the features were ready."""


@dataclass(frozen=True)
class Embedding:
    """The cached form of a live feed, whose view `v` covers the first `view_sizes[v]` samples."""

    live: LiveFeed
    blank: Features
    cache: Cache
    exchange: Exchange | None
    view_sizes: Sequence[int]
    deadline: float

    def feed(self, keep: Sequence[str]) -> Feed:
        """Cache what is missing. Where that cannot be, the live feed gives the same batches.

        The taps in `keep` are stored from the same pass, so that later models need not repeat it.
        """
        stored: dict[str, list[Rows]] = {tap: [] for tap in self.live.taps}
        extra: Sequence[str] | None = None
        try:
            for view, size in enumerate(self.view_sizes):
                keys = self.live.keys[:size]
                if any(self._table(tap, view).missing(keys).any() for tap in stored):
                    if extra is None:
                        extra = keep if self._make_room([*stored, *keep], 0.5) else ()
                        if not extra and not self._make_room(list(stored), 1):
                            return self.live
                    tables = {tap: self._table(tap, view) for tap in sorted({*stored, *extra})}
                    fill(
                        list(tables.values()),
                        keys,
                        partial(self._embed, tables, view),
                        self.exchange,
                    )
                for tap, views in stored.items():
                    views.append(self._table(tap, view).open(keys))
        except FileNotFoundError:  # the cache was deleted meanwhile
            return self.live
        return CachedFeed(stored, self.blank)

    def _table(self, tap: str, view: int) -> Table:
        live = self.live
        how, plugin = AUGMENTATIONS.load(live.augmentation), AUGMENTATIONS.plugin(live.augmentation)
        # A plug-in's function cannot be compared, but its source can.
        changes = {name: value for name, value in vars(how).items() if name != "extra"}
        changes |= {"plugin": [live.augmentation, plugin]} if plugin else {}
        content = [live.backbone.trunk.content, [changes, live.seed, view] if view else None]
        return self.cache.table(tap, content, self.blank[tap].nbytes)

    def _make_room(self, taps: Sequence[str], share: float) -> bool:
        trunk, keys = self.live.backbone.trunk, self.live.keys
        wanted = {
            self._table(tap, view): keys[:size]
            for tap in taps
            for view, size in enumerate(self.view_sizes)
        }
        pixels = pixel_table(self.cache, trunk.pack_size, trunk.crop)
        return self.cache.make_room(wanted | {pixels: keys}, share)

    @torch.no_grad()
    def _embed(self, tables: Mapping[str, Table], view: int, samples: np.ndarray) -> None:
        def embed(batch: np.ndarray) -> dict[str, np.ndarray]:
            if time.time() > self.deadline:
                raise OutOfTime
            features = self.live.features(batch, np.full(len(batch), view))
            return {tap: to_rows(features[tap]) for tap in tables}

        batches = in_batches(embed, samples, inference_batch_size(self.live.backbone.device))
        for tap, table in tables.items():
            table.append(self.live.keys[samples], np.concatenate([rows[tap] for rows in batches]))

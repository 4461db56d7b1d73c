"""One worker's backbones and feeds, kept from one model to the next."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from ...spaces.errors import PodiumError
from ...spaces.settings import Settings
from ..data.cache import Cache, Rows
from ..data.corpus import Corpus
from ..data.packing import pack, pixel_table
from ..fingerprints import fingerprint_file
from ..models.backbone import Backbone
from ..models.features import Features, blank_features
from ..models.network import Network
from ..models.trunk import Trunk
from .embedding import Embedding
from .feeds import Feed, LiveFeed
from .loop import cached_views


class Workbench:
    def __init__(
        self,
        corpus: Corpus,
        cache: Cache,
        weights_file: Callable[[str], Path],
        view_seed: int,
        device: torch.device,
    ) -> None:
        self._corpus, self._cache, self._weights_file = corpus, cache, weights_file
        self._view_seed, self._device = view_seed, device
        self.blank = lru_cache(maxsize=4)(self._blank)
        self._pixels = lru_cache(maxsize=4)(self._open_pixels)
        self._feeds: dict[object, Feed] = {}

    def _blank(self, trunk: Trunk) -> Features:
        return blank_features(Backbone(trunk, self._weights_file(trunk.weights), self._device))

    def network(self, settings: Settings, trunk: Trunk, seed: int) -> Network:
        blank = self.blank(trunk)
        # A worker is reused, so nothing may depend on the random numbers of the model before.
        torch.manual_seed(seed)
        return Network(settings, blank, self._corpus.class_count)

    def live_feed(self, network: Network, trunk: Trunk) -> LiveFeed:
        return LiveFeed(
            self.blank(trunk).backbone,
            network.taps,
            self._pixels(trunk.pack_size, trunk.crop),
            self._corpus.keys,
            network.settings.augmentation,
            self._view_seed,
        )

    def feed(
        self, network: Network, trunk: Trunk, keep: Sequence[str] = (), deadline: float = math.inf
    ) -> Feed:
        """The fastest feed for a network: cached features, unless all of it trains."""
        settings = network.settings
        if settings.depth == "full":
            return self.live_feed(network, trunk)
        views = cached_views(settings)
        key = (trunk, network.taps, views, settings.augmentation if views > 1 else None)
        feed = self._feeds.pop(key, None)
        if feed is None:
            sizes = [len(self._corpus.keys)] + [self._corpus.train_count] * (views - 1)
            live = self.live_feed(network, trunk)
            feed = Embedding(live, self.blank(trunk), self._cache, sizes, deadline).feed(keep)
        self._feeds = dict([*self._feeds.items(), (key, feed)][-4:])
        return feed

    def _open_pixels(self, side: int, crop: str) -> Rows:
        """The sweep packed every photo at its start, but the cache may have been deleted since."""
        corpus, table = self._corpus, pixel_table(self._cache, side, crop)
        lost = np.flatnonzero(table.missing(corpus.keys))
        for sample in lost:
            if fingerprint_file(corpus.paths[sample]) != corpus.sample_ids[sample]:
                raise PodiumError(f'"{corpus.paths[sample]}" changed during the sweep')
        if len(lost):
            pack(self._cache, corpus.keys, corpus.paths, side, [crop], torch.get_num_threads())
        return table.open(corpus.keys)

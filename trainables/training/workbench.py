"""One worker's backbones and feeds, kept from one model to the next."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import torch

from ...spaces.errors import PodiumError
from ...spaces.settings import Settings
from ..data.cache import Rows
from ..data.corpus import Corpus
from ..data.packing import Packer, pixel_table
from ..models.backbone import Backbone
from ..models.features import Features, blank_features
from ..models.network import Network
from ..models.trunk import Trunk
from .embedding import Embedding
from .feeds import Feed, LiveFeed


class Workbench:
    def __init__(
        self,
        corpus: Corpus,
        packer: Packer,
        weights_file: Callable[[str], Path],
        view_seed: int,
        device: torch.device,
    ) -> None:
        self._corpus, self._packer, self._weights_file = corpus, packer, weights_file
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
        views = settings.cached_views
        key = (trunk, network.taps, views, settings.augmentation if views > 1 else None)
        feed = self._feeds.pop(key, None)
        if feed is None:
            sizes = [len(self._corpus.keys)] + [self._corpus.train_count] * (views - 1)
            live = self.live_feed(network, trunk)
            cache, exchange = self._packer.cache, self._packer.exchange
            feed = Embedding(live, self.blank(trunk), cache, exchange, sizes, deadline).feed(keep)
        self._feeds = dict([*self._feeds.items(), (key, feed)][-4:])
        return feed

    def _open_pixels(self, side: int, crop: str) -> Rows:
        """The sweep packed every photo, but perhaps on other nodes, or into a deleted cache."""
        corpus, table = self._corpus, pixel_table(self._packer.cache, side, crop)
        if table.missing(corpus.keys).any():
            for sample, reason in self._packer.pack(
                corpus.keys, corpus.paths, side, [crop]
            ).items():
                raise PodiumError(f'"{corpus.paths[sample]}": {reason}')
        return table.open(corpus.keys)

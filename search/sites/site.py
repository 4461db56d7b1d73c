"""What a sweep needs of the place where it works."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from ...cluster.resources import Slots
from ...cluster.session import Session
from ...spaces.settings import Precision
from ...spaces.space import Space
from ...trainables.data.cache import Cache
from ...trainables.data.filling import Exchange
from ...trainables.data.packing import Decoded
from ...trainables.models.trunk import Profile, Trunk
from ..terminal.display import Display


class Site(ABC):
    """Also a `Reader` of the data."""

    # Whether Ray is yet to be started, and may be done without.
    is_local: bool
    # The smallest of the workers' caches.
    cache: Cache
    exchange: Exchange | None = None

    def __init__(self, space: Space, max_gpus: int | None, display: Display) -> None:
        self._space, self._max_gpus, self._display = space, max_gpus, display

    @abstractmethod
    def identify(self, paths: Sequence[str]) -> list[tuple[str, str]]: ...

    @abstractmethod
    def decode(self, sample_ids: Sequence[str], paths: Sequence[str]) -> Decoded: ...

    @abstractmethod
    def slots(self, max_workers: int) -> Slots: ...

    @abstractmethod
    def fastest_precision(self, slots: Slots) -> Precision:
        """The fastest that every worker has."""

    @abstractmethod
    def profile(self, trunk: Trunk, weights: Path, slots: Slots) -> Profile:
        """Measure a backbone on one slot."""

    @abstractmethod
    def session(self, slots: Slots) -> AbstractContextManager[Session]: ...

"""Find each backbone's weights: in the run if it has them, and else where the space says."""

import time
from contextlib import suppress
from pathlib import Path

from ...spaces.domains import branch
from ...spaces.errors import InputError
from ...spaces.space import Space
from ...trainables.data.cache import Cache
from ...trainables.fingerprints import fingerprint_file
from ...trainables.models.weights import HubUnreachable, WeightsUnavailable, fetch_weights
from ..runs.folder import RunFolder


class WeightsFinder:
    def __init__(
        self, space: Space, run: RunFolder, cache: Cache, seed: int, scratch: Path
    ) -> None:
        self._space, self._run, self._cache, self._seed, self._scratch = (
            space,
            run,
            cache,
            seed,
            scratch,
        )
        self._stored = run.manifest().resolved["backbones"] if run.is_started else {}
        self._found: dict[str, tuple[Path, str]] = {}
        self._is_online = True
        self.unavailable: set[str] = set()
        # Spent on fetching.
        self.seconds = 0.0

    def find(self, name: str) -> tuple[Path, str]:
        """The file, and its fingerprint."""
        if name not in self._found:
            started = time.time()
            try:
                self._found[name] = self._fetch(name)
            except WeightsUnavailable as error:
                self.unavailable.add(name)
                # Each try at a hub that is not there takes many seconds.
                self._is_online &= not isinstance(error, HubUnreachable)
                raise
            finally:
                self.seconds += time.time() - started
        return self._found[name]

    def _fetch(self, name: str) -> tuple[Path, str]:
        source = str(branch("weights", self._space.domains["weights"], {"backbone": name})[1].start)
        stored = self._stored.get(name, {}).get("weights")
        if stored and not Path(source).is_absolute():
            with suppress(FileNotFoundError):
                if (file := self._run.backbone_file(stored, self._cache)).exists():
                    return file, stored
        file = fetch_weights(name, source, self._seed, self._scratch, self._is_online)
        fingerprint = fingerprint_file(file)
        if stored not in (None, fingerprint):
            raise InputError(
                f'"{self._run.name}" was swept with other weights for {name}; give another --out'
            )
        return file, fingerprint

"""The time, disk and memory that training will take, from a backbone's measured profile."""

from dataclasses import dataclass

from ...spaces.settings import Settings
from ...trainables.data.corpus import Corpus
from ...trainables.models.taps import CUT, MAP, taps_for
from ...trainables.models.trunk import Profile

# A training step over a forward pass. Depthwise convolutions on a CPU are the worst case.
TRAINING_FACTOR = 4.5
# A CUDA context and its libraries; features kept on the device; and a batch being embedded.
GPU_WORKER_BYTES = 2.5e9
HEAD_STEP_SECONDS = 3e-3
# Attention and pooling read a feature map a few dozen times, forwards and backwards.
MAP_SECONDS_PER_BYTE = {False: 4e-9, True: 2e-10}


def slowdown(image_size: int, profile: Profile) -> float:
    """Against the measured size. Small images save less time than they save pixels."""
    area = (image_size / profile.image_size) ** 2
    return float(area ** (0.75 if area < 1 else 1))


@dataclass(frozen=True)
class Estimate:
    settings: Settings
    profile: Profile
    corpus: Corpus
    on_gpu: bool
    folds: int = 0

    @property
    def _area(self) -> float:
        return (self.settings.image_size / self.profile.image_size) ** 2

    @property
    def _slowdown(self) -> float:
        return slowdown(self.settings.image_size, self.profile)

    @property
    def taps(self) -> tuple[str, ...]:
        settings = self.settings
        return taps_for(settings.depth, settings.attention, settings.pooling, self.profile.can_cut)

    @property
    def _embedded_rows(self) -> int:
        if self.settings.depth == "full":
            return 0
        extra_views = self.settings.cached_views - 1
        return len(self.corpus.sample_ids) + extra_views * self.corpus.train_count

    @property
    def embedding_seconds(self) -> float:
        return self._embedded_rows * self.profile.seconds * self._slowdown

    def cache_bytes(self, tap: str) -> float:
        area = self._area if tap in (CUT, MAP) else 1
        return self._embedded_rows * self.profile.tap_bytes[tap] * area

    @property
    def _forward_seconds(self) -> float:
        """Per photo, of the part that trains."""
        if self.settings.depth == "head":
            per_byte = MAP_SECONDS_PER_BYTE[self.on_gpu] / TRAINING_FACTOR
            return self.profile.tap_bytes[MAP] * self._area * per_byte * (MAP in self.taps)
        whole = self.settings.depth == "full"
        return (self.profile.seconds if whole else self.profile.upper_seconds) * self._slowdown

    @property
    def epoch_seconds(self) -> float:
        # The folds together, and the model itself, go through the training split this often.
        train = self.corpus.train_count * max(1, self.folds)
        passes = TRAINING_FACTOR * train + len(self.corpus.val)
        return passes * self._forward_seconds + HEAD_STEP_SECONDS * train / self.settings.batch_size

    @property
    def closing_seconds(self) -> float:
        return (len(self.corpus.test) + len(self.corpus.watched)) * self._forward_seconds

    @property
    def gpu_bytes(self) -> float:
        """Weights with their gradients, moments and best copy, and one step's activations."""
        profile, depth = self.profile, self.settings.depth
        weights = 1e6 * (profile.upper.size_mb + profile.lower.size_mb * (depth == "full"))
        kept = profile.upper_kept_bytes + profile.lower_kept_bytes * (depth == "full")
        training = 5 * weights + 1.5 * kept * self._area * self.settings.batch_size
        frozen = 1e6 * (profile.lower.size_mb + profile.upper.size_mb)
        return GPU_WORKER_BYTES + frozen + training * (depth != "head")

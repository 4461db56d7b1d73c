"""What is known of one backbone at one depth."""

from dataclasses import dataclass, field

from ..runs.record import Record
from .lane import Lane


@dataclass
class Tally:
    lane: Lane
    trials: int = 0
    seconds: float = 0.0
    best: Record | None = None
    epoch_seconds: float | None = None
    is_exhausted: bool = False
    # The image sizes that have been tried.
    sizes: set[int] = field(default_factory=set)

    def begin(self, image_size: int) -> None:
        self.trials += 1
        self.sizes.add(image_size)

    def end(self, record: Record, may_lead: bool = True) -> None:
        self.seconds += record.fit_seconds
        if record.epochs_trained and not record.ran_out_of_time:
            self.epoch_seconds = record.fit_seconds / record.epochs_trained
        if may_lead and record.is_contender and (self.best is None or record.loss < self.best.loss):
            self.best = record

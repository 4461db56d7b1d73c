"""What a sweep may spend, in all its attempts together, and the clock that counts it."""

import math
import re
import time
from dataclasses import dataclass

from ...spaces.errors import InputError
from ...spaces.settings import Frozen

DEFAULT_TIME = "10m"
_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d+\.?\d*|\.\d+)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"


def parse_duration(duration: str | float) -> float:
    """Seconds from a number, or from text such as `90s`, `5m` or `1h30m`."""
    if isinstance(duration, str):
        text = duration.strip().lower()
        if not re.fullmatch(f"(?:{_PART})+", text):
            raise InputError(
                f'--time: "{duration}" needs a number and a unit, as in 90s, 5m or 1h30m'
            )
        duration = sum(float(n) * _UNIT_SECONDS[unit[0]] for n, unit in re.findall(_PART, text))
    if not 0 < duration < math.inf:
        raise InputError(f"--time: {duration:g} seconds is not above 0")
    return float(duration)


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(max(0, seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


class Budget(Frozen):
    seconds: float | None
    trials: int | None

    @classmethod
    def of(
        cls, duration: str | float | None, trials: int | None, is_open: bool = False
    ) -> "Budget":
        """`is_open` is for work that ends by itself, and needs no default time."""
        if trials is not None and trials < 1:
            raise InputError(f"--trials: {trials} is not above 0")
        if duration is None and trials is None and not is_open:
            duration = DEFAULT_TIME
        return cls(seconds=None if duration is None else parse_duration(duration), trials=trials)

    def exceeds(self, other: "Budget") -> bool:
        pairs = ((self.seconds, other.seconds), (self.trials, other.trials))
        return any((mine or math.inf) > (theirs or math.inf) for mine, theirs in pairs)


@dataclass(frozen=True)
class Clock:
    budget: Budget
    started: float
    spent_earlier: float

    @property
    def deadline(self) -> float:
        return self.started + (self.budget.seconds or math.inf) - self.spent_earlier

    @property
    def left(self) -> float:
        return self.deadline - time.time()

    @property
    def spent(self) -> float:
        return self.spent_earlier + time.time() - self.started

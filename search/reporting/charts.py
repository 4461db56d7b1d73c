"""Where a chart's ticks, dots and lines go, in percent of its box.

The page draws them as SVG with no fixed size, so that a chart's text is as legible on a phone as
on paper, and each dot can name its model.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

_MARGIN = 0.05
_MOST_TICKS = 6
# Values that span more than this factor get a log scale, where one is allowed.
_WIDE = 8


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    is_log: bool
    ticks: list[tuple[float, str]]

    @classmethod
    def over(
        cls,
        title: str,
        values: Iterable[float],
        *,
        may_log: bool = False,
        is_whole: bool = False,
        label: Callable[[float], str] | None = None,
    ) -> "Axis":
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        is_log = may_log and low > 0 and high > _WIDE * low
        if is_log:
            low, high, title = math.log10(low), math.log10(high), f"{title}, log scale"
        margin = _MARGIN * ((high - low) if high - low > 1e-4 else abs(low) or 1)
        low, high = low - margin, high + margin
        ticks = _log_ticks(low, high) if is_log else _ticks(low, high, is_whole)
        decimals = max(len(f"{tick:.9f}".rstrip("0").partition(".")[2]) for tick in [0, *ticks])
        label = label or ("{:,g}" if is_log else f"{{:,.{decimals}f}}").format
        return cls(title, low, high, is_log, [(tick, label(tick)) for tick in ticks])

    def at(self, value: float) -> float:
        place = math.log10(value) if self.is_log else value
        return round(100 * (place - self.low) / (self.high - self.low), 2)


def _ticks(low: float, high: float, is_whole: bool) -> list[float]:
    least = max((high - low) / _MOST_TICKS, is_whole)
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
    return [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    for leads in ((1, 2, 5), (1, 3), (1,)):
        powers = range(math.floor(low), math.ceil(high) + 1)
        ticks = [lead * 10.0**power for power in powers for lead in leads]
        ticks = [tick for tick in ticks if low <= math.log10(tick) <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    return ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]


@dataclass
class Chart:
    title: str
    x: Axis
    y: Axis
    # Each has a style, which is a class of the style sheet.
    dots: list[tuple[float, float, float, str, str]] = field(default_factory=list)
    lines: list[tuple[str, str]] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)

    def dot(self, x: float, y: float, style: str, name: str, tip: str, radius: float = 4) -> None:
        if math.isfinite(x) and math.isfinite(y):
            self.dots.append((self.x.at(x), round(100 - self.y.at(y), 2), radius, style, tip))
            self.legend.setdefault(f"dot {style}", name)

    def line(
        self, xs: Sequence[float], ys: Sequence[float], style: str, name: str, steps: bool = False
    ) -> None:
        if steps:
            xs, ys = np.repeat(xs, 2)[1:].tolist(), np.repeat(ys, 2)[:-1].tolist()
        points = [
            f"{self.x.at(x)},{100 - self.y.at(y):.2f}"
            for x, y in zip(xs, ys, strict=True)
            if math.isfinite(x) and math.isfinite(y)
        ]
        if points:
            # A line of one point shows only if it has two ends.
            self.lines.append((" ".join(points * (2 if len(points) == 1 else 1)), style))
            self.legend.setdefault(f"line {style}", name)

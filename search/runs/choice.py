"""What decides the recommended model, besides its score: `choice.json`."""

import math
from collections.abc import Sequence

from ...spaces.errors import InputError
from ...spaces.settings import Frozen
from .record import Record


class Limits(Frozen):
    max_members: int | None = None
    max_latency_ms: float | None = None
    max_size_mb: float | None = None

    @classmethod
    def of(cls, members: int | None, latency_ms: float | None, size_mb: float | None) -> "Limits":
        given = dict(zip(cls.model_fields, (members, latency_ms, size_mb), strict=True))
        for name, value in given.items():
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')}: {value} is not a number above 0")
        return cls.model_validate(given)

    def __str__(self) -> str:
        given = self.model_dump(exclude_none=True).items()
        return " ".join(f"--{name.replace('_', '-')} {value:g}" for name, value in given)

    def load(self, members: int, latency_ms: float, size_mb: float) -> float:
        """The largest share of a limit that a model takes."""
        return max(
            members / (self.max_members or math.inf),
            latency_ms / (self.max_latency_ms or math.inf),
            size_mb / (self.max_size_mb or math.inf),
        )

    def load_of(self, records: Sequence[Record]) -> float:
        """Of some models together. A part that they share counts once."""
        costs = {part: cost for record in records for part, cost in record.costs.items()}.values()
        return self.load(
            sum(record.networks for record in records),
            sum(cost.latency_ms for cost in costs),
            sum(cost.size_mb for cost in costs),
        )

    def allow(self, *records: Record) -> bool:
        return self.load_of(records) <= 1

    def missed(self, closest: Record) -> str:
        return (
            f"no model is within {self}. The closest is {closest.model_id}, "
            f"with {closest.latency_ms:.3g} ms and {closest.size_mb:.3g} MB"
        )


class Choice(Frozen):
    limits: Limits = Limits()
    # By `podium ensemble`.
    picked: str | None = None


class Latencies(Frozen):
    """`latency.json`: milliseconds by part, measured after the sweep."""

    device: str = ""
    parts: dict[str, float] = {}

    def applied(self, record: Record) -> Record:
        if not any(part in self.parts for part in record.costs):
            return record
        costs = {
            part: cost.model_copy(update={"latency_ms": self.parts[part], "device": self.device})
            if part in self.parts
            else cost
            for part, cost in record.costs.items()
        }
        return record.model_copy(update={"costs": costs})

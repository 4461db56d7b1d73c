"""The values that a space allows for one setting."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any


@dataclass(frozen=True)
class Choice:
    """One of some values, of which the first is tried first. A fixed value is a list of one."""

    values: tuple[Any, ...]

    @property
    def start(self) -> Any:
        return self.values[0]

    @property
    def extremes(self) -> tuple[Any, ...]:
        return self.values

    def __contains__(self, value: object) -> bool:
        return value in self.values

    def to_yaml(self) -> Any:
        return list(self.values) if len(self.values) > 1 else self.start


@dataclass(frozen=True)
class Range:
    """Any number between two bounds, both included; whole numbers if the bounds are."""

    low: float
    high: float
    log: bool
    start: float

    @property
    def extremes(self) -> tuple[Any, ...]:
        return self.low, self.high

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high

    def to_yaml(self) -> Any:
        return {"log" if self.log else "range": [self.low, self.high], "start": self.start}


def midpoint(low: float, high: float, log: bool) -> float:
    middle = math.sqrt(low * high) if log else (low + high) / 2
    return round(middle) if isinstance(low, int) else middle


@dataclass(frozen=True)
class When:
    """A domain that depends on another setting. Text cases may hold `*` wildcards."""

    key: str
    cases: tuple[tuple[Any, "Domain"], ...]
    otherwise: "Domain"

    def to_yaml(self) -> Any:
        cases = {case: domain.to_yaml() for case, domain in self.cases}
        return {"when": self.key, "cases": cases, "else": self.otherwise.to_yaml()}


Leaf = Choice | Range
Domain = Leaf | When


def matches(value: Any, case: Any) -> bool:
    return fnmatchcase(value, case) if isinstance(case, str) else bool(value == case)


def branch(name: str, domain: Domain, known: Mapping[str, Any]) -> tuple[str, Leaf]:
    """Follow the conditions to the leaf that applies. Each leaf has a name of its own."""
    if not isinstance(domain, When):
        return name, domain
    for case, inner in domain.cases:
        if matches(known[domain.key], case):
            return branch(f"{name}|{domain.key}={case}", inner, known)
    return branch(f"{name}|else", domain.otherwise, known)


def leaves(name: str, domain: Domain) -> Iterator[tuple[str, Leaf]]:
    """Every leaf that `branch` can reach, under the same names."""
    if not isinstance(domain, When):
        yield name, domain
        return
    for case, inner in domain.cases:
        yield from leaves(f"{name}|{domain.key}={case}", inner)
    yield from leaves(f"{name}|else", domain.otherwise)


def conditions(domain: Domain) -> list[str]:
    """The settings that a domain depends on."""
    if not isinstance(domain, When):
        return []
    inner = [domain.otherwise, *(case_domain for _, case_domain in domain.cases)]
    return [domain.key, *(key for each in inner for key in conditions(each))]

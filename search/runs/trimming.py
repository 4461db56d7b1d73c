"""Drop the weights of single models that can no longer matter, or that exceed the run's cap."""

from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest

from . import ranking
from .ledger import Ledger
from .record import SINGLE, Record

# The most models of one backbone and depth that an ensemble is chosen from.
PER_FAMILY = 12


def shortlist(records: Iterable[Record]) -> list[Record]:
    """The best single model of each family, then the second best of each, and so on."""
    families: dict[str, list[Record]] = {}
    for record in ranking.rivals(records):
        if record.kind == SINGLE:
            families.setdefault(record.family, []).append(record)
    ranks = list(zip_longest(*families.values()))[:PER_FAMILY]
    return [record for rank in ranks for record in rank if record]


def stored_mb(record: Record) -> float:
    own = record.costs.get(record.model_id)
    return own.size_mb if own else 0.0


def trim(ledger: Ledger, cap_mb: float, in_use: Collection[str | None] = ()) -> float:
    """Gives the megabytes that are left, which are above the cap only if all of them are needed."""
    run, limits = ledger.run, ledger.run.choice().limits
    kept = run.weighted_ids()
    records = [record for record in ledger.records if record.model_id in kept]
    needed = {*in_use, *_ids([ledger.recommended()])}
    needed |= {member for record in records for member in record.members}
    needed |= _ids([record for record in records if record.kind != SINGLE])
    front = ranking.front(ranking.rivals(records))
    hopeful = [
        *shortlist(filter(limits.allow, records)),
        *(record for record in records if record.model_id in front),
        *shortlist(records),
    ]
    total = sum(stored_mb(record) for record in records if record.model_id in needed)
    for record in hopeful:
        if record.model_id not in needed and total + stored_mb(record) <= cap_mb:
            needed.add(record.model_id)
            total += stored_mb(record)
    for model_id in _ids(records) - needed:
        run.drop_weights(str(model_id))
    return total


def _ids(records: Sequence[Record | None]) -> set[str | None]:
    return {record.model_id for record in records if record}

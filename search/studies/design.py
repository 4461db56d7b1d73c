"""The models that an ablation trains: a row per value, and a model per row and seed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from ...spaces.domains import Choice, branch
from ...spaces.errors import InputError
from ...spaces.options import Ablation
from ...spaces.sections import factors
from ...spaces.settings import Settings
from ...spaces.space import AUTO, AUTO_SIZE, Space
from ...trainables.fingerprints import fingerprint
from ..job import Draw, Job
from ..planning.plan import MOST_VIEWS, Plan
from ..runs.record import MEMBER, Record
from .tables import file_name

# What `auto` stands for. It must not follow the budget, or rows would differ in more than it says.
FIXED = {"image_size": AUTO_SIZE, "views": MOST_VIEWS}


def chosen_ablations(space: Space, wanted: Sequence[str]) -> dict[str, Ablation]:
    """By their names in the space, or as `KEY` or `KEY,KEY`. By default, all of the space's."""
    named, chosen = space.options.ablations, {}
    listed = [key for key in Settings.model_fields if _values(space, key, None)[1:]]
    for name in wanted or named or listed:
        try:
            ablation = named.get(name) or Ablation(vary=factors(name.replace(" ", "").split(",")))
        except ValueError as error:
            hint = f" The space's own are {', '.join(named)}." if named else ""
            raise InputError(f"--factor: {error}{hint}") from None
        if ablation.rows or set(ablation.vary) & set(listed):
            chosen[file_name(name)] = ablation
        elif wanted:
            key = ablation.vary[0]
            raise InputError(f"--factor {name}: list the values, as in --set '{key}=[A, B]'")
    if not chosen:
        raise InputError("the space lists no values to compare; list some, as in dropout: [0, 0.5]")
    return chosen


def _values(space: Space, key: str, base: Settings | None) -> list[Any]:
    """The listed values of a setting, under the conditions of the base."""
    first = {"backbone": space.extremes("backbone")[0], "depth": space.extremes("depth")[0]}
    base = base or space.first(FIXED | first)
    leaf = branch(key, space.domains[key], base.model_dump())[1]
    values = leaf.values if isinstance(leaf, Choice) else [leaf.start]
    return list(dict.fromkeys(FIXED.get(key, v) if v == AUTO else v for v in values))


@dataclass(frozen=True)
class Row:
    # The value of each factor.
    labels: tuple[str, ...]
    # One, unless a setting is tuned.
    candidates: tuple[Settings, ...]


class Design:
    def __init__(
        self,
        plan: Plan,
        ablations: Mapping[str, Ablation],
        seeds: int,
        folds: int,
        find: Callable[[str], Record | None],
    ) -> None:
        self.plan, self.ablations, self.folds, self.find = plan, ablations, folds, find
        self.seeds = [int(fingerprint(plan.seed, "ablate", n)[:8], 16) for n in range(seeds)]
        if folds > (groups := len(set(plan.corpus.groups[plan.corpus.train]))):
            raise InputError(f"--folds: the training split has only {groups} groups")
        self.rows = {name: self._rows(ablation) for name, ablation in ablations.items()}
        # A trunk runs once, for all the rows that read it.
        self._taps: dict[str, set[str]] = {}
        for row in (row for rows in self.rows.values() for row in rows):
            for settings in (each for each in row.candidates if each.depth != "full"):
                self._taps.setdefault(settings.backbone, set()).update(plan.estimate(settings).taps)

    def _rows(self, ablation: Ablation) -> list[Row]:
        plan, space = self.plan, self.plan.space
        first = {"backbone": plan.entrants[0].name, "depth": space.extremes("depth")[0]}
        base = space.varied(space.first(FIXED | first), ablation.base)
        levels = []
        for key in ablation.vary:
            values = (
                [e.name for e in plan.entrants] if key == "backbone" else _values(space, key, base)
            )
            levels.append(list(dict.fromkeys([getattr(base, key), *values])))
        changes = {
            tuple(_label(value) for value in values): dict(zip(ablation.vary, values, strict=True))
            for values in product(*levels)
        }
        changes |= {(name, "")[: len(levels)]: each for name, each in ablation.rows.items()}
        tuned = [dict(zip(ablation.tune, v, strict=True)) for v in product(*ablation.tune.values())]
        rows = [
            Row(labels, tuple(space.varied(base, change | each) for each in tuned))
            for labels, change in changes.items()
        ]
        return [row for row in rows if self._can_train(row.candidates[0])]

    def _can_train(self, settings: Settings) -> bool:
        return settings.depth in self.plan.entrant(settings.backbone).depths

    def job(self, settings: Settings, seed: int, fold: int | None = None) -> Job:
        keep = tuple(sorted(self._taps.get(settings.backbone, ())))
        job = replace(self.plan.job(settings), seed=seed, keep=keep, is_fixed=True)
        if fold is None:
            return job
        return replace(job, kind=MEMBER, draw=Draw("kfold", fold, self.folds, seed))

    def settled(self, row: Row) -> Settings | None:
        """A row's settings. Tuned ones are the best on validation with the first seed."""
        if len(row.candidates) == 1:
            return row.candidates[0]
        tried = [self.find(self.job(each, self.seeds[0]).model_id) for each in row.candidates]
        losses = [record.loss for record in tried if record]
        return row.candidates[losses.index(min(losses))] if all(tried) else None

    def jobs(self) -> Iterator[Job]:
        """Seed by seed, so that a budget which runs out leaves whole tables."""
        rows = [row for rows in self.rows.values() for row in rows]
        yield from (self.job(each, self.seeds[0]) for row in rows for each in row.candidates)
        settled = list(filter(None, map(self.settled, rows)))
        for seed, settings, fold in product(self.seeds, settled, [None, *range(self.folds)]):
            yield self.job(settings, seed, fold)


def _label(value: Any) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)

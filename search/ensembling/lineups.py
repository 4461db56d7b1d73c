"""Which models a sweep's trained ensembles are made of: `lineups.json`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from ...spaces.settings import Frozen, Settings
from ..planning.plan import Plan
from ..runs import ranking
from ..runs.ledger import Ledger
from ..runs.record import SINGLE, Record
from .members import Lineup, Members


class Lineups(Frozen):
    """Those of every attempt, so that a resumed sweep finishes the ensembles that it began."""

    attempts: tuple[tuple[Lineup, ...], ...] = ()


def _stored(ledger: Ledger) -> Lineups:
    return Lineups.model_validate_json(ledger.run.files.read_if_there("lineups.json") or "{}")


def stored_members(plan: Plan, ledger: Ledger) -> list[Members]:
    names = {entrant.name for entrant in plan.entrants}
    return [
        Members.of(plan, lineups)
        for lineups in _stored(ledger).attempts
        if all(settings.backbone in names for lineup in lineups for settings in lineup)
    ]


def next_members(plan: Plan, ledger: Ledger) -> Members | None:
    """Ensembles that an earlier attempt began come first. None if there is no time for any."""
    for begun in stored_members(plan, ledger):
        if begun.unfinished(ledger.find):
            return begun
    members, earlier = plan_members(plan, ledger.records), _stored(ledger).attempts
    if members and members.lineups not in earlier:
        ledger.run.write_json("lineups", Lineups(attempts=(*earlier, members.lineups)))
    return members


@dataclass(frozen=True)
class _Model:
    """A single model, as a pattern for members."""

    backbone: str
    # For each combination of the space's `ensembles.settings`, the settings and their fit's time.
    variants: dict[Settings, float]

    @property
    def seconds(self) -> float:
        return sum(self.variants.values())


def plan_members(plan: Plan, records: Sequence[Record]) -> Members | None:
    """Model the members on the best single models whose members fit in the time that is left.

    If none do, the quickest models' members get fewer epochs. None if not even one fits.
    """
    seconds = plan.ensembles_deadline - time.time() - plan.train_start
    models = _models(plan, records)
    if not models:
        return None
    while True:
        used, members, needed = _arrange(plan, models)
        if needed <= seconds:
            return members
        by_backbone = set(plan.space.options.ensembles.members) != {"best"}
        replaceable = [
            model
            for model in used
            if any(
                other.seconds < model.seconds
                and (other.backbone == model.backbone or not by_backbone)
                for other in models
            )
        ]
        if not replaceable:
            break
        slowest = max(replaceable, key=lambda model: model.seconds)
        models = [model for model in models if model is not slowest]
    share = seconds / needed
    if any(share * settings.epochs < 1 for lineup in members.lineups for settings in lineup):
        return None
    return Members.of(
        plan,
        [
            tuple(each.model_copy(update={"epochs": int(share * each.epochs)}) for each in lineup)
            for lineup in members.lineups
        ],
    )


def _models(plan: Plan, records: Sequence[Record]) -> list[_Model]:
    names, asked = [entrant.name for entrant in plan.entrants], plan.space.options.ensembles
    singles = [
        record
        for record in ranking.rivals(records)
        if record.kind == SINGLE and record.settings and record.settings.backbone in names
    ]
    singles = list(filter(plan.wishes.limits.allow, singles)) or singles
    # A warm-started model's settings were chosen for a start that members do not get.
    singles = [record for record in singles if not record.parent] or singles
    changes = [dict(zip(asked.settings, c, strict=True)) for c in product(*asked.settings.values())]
    models = []
    for record in singles:
        assert record.settings
        variants = {}
        for settings in (plan.space.varied(record.settings, change) for change in changes):
            if settings.depth == "tail" and not plan.entrant(settings.backbone).profile.can_cut:
                continue
            is_measured = settings == record.settings and not record.ran_out_of_time
            estimated = plan.estimate(settings).epoch_seconds * settings.epochs
            variants[settings] = (record.fit_seconds if is_measured else estimated) / max(
                1, plan.folds
            )
        models.append(_Model(record.settings.backbone, variants))
    return [model for model in models if model.variants]


def _arrange(plan: Plan, models: Sequence[_Model]) -> tuple[list[_Model], Members, float]:
    """The models that are used, their members, and the seconds that those need."""
    asked = plan.space.options.ensembles.members
    bests: dict[str, _Model] = {}
    for model in models:
        bests.setdefault(model.backbone, model)
    casts = [[models[0]]] * ("best" in asked) + [list(bests.values())] * ("mixed" in asked)
    casts += [[model] for model in bests.values()] * ("each" in asked)
    lineups = [
        lineup
        for cast in casts
        for lineup in zip(*(model.variants for model in cast), strict=False)
    ]
    used = [model for cast in casts for model in cast]
    members = Members.of(plan, lineups)
    each = {settings: seconds for model in used for settings, seconds in model.variants.items()}
    return used, members, members.seconds(each, plan.slots.count)

"""A plan, in words."""

import math
import time

from ...spaces.choices import ENSEMBLES
from ...trainables.data.cache import Cache
from .budget import Clock, format_duration
from .plan import SECONDS_FOR_RAY, Plan


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{math.ceil(count / 1e6)} MB"


def describe(plan: Plan, clock: Clock, cache: Cache) -> str:
    limits = [f"{clock.budget.trials} trials"] if clock.budget.trials else []
    if clock.budget.seconds:
        limits.append(f"{format_duration(plan.search_deadline - time.time())} of search")
    limit = f"up to {' and '.join(limits)}, " if limits else ""
    lines = [f"Plan: {limit}on {plan.slots}, in {plan.precision}."]
    if plan.wishes.is_experiment:
        return lines[0]
    width = max(len(entrant.name) for entrant in plan.entrants)
    for entrant in plan.entrants:
        first = plan.first(entrant, entrant.depths[0]).settings
        lines.append(
            f"  {entrant.name:<{width}}  {first.image_size} px, "
            f"{first.views} view{'s' * (first.views > 1)}, "
            f"{plan.slots.count / entrant.profile.seconds:,.0f} images/s"
        )
    lines.append(f"  Depths, as the budget allows: {', '.join(plan.space.depths)}.")

    if plan.folds:
        lines.append(
            f"  The validation split is small, so heads alone are searched, and are ranked by "
            f"{plan.folds}-fold cross-validation."
        )
    asked = plan.space.options.ensembles
    kinds = [kind for kind in ENSEMBLES if asked.largest(kind)]
    if not plan.trains_ensembles:
        kinds = [kind for kind in kinds if ENSEMBLES.load(kind).learns]
    if not plan.uses_ray:
        lines.append(f"  With under {SECONDS_FOR_RAY:.0f}s to go, trials run here, without Ray.")
    if plan.overrun > 1:
        lines.append(
            f"  The first model needs about {format_duration(plan.overrun)} more than that."
        )
    lines.append(f"  Ensembles: {', '.join(kinds) or 'none'}.")

    features = sum(map(plan.feature_bytes, plan.entrants))
    weights = sum(entrant.weights_file.stat().st_size for entrant in plan.entrants)
    lines.append(
        f"  Disk: {_size(plan.pixel_bytes)} of pixels and {_size(features)} of features in "
        f"{cache.root} (limit {_size(cache.limit_bytes)}); {_size(weights)} of backbones in the "
        "run, plus each finished model."
    )
    if plan.pixel_bytes + features > cache.limit_bytes:
        lines.append("  Features that do not fit are computed again whenever they are needed.")
    return "\n".join(lines)

"""`podium ablate`: vary one factor at a time, over shared seeds, and test the differences."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ...spaces.errors import InputError
from ..planning.wishes import Wishes
from ..request import Data, Request
from ..sites.submission import submit
from ..sweeping import conduct
from .design import Design, chosen_ablations
from .result import StudyResult

if TYPE_CHECKING:
    from ..stages import Stages

MOST_SEEDS = MOST_FOLDS = 100


def ablate(
    data: Data, *, seeds: int = 5, folds: int = 0, factors: Sequence[str] = (), **options: Any
) -> StudyResult:
    """Write a table per factor of the space to `out/tables/`. Also takes the options of `sweep`.

    `factors` are ablations that the space names, settings, or two settings joined by a comma.
    The same call again resumes, and more seeds, folds or factors train only what is missing.
    """
    if not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"--seeds: {seeds} is outside [1, {MOST_SEEDS}]")
    if folds and not 2 <= folds <= MOST_FOLDS:
        raise InputError(f"--folds: {folds} is outside [2, {MOST_FOLDS}]")
    request = Request.of("ablate", data, **options)
    factors = [factors] if isinstance(factors, str) else list(factors)
    ablations = chosen_ablations(request.space, factors)
    if request.is_job:
        has_ended = submit(request, {"seeds": seeds, "folds": folds, "factors": factors})
        return StudyResult.stored(request.run) if has_ended else StudyResult(request.run.name)
    tables = {}

    def work(stages: "Stages") -> None:
        from ..tuning.roster import Roster
        from .comparison import Comparison
        from .wording import ablation_table

        ledger = stages.ledger
        design = Design(stages.plan, ablations, seeds, folds, ledger.find)
        if not all(ledger.find(job.model_id) for job in design.jobs()):
            stages.search(partial(Roster, design.jobs))
        comparison, is_leaky = Comparison(design, ledger), request.run.manifest().leaky
        for name in ablations:
            if (figures := comparison.of(name))["seeds"].any():
                tables[name] = ablation_table(name, figures, design, is_leaky)
                tables[name].write(request.run)

    one_backbone = not any("backbone" in ablation.vary for ablation in ablations.values())
    result = conduct(request, work, Wishes(is_experiment=True, one_backbone=one_backbone))
    listed = f"\n  Tables: {', '.join(ablations)}; {seeds} seeds."
    return StudyResult(result.run, tables, result.plan + listed)

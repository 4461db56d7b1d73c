"""What a command asks of a plan, besides the space and the budget."""

from dataclasses import dataclass, field

from ...spaces.settings import Settings
from ..runs.choice import Limits
from ..runs.folder import RunFolder
from ..runs.ledger import Ledger
from ..runs.ranking import rivals


@dataclass(frozen=True)
class Wishes:
    limits: Limits = field(default_factory=Limits)
    # The best settings of an earlier run, best first.
    leads: tuple[Settings, ...] = ()
    # Tune's, which need Tune however short the budget.
    has_callbacks: bool = False
    # An experiment trains the models that it lists, and no members or folds of the planner's.
    is_experiment: bool = False
    # Whether the first backbone that can be had is the only one needed.
    one_backbone: bool = False


def best_settings(run: RunFolder) -> tuple[Settings, ...]:
    """Of each backbone and depth of a run."""
    run.manifest()
    bests: dict[str, Settings] = {}
    for record in rivals(Ledger(run).records):
        if record.settings:
            bests.setdefault(record.family, record.settings)
    return tuple(bests.values())

"""One backbone at one depth: an Optuna study that proposes with TPE and prunes with ASHA.

Scores are compared only within a lane, where they mean the same thing.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import optuna
from optuna.trial import TrialState

from ...spaces.domains import Choice, Leaf, leaves
from ...spaces.settings import Settings
from ...spaces.space import AUTO, Space
from ..runs.record import Record

RANDOM_TRIALS = 8
# TPE and the pruner read every trial at every step, so a study keeps only about this many.
MEMORY = 200


class Lane:
    def __init__(self, space: Space, seed: int) -> None:
        self._space = space
        options = space.options.search
        sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(seed)
        if options.sampler == "tpe":
            sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        pruner: optuna.pruners.BasePruner = optuna.pruners.NopPruner()
        if options.pruning:
            pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._new_study = partial(
            optuna.create_study, direction="minimize", sampler=sampler, pruner=pruner
        )
        self.study = self._new_study()
        self._asked = 0

    def ask(
        self, planned: Mapping[str, Any], pinned: Mapping[str, Any] | None = None
    ) -> tuple[optuna.Trial, Settings]:
        """Propose settings, with the `pinned` values wherever the space allows them.

        The first proposal is the space's own starting point.
        """
        pinned = pinned or {}
        if self._asked >= MEMORY and self._asked % (MEMORY // 4) == 0:
            self._forget()
        fixed = {}
        for key, domain in self._space.domains.items():
            for name, leaf in leaves(key, domain):
                if key in pinned and pinned[key] in leaf:
                    fixed[name] = pinned[key]
                elif key in pinned and AUTO in leaf:
                    fixed[name] = AUTO
                elif self._asked == 0:
                    fixed[name] = leaf.start
        if fixed:
            self.study.enqueue_trial(fixed)
        self._asked += 1
        trial = self.study.ask()
        return trial, self._space.draw(planned, lambda name, leaf: _suggest(trial, name, leaf))

    def should_prune(self, trial: optuna.Trial, rungs: Sequence[float]) -> bool:
        """Report the rungs that are new, and say whether the trial lags at the last."""
        reported = trial.user_attrs.get("rungs", 0)
        lags = False
        for rung, loss in list(enumerate(rungs))[reported:]:
            trial.report(loss, step=2**rung)
            lags = trial.should_prune()
        trial.set_user_attr("rungs", len(rungs))
        return lags

    def tell(self, trial: optuna.Trial, record: Record | None) -> None:
        """A pruned trial's early score must not pass for a final one, or TPE would be misled."""
        study = trial.study
        if record is None or record.status == "failed":
            study.tell(trial, state=TrialState.FAIL)
            return
        self.should_prune(trial, record.rungs)
        if record.status == "pruned":
            told = study.tell(trial, state=TrialState.PRUNED)
        else:
            told = study.tell(trial, record.loss)
        if study is not self.study:
            self.study.add_trial(told)

    def _forget(self) -> None:
        """Go on in a new study, with the best trials and the latest ones."""
        ended = self.study.get_trials(False, (TrialState.COMPLETE, TrialState.PRUNED))
        complete = [trial for trial in ended if trial.state == TrialState.COMPLETE]
        best = sorted(complete, key=lambda trial: trial.value or 0)[: MEMORY // 8]
        kept = {trial.number for trial in best + ended[-MEMORY * 3 // 4 :]}
        self.study = self._new_study()
        self.study.add_trials(trial for trial in ended if trial.number in kept)

    def replay(self, record: Record, settings: Settings) -> None:
        """Learn of a trial from an earlier attempt, as if it had just run."""
        values = settings.model_dump()
        self.tell(self.ask(values, pinned=values)[0], record)


def _suggest(trial: optuna.Trial, name: str, leaf: Leaf) -> Any:
    if isinstance(leaf, Choice):
        return trial.suggest_categorical(name, leaf.values) if len(leaf.values) > 1 else leaf.start
    if isinstance(leaf.low, int):
        return trial.suggest_int(name, leaf.low, int(leaf.high), log=leaf.log)
    return trial.suggest_float(name, leaf.low, leaf.high, log=leaf.log)

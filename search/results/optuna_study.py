"""A run's trials as one Optuna study, for Optuna's own plots and importances."""

import os
from datetime import timedelta

import optuna
import pandas as pd
from optuna import distributions
from optuna.trial import TrialState

from ...spaces.errors import InputError
from ..runs.folder import RunFolder
from ..runs.ledger import Ledger
from ..runs.record import SINGLE
from .board import Location, leaderboard
from .searched import Searched, searched_settings

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def study(run: Location, *, where: str | None = None) -> optuna.Study:
    """A trial per single model, in the order in which they ended. Its value is the `objective`.

    The parameters are the settings that differ between the trials. `where` is an SQL condition on
    the leaderboard, such as "depth = 'head'".
    """
    folder, board = RunFolder(os.fspath(run)), leaderboard(run, where=where)
    trials = board[board["kind"] == SINGLE].sort_values("finished_at")
    if trials.empty:
        raise InputError(f'"{folder.name}" has no trial' + (f" where {where}" if where else " yet"))
    searched = searched_settings(trials, folder.manifest())
    # Ensembles have empty cells, for which pandas made floats of whole numbers.
    trials = trials.astype({setting.name: int for setting in searched if setting.is_whole})
    space = {setting.name: _distribution(setting, trials[setting.name]) for setting in searched}
    ledger, made = Ledger(folder), []
    for row in trials.to_dict("records"):
        record = ledger[row["model_id"]]
        trial = optuna.trial.create_trial(
            state=_STATES[record.status],
            value=row["objective"] if record.status == "complete" else None,
            params={name: row[name] for name in space},
            distributions=space,
            intermediate_values={2**rung: loss for rung, loss in enumerate(record.rungs)},
            user_attrs={"model_id": record.model_id},
        )
        trial.datetime_complete = record.finished_at.astimezone().replace(tzinfo=None)
        trial.datetime_start = trial.datetime_complete - timedelta(seconds=record.fit_seconds)
        made.append(trial)

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        rebuilt = optuna.create_study(study_name=folder.title, direction="minimize")
    finally:
        optuna.logging.set_verbosity(verbosity)
    rebuilt.add_trials(made)
    return rebuilt


def _distribution(setting: Searched, values: pd.Series) -> distributions.BaseDistribution:
    """One for all trials, as Optuna's plots need, though a space has one for each condition."""
    if not setting.is_range:
        return distributions.CategoricalDistribution(sorted(set(values.tolist())))
    if setting.is_whole:
        return distributions.IntDistribution(int(values.min()), int(values.max()), setting.is_log)
    return distributions.FloatDistribution(values.min(), values.max(), setting.is_log)

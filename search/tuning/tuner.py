"""Run a strategy on Ray Tune: one experiment for every phase, so that actors live throughout."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from ...cluster.local import environment
from ..planning.plan import Plan
from ..worker import Assignment
from .actor import TrialActor
from .strategy import Strategy

# Workers keep the deadline themselves. One that has not done so by this much later is stopped.
GRACE_SECONDS = 4.0
_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    # The run's own records are what a sweep resumes from.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
}


class _Unsaved:
    """Tune pickles its parts for a restore that Podium never asks for. This leaves them empty."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Searcher(_Unsaved, Searcher):
    def __init__(self, strategy: Strategy, on_phase: Callable[[str], None]) -> None:
        super().__init__()
        self._strategy, self._on_phase = strategy, on_phase
        self._model_ids: dict[str, str] = {}

    def suggest(self, trial_id: str) -> Any:
        job = self._strategy.next_job()
        if job is None:
            return None if self._strategy.is_busy else Searcher.FINISHED
        self._model_ids[trial_id] = job.model_id
        self._on_phase(self._strategy.phase)
        return {"job": job}

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        crash = "its worker died, perhaps for lack of memory; see ray.log" if error else None
        self._strategy.finish(self._model_ids.pop(trial_id), crash)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Asha(_Unsaved, FIFOScheduler):
    """Stops the trials that their lane's pruner picks out."""

    def __init__(self, strategy: Strategy) -> None:
        super().__init__()
        self._strategy = strategy

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self.STOP if self._strategy.prunes(result["report"]) else self.CONTINUE


class _Deadline(_Unsaved, tune.Stopper):
    def __init__(self, strategy: Strategy, deadline: float) -> None:
        self._strategy, self._deadline = strategy, deadline

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._strategy.has_model and time.time() > self._deadline


def search_on_ray(
    plan: Plan,
    strategy: Strategy,
    assignment: Assignment,
    scratch: Path,
    on_phase: Callable[[str], None],
) -> None:
    trainable = tune.with_parameters(TrialActor, assignment=assignment)
    # It would list every trial as lacking the log files that are turned off here.
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)
    with environment(_ENVIRONMENT):
        tune.Tuner(
            tune.with_resources(trainable, {"cpu": plan.slots.cpus, "gpu": plan.slots.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(strategy, on_phase),
                scheduler=_Asha(strategy),
                num_samples=-1,
                max_concurrent_trials=plan.slots.count,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["job"].model_id,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="search",
                storage_path=str(scratch / "tune"),
                stop=_Deadline(strategy, plan.search_deadline + GRACE_SECONDS),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()

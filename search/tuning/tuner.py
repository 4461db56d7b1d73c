"""Run a strategy on Ray Tune: one experiment for every phase, so that actors live throughout."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from ...cluster.capacity import Capacity
from ...cluster.session import environment
from ...spaces.errors import PodiumError, StorageError
from ..job import Assignment, Job
from .actor import TrialActor
from .dispatch import Dispatcher

# Workers keep the deadline themselves. One that has not done so by this much later is stopped.
GRACE_SECONDS = 4.0
_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    # The run's own records are what a sweep resumes from.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    # The searcher itself keeps to the cluster's size, which may change.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
}
Result = TypeVar("Result")


class _Search:
    """What Tune's hooks share. Tune would take an error in a hook for a trial's, so it is kept."""

    def __init__(self, strategy: Dispatcher, title: str) -> None:
        self.strategy, self.title = strategy, title
        self.capacity = Capacity(strategy.plan.slots)
        self.error: PodiumError | None = None
        self.last_crash = ""

    def attempt(self, call: Callable[..., Result], *arguments: Any) -> Result | None:
        try:
            return None if self.error else call(*arguments)
        except PodiumError as error:
            self.error = error
            return None


class _Hook:
    def __init__(self, search: _Search) -> None:
        super().__init__()
        self._search, self._strategy = search, search.strategy

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its parts for a restore that Podium never asks for."""
        return {}


class _Searcher(_Hook, Searcher):
    def __init__(self, search: _Search) -> None:
        super().__init__(search)
        self._jobs: dict[str, Job] = {}
        self._held: Job | None = None

    def suggest(self, trial_id: str) -> Any:
        job = self._search.attempt(self._next_job)
        if job is None:
            return None if self._jobs and not self._search.error else Searcher.FINISHED
        self._jobs[trial_id] = job
        return {**job.settings.model_dump(), "seed": job.seed, "job": job}

    def _next_job(self) -> Job | None:
        """A job that needs more than is free is held back until enough is."""
        slots, strategy = self._search.capacity.wanted(), self._strategy
        if self._held is None and strategy.load < slots:
            self._held = strategy.next_job(slots)
        if self._jobs and strategy.load > slots:
            return None
        job, self._held = self._held, None
        return job

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if result and "storage_error" in result:
            self._search.error = StorageError(result["storage_error"])
        job = self._jobs.pop(trial_id)
        if error:
            self._search.attempt(self._strategy.lose, job, self._search.last_crash)
        else:
            self._search.attempt(self._strategy.finish, job)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Asha(_Hook, FIFOScheduler):
    """Stops the trials that their lane's pruner picks out."""

    def __init__(self, search: _Search) -> None:
        super().__init__(search)
        self._waiting: list[Any] = []

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._waiting.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """Offer each trial once, so that a freed actor goes to a new trial.

        Tune's own version goes through every trial so far. It also hands a freed actor to a trial
        whose own is still starting, and ends that one: with short trials none would ever start.
        """
        waiting, self._waiting = self._waiting, []
        return next((trial for trial in waiting if trial.status == "PENDING"), None)

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        text = Path(trial.error_file).read_text() if trial.error_file else "see ray.log"
        self._search.last_crash = text.strip().splitlines()[-1][:300]

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        lags = self._search.attempt(self._strategy.prunes, trial.config["job"], result["report"])
        return self.STOP if lags else self.CONTINUE


class _Stopper(_Hook, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        self._search.attempt(self._strategy.check)
        is_late = time.time() > self._strategy.plan.search_deadline + GRACE_SECONDS
        return bool(self._search.error) or (is_late and self._strategy.has_model)


class _TaskNames(_Hook, tune.Callback):
    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        """An actor runs many trials, so it is their tasks that the dashboard knows them by."""
        actor, phase = trial.temporary_state.ray_actor, self._strategy.phase
        name = f"{self._search.title}/{'race/' * (phase == 'race')}{trial.config['job'].label}"
        vars(actor).pop("train", None)
        actor.train = actor.train.options(name=name)


def search_on_ray(
    strategy: Dispatcher,
    assignment: Assignment,
    scratch: Path,
    actor: type = TrialActor,
    callbacks: Sequence[Any] = (),
) -> None:
    search = _Search(strategy, assignment.run.title)

    def resources(config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory([assignment.slots.resources(config["job"].share)])

    # It would list every trial as lacking the log files that are turned off here.
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)
    with environment(_ENVIRONMENT):
        tune.Tuner(
            tune.with_resources(tune.with_parameters(actor, assignment=assignment), resources),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(search),
                scheduler=_Asha(search),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["job"].label,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="search",
                storage_path=str(scratch / "tune"),
                stop=_Stopper(search),
                callbacks=[_TaskNames(search), *callbacks],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()
    strategy.check()
    if search.error:
        raise search.error

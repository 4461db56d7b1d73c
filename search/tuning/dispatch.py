"""Hands jobs to workers and keeps track of them. A subclass says which job comes next."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import optuna

from ...spaces.errors import PodiumError
from ..job import Job, Report
from ..planning.plan import Plan
from ..runs.ledger import Ledger
from ..runs.record import Record
from ..runs.trimming import stored_mb, trim

# A sweep that has only failed this often, or has crashed this often in a row, is stopped.
HOPELESS = 10
# How many workers a trial may lose before it is taken to be the cause.
ATTEMPTS = 3


@dataclass
class Running:
    job: Job
    # None for a job that Optuna did not propose.
    trial: optuna.Trial | None = None
    is_probe: bool = False
    helpers: int = 0
    has_features: bool = False
    attempts: int = 1
    started: float = field(default_factory=time.time)


class Dispatcher(ABC):
    phase: str

    def __init__(
        self,
        plan: Plan,
        most_trials: int | None,
        ledger: Ledger,
        on_phase: Callable[[str], None] = lambda phase: None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """`check` raises if the sweep must stop."""
        self.plan, self.check, self._ledger, self._on_phase = plan, check, ledger, on_phase
        self._most_trials = most_trials or math.inf
        self._running: dict[str, Running] = {}
        self._to_retry: list[Job] = []
        self._failures = self._crashes_in_a_row = 0
        self.has_model = any(record.is_contender for record in ledger.records)
        self._cap_mb = 1e3 * plan.space.options.search.weights_gb
        self._room_mb = self._cap_mb - sum(map(stored_mb, ledger.records))

    @abstractmethod
    def _next(self, slots: float) -> Job | None:
        """A job to start, which is now among the running ones."""

    @abstractmethod
    def _ended(self, running: Running, record: Record | None) -> None: ...

    def prunes(self, job: Job, report: Report) -> bool:
        """Whether a running trial should stop. If so, it is stored as pruned."""
        return False

    @property
    def load(self) -> float:
        """How many slots the running jobs fill."""
        return sum(
            each.job.share for each in self._running.values() if each.job not in self._to_retry
        )

    def next_job(self, slots: float = 1) -> Job | None:
        """None if nothing is worth starting now. A running job's result may change that."""
        self.check()
        if self._to_retry:
            return self._to_retry.pop()
        if self._failures >= HOPELESS and not self.has_model:
            return None
        if job := self._next(slots):
            self._on_phase(self.phase)
        return job

    def lose(self, job: Job, cause: str) -> None:
        """A job's worker died. Another will go on from the job's checkpoint."""
        running = self._running[job.label]
        if job.helper:
            del self._running[job.label]
        elif running.attempts < ATTEMPTS and not self._ledger.run.has(job.model_id):
            running.attempts += 1
            self._to_retry.append(job)
        else:
            reason = f"{ATTEMPTS} workers died on it: {cause}"
            self._ledger.run.commit(job.record(status="failed", reason=reason))
            self.finish(job)

    def finish(self, job: Job) -> None:
        """A trial has no record if time ran out before it had anything to show."""
        record = None if job.helper else self._ledger.find(job.model_id)
        self._ended(self._running.pop(job.label), record)
        if record:
            self.has_model |= record.is_contender
            self._failures += record.status == "failed"
            self._crashes_in_a_row = (self._crashes_in_a_row + 1) * record.crashed
            if self._crashes_in_a_row >= HOPELESS:
                raise PodiumError(f"{HOPELESS} trials in a row failed: {record.reason}")
            self._keep_under_cap(record)

    def _parents(self) -> set[str | None]:
        """The models whose weights a job may yet start from."""
        return {each.job.parent for each in self._running.values()}

    def _keep_under_cap(self, record: Record) -> None:
        self._room_mb -= stored_mb(record)
        if self._room_mb < 0:
            left = trim(self._ledger, 0.8 * self._cap_mb, self._parents())
            self._room_mb = max(self._cap_mb - left, 0.2 * self._cap_mb)

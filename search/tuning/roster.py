"""A set list of jobs, in place of a search."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from ..job import Job
from ..runs.record import Record
from .dispatch import Dispatcher, Running


class Roster(Dispatcher):
    phase = "study"

    def __init__(self, wanted: Callable[[], Iterable[Job]], *arguments: Any) -> None:
        """`wanted` is asked again when its jobs have run out, since results may call for more."""
        super().__init__(*arguments)
        self._wanted = wanted
        self._begun = {record.model_id for record in self._ledger.records}
        self._queue: list[Job] = []
        self._has_news = True

    def _next(self, slots: float) -> Job | None:
        if not self._queue and self._has_news:
            new = {job.model_id: job for job in self._wanted() if job.model_id not in self._begun}
            self._queue, self._has_news = list(new.values())[::-1], False
        is_spent = time.time() >= self.plan.search_deadline or len(self._begun) >= self._most_trials
        if is_spent or not self._queue:
            return None
        job = replace(self._queue.pop(), deadline=self.plan.search_deadline)
        self._begun.add(job.model_id)
        self._running[job.label] = Running(job)
        return job

    def _ended(self, running: Running, record: Record | None) -> None:
        self._has_news = True

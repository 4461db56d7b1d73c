"""Run a strategy in this process, for a budget that Ray's start would use up."""

from collections.abc import Callable

import torch

from ..worker import Assignment, Worker
from .strategy import Strategy
from .trial import run_trial


def search_in_process(
    strategy: Strategy, assignment: Assignment, on_phase: Callable[[str], None]
) -> None:
    threads = torch.get_num_threads()
    try:
        with torch.random.fork_rng(devices=[]):
            worker = Worker(assignment)
            while job := strategy.next_job():
                on_phase(strategy.phase)
                for report in run_trial(worker, job):
                    if strategy.prunes(report):
                        break
                strategy.finish(job.model_id)
    finally:
        torch.set_num_threads(threads)

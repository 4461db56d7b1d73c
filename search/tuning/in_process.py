"""Run a strategy in this process, for a budget that Ray's start would use up."""

import torch

from ..job import Assignment
from ..worker import Worker
from .dispatch import Dispatcher
from .trial import run_trial


def search_in_process(strategy: Dispatcher, assignment: Assignment) -> None:
    threads = torch.get_num_threads()
    try:
        with torch.random.fork_rng(devices=[]):
            worker = Worker(assignment)
            while job := strategy.next_job():
                for report in run_trial(worker, job):
                    if strategy.prunes(job, report):
                        break
                strategy.finish(job)
    finally:
        torch.set_num_threads(threads)

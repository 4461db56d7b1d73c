"""One Ray Train run for all of a sweep's bagging members and boosting rounds."""

import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import ray
import torch
from ray import train
from ray.train.torch import TorchTrainer, get_device
from ray.train.v2.api.config import FailureConfig

from ...cluster.capacity import Capacity
from ...cluster.garbage import collect_as_usual
from ...cluster.rendezvous import PATIENCE, Rendezvous
from ...cluster.session import Session
from ...spaces.errors import PodiumError, StorageError
from ...trainables.allocator import keep_freed_memory
from ...trainables.training.team import SOLO, Team
from ..job import Assignment
from ..planning.plan import Plan
from ..worker import Worker, log_to_stderr
from .members import Members, train_bag_member, train_rounds

# Train restarts only with the workers that it had. A new run can use those that are left.
# This many in a row that finish no member are the end.
ATTEMPTS = 4
# Train would count a plain error in a worker like a dead worker; this one is not worth a retry.
_STORAGE = "storage error: "


def _teams(rank: int, size: int, count: int) -> Team | None:
    """Deal the first workers into `count` teams of `size`. Every worker must call this."""
    if size == 1:
        return SOLO if rank < count else None
    groups: list[Any] = [
        torch.distributed.new_group(list(range(first, first + size)), timeout=PATIENCE)
        for first in range(0, count * size, size)
    ]
    return Team(rank % size, size, groups[rank // size]) if rank < count * size else None


def _work(assignment: Assignment, members: Members) -> None:
    context = train.get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    if assignment.slots.gpus and torch.cuda.is_available():
        torch.cuda.set_device(get_device())
    collect_as_usual()
    keep_freed_memory()
    log_to_stderr()
    worker = Worker(assignment)
    size, round_size = members.bag_team(workers), members.round_team(workers)
    bag_team = _teams(rank, size, workers // size)
    round_team = _teams(rank, round_size, min(len(members.chains), workers // round_size))
    try:
        if bag_team:
            for job in members.bag[rank // size :: workers // size]:
                train_bag_member(worker, job, bag_team)
        if round_team:
            for chain in members.chains[rank // round_size :: workers // round_size]:
                train_rounds(worker, chain, round_team)
    except StorageError as error:
        raise RuntimeError(f"{_STORAGE}{error}") from None


class _Trainer(TorchTrainer):
    controller: Any = None

    def _register_sigint_handler(self, controller: Any) -> None:
        """Train's own handler would exit with status 0. The sweep handles Ctrl-C itself."""
        self.controller = controller

    def abort(self) -> None:
        if self.controller:
            ray.kill(self.controller)


def train_members(
    plan: Plan,
    assignment: Assignment,
    members: Members,
    session: Session,
    note: Callable[[str], None],
) -> None:
    capacity, run = Capacity(plan.slots), assignment.run
    cause, fruitless = "", 0
    while fruitless < ATTEMPTS:
        free = capacity.now() if session.is_local else 0
        while not free and time.time() < plan.ensembles_deadline:
            free = capacity.free()
        if time.time() >= plan.ensembles_deadline:
            return
        if cause:
            note("A worker was lost. Bagging and boosting go on from their checkpoints.")
        before = len(run.model_ids())
        try:
            _fit(plan, assignment, members, session, members.useful_workers(free))
            return
        except (train.TrainingFailedError, ray.exceptions.RayActorError) as error:
            if _STORAGE in str(error):
                raise StorageError(str(error).split(_STORAGE)[-1].splitlines()[0]) from None
            print(error)
            cause = str(error).strip().splitlines()[-1][:200]
        fruitless = 0 if len(run.model_ids()) > before else fruitless + 1
    raise PodiumError(cause)


def _fit(
    plan: Plan, assignment: Assignment, members: Members, session: Session, workers: int
) -> None:
    capacity = Capacity(plan.slots)
    work, name = (
        partial(_work, assignment, members),
        f"{assignment.run.title}-members-{uuid.uuid4().hex[:4]}",
    )
    meeting = Rendezvous(
        backend="cpu:gloo,cuda:nccl" if plan.on_gpu else "gloo",
        file=str(session.scratch / name) if session.is_local else None,
    )
    trainer = _Trainer(
        lambda: work(),
        torch_config=meeting,  # type: ignore[arg-type]
        scaling_config=train.ScalingConfig(
            num_workers=workers, use_gpu=plan.on_gpu, resources_per_worker=plan.slots.resources()
        ),
        run_config=train.RunConfig(
            name=name,
            storage_path=str(session.scratch / "train"),
            failure_config=FailureConfig(controller_failure_limit=0),
        ),
    )
    done = threading.Event()

    def watch() -> None:
        """Train would wait for a lost node, and workers keep the deadline only once started."""
        while not done.wait(0.5):
            with suppress(PodiumError):
                if time.time() <= plan.ensembles_deadline + 2 and capacity.now() >= workers:
                    continue
            trainer.abort()

    watchdog = threading.Thread(target=watch, name="train-watchdog", daemon=True)
    watchdog.start()
    try:
        trainer.fit()
    finally:
        done.set()
        watchdog.join()
        trainer.abort()

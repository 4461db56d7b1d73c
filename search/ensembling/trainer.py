"""One Ray Train run for all of a sweep's bagging members and boosting rounds."""

import math
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any

import ray
import torch
from ray import train
from ray.train.torch import TorchTrainer, get_device

from ...cluster.rendezvous import FileRendezvous
from ...spaces.errors import PodiumError
from ...trainables.allocator import keep_freed_memory
from ...trainables.training.team import Team
from ..planning.plan import Plan
from ..worker import Assignment, Worker
from .members import Members, train_bag_member, train_rounds


def _work(assignment: Assignment, members: Members) -> None:
    context = train.get_context()
    team = Team(context.get_world_rank(), context.get_world_size())
    if (device := get_device()).type == "cuda":
        torch.cuda.set_device(device)
    keep_freed_memory()
    worker = Worker(assignment)
    started = time.time()
    # Bagging leaves half of the time to boosting, unless it has trained nothing yet.
    share = 0.5 if members.rounds else 1
    for turn, job in enumerate(members.bag[team.rank :: team.size]):
        is_late = time.time() > started + (share if turn else 1) * (job.deadline - started)
        if not is_late and not worker.run.has(job.model_id):
            train_bag_member(worker, job)
    # Batch normalisation needs two photos on each worker.
    if worker.corpus.train_count >= 2 * team.size:
        train_rounds(worker, members.rounds, team)


class _Trainer(TorchTrainer):
    controller: Any = None

    def _register_sigint_handler(self, controller: Any) -> None:
        """Train's own handler would exit with status 0. The sweep handles Ctrl-C itself."""
        self.controller = controller

    def abort(self) -> None:
        if self.controller:
            ray.kill(self.controller)


def train_members(plan: Plan, assignment: Assignment, members: Members, scratch: Path) -> None:
    work = partial(_work, assignment, members)
    trainer = _Trainer(
        lambda: work(),
        torch_config=FileRendezvous(  # type: ignore[arg-type]
            backend="cpu:gloo,cuda:nccl" if plan.on_gpu else "gloo",
            file=str(scratch / "rendezvous"),
        ),
        scaling_config=train.ScalingConfig(
            num_workers=plan.slots.count,
            use_gpu=plan.on_gpu,
            resources_per_worker={"CPU": plan.slots.cpus, "GPU": plan.slots.gpus},
        ),
        run_config=train.RunConfig(name="ensembles", storage_path=str(scratch / "train")),
    )
    # Workers keep the deadline themselves, but only once they have started.
    left = plan.ensembles_deadline + 2 - time.time()
    watchdog = threading.Timer(left, trainer.abort)
    if left < math.inf:
        watchdog.start()
    try:
        trainer.fit()
    except (train.TrainingFailedError, ray.exceptions.RayActorError) as error:
        if time.time() < plan.ensembles_deadline:
            raise PodiumError(str(error).strip().splitlines()[-1]) from error
    finally:
        watchdog.cancel()

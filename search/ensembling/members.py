"""The members and rounds that a sweep trains for its ensembles, and how a worker trains them."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...spaces.choices import ENSEMBLES
from ...spaces.settings import Settings
from ...trainables.ensembles.boosting import samme_round
from ...trainables.ensembles.method import is_trained
from ...trainables.fingerprints import fingerprint
from ...trainables.training.embedding import OutOfTime
from ...trainables.training.evaluation import Diverged
from ...trainables.training.team import SOLO, Team
from ..job import Draw, Job
from ..planning.plan import Plan
from ..runs.record import MEMBER, Record
from ..worker import Training, Worker

# A worker's share of a batch is worth the exchange of gradients only if it is this large.
LEAST_PHOTOS_EACH = 4
# The settings that an ensemble's members take in turn.
Lineup = tuple[Settings, ...]


@dataclass(frozen=True)
class Members:
    lineups: tuple[Lineup, ...]
    train_count: int
    # Each ensemble's kind and members. Ensembles may have members in common.
    ensembles: list[tuple[str, list[Job]]]

    @classmethod
    def of(cls, plan: Plan, lineups: Iterable[Lineup]) -> "Members":
        lineups, asked = tuple(dict.fromkeys(lineups)), plan.space.options.ensembles
        ensembles = []
        for kind in filter(is_trained, asked.sizes):
            method = ENSEMBLES.load(kind)
            count = min(asked.largest(kind), plan.wishes.limits.max_members or 1000)
            casts = lineups
            if not method.has_prefixes:
                # The folds of one bag hold one model, and each needs a group of its own.
                casts = tuple(dict.fromkeys((each,) for lineup in lineups for each in lineup))
                count = min(count, len(set(plan.corpus.groups[plan.corpus.train])))
            for cast in casts if count > (not method.has_prefixes) else ():
                ensembles.append((kind, [_job(plan, kind, cast, i, count) for i in range(count)]))
        return cls(lineups, plan.corpus.train_count, ensembles)

    @cached_property
    def chains(self) -> list[list[Job]]:
        """Those that train one after the other."""
        return [jobs for kind, jobs in self.ensembles if ENSEMBLES.load(kind).is_sequential]

    @cached_property
    def bag(self) -> list[Job]:
        """Those that train side by side."""
        apart = (jobs for kind, jobs in self.ensembles if not ENSEMBLES.load(kind).is_sequential)
        return list({(j.settings, j.draw): j for jobs in apart for j in jobs}.values())

    def unfinished(self, find: Callable[[str], Record | None]) -> int:
        """How many are still to train. A failed or useless round is the last of its chain."""
        count = [find(job.model_id) for job in self.bag].count(None)
        for chain in self.chains:
            rounds = [find(job.model_id) for job in chain]
            if not any(each and (each.status == "failed" or not each.vote) for each in rounds):
                count += rounds.count(None)
        return count

    @property
    def _are_heads(self) -> bool:
        return all(each.depth == "head" for lineup in self.lineups for each in lineup)

    def _team(self, workers: int) -> int:
        # A bootstrap sample of groups can be smaller than the training set.
        sizes = [each.batch_size for lineup in self.lineups for each in lineup]
        return max(1, min(workers, min(*sizes, self.train_count // 2) // LEAST_PHOTOS_EACH))

    def round_team(self, workers: int) -> int:
        """How many workers train each boosting round together."""
        spare = workers // max(1, len(self.chains))
        return self._team(min(spare, 2) if self._are_heads else spare)

    def bag_team(self, workers: int) -> int:
        """One worker for a member, unless members are large and there are workers to spare."""
        return 1 if self._are_heads else self._team(workers // max(1, len(self.bag)))

    def useful_workers(self, workers: int) -> int:
        for_rounds = len(self.chains) * self.round_team(workers)
        return max(1, min(workers, max(len(self.bag) * self.bag_team(workers), for_rounds)))

    def seconds(self, alone: Mapping[Settings, float], workers: int) -> float:
        """How long they all take, given how long each takes one worker."""

        def span(tasks: Sequence[Sequence[Job]], team: int) -> float:
            # A head's step is shorter than the exchange that follows it. Predicting is not shared.
            pace = 1 if team == 1 else 2.5 if self._are_heads else 0.1 + 1.3 / team
            each = [sum(alone[job.settings] for job in jobs) for jobs in tasks]
            return pace * max(sum(each[i :: workers // team]) for i in range(workers // team))

        bag = span([[job] for job in self.bag], self.bag_team(workers))
        return bag + span(self.chains, self.round_team(workers))


def _job(plan: Plan, kind: str, cast: Lineup, index: int, count: int) -> Job:
    job = plan.job(cast[index % len(cast)])
    if ENSEMBLES.load(kind).is_sequential:
        # A round's sample weights come from all the rounds before it.
        job = replace(job, rows=fingerprint(job.rows, [each.model_dump() for each in cast]))
    return replace(
        job,
        kind=MEMBER,
        seed=int(fingerprint(plan.seed, kind, index)[:12], 16),
        draw=Draw(kind, index, count, plan.seed),
        deadline=plan.ensembles_deadline - 1,
        keep=(),
        share=1.0,
    )


def _trained(
    worker: Worker, job: Job, team: Team, weights: np.ndarray | None = None
) -> Training | None:
    """None if the member diverged, or if time left it less than half of its epochs."""
    if team.any(time.time() > job.deadline):
        return None
    try:
        # A worker that gave up on the features alone would leave its team waiting.
        training = worker.start(replace(job, is_essential=team.size > 1), team, weights)
        list(training)
    except Diverged as error:
        if team.rank == 0:
            worker.run.commit(job.record(status="failed", reason=str(error)))
        return None
    except OutOfTime:
        return None
    is_stunted = training.fit.out_of_time and len(training.fit.history) <= job.settings.epochs / 2
    return None if is_stunted else training


def train_bag_member(worker: Worker, job: Job, team: Team = SOLO) -> None:
    """A member starts from the pretrained weights alone, and sees no label outside its sample."""
    if team.any(worker.run.has(job.model_id)):
        return
    if (training := _trained(worker, job, team)) and team.rank == 0:
        training.commit()


def train_rounds(worker: Worker, jobs: Sequence[Job], team: Team = SOLO) -> None:
    """The whole team calls this. It trains each round together, and its first member stores it."""
    corpus = worker.corpus
    weights = np.full(corpus.train_count, 1 / corpus.train_count)
    for job in jobs:
        training = None
        if team.any(worker.run.has(job.model_id)):
            if worker.run.record(job.model_id).status != "complete":
                return
            logits = worker.stored_logits(replace(job, is_essential=True), corpus.train)
        elif training := _trained(worker, job, team, weights):
            logits = training.logits(corpus.train)
        else:
            return
        wrong = logits.argmax(axis=1) != corpus.labels[corpus.train]
        vote, weights = samme_round(weights, wrong, corpus.class_count)
        if training and team.rank == 0:
            training.commit(vote=vote)
        if team.any(vote == 0):
            return

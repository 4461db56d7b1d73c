"""The bagging members and boosting rounds of a sweep, and what each Train worker does of them."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...trainables.ensembles.bagging import bootstrap
from ...trainables.ensembles.boosting import samme_round
from ...trainables.fingerprints import fingerprint
from ...trainables.training.embedding import OutOfTime
from ...trainables.training.loop import Diverged
from ...trainables.training.team import Team
from ..planning.plan import Plan
from ..runs.record import MEMBER, SINGLE, Record
from ..worker import Job, Worker


@dataclass(frozen=True)
class Members:
    bag: list[Job]
    rounds: list[Job]


def plan_members(plan: Plan, records: Sequence[Record]) -> Members:
    """Take the settings of the best single model whose members fit in the time that is left."""
    sizes = plan.space.options.ensembles
    # Workers that train a small model together spend as long again on exchanging gradients.
    fits_in_turn = math.ceil(sizes.bagging / plan.slots.count) + 2.5 * sizes.boosting
    seconds_each = (plan.ensembles_deadline - time.time() - plan.train_start) / fits_in_turn
    names = [entrant.name for entrant in plan.entrants]
    singles = [
        record
        for record in records
        if record.kind == SINGLE
        and record.is_contender
        and record.trunk
        and record.trunk.backbone in names
    ]
    # A warm-started model's settings were chosen for a start that members do not get.
    singles = [record for record in singles if not record.parent] or singles
    affordable = [record for record in singles if record.fit_seconds <= seconds_each]
    base = min(affordable, key=lambda record: (record.loss, record.model_id), default=None)
    base = base or min(singles, key=lambda record: record.fit_seconds, default=None)
    if not (base and base.settings and base.trunk):
        return Members([], [])
    first = Job(
        settings=base.settings,
        trunk=base.trunk.model_copy(update={"precision": plan.precision}),
        profile=plan.entrant(base.trunk.backbone).profile,
        seed=plan.seed,
        rows=plan.corpus.fingerprint,
        kind=MEMBER,
        deadline=plan.ensembles_deadline - 1,
    )

    def jobs(method: str) -> list[Job]:
        rows = f"{method} of {first.rows}"
        return [replace(first, seed=seed, rows=rows) for seed in _seeds(plan, method)]

    return Members(jobs("bagging"), jobs("boosting"))


def _seeds(plan: Plan, method: str) -> list[int]:
    count = getattr(plan.space.options.ensembles, method)
    return [int(fingerprint(plan.seed, method, index)[:12], 16) for index in range(count)]


def stored_members(plan: Plan, method: str, records: Sequence[Record]) -> list[list[Record]]:
    """The usable members of each bag or boosting run that any attempt began, in order."""
    order = {seed: place for place, seed in enumerate(_seeds(plan, method))}
    usable = [
        record
        for record in records
        if record.kind == MEMBER and record.seed in order and record.status == "complete"
    ]
    ensembles: dict[object, list[Record]] = {}
    for record in sorted(usable, key=lambda record: order[record.seed]):
        if record.vote > 0:
            ensembles.setdefault(record.settings, []).append(record)
    return list(ensembles.values())


def train_bag_member(worker: Worker, job: Job) -> None:
    """A member starts from the pretrained weights alone, and sees no label outside its sample."""
    corpus = worker.corpus
    drawn = bootstrap(corpus.groups[corpus.train], job.seed)
    try:
        training = worker.start(job, worker.examples(drawn))
        list(training)
        training.commit({"out_of_bag": np.setdiff1d(corpus.train, drawn)})
    except Diverged as error:
        worker.run.commit(job.record(status="failed", reason=str(error)))
    except OutOfTime:
        pass


def train_rounds(worker: Worker, jobs: Sequence[Job], team: Team) -> None:
    """The whole team calls this. It trains each round together, and its first member stores it."""
    corpus = worker.corpus
    weights = np.full(corpus.train_count, 1 / corpus.train_count)
    for job in jobs:
        if team.any(time.time() > job.deadline):
            return
        training = None
        try:
            if not team.any(worker.run.has(job.model_id)):
                # Essential: a worker that gave up on the features would leave the others waiting.
                examples = worker.examples(corpus.train, weights)
                training = worker.start(replace(job, is_essential=True), examples, team)
                list(training)
                logits = training.logits(corpus.train)
            elif worker.run.record(job.model_id).status == "complete":
                logits = worker.stored_logits(job, corpus.train)
            else:
                return
        except Diverged as error:
            if team.rank == 0:
                worker.run.commit(job.record(status="failed", reason=str(error)))
            return
        wrong = logits.argmax(axis=1) != corpus.labels[corpus.train]
        vote, weights = samme_round(weights, wrong, corpus.class_count)
        if training and team.rank == 0:
            training.commit(vote=vote)
        if team.any(vote == 0):
            return

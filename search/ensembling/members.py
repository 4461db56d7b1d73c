"""The bagging members and boosting rounds of a sweep, and what each Train worker does of them."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...spaces.settings import Settings
from ...trainables.ensembles.bagging import bootstrap
from ...trainables.ensembles.boosting import samme_round
from ...trainables.fingerprints import fingerprint
from ...trainables.models.trunk import Trunk
from ...trainables.training.embedding import OutOfTime
from ...trainables.training.evaluation import Diverged
from ...trainables.training.loop import Examples
from ...trainables.training.team import SOLO, Team
from ..job import Job
from ..planning.plan import Plan
from ..runs.record import MEMBER, SINGLE, Record
from ..worker import Training, Worker

# A worker's share of a batch is worth the exchange of gradients only if it is this large.
LEAST_PHOTOS_EACH = 4


@dataclass(frozen=True)
class Members:
    settings: Settings
    train_count: int
    bag: list[Job]
    rounds: list[Job]

    def unfinished(self, find: Callable[[str], Record | None]) -> int:
        """How many are still to train. A failed or useless round is the last."""
        rounds = [find(job.model_id) for job in self.rounds]
        has_ended = any(each and (each.status == "failed" or not each.vote) for each in rounds)
        bag = [find(job.model_id) for job in self.bag]
        return bag.count(None) + (0 if has_ended else rounds.count(None))

    def round_team(self, workers: int) -> int:
        """How many workers train each boosting round together."""
        # A bootstrap sample of groups can be smaller than the training set.
        batch = min(self.settings.batch_size, self.train_count // 2)
        most = 2 if self.settings.depth == "head" else workers
        return max(1, min(workers, most, batch // LEAST_PHOTOS_EACH))

    def bag_team(self, workers: int) -> int:
        """One worker for a member, unless members are large and there are workers to spare."""
        spare = workers // max(1, len(self.bag))
        return 1 if self.settings.depth == "head" else self.round_team(max(1, spare))

    def useful_workers(self, workers: int) -> int:
        for_rounds = self.round_team(workers) if self.rounds else 0
        return max(1, min(workers, max(len(self.bag) * self.bag_team(workers), for_rounds)))

    def turns(self, workers: int) -> tuple[float, float]:
        """How long the bag and the rounds take, in fits of one member by one worker."""

        def pace(team: int) -> float:
            # A head's step is shorter than the exchange that follows it. Predicting is not shared.
            return 1 if team == 1 else 2.5 if self.settings.depth == "head" else 0.1 + 1.3 / team

        size = self.bag_team(workers)
        waves = math.ceil(len(self.bag) / (workers // size))
        return waves * pace(size), len(self.rounds) * pace(self.round_team(workers))


def plan_members(plan: Plan, records: Sequence[Record]) -> Members | None:
    """Take the settings of the best single model whose members fit in the time that is left.

    If none does, the quickest model's members get fewer epochs. None if not even one fits.
    Ensembles that an earlier attempt began come first.
    """
    seconds = plan.ensembles_deadline - time.time() - plan.train_start
    names = [entrant.name for entrant in plan.entrants]
    by_id = {record.model_id: record for record in records}
    begun = {(r.settings, r.trunk) for r in records if r.kind == MEMBER}
    for settings, trunk in begun:
        if settings and trunk and trunk.backbone in names:
            members = _members(plan, settings, trunk)
            if members.unfinished(by_id.get):
                return members
    singles = [
        (record, _members(plan, record.settings, record.trunk))
        for record in sorted(records, key=lambda record: (record.loss, record.model_id))
        if record.kind == SINGLE
        and record.is_contender
        and record.settings
        and record.trunk
        and record.trunk.backbone in names
    ]
    # A warm-started model's settings were chosen for a start that members do not get.
    singles = [each for each in singles if not each[0].parent] or singles
    quickest: tuple[float, Record] | None = None
    for record, members in singles:
        epoch = record.fit_seconds / record.epochs_trained
        if record.ran_out_of_time:
            epoch = max(epoch, plan.estimate(members.settings).epoch_seconds)
        epochs = seconds / (epoch * sum(members.turns(plan.slots.count)))
        if epochs >= (members.settings.epochs if record.ran_out_of_time else record.epochs_trained):
            return members
        if quickest is None or epochs > quickest[0]:
            quickest = epochs, record
    if quickest and quickest[0] >= 1 and (base := quickest[1]).settings and base.trunk:
        return _members(
            plan, base.settings.model_copy(update={"epochs": int(quickest[0])}), base.trunk
        )
    return None


def _members(plan: Plan, settings: Settings, trunk: Trunk) -> Members:
    first = Job(
        settings=settings,
        trunk=trunk.model_copy(update={"precision": plan.precision}),
        profile=plan.entrant(trunk.backbone).profile,
        seed=plan.seed,
        rows=plan.corpus.fingerprint,
        kind=MEMBER,
        deadline=plan.ensembles_deadline - 1,
    )

    def jobs(method: str) -> list[Job]:
        rows = f"{method} of {first.rows}"
        return [replace(first, seed=seed, rows=rows) for seed in _seeds(plan, method)]

    return Members(settings, plan.corpus.train_count, jobs("bagging"), jobs("boosting"))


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


def _trained(worker: Worker, job: Job, examples: Examples, team: Team) -> Training | None:
    """None if the member diverged, or if time left it less than half of its epochs."""
    if team.any(time.time() > job.deadline):
        return None
    try:
        # A worker that gave up on the features alone would leave its team waiting.
        training = worker.start(replace(job, is_essential=team.size > 1), examples, team)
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
    corpus = worker.corpus
    drawn = bootstrap(corpus.groups[corpus.train], job.seed)
    if (training := _trained(worker, job, worker.examples(drawn), team)) and team.rank == 0:
        training.commit({"out_of_bag": np.setdiff1d(corpus.train, drawn)})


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
        elif training := _trained(worker, job, worker.examples(corpus.train, weights), team):
            logits = training.logits(corpus.train)
        else:
            return
        wrong = logits.argmax(axis=1) != corpus.labels[corpus.train]
        vote, weights = samme_round(weights, wrong, corpus.class_count)
        if training and team.rank == 0:
            training.commit(vote=vote)
        if team.any(vote == 0):
            return

"""Trained ensembles, on real training in this process."""

import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load

from podium.search.ensembling.assembly import Assembler
from podium.search.ensembling.lineups import next_members, plan_members
from podium.search.ensembling.members import Members, train_bag_member, train_rounds
from podium.search.runs.choice import Limits
from podium.search.runs.ledger import Ledger
from podium.search.worker import Worker
from podium.spaces.settings import Settings
from podium.trainables.training.team import SOLO
from tests.commands import NO_MEMBERS
from tests.search.test_strategy import search


def with_seconds(plan, seconds):
    return replace(
        plan, slots=replace(plan.slots, count=1), ensembles_deadline=time.time() + seconds
    )


def test_a_bagging_member_is_unchanged_by_the_labels_of_its_out_of_bag_rows(prepare):
    prepared = prepare("depth=head", "class_balance=weights")
    job = plan_members(prepared.plan, search(prepared, 1)[1]).bag[0]
    corpus = prepared.plan.corpus
    drawn = job.samples(corpus)
    out_of_bag = np.setdiff1d(corpus.train, drawn)

    def weights_with_other_labels_for(rows):
        labels = corpus.labels.copy()
        labels[rows] = (labels[rows] + 1) % 3
        train_bag_member(
            Worker(replace(prepared.assignment, corpus=replace(corpus, labels=labels))), job
        )
        prepared.run.forget(job.model_id)
        return prepared.run.weights(job.model_id)

    original = weights_with_other_labels_for([])
    assert weights_with_other_labels_for(out_of_bag) == original
    assert weights_with_other_labels_for(drawn[:1]) != original
    stored = prepared.run.predictions(job.model_id, "out_of_bag")
    assert list(stored.sample_ids) == list(corpus.sample_ids[out_of_bag])


def test_resumed_boosting_equals_uninterrupted_boosting(prepare):
    prepared = prepare("depth=head", "dense_width=0", "epochs=2")
    rounds = plan_members(prepared.plan, search(prepared, 1)[1]).chains[0]
    run, last = prepared.run, rounds[-1].model_id
    train_rounds(prepared.worker(), rounds, SOLO)
    first, expected, vote = (
        run.record(rounds[0].model_id),
        load(run.weights(last)),
        run.record(last).vote,
    )
    assert len({run.record(job.model_id).vote for job in rounds}) == len(rounds)
    run.forget(last)
    train_rounds(prepared.worker(), rounds, SOLO)
    assert run.record(first.model_id) == first and run.record(last).vote == pytest.approx(vote)
    np.testing.assert_equal(load(run.weights(last)), expected)


@pytest.mark.parametrize(
    ("depth", "bag", "gpus", "expected"),
    [
        ("head", 6, 64, (6, 1, 2)),
        ("full", 6, 4, (4, 1, 4)),
        ("full", 4, 8, (8, 2, 6)),
        ("full", 2, 64, (12, 6, 6)),
    ],
)
def test_workers_per_member_and_per_round(depth, bag, gpus, expected):
    settings = Settings(backbone="x", depth=depth, batch_size=24)
    jobs = [SimpleNamespace(settings=settings, draw=index) for index in range(bag)]
    members = Members(((settings,),), 1000, [("bagging", jobs), ("boosting", jobs[:1])])
    workers = members.useful_workers(gpus)
    assert (workers, members.bag_team(workers), members.round_team(workers)) == expected


def test_members_get_fewer_epochs_or_none_when_time_is_short(prepare):
    prepared = prepare("depth=head", "epochs=20", "patience=20")
    slow = [record.model_copy(update={"fit_seconds": 2000}) for record in search(prepared, 1)[1]]

    def members(seconds):
        return plan_members(with_seconds(prepared.plan, seconds), slow)

    # An epoch of all nine members takes 900 s.
    assert [members(seconds).lineups[0][0].epochs for seconds in (20_000, 5000)] == [20, 5]
    assert members(800) is None


def test_a_resumed_sweep_finishes_the_ensembles_that_it_began(prepare):
    prepared = prepare("depth=head", "epochs=2")
    search(prepared, 1)
    begun = next_members(prepared.plan, Ledger(prepared.run))
    train_bag_member(prepared.worker(), begun.bag[0])
    search(prepared, 5)
    ledger = Ledger(prepared.run)
    assert plan_members(prepared.plan, ledger.records).lineups != begun.lineups
    resumed = next_members(prepared.plan, ledger)
    assert resumed.lineups == begun.lineups and resumed.unfinished(ledger.find) == 8


def test_the_space_sets_the_members_backbones_and_settings(prepare):
    prepared = prepare(
        *("backbone=[test_resnet, test_vit]", "ensembles.members=[each, mixed]"),
        *("ensembles.settings.depth=[head, full]", "ensembles.bagging=4", "ensembles.boosting=0"),
    )
    members = plan_members(prepared.plan, search(prepared, 2)[1])
    casts = {
        (jobs[0].settings.depth, *sorted(job.settings.backbone[5] for job in jobs))
        for _, jobs in members.ensembles
    }
    assert casts == {(d, *cast) for d in ("head", "full") for cast in ("rrrr", "vvvv", "rrvv")}
    # A mixed bag costs nothing more, and a deeper member gets the space's rate for its depth.
    assert len(members.bag) == 16
    assert max(job.settings.lr for job in members.bag if job.settings.depth == "full") == 3e-4


def test_the_k_fold_stack_is_fitted_without_the_validation_labels(prepare):
    prepared = prepare(
        *("backbone=[test_resnet, test_vit]", "ensembles.members=mixed", "epochs=3", *NO_MEMBERS),
        *("ensembles.kfold=3", "ensembles.kfold-stacking=2"),
    )
    plan, run, worker = prepared.plan, prepared.run, prepared.worker()
    members = plan_members(plan, search(prepared, 2)[1])
    for job in members.bag:
        train_bag_member(worker, job)

    def stack(changed):
        labels, ledger = plan.corpus.labels.copy(), Ledger(run)
        labels[changed] = (labels[changed] + 1) % 3
        corpus, asked = replace(plan.corpus, labels=labels), plan.space.options.ensembles
        ids = [(kind, [job.model_id for job in jobs]) for kind, jobs in members.ensembles]
        Assembler(ledger, corpus, asked, Limits(), 0).of_members(ids)
        record = next(record for record in ledger.records if record.kind == "kfold-stacking")
        assert (len(record.members), record.networks) == (2, 6)
        run.forget(record.model_id)
        return run.weights(record.model_id)

    assert stack([]) == stack(plan.corpus.val) != stack([0])

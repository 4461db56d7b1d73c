"""The search's decisions, on real training in this process."""

import time
from dataclasses import replace

import numpy as np
import pytest
from optuna.trial import TrialState
from safetensors.numpy import load

from podium.search.ensembling.members import Members, plan_members, train_bag_member, train_rounds
from podium.search.runs.ledger import Ledger
from podium.search.tuning.in_process import search_in_process
from podium.search.tuning.strategy import HOPELESS, Strategy
from podium.search.worker import Worker
from podium.spaces.settings import Settings
from podium.trainables.ensembles.bagging import bootstrap
from podium.trainables.training.team import SOLO


def search(prepared, trials):
    ledger = Ledger(prepared.run)
    strategy = Strategy(prepared.plan, trials, ledger)
    search_in_process(strategy, prepared.assignment)
    return strategy, sorted(ledger.records, key=lambda record: record.finished_at)


def test_it_races_then_searches_heads_then_goes_deeper_from_the_best_head(prepare):
    backbones = ["test_resnet", "test_vit", "test_convnext", "test_efficientnet"]
    prepared = prepare(f"backbone=[{', '.join(backbones)}]", "epochs=4")
    _, records = search(prepared, 24)
    race, rest = records[:4], records[4:]
    assert [record.settings.backbone for record in race] == backbones
    assert [record.settings.depth for record in records] == ["head"] * 21 + ["tail"] * 2 + ["head"]
    assert max(race, key=lambda r: r.loss).trunk.backbone not in {r.trunk.backbone for r in rest}

    tail = records[21]
    heads = [r for r in records[:21] if r.is_contender and r.trunk == tail.trunk]
    parent = min(heads, key=lambda record: record.loss)
    assert tail.parent == parent.model_id
    first_epoch = prepared.run.read_table(f"history/{tail.model_id}").iloc[0]
    assert (
        first_epoch["train_loss"]
        < prepared.run.read_table(f"history/{parent.model_id}").iloc[0]["train_loss"]
    )


def test_optuna_knows_which_trials_were_pruned_live_and_after_a_resume(prepare):
    prepared = prepare("depth=head")
    live, records = search(prepared, 15)
    statuses = [record.status.upper() for record in records]
    assert {"PRUNED", "COMPLETE"} == set(statuses)
    for strategy in (live, Strategy(prepared.plan, 15, Ledger(prepared.run))):
        trials = strategy.tallies["test_resnet", "head"].lane.study.trials
        assert [trial.state.name for trial in trials] == statuses
        finals = [trial.value for trial in trials if trial.state == TrialState.COMPLETE]
        assert finals == [record.loss for record in records if record.is_contender]


def test_a_finite_space_is_searched_once_through(prepare, tmp_path):
    (tmp_path / "s.yaml").write_text("pooling: [avg, max]\nbatch_norm: [true, false]\nepochs: 2")
    _, records = search(prepare(space=tmp_path / "s.yaml"), 50)
    assert len({(r.settings.pooling, r.settings.batch_norm) for r in records}) == len(records) == 4


def test_a_diverged_trial_is_recorded_and_the_search_goes_on(prepare):
    _, records = search(prepare("depth=head", "optimizer=sgd", "lr=[1e12, 0.01]"), 8)
    assert records[0].status == "failed" and records[0].reason.startswith("diverged")
    assert len(records) == 8 and any(record.is_contender for record in records)


def test_a_search_that_only_fails_gives_up(prepare):
    _, records = search(prepare("depth=head", "optimizer=sgd", "lr=1e12"), 100)
    assert [record.status for record in records] == ["failed"] * HOPELESS


def test_a_bagging_member_is_unchanged_by_the_labels_of_its_out_of_bag_rows(prepare):
    prepared = prepare("depth=head", "class_balance=weights")
    job = plan_members(prepared.plan, search(prepared, 1)[1]).bag[0]
    corpus = prepared.plan.corpus
    drawn = bootstrap(corpus.groups[corpus.train], job.seed)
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
    rounds = plan_members(prepared.plan, search(prepared, 1)[1]).rounds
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
    members = Members(
        Settings(backbone="x", depth=depth, batch_size=24), 1000, [None] * bag, [None]
    )
    workers = members.useful_workers(gpus)
    assert (workers, members.bag_team(workers), members.round_team(workers)) == expected


def test_members_get_fewer_epochs_or_none_when_time_is_short(prepare):
    prepared = prepare("depth=head", "epochs=20", "patience=20")
    slow = [record.model_copy(update={"fit_seconds": 2000}) for record in search(prepared, 1)[1]]

    def members(seconds):
        one_worker = replace(prepared.plan.slots, count=1)
        plan = replace(prepared.plan, slots=one_worker, ensembles_deadline=time.time() + seconds)
        return plan_members(plan, slow)

    # An epoch of all nine members takes 900 s.
    assert [members(seconds).settings.epochs for seconds in (20_000, 5000)] == [20, 5]
    assert members(800) is None

    begun = members(5000)
    train_bag_member(prepared.worker(), begun.bag[0])
    slow.append(prepared.run.record(begun.bag[0].model_id))
    assert members(20_000).settings == begun.settings

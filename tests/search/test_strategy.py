"""The search's decisions, on real training in this process."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from optuna.trial import TrialState
from sklearn.metrics import log_loss

from podium.search import sweep
from podium.search.ensembling.assembly import Assembler
from podium.search.runs.choice import Limits
from podium.search.runs.ledger import Ledger
from podium.search.tuning.dispatch import HOPELESS
from podium.search.tuning.in_process import search_in_process
from podium.search.tuning.strategy import Strategy
from podium.search.tuning.trial import run_trial
from podium.search.worker import Worker
from podium.spaces.options import EnsembleOptions
from tests.commands import TINY
from tests.photos import photo, write_photos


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


def test_small_data_is_ranked_by_cross_validation(prepare):
    prepared = prepare("search.cross_validation=auto", "epochs=3")
    corpus, (_, records) = prepared.plan.corpus, search(prepared, 3)
    assert {record.settings.depth for record in records} == {"head"}
    for record in records:
        fair = prepared.run.predictions(record.model_id, "cross_fitted")
        expected = log_loss(corpus.labels, fair.of(corpus.sample_ids[corpus.labelled]))
        assert record.loss == pytest.approx(expected, abs=1e-5) != record.val["log_loss"]
    ledger = Ledger(prepared.run)
    assembler = Assembler(ledger, corpus, EnsembleOptions(), Limits(), 0)
    assert assembler.of_singles("greedy", assembler.candidates())[0].cv


def test_a_cross_validated_prediction_never_saw_its_own_label(prepare):
    prepared = prepare("search.cross_validation=always", "epochs=3")
    corpus, job = prepared.plan.corpus, Strategy(prepared.plan, 1, Ledger(prepared.run)).next_job()

    def calls(changed):
        labels = corpus.labels.copy()
        labels[changed] = (labels[changed] + 1) % 3
        worker = Worker(replace(prepared.assignment, corpus=replace(corpus, labels=labels)))
        list(run_trial(worker, job))
        logs = np.log(prepared.run.predictions(job.model_id, "cross_fitted").probabilities)
        logs = (logs - logs[:, :1]) * prepared.run.record(job.model_id).temperature
        prepared.run.forget(job.model_id)
        return logs

    same = np.isclose(calls([]), calls([0, *corpus.val]), atol=1e-4).all(axis=1)
    assert same[0] and not same[corpus.train].all()


def test_the_chosen_metric_picks_the_epoch_and_the_model(prepare):
    prepared = prepare("depth=head", "search.pruning=false", metric="calibration_error")
    _, records = search(prepared, 6)
    for record in records:
        history = prepared.run.read_table(f"history/{record.model_id}")
        assert record.best_epoch == history["val_objective"].argmin() + 1
        assert record.loss == pytest.approx(record.val["calibration_error"], abs=2e-3)
    errors = Ledger(prepared.run).table()["val_calibration_error"].to_numpy()
    assert errors[0] == pytest.approx(errors.min(), abs=3e-3)


def test_a_new_sweep_keeps_an_old_ones_split_and_tries_its_best_first(tmp_path):
    write_photos(tmp_path / "photos", per_class=20)
    quick = {"time": 44, "set": [*TINY, "depth=head"], "quiet": True}
    old = sweep(tmp_path / "photos", trials=6, out=tmp_path / "old", **quick).leaderboard
    for number in range(20, 30):
        photo(1, number).save(tmp_path / f"photos/healthy/{number}.png")
    new = sweep(
        tmp_path / "photos",
        trials=1,
        seed=1,
        from_run=tmp_path / "old",
        out=tmp_path / "new",
        **quick,
    )
    singles, keys = old[old["kind"] == "single"], ["lr", "dropout", "weight_decay", "dense_width"]
    best = singles[singles["status"] == "complete"].sort_values("objective").iloc[0]
    assert new.recommended[keys].tolist() == best[keys].tolist() and best["lr"] != 1.5e-3
    before, after = (pd.read_parquet(tmp_path / run / "samples.parquet") for run in ("old", "new"))
    assert len(after) == 70 and len(before.merge(after, on=["sample_id", "split"])) == 60

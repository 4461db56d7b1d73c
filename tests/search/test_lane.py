import math

import numpy as np
from optuna.trial import TrialState

from podium.search.runs.record import Record
from podium.search.tuning.lane import Lane
from podium.spaces.loader import load_space

PLANNED = {"backbone": "resnet18", "depth": "head", "image_size": 224, "views": 4}


def record(loss, status="complete", rungs=()):
    return Record(
        model_id="m", kind="single", status=status, seed=0, val={"log_loss": loss}, rungs=rungs
    )


def test_the_first_proposal_is_the_start_and_pins_hold_where_allowed():
    space = load_space("auto")
    lane = Lane(space, 0)
    assert lane.ask(PLANNED)[1] == space.first(PLANNED)
    _, settings = lane.ask(PLANNED, {"dropout": 0.123, "dense_width": 77})
    assert settings.dropout == 0.123 and settings.dense_width != 77


def test_asha_stops_the_worse_half_and_remembers_an_earlier_attempt():
    space = load_space("auto")
    lane = Lane(space, 0)
    for loss in (0.1, 0.2, 0.3, 0.4, 0.5):
        lane.replay(record(loss, rungs=(loss,)), space.first(PLANNED))
    assert lane.should_prune(lane.ask(PLANNED)[0], [0.35])
    assert not lane.should_prune(lane.ask(PLANNED)[0], [0.15])
    assert lane.study.best_params["dropout"] == space.first(PLANNED).dropout


def test_optuna_is_told_each_trials_true_state():
    lane = Lane(load_space("auto"), 0)
    for outcome in (record(0.5), record(0.9, "pruned", (0.9,)), record(1, "failed"), None):
        lane.tell(lane.ask(PLANNED)[0], outcome)
    states = [TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL, TrialState.FAIL]
    assert [trial.state for trial in lane.study.trials] == states


def trials_to_planted_optimum(sampler, seed, most=150):
    lane = Lane(load_space("auto", [f"search.sampler={sampler}"]), seed)
    for count in range(1, most):
        trial, settings = lane.ask(PLANNED)
        distance = (
            abs(math.log10(settings.lr / 6e-3))
            + abs(settings.dropout - 0.15)
            + 0.5 * (settings.dense_width != 512)
            + 0.5 * (settings.pooling != "native")
        )
        if distance < 0.1:
            return count
        lane.tell(trial, record(distance))
    return most


def test_the_search_finds_a_planted_optimum_sooner_than_random_search():
    tpe, random = (
        [trials_to_planted_optimum(sampler, seed) for seed in range(12)]
        for sampler in ("tpe", "random")
    )
    print(f"median trials: tpe {np.median(tpe)}, random {np.median(random)}")
    assert np.median(tpe) < 0.6 * np.median(random)

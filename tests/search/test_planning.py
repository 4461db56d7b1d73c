import math
from dataclasses import replace
from functools import partial

import pytest

from podium.cluster.resources import Slots
from podium.search.planning import entrants
from podium.search.planning.budget import Budget, parse_duration
from podium.search.planning.entrants import Scout
from podium.search.planning.finding import WeightsFinder
from podium.search.planning.wishes import Wishes
from podium.search.runs.choice import Limits
from podium.search.runs.folder import RunFolder
from podium.spaces.errors import InputError
from podium.spaces.loader import load_space
from podium.spaces.settings import Settings
from podium.trainables.models.profiling import load_and_profile
from tests.commands import podium


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("5m", 300), ("1h30m", 5400), (" 1.5 Hours", 5400), ("2 min", 120), (7, 7)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["5", "m", "-5m", "0s", "5ms", "five minutes", math.nan])
def test_unclear_durations(text):
    with pytest.raises(InputError, match="--time"):
        parse_duration(text)


def test_only_a_larger_budget_extends():
    five = Budget.of("5m", None)
    assert Budget.of("6m", None).exceeds(five) and Budget.of(None, 10).exceeds(five)
    assert not five.exceeds(five) and not Budget.of("4m", 10).exceeds(five)


@pytest.fixture
def scout(prepare, tmp_path, monkeypatch):
    """Scouts a ladder of tiny backbones, of which the second has no weights on the hub."""
    ladder = (("test_resnet", 64), ("test_resnet", 224), ("test_vit4", 224), ("test_vit", 224))
    monkeypatch.setattr(entrants, "LADDER", ladder)
    monkeypatch.setattr(entrants, "RELATIVE_COST", {name: 1 for name, _ in ladder})
    corpus = prepare().plan.corpus

    def scout(weights="random", note=print, **wishes):
        space = load_space("auto", [f"weights={weights}"])
        finder = WeightsFinder(space, RunFolder(tmp_path / "new"), None, 0, tmp_path)
        measure = partial(load_and_profile, threads=1, on_gpu=False)
        return Scout(space, corpus, [], finder, measure, False, "fp32", note, Wishes(**wishes))

    return scout


def sizes(chosen):
    return {entrant.name: entrant.image_size for entrant in chosen}


def test_the_ladder_is_climbed_as_far_as_time_allows(scout):
    assert sizes(scout().choose(0, 1, 5)) == {"test_resnet": 64}
    assert sizes(scout().choose(math.inf, 1, 2)) == {"test_resnet": 224, "test_vit4": 224}
    everything = scout().choose(math.inf, 1, 5)
    assert [entrant.profile.image_size for entrant in everything] == [224] * 3


@pytest.mark.parametrize(
    ("capacity", "chosen"),
    [(4, "resnet"), (6, "vit4"), (8, "resnet vit4"), (53, "resnet vit"), (57, "resnet vit4 vit")],
)
def test_a_step_displaces_a_weaker_one_if_both_do_not_fit(scout, monkeypatch, capacity, chosen):
    weaker = {("test_vit4", 224): "test_resnet", ("test_vit", 224): "test_vit4"}
    monkeypatch.setattr(entrants, "DISPLACES", weaker)
    seconds = {"test_resnet": 2, "test_vit4": 5, "test_vit": 50}
    monkeypatch.setattr(Scout, "race_seconds", lambda _, entrant: seconds[entrant.name])
    assert list(sizes(scout().choose(capacity, 1, 5))) == [f"test_{n}" for n in chosen.split()]


def test_limits_and_an_earlier_run_steer_the_ladder(scout):
    small = scout(limits=Limits(max_size_mb=2.2)).choose(math.inf, 1, 5)
    assert list(sizes(small)) == ["test_resnet", "test_vit"]
    lead = Settings(backbone="test_convnext", image_size=96)
    assert next(iter(sizes(scout(leads=(lead,)).choose(math.inf, 1, 5)).items())) == (
        lead.backbone,
        96,
    )
    assert sizes(scout(leads=(lead,)).choose(0, 1, 5)) == {"test_resnet": 64}


def test_a_default_without_weights_is_skipped_with_a_line(scout, monkeypatch):
    unpublished = "resnet200"
    monkeypatch.setattr(entrants, "LADDER", ((unpublished, 224), ("test_vit", 224)))
    notes = []
    chosen = scout("{when: backbone, cases: {test_vit: random}}", notes.append).choose(
        math.inf, 1, 5
    )
    assert sizes(chosen) == {"test_vit": 224}
    assert len(notes) == 1 and f"Skipping a default backbone: {unpublished}" in notes[0]


@pytest.mark.parametrize(("named", "status"), [([], 1), (["--set", "backbone=resnet18"], 2)])
def test_random_weights_are_never_a_fallback(table, tmp_path, named, status):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    done = podium("sweep", table, "--out", tmp_path / "run", *named, env=offline, expect=status)
    assert "could not be downloaded" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_named_backbone_shrinks_only_when_time_is_short(prepare):
    assert prepare("image_size=auto", time="1h").plan.entrants[0].image_size == 224
    assert prepare("image_size=auto", time="1s").plan.entrants[0].image_size == 64
    assert (
        prepare("image_size=96", time="1s").plan.resolved()["backbones"]["test_resnet"][
            "image_size"
        ]
        == 96
    )


def test_a_slow_start_of_ray_leaves_more_time_for_train(prepare):
    plan = prepare(time="5m").plan
    assert plan.after_ray_start(1) == plan
    assert plan.after_ray_start(9).search_deadline < plan.search_deadline - 10
    without = replace(plan, trains_ensembles=False)
    assert without.after_ray_start(9) == without


def test_trials_share_a_gpu_as_far_as_measured_memory_allows(prepare):
    plan = prepare("backbone=resnet18", "image_size=224").plan
    entrant = plan.entrants[0]
    trunk = entrants.trunk_of(entrant.probe(plan.space), entrant.weights, plan.space, "fp32")
    measured = load_and_profile(trunk, entrant.weights_file, 1, on_gpu=True)
    # ResNet-18 keeps about 22 MB of activations per photo, nearly all in its lower half.
    assert 15e6 < measured.lower_kept_bytes < 30e6 and measured.upper_kept_bytes < 2e6

    def share(depth, batch_size=32, gpu=16e9, host=64e9, cpus=4):
        on_gpu = replace(
            plan, slots=Slots(2, cpus, 1, host, gpu), entrants=[replace(entrant, profile=measured)]
        )
        return on_gpu.share(
            plan.first(entrant, depth).settings.model_copy(update={"batch_size": batch_size})
        )

    assert [share("head"), share("tail"), share("full"), share("full", 256)] == [0.25, 0.5, 0.5, 1]
    assert share("head", gpu=8e9) == share("head", host=4 * measured.host_bytes) == 0.5
    assert share("head", cpus=1) == 1

import pytest

from podium.search.runs.ledger import Ledger
from podium.search.tuning.strategy import Strategy
from podium.search.tuning.trial import run_trial
from podium.spaces import choices
from podium.spaces.errors import InputError
from podium.spaces.loader import load_space

PLUGIN = """
import torch
from podium.spaces.choices import AUGMENTATIONS, BACKBONES, OPTIMIZERS
from podium.trainables.training.augmentation import Augmentation

def dim(images, random):
    return images * (0.9 + 0.1 * random[:, 0, None, None, None])

AUGMENTATIONS.add("dim", Augmentation(extra=dim))
OPTIMIZERS.add("adamax", torch.optim.Adamax)
BACKBONES.add("patches", lambda: torch.nn.Conv2d(3, 8, 4, stride=4))
"""
USES = ["augmentation=dim", "optimizer=adamax", "views=2", "epochs=2", "pooling=avg"]


@pytest.fixture(autouse=True)
def plugin(tmp_path, monkeypatch):
    for table in choices.PLUGGABLE.values():
        monkeypatch.setattr(table, "_added", {})
    monkeypatch.setattr("podium.spaces.plugins.LOADED", loaded := {})
    monkeypatch.setattr(choices, "LOADED", loaded)
    (tmp_path / "mine.py").write_text(PLUGIN)
    return tmp_path / "mine.py"


@pytest.mark.parametrize(("backbone", "new_tables"), [("test_resnet", 1), ("patches", 2)])
def test_changed_code_changes_the_ids_and_only_its_own_cache_keys(
    prepare, plugin, backbone, new_tables
):
    def train():
        prepared = prepare(f"plugins={plugin}", f"backbone={backbone}", "depth=head", *USES)
        job = Strategy(prepared.plan, 1, Ledger(prepared.run)).next_job()
        list(run_trial(prepared.worker(), job))
        record = prepared.run.record(job.model_id)
        assert record.status == "complete" and list(record.plugins) == ["mine"]
        return job.model_id, len(list(prepared.assignment.cache.root.glob("*/pooled-*")))

    first, same = train(), train()
    plugin.write_text(PLUGIN.replace("0.9", "0.5"))
    changed = train()
    assert first == same and changed[0] != first[0] and changed[1] == first[1] + new_tables


def test_refusals(plugin, prepare):
    with pytest.raises(InputError, match="leaves patches random"):
        prepare(f"plugins={plugin}", "backbone=patches", "weights=hub")
    with pytest.raises(InputError, match='name the file that adds "adamax"'):
        load_space("auto", ["optimizer=adamax"])
    plugin.write_text(PLUGIN.replace("adamax", "adam"))
    with pytest.raises(InputError, match=r'plug-in mine\.py: ValueError: "adam" is built in'):
        load_space("auto", [f"plugins={plugin}"])
    with pytest.raises(InputError, match="no plug-in file"):
        load_space("auto", ["plugins=absent.py"])

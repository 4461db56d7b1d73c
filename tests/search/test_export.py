import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from markdown_it import MarkdownIt

from podium import search
from podium.search.runs.record import Record
from podium.search.shipping.bundle import FORMAT_VERSION, Contents, find
from podium.search.shipping.card import licences
from podium.search.shipping.loading import build
from podium.spaces import plugins
from podium.spaces.choices import ENSEMBLES
from podium.spaces.settings import Settings
from podium.trainables.inference import graph
from podium.trainables.inference.streaming import decode_squares, stacked
from podium.trainables.metrics import log_of
from tests.commands import NO_MEMBERS, NO_NETWORK, TINY, can_trace, podium
from tests.search.invoking import invoke
from tests.search.shipped import ODD_NAMES, renamed, stored

FIXTURES = Path(__file__).parents[1] / "fixtures"
KINDS = list(ENSEMBLES)
PLUGIN = """
from torch import nn
from podium.spaces.choices import ATTENTIONS

class Halve(nn.Module):
    def __init__(self, *arguments):
        super().__init__()

    def forward(self, x):
        return x / 2

ATTENTIONS.add("halve", Halve)
"""


def one_of_each(swept):
    """The model of each kind, with each of its options, that has the most members."""
    rows = swept.board.query("exportable and kind != 'member'").sort_values("model_id")
    rows = rows.sort_values("members", key=lambda members: -members.map(len), kind="stable")
    rows = rows.drop_duplicates(["kind", "voting", "meta_model"])
    assert set(rows["kind"]) >= {"single", *KINDS}
    return rows["model_id"].tolist()


def probabilities(source, paths, **options):
    return search.predict(source, paths, **options).filter(regex="^p_").to_numpy()


def feeding_code(bundle, monkeypatch):
    """The model card's own function, from paths to labels and probabilities."""
    tokens = MarkdownIt().parse((bundle / "README.md").read_text())
    (code,) = (token.content for token in tokens if token.info == "python")
    monkeypatch.chdir(bundle)
    exec(code, names := {})
    return names["predict"]


def test_every_kind_and_option_ships_what_was_ranked(swept, tmp_path, monkeypatch):
    run = shutil.copytree(swept.run, tmp_path / "run")
    for model_id in one_of_each(swept):
        search.export(run, tmp_path / model_id, model=model_id)
    shutil.rmtree(run)
    monkeypatch.setenv("PODIUM_CACHE_DIR", str(tmp_path / "empty"))
    for model_id in one_of_each(swept):
        paths, expected = stored(swept.run, model_id)
        np.testing.assert_allclose(probabilities(tmp_path / model_id, paths), expected, atol=1e-4)


class SideBySide:
    """Keeps each member's probabilities, divided by the number of members."""

    def combine(self, parameters, probabilities_mnk):
        return log_of(probabilities_mnk.swapaxes(0, 1).reshape(probabilities_mnk.shape[1], -1))


def test_the_graph_of_every_kind_and_option_gives_what_was_ranked(swept, tmp_path):
    """All in one graph, since tracing a trunk again for each would take a minute."""
    ids = one_of_each(swept)
    parts = [find(swept.run, model_id, ()) for model_id in ids]
    records = {key: record for part in parts for key, record in part.contents.records.items()}
    soft = next(key for key in ids if records[key].options == {"voting": "soft"})
    records["all"] = records[soft].model_copy(update={"members": ids})
    contents = parts[0].contents.model_copy(update={"model_id": "all", "records": records})
    together = SimpleNamespace(
        folder=parts[0].folder,
        contents=contents,
        weights=lambda key: parts[0].weights(soft if key == "all" else key),
    )
    predictor = build(together, torch.device("cpu"))
    predictor.rule = replace(predictor.rule, method=SideBySide(), temperature=1)
    graph.write_graph(predictor, tmp_path / "all.onnx", [])

    paths = stored(swept.run, soft)[0]
    pixels = stacked([decode_squares(Path(path).read_bytes(), predictor.squares) for path in paths])
    (found,) = graph.run_graph(tmp_path / "all.onnx", [pixels])
    for model_id, own in zip(ids, np.hsplit(found * len(ids), len(ids)), strict=True):
        np.testing.assert_allclose(own, stored(swept.run, model_id)[1], atol=1e-4)


def test_the_cards_own_code_feeds_the_exported_graph(swept, tmp_path, monkeypatch):
    model_id = swept.board.query("exportable and backbone == 'test_resnet'")["model_id"].iloc[0]
    done = search.export(swept.run, tmp_path / "bundle", model=model_id, onnx=True)
    assert done.onnx_difference <= 1e-4
    paths, expected = stored(swept.run, model_id)
    labels, found = feeding_code(tmp_path / "bundle", monkeypatch)(paths)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert labels == search.predict(done, paths)["label"].tolist()


def test_a_half_precision_model_with_a_plugin_ships(table, tmp_path, monkeypatch):
    (tmp_path / "halving.py").write_text(PLUGIN)
    settings = [*TINY, *NO_MEMBERS, "search.precision=bf16", "depth=head", "attention=halve"]
    settings.append(f"plugins=[{tmp_path / 'halving.py'}]")
    run = search.sweep(table, out=tmp_path / "run", time=44, trials=1, set=settings)
    bundle = Path(search.export(run, tmp_path / "bundle"))
    paths, expected = stored(run.run, run.recommended["model_id"])
    same = search.load(bundle, precision="bf16").predict(paths).filter(regex="^p_")
    np.testing.assert_allclose(same, expected, atol=1e-4)
    single = search.load(bundle, precision="fp32").predict(paths).filter(regex="^p_").to_numpy()
    assert (single != expected).any()
    assert (single.argmax(axis=1) == expected.argmax(axis=1)).mean() >= 0.99

    monkeypatch.delitem(plugins.LOADED, "halving")
    with pytest.raises(search.InputError, match=r"halving\.py.*--plugin"):
        search.predict(bundle, paths)
    assert "halving" not in plugins.LOADED
    assert len(search.predict(bundle, paths[:2], plugins=bundle / "plugins/halving.py")) == 2


def test_a_bundle_needs_no_network_and_names_no_photo(swept, table, tmp_path):
    assert "Exported" in invoke("export", swept.run, "--to", tmp_path / "a/bundle").stdout
    for file in (tmp_path / "a").rglob("*.*"):
        assert file.suffix in (".json", ".md", ".parquet", ".safetensors")
        assert str(table.parent).encode() not in file.read_bytes()
    assert list(pd.read_parquet(tmp_path / "a/bundle/seen.parquet")) == ["sample_id"]
    empty = {name: str(tmp_path / "empty") for name in ("HOME", "HF_HOME", "PODIUM_CACHE_DIR")}
    prefix = NO_NETWORK if can_trace() else []
    done = podium("predict", tmp_path / "a/bundle", table, prefix=prefix, env=empty)
    assert len(done.stdout.splitlines()) == 91


def test_export_replaces_nothing_and_leaves_nothing_half_done(swept, tmp_path, monkeypatch):
    (tmp_path / "mine.txt").write_text("mine")
    for taken in (tmp_path, tmp_path / "mine.txt"):
        assert "name a new one" in invoke("export", swept.run, "--to", taken, expect=2).stderr

    def full_disk(predictor, file, classes):
        file.write_text("half")
        raise OSError("no space left")

    monkeypatch.setattr(graph, "write_graph", full_disk)
    (tmp_path / "empty").mkdir()
    for name in ("new", "empty"):
        invoke("export", swept.run, "--to", tmp_path / name, "--onnx", expect=1)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["empty", "mine.txt"]

    monkeypatch.setitem(sys.modules, "onnxscript", None)
    refused = invoke("export", swept.run, "--to", tmp_path / "new", "--onnx", expect=2)
    assert "podium[onnx]" in refused.stderr
    monkeypatch.chdir(tmp_path / "empty")
    search.export(swept.run, ".")
    assert search.load(".").record.model_id == swept.board["model_id"][0]


def test_the_card_has_the_scores_and_keeps_names_as_text(swept, tmp_path):
    run = renamed(swept.run, tmp_path / "run", leaky=True)
    assert "Leaky" in invoke("export", run, "--to", tmp_path / "bundle").stdout
    card = (tmp_path / "bundle/README.md").read_text()
    cells = [t.children for t in MarkdownIt().enable("table").parse(card) if t.type == "inline"]
    texts = [parts[0].content for parts in cells if [part.type for part in parts] == ["text"]]
    assert set(ODD_NAMES) < set(texts) and "Scores (leaky)" in texts
    assert texts[texts.index("accuracy") + 2] == f"{swept.board['test_accuracy'][0]:.3f}"


def test_licences_follow_from_where_the_weights_came():
    sources = {"resnet18.a1_in1k": "hub", "convnextv2_tiny": "hub", "vgg11": "./own.pt"}
    records = {
        f"{number:016}": Record(
            model_id="",
            kind="single",
            status="complete",
            seed=0,
            settings=Settings(backbone=name, weights=weights),
        )
        for number, (name, weights) in enumerate(sources.items())
    }
    contents = Contents(model_id="0" * 16, classes=[], leaky=False, plugins={}, records=records)
    apache, limited, own = licences(contents).values()
    assert (apache, limited) == ("apache-2.0", "cc-by-nc-4.0 (non-commercial)")
    assert own.startswith("unknown")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def kept(request, tmp_path):
    """A bundle that an earlier release wrote. These fixtures are never made again."""
    shutil.unpack_archive(FIXTURES / f"bundle-format-{request.param}.zip", tmp_path)
    return tmp_path


def test_a_kept_bundle_predicts_what_it_did(kept):
    expected = pd.read_csv(kept / "expected.csv")
    found = probabilities(kept / "bundle", kept / "expected.csv")
    np.testing.assert_allclose(found, expected.filter(regex="^p_"), atol=1e-3)
    scored = search.evaluate(kept / "bundle", kept / "expected.csv")
    assert len(scored.predictions) == (expected["split"] == "test").sum() < len(expected)


def test_a_damaged_or_newer_bundle_is_refused_by_name(kept):
    bundle = kept / "bundle"
    whole = json.loads((bundle / "bundle.json").read_text())
    with pytest.raises(search.InputError, match=f"holds only {whole['model_id']}"):
        search.load(bundle, model="xyz")
    file = next((bundle / "backbones").iterdir())
    for spoil in (lambda: file.write_bytes(file.read_bytes()[:999]), file.unlink):
        spoil()
        with pytest.raises(search.InputError, match="missing or damaged file"):
            search.load(bundle)
    alone = {whole["model_id"]: whole["records"][whole["model_id"]]}
    for change, message in [
        ({"format_version": 99, "records": 0}, "format 99.*upgrade"),
        ({"records": alone}, "damaged"),
    ]:
        (bundle / "bundle.json").write_text(json.dumps(whole | change))
        with pytest.raises(search.InputError, match=message):
            search.load(bundle)

import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.metrics import accuracy_score, log_loss

from podium import search
from podium.search.shipping import model as streaming
from podium.search.shipping.evaluation import IDENTICAL, NEAR, UNKNOWN
from podium.search.shipping.explanation import _on_photo, explanations
from podium.search.terminal.predictions import print_predictions
from podium.trainables.data.decoding import decode
from podium.trainables.inference.predictor import Square
from tests.photos import CLASSES, photo, write_table
from tests.search.invoking import invoke
from tests.search.shipped import ODD_NAMES, renamed


@pytest.fixture(scope="module")
def bundle(swept, tmp_path_factory):
    """Of one network, which is quick to load."""
    single = swept.board.query("kind == 'single' and exportable")["model_id"].iloc[0]
    return Path(search.export(swept.run, tmp_path_factory.mktemp("bundle"), model=single))


@pytest.fixture(scope="module")
def model(bundle):
    return search.load(bundle)


def numbers(table):
    return table.filter(regex="^p_").to_numpy()


def test_paths_images_and_arrays_give_the_same(model, tmp_path):
    image, file = photo(1, 5), tmp_path / "a.png"
    image.save(file)
    array, expected = np.asarray(image), numbers(model.predict(file))
    forms = [image, array, array / 255, array.astype(int), array.astype(np.uint16) * 257]
    forms += [torch.tensor(array), file.read_bytes(), str(file), image.convert("RGBA")]
    for given in (*forms, forms, iter(forms), np.stack([array] * 2), np.array([str(file)])):
        found = numbers(model.predict(given))
        np.testing.assert_allclose(found, expected.repeat(len(found), axis=0), atol=1e-5)
    assert len(model.predict(forms)) == 9 and len(model.predict(np.stack([array] * 2))) == 2
    assert model.predict(pd.DataFrame({"path": [file]}))["path"].tolist() == [str(file)]
    assert list(model.predict(iter([]))) == list(model.predict(image))


def test_an_opened_jpeg_gives_what_its_file_does_and_keeps_its_size(model, tmp_path):
    photo(size=(800, 600)).save(file := tmp_path / "large.jpg")
    with Image.open(file) as image:
        pd.testing.assert_frame_equal(model.predict(image), model.predict(file))
        assert np.asarray(image).shape == (600, 800, 3)


def test_a_generator_may_fill_the_same_array_again(model):
    frames = [np.asarray(photo(label).convert("RGBA")) for label in range(3)]

    def camera(buffer):
        for frame in frames:
            buffer[:] = frame
            yield buffer

    found = model.predict(camera(np.empty_like(frames[0])))
    pd.testing.assert_frame_equal(found, model.predict(frames))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((3, 40, 40), np.uint8), "channels last"),
        (np.full((40, 40, 3), 200.0), r"must lie in \[0, 1\]"),
        ([None], "None is no photo"),
        ([], "found no images"),
        ("no/such/folder", "no file or folder"),
    ],
)
def test_what_is_no_photo_is_refused(model, given, message):
    with pytest.raises(search.InputError, match=message):
        model.predict(given)


def test_a_table_is_streamed_in_order_to_each_destination(bundle, table, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "MOST_ROWS", 2)
    names = ["rust/001.jpg", "gone.jpg", "blight/002.jpg", "labels.csv", "rust/001.jpg"]
    listing = write_table(tmp_path / "new.csv", [{"path": table.parent / name} for name in names])
    piped = invoke("predict", bundle, listing)
    assert "2 of 5 files could not be read" in piped.stderr
    rows = pd.read_csv(io.StringIO(piped.stdout))
    assert rows["path"].tolist() == [str(table.parent / name) for name in names]
    assert rows["error"].fillna("").tolist() == ["", "no such file", "", "not an image", ""]
    for name in ("out.csv", "out.parquet") * 2:
        invoke("predict", bundle, listing, "--to", tmp_path / name)
    assert (tmp_path / "out.csv").read_text() == piped.stdout
    np.testing.assert_allclose(
        numbers(pd.read_parquet(tmp_path / "out.parquet")), numbers(rows), 1e-6
    )


def test_predict_replaces_only_its_own_earlier_output(bundle, table, tmp_path):
    mine, out = Path(shutil.copy(table, tmp_path)), tmp_path / "out.csv"
    invoke("predict", bundle, table.parent / "rust/001.jpg", "--to", out)
    (tmp_path / "link.csv").symlink_to(out)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for given, to, message in [
        (table, mine, "not an earlier output"),
        (table, bundle / "seen.parquet", "not an earlier output"),
        (out, tmp_path / "link.csv", "also an input"),
        (tmp_path / "gone.jpg", out, "1 of 1 files could not be read"),
    ]:
        assert message in invoke("predict", bundle, given, "--to", to, expect=2).stderr
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_names_stay_text_in_csv_and_the_terminal(swept, tmp_path, monkeypatch, capsys):
    run = renamed(swept.run, tmp_path / "run", leaky=True)
    monkeypatch.chdir(tmp_path)
    files = ["=1+1.jpg", "[bold]\x1b[2J,O'Brien.jpg", os.fsdecode(b"\xff.jpg")]
    for label, name in enumerate(files):
        photo(label, 99).save(name)
    table = search.predict(run, files)
    assert table["error"].isna().all()
    rows = pd.read_csv(io.StringIO(invoke("predict", run, *files).stdout))
    assert rows["path"].tolist() == ["'=1+1.jpg", files[1], "\\xff.jpg"]
    assert list(rows)[3:6] == [f"p_{name}" for name in ODD_NAMES]
    assert rows["label"].tolist() == table["label"].replace("=1+1", "'=1+1").tolist()
    print_predictions([table], ODD_NAMES)
    shown = capsys.readouterr().out
    assert "[bold]\\x1b[2J,O'Brien.jpg" in shown and table["label"][0] in shown

    write_table("new.csv", [{"path": files[0], "label": ODD_NAMES[2]}])
    scored = invoke("evaluate", run, "new.csv").stdout
    assert "(leaky)" in scored and all(name in scored for name in ODD_NAMES)


def test_evaluate_on_the_runs_own_data_gives_its_test_scores(swept, table):
    found = json.loads(invoke("evaluate", swept.run, table, "--json").stdout)
    assert found["images"] == 18 and {row["reason"] for row in found["left_out"]} == {IDENTICAL}
    for metric in ("accuracy", "macro_f1", "log_loss"):
        ranked = swept.board[f"test_{metric}"][0]
        assert found["overall"][metric]["value"] == pytest.approx(ranked, abs=1e-3)


def test_evaluate_leaves_out_copies_and_unknown_classes(bundle, table, tmp_path):
    for label, name in enumerate(["BLIGHT", "healthy", "mildew"]):
        (tmp_path / "new" / name).mkdir(parents=True)
        for seed in range(100, 104):
            photo(label, seed).save(tmp_path / "new" / name / f"{seed}.png")
    shutil.copy(table.parent / "healthy/003.jpg", tmp_path / "new/healthy/same.jpg")
    trained_on = Image.open(table.parent / "healthy/000.jpg")
    trained_on.resize((96, 80)).save(tmp_path / "new/healthy/near.jpg", quality=90)

    found = search.evaluate(bundle, tmp_path / "new")
    assert found.left_out["reason"].value_counts().to_dict() == {UNKNOWN: 4, IDENTICAL: 1, NEAR: 1}
    assert found.per_class["support"].tolist() == [4, 4, 0]
    assert '"mildew"' in found.notes[-2] and '"rust"' in found.notes[-1]
    rows, scores = found.predictions, found.overall.set_index("metric")
    assert scores["value"]["accuracy"] == accuracy_score(rows["true_label"], rows["label"])
    loss = log_loss(rows["true_label"], numbers(rows), labels=CLASSES)
    assert scores["value"]["log_loss"] == pytest.approx(loss, abs=1e-4)
    assert scores["low"]["accuracy"] < scores["high"]["accuracy"]

    for path, label, message in [
        ("100.png", "leaf", "none of the labels"),
        ("same.jpg", "healthy", "no photo is left"),
    ]:
        one = write_table(tmp_path / "one.csv", [{"path": f"new/healthy/{path}", "label": label}])
        with pytest.raises(search.InputError, match=message):
            search.evaluate(bundle, one)


def test_explain_writes_three_pictures_and_replaces_none(swept, table, tmp_path):
    (tmp_path / "001.heat.png").write_text("mine")
    paths = [table.parent / name for name in ("rust/001.jpg", "gone.jpg", "blight/001.jpg")]
    done = invoke("explain", swept.run, *paths, "--to", tmp_path, "--size", 96)
    rows = pd.read_csv(io.StringIO(done.stdout)).drop(1)
    assert "1 of 3" in done.stderr and (tmp_path / "001.heat.png").read_text() == "mine"
    assert [Path(name).name for name in rows["heat"]] == ["001-2.heat.png", "001-3.heat.png"]
    pictures = rows[["image", "heat", "overlay"]].to_numpy().ravel()
    assert {Image.open(name).size for name in pictures} == {(96, 80)}
    predicted = search.predict(swept.run, paths).drop(1)
    assert rows["label"].tolist() == predicted["label"].tolist()
    np.testing.assert_allclose(rows["confidence"], predicted["confidence"], atol=1e-4)


def test_every_kind_of_model_is_explained(swept):
    for model_id in swept.board.query("exportable").drop_duplicates("kind")["model_id"]:
        (found,) = explanations(swept.run, photo(2), model=model_id, side=48)
        assert found.values.max() == 1 and found.values.std() > 0.01
        assert found.overlay.tobytes() != found.image.tobytes()


@pytest.mark.parametrize("crop", ["center", "squash", "pad"])
@pytest.mark.parametrize("size", [(120, 60), (60, 120)])
def test_heat_goes_back_to_where_the_crop_took_it_from(crop, size):
    image, corner = Image.new("RGB", size), (size[0] // 2 + 10, size[1] // 2 - 22)
    image.paste("red", (*corner, corner[0] + 12, corner[1] + 12))
    square = decode(image, 64, [crop])[0].astype(np.float32)
    heat = _on_photo({Square(64, crop): (square[..., 0] - square[..., 1]).clip(0)}, size)
    assert np.abs(np.argwhere(heat > 0.5).mean(axis=0)[::-1] - corner - 5.5).max() < 1

import os
import shutil

import numpy as np
import pandas as pd
import pytest

from podium.cluster import storage
from podium.search.planning.budget import Budget, Clock
from podium.search.sites.local import LocalSite
from podium.search.terminal.display import Display
from podium.spaces.errors import InputError
from podium.spaces.loader import load_space
from podium.trainables.data.samples import read_samples
from podium.trainables.data.splitting import SHARES, stratified_split
from tests.photos import CLASSES, photo, write_photos, write_table


@pytest.fixture
def root(tmp_path):
    return tmp_path / "photos"


@pytest.fixture
def rows(root):
    return write_photos(root, per_class=10)


@pytest.fixture
def read(tmp_path, root):
    def read(data, seed=0):
        if isinstance(data, list):
            data = write_table(root / "labels.csv", data)
        display = Display(Clock(Budget.of(None, 1), 0, 0), quiet=True)
        site = LocalSite(None, load_space("auto", ["image_size=16"]), None, display)
        return read_samples(str(data), storage, site, seed)

    return read


def essence(samples):
    return samples.table[["sample_id", "label", "split"]].to_numpy().tolist()


def test_folders_and_a_table_give_the_same_samples(read, root, rows):
    samples = read(root)
    assert samples.classes == list(CLASSES)
    assert samples.table["split"].value_counts().to_dict() == {"train": 18, "val": 6, "test": 6}
    assert essence(read([{"path": r["path"], "label": r["label"]} for r in rows[::-1]])) == essence(
        samples
    )
    assert essence(read(root, seed=1)) != essence(samples)


def test_renames_wrappers_and_stray_files_change_nothing(read, root, rows, tmp_path):
    before = essence(read(root))
    (root / "rust/000.jpg").rename(root / "rust/Été.JPG")
    for stray in ("rust/._001.jpg", "rust/Thumbs.db", ".ipynb_checkpoints/a.jpg", "notes/a.txt"):
        (root / stray).parent.mkdir(exist_ok=True)
        (root / stray).write_text("no image")
    shutil.move(root, tmp_path / "download" / "leaves")
    assert essence(read(tmp_path / "download")) == before


def test_split_folders_are_splits_and_not_classes(read, root, rows, tmp_path):
    names = {"train": "Train", "val": "valid", "test": "test"}
    for row in rows:
        target = tmp_path / "split" / names[row["split"]] / row["path"]
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / row["path"], target)
    assert essence(read(tmp_path / "split")) == essence(read(rows))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: "My photos,,\n\n" + text.replace("\n", "\n,,\n"),
        lambda text: text.replace("path,label,split", "Path,LABEL,Split").replace(
            ",val", ",Validation"
        ),
        lambda text: text.replace("/", "\\"),
        lambda text: text.replace(",rust,", ",Rust,", 2),
    ],
)
def test_tables_as_people_save_them(read, root, rows, change):
    clean = essence(read(rows))
    (root / "saved.csv").write_bytes(change((root / "labels.csv").read_text()).encode())
    assert essence(read(root / "saved.csv")) == clean


def test_labels_stay_text(read, rows):
    names = dict(zip(CLASSES, ("01", "NA", "None"), strict=True))
    assert read([r | {"label": names[r["label"]]} for r in rows]).classes == ["01", "NA", "None"]


def test_a_missing_split_is_taken_from_training_alone(read, rows):
    samples = read([r | {"split": r["split"].replace("val", "train")} for r in rows]).table
    assert set(samples["split"]) == {"train", "val", "test"}
    assert samples[samples["split"] == "test"]["sample_id"].tolist() == [
        sample_id for sample_id, _, split in essence(read(rows)) if split == "test"
    ]


def test_a_copy_or_a_group_never_crosses_splits(read, root, rows):
    rows = [row | {"group": ""} for row in rows]
    shutil.copy(root / "rust/004.jpg", root / "rust/copy.jpg")
    rows.append({"path": "rust/copy.jpg", "label": "rust", "split": "train", "group": ""})
    rows[0]["group"] = rows[3]["group"] = "one leaf"
    samples = read(rows)
    assert [path.split("photos/")[1] for path in samples.left_out["path"]] == [
        "blight/000.jpg",
        "rust/copy.jpg",
    ]
    assert samples.count("test") == samples.count("val") == 6


def test_identical_files_are_one_sample_unless_their_labels_conflict(read, root, rows):
    shutil.copy(root / "rust/000.jpg", root / "rust/again.jpg")
    shutil.copy(root / "rust/001.jpg", root / "healthy/wrong.jpg")
    samples = read(root)
    assert len(samples.table) == 29
    assert samples.left_out["reason"].str.contains("different labels").sum() == 2


def test_an_unreadable_file_is_left_out_and_named(read, root, rows):
    (root / "rust/000.jpg").write_bytes((root / "rust/000.jpg").read_bytes()[:700])
    samples = read(root)
    assert len(samples.table) == 29
    assert "rust/000.jpg" in samples.notes[0] and "truncated" in samples.notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [{"file": r["path"], "label": r["label"]} for r in rows], "no header with"),
        (lambda rows: [rows[0] | {"label": ""}, *rows[1:]], "row 2: the label is empty"),
        (lambda rows: [rows[0] | {"split": "trian"}, *rows[1:]], 'row 2: split "trian"'),
        (lambda rows: [*rows[:-1], rows[-1] | {"split": ""}], "row 31: the split is empty"),
        (
            lambda rows: [r | {"path": "x/" + r["path"]} for r in rows],
            "row 2: .*no such file.*30 of 30",
        ),
        (lambda rows: [rows[0] | {"label": "rust\0"}, *rows[1:]], "row 2: .* control character"),
        (lambda rows: rows[:10], "two classes or more"),
        (lambda rows: [*rows[:-1], rows[-1] | {"label": "new"}], '"new" has no training image'),
        (
            lambda rows: [r | {"split": "", "group": r["label"]} for r in rows],
            "nothing is left for the val",
        ),
    ],
)
def test_refusals(read, rows, change, message):
    with pytest.raises(InputError, match=message):
        read(change(rows))


def test_a_class_too_small_to_score_is_reported(read, root, rows):
    (root / "rare").mkdir()
    photo(0, 99).save(root / "rare/only.png")
    assert "No test image, and so no test recall, for: rare." in read(root).notes


def test_a_class_may_have_a_splits_name(read, root, rows):
    (root / "rust").rename(root / "valid")
    assert read(root).classes == ["blight", "healthy", "valid"]


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="needs names of any bytes")
def test_a_name_that_is_not_text_is_left_out(read, root, rows):
    (root / "rust/000.jpg").rename(root / os.fsdecode(b"rust/caf\xe9.jpg"))
    assert 'caf\\xe9.jpg": its name is not UTF-8' in read(root).notes[0]


def test_a_rare_class_in_a_mixed_group_always_trains():
    groups = np.repeat(np.arange(20), 10)
    labels = np.r_[2, np.arange(199) % 2]
    assert {stratified_split(labels, groups, SHARES, seed)[0] for seed in range(50)} == {"train"}


def test_the_corpus_holds_no_test_label(read, rows):
    corpus = read(rows).corpus()
    assert len(corpus.labels) == len(corpus.groups) == 24 and len(corpus.sample_ids) == 30


@pytest.mark.parametrize("seed", range(5))
def test_the_split_is_stratified_and_keeps_groups_whole(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(600), rng.integers(1, 8, 600))
    labels = np.concatenate([[3, 3, 3], rng.choice(3, 597, p=[0.7, 0.2, 0.1])])[groups]
    split = stratified_split(labels, groups, SHARES, seed)
    assert pd.Series(split).groupby(groups).nunique().max() == 1
    shares = pd.crosstab(labels, split, normalize="index")[list(SHARES)].to_numpy()
    np.testing.assert_allclose(shares[:3], [list(SHARES.values())] * 3, atol=0.02)
    assert shares[3].all()

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from podium.spaces.errors import InputError
from podium.trainables.data.splitting import SHARES, stratified_split
from tests.photos import CLASSES, essence, photo, scene, write_table


def add(root, path, image, **columns):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    image.save(root / path)
    return {"path": path, "label": path.split("/")[0]} | columns


def by_name(samples, column="split"):
    return dict(
        zip(map(os.path.basename, samples.table["path"]), samples.table[column], strict=True)
    )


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
    for stray in (
        "rust/._001.jpg",
        "rust/Thumbs.db",
        "rust/.DS_Store",
        "rust/001.txt",
        "__MACOSX/rust/a.jpg",
        ".ipynb_checkpoints/a.jpg",
        "notes/a.txt",
    ):
        (root / stray).parent.mkdir(parents=True, exist_ok=True)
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


@pytest.mark.parametrize("sources", [3, 400])
def test_the_split_is_stratified_by_source_too(sources):
    rng = np.random.default_rng(0)
    labels, source = rng.integers(0, 2, 1200), rng.integers(0, sources, 1200)
    split = stratified_split(labels, np.arange(1200), SHARES, 0, source)
    # Sources of three images each must not pull the whole towards thirds.
    strata = [labels, source] if sources == 3 else [labels]
    shares = pd.crosstab(strata, split, normalize="index")[list(SHARES)].to_numpy()
    assert np.abs(shares - list(SHARES.values())).max() < 0.01


def test_two_classes_sixty_images_and_thirty_to_one(read, tmp_path):
    for number in range(93):
        add(tmp_path / "uneven", f"{'ab'[number < 3]}/{number}.png", scene(number, (40, 32)))
    samples = read(tmp_path / "uneven")
    assert sorted(samples.table.query("label == 'b'")["split"]) == ["test", "train", "val"]
    assert any("uneven" in note for note in samples.notes)
    for number in range(60, 93):
        (tmp_path / f"uneven/a/{number}.png").unlink()
    assert read(tmp_path / "uneven").summary()["splits"] == {"train": 40, "val": 10, "test": 10}


@pytest.fixture
def turned(root, rows):
    """The rows, and six more photos: each in the test split, with a turned copy in training."""
    for n in range(6):
        rows.append(add(root, f"rust/photo{n}.jpg", scene(n), split="test"))
        rows.append(add(root, f"rust/turned{n}.jpg", scene(n).rotate(30 + n), split="train"))
    return rows


def test_near_copies_stay_on_one_side(read, root, turned):
    for seed in range(3):
        sides = by_name(read(root, seed))
        assert all(sides[f"photo{n}.jpg"] == sides[f"turned{n}.jpg"] for n in range(6))


def test_a_given_split_loses_its_leaks(read, turned):
    samples = read(turned)
    assert sorted(map(os.path.basename, samples.left_out["path"])) == [
        f"turned{n}.jpg" for n in range(6)
    ]
    assert set(samples.left_out["group"]) < set(samples.table.query("split == 'test'")["group"])
    assert samples.count("test") == 12 and not samples.is_leaky
    assert samples.summary()["leaks"] == {"groups": 6, "dropped": 6, "kept": 0}
    assert "Left out 6 files" in samples.notes[0]


def test_a_leak_is_kept_only_when_asked_and_is_then_marked(read, root, turned):
    samples = read(turned, allow_leaks=True)
    assert samples.left_out.empty and samples.is_leaky
    assert samples.summary()["leaks"] == {"groups": 6, "dropped": 0, "kept": 6}
    assert any(note.startswith("LEAKY: 6") for note in samples.notes)
    assert not read(turned[:30], allow_leaks=True).is_leaky
    assert read(root, allow_leaks=True).is_leaky
    grouped = read(root, allow_leaks=True, group_by=r"[a-z](\d)")
    assert not grouped.is_leaky


def test_a_class_that_only_leaked_into_training_is_refused(read, root, rows):
    rows.append(add(root, "new/a.jpg", scene(), split="test"))
    rows.append(add(root, "new/b.jpg", ImageOps.mirror(scene()), split="train"))
    with pytest.raises(InputError, match='"new" has no training image; each had a copy'):
        read(rows)


def test_near_copies_with_different_labels_are_reported_and_stay_together(read, root, rows):
    add(root, "rust/a.jpg", scene()), add(root, "healthy/b.png", ImageOps.flip(scene()))
    samples = read(root)
    assert [each["labels"] for each in samples.summary()["conflicts"]] == [["healthy", "rust"]]
    assert by_name(samples)["a.jpg"] == by_name(samples)["b.png"]
    assert any("have different labels" in note for note in samples.notes)


def test_groups_from_a_column_from_names_and_from_copies_are_joined(read, root, rows):
    more = [
        add(root, "rust/a.jpg", scene(1), group="tree"),
        add(root, "rust/leaf7_top.jpg", scene(2), group="tree"),
        add(root, "rust/leaf7_under.jpg", scene(3), group=""),
        add(root, "rust/z.jpg", scene(3).rotate(90, expand=True), group=""),
        add(root, "rust/leaf8_top.jpg", scene(4), group=""),
    ]
    plain = [{"path": row["path"], "label": row["label"], "group": ""} for row in rows]
    samples = read(plain + more, group_by=r"^(leaf\d+)_")
    groups = by_name(samples, "group")
    assert [groups[os.path.basename(row["path"])] for row in more] == ["tree"] * 4 + ["leaf8"]
    assert "finds nothing in 32 of the names" in samples.notes[0]


def test_several_sources(read, root, rows, tmp_path):
    for number in range(10):
        add(tmp_path / "ghana", f"Rust/g{number}.png", scene(number))
    shutil.copy(root / "rust/004.jpg", tmp_path / "ghana/Rust/same.jpg")
    samples = read((write_table(root / "peru.csv", rows), tmp_path / "ghana"))
    assert samples.classes == ["Rust", "blight", "healthy"]
    own = samples.table.query("source == 'peru'")
    assert sorted(own["split"]) == sorted(row["split"] for row in rows)
    assert set(samples.table.query("source == 'ghana'")["split"]) == {"train", "val", "test"}
    (same,) = samples.left_out.itertuples()
    assert same.source == "ghana" and same.group in set(own.query("split == 'test'")["group"])


def test_sources_that_are_named_after_splits_are_splits(read, root, rows):
    tables = tuple(
        write_table(
            root / f"{split}.csv",
            [{"path": r["path"], "label": r["label"]} for r in rows if r["split"] == split],
        )
        for split in SHARES
    )
    assert essence(read(tables)) == essence(read(rows))


def test_old_samples_keep_their_split_and_their_copies_follow(read, root, rows):
    for n in range(10):
        add(root, f"rust/old{n}.jpg", scene(n))
    old = read(root)
    for n in range(10):
        add(root, f"rust/copy{n}.jpg", scene(n).rotate(45, expand=True))
    for n in range(20):
        add(root, f"healthy/new{n}.jpg", scene(100 + n))
    samples = read(root, seed=5, earlier=old)
    now, sides = samples.table.set_index("sample_id")["split"], by_name(samples)
    assert now[old.table["sample_id"]].tolist() == old.table["split"].tolist()
    assert all(sides[f"copy{n}.jpg"] == sides[f"old{n}.jpg"] for n in range(10))
    assert samples.table.query("label == 'healthy'")["split"].value_counts()["train"] in (20, 21)
    assert "40 images keep their split from the earlier run; 30 are new." in samples.notes


def test_the_same_data_gives_the_earlier_samples_again(read, turned):
    turned = [row | {"split": row["split"].replace("val", "train")} for row in turned]
    old = read(turned)
    assert essence(read(turned, seed=3, earlier=old)) == essence(old)


def test_the_earlier_split_overrules_and_a_bridge_leaves_no_leak(read, root, rows):
    old = read(rows)
    changed = [row | {"group": ""} for row in rows]
    changed[0]["group"] = changed[4]["group"] = "one leaf"
    changed[9]["split"] = "train"
    samples = read(changed, earlier=old)
    assert samples.left_out["path"].tolist() == [str(root / "blight/000.jpg")]
    assert samples.count("test") == 6 and not samples.is_leaky
    assert any("overrules the listed one for 1 files" in note for note in samples.notes)


def test_photos_that_were_saved_again_keep_their_old_split(read, root):
    for n in range(30):
        add(root, f"{'ab'[n % 2]}/{n}.png", scene(n))
    old = read(root)
    for n in range(30):
        add(root, f"{'ab'[n % 2]}/{n}.png", scene(n).reduce(2))
    assert by_name(read(root, seed=1, earlier=old)) == by_name(old) != by_name(read(root, seed=1))


def test_a_disputed_file_is_left_out_of_the_test_split_too(read, root, rows):
    shutil.copy(root / "rust/004.jpg", root / "healthy/wrong.jpg")
    samples = read([*rows, {"path": "healthy/wrong.jpg", "label": "healthy", "split": "train"}])
    assert samples.left_out["kind"].tolist() == ["conflict"] * 2


def test_a_group_that_holds_much_of_the_data_is_named(read, rows):
    rows = [
        {"path": r["path"], "label": r["label"], "group": "NA" * (n % 2)}
        for n, r in enumerate(rows)
    ]
    assert any('The group "NA" holds 15 images' in note for note in read(rows).notes)


def test_split_folders_as_several_sources_are_the_splits(read, root, rows, tmp_path):
    for row in rows:
        add(tmp_path / f"{row['split']}_set", row["path"], Image.open(root / row["path"]))
    found = read(tuple(tmp_path / f"{split}_set" for split in SHARES)).table
    assert all(f"/{split}_set/" in path for path, split in found[["path", "split"]].to_numpy())


def test_a_run_among_the_photos_is_no_class(read, root, rows):
    add(root, "results/photos/pictures/shown.jpg", scene())
    (root / "results/photos/sweep.yaml").touch()
    assert read(root).classes == list(CLASSES)

"""Each form of the data lists the same files, labels and splits as the clean one."""

import shutil
import unicodedata
import uuid
from pathlib import Path

import pandas as pd
import pytest

from podium.cluster import storage
from podium.spaces.errors import InputError
from podium.trainables.data import listing
from podium.trainables.data.layouts import cells
from podium.trainables.data.layouts import rows as limits
from podium.trainables.data.layouts.tables import list_paths
from podium.trainables.data.options import DataOptions
from tests.photos import CLASSES, essence, write_table


def listed(source, **reading):
    return listing.list_data([str(source)], DataOptions.of(**reading), storage)


def contents(source, **reading):
    """All that the samples are made from, without the time that making them takes."""
    rows = listed(source, **reading).rows
    return sorted((Path(row.path).read_bytes(), row.label, row.split) for row in rows)


@pytest.fixture
def table(root, rows):
    return write_table(root / "labels.csv", rows)


@pytest.fixture
def frame(rows):
    return pd.DataFrame(rows)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: "Photos, by class and by file,\n\n" + text.replace("\n", "\n,,\n"),
        lambda text: text.replace("path,label,split", "Path,LABEL,Split"),
        lambda text: text.replace("path,label,split", "File Name,class_name,subset"),
        lambda text: text.replace(",val", ",Validation"),
        lambda text: text.replace("/", "\\"),
        lambda text: text.replace(".jpg", ""),
        lambda text: text.replace(".jpg", ".JPG").replace("rust/", "Rust/"),
        lambda text: text.replace(",rust,", ",Rust,", 2),
        lambda text: text.replace("\n", ',"two\nlines"\n').replace('"two\nlines"', "remark", 1),
        lambda text: text.replace("\nrust/", "\npath,label,split\nrust/", 1),
        lambda text: text.strip().replace("\n", "\nC:\\Users\\me\\photos\\"),
    ],
)
def test_tables_as_people_save_them(root, table, change):
    (root / "saved.csv").write_bytes(change(table.read_text()).encode())
    assert contents(root / "saved.csv") == contents(table)


def test_parquet_and_tsv(read, root, table, frame):
    frame.astype({"label": "category"})[::-1].sample(frac=1).to_parquet(root / "a.parquet")
    frame.assign(label=frame["label"].map(lambda name: [name])).to_parquet(root / "lists.parquet")
    frame.to_csv(root / "a.tsv", sep="\t")
    for name in ("a.parquet", "lists.parquet", "a.tsv"):
        assert essence(read(root / name)) == essence(read(table))
    frame.assign(label=frame["label"].map(CLASSES.index) * 1.0).to_parquet(root / "a.parquet")
    assert read(root / "a.parquet").classes == ["0", "1", "2"]


@pytest.mark.parametrize("kind", [int, float, bool])
def test_one_hot_columns(root, table, frame, kind):
    hot = pd.get_dummies(frame["label"], dtype=kind)
    pd.concat([frame.drop(columns="label").assign(age=7), hot], axis=1).to_csv(root / "hot.csv")
    assert contents(root / "hot.csv") == contents(table)


def test_a_one_hot_class_may_have_a_label_columns_name(root):
    root.mkdir()
    (root / "a.csv").write_text("id,healthy,disease\na,1,0\nb,0,1")
    assert [row.label for row in listed(root / "a.csv").rows] == ["healthy", "disease"]
    (root / "a.csv").write_text("id,patient_id,is_male,target\na,p,1,1\nb,p,0,0")
    found = listed(root / "a.csv")
    assert [row[1:3] for row in found.rows] == [("1", "p"), ("0", "p")]
    assert '"target" is the label, "patient_id" is the group' in found.notes[0]


def test_columns_named_by_option_or_by_being_the_only_other(root, table, frame):
    frame.set_axis(["Foto", "Maladie", "split"], axis=1).to_csv(root / "a.csv", index=False)
    assert contents(root / "a.csv", path_column="foto") == contents(table)
    frame.assign(leaf="x", real=frame["label"], label="?").to_csv(root / "a.csv")
    assert contents(root / "a.csv", label_column="real") == contents(table)
    assert {row.group for row in listed(root / "a.csv", group_column="leaf").rows} == {"x"}


def test_ids_with_the_images_in_another_folder(root, table, frame, tmp_path):
    kaggle = tmp_path / "kaggle"
    for folder, paths in (("train_images", frame["path"]), ("test_images", frame["path"][::-1])):
        (kaggle / folder).mkdir(parents=True)
        for number, path in enumerate(paths):
            shutil.copy(root / path, kaggle / folder / f"{number:02}.jpg")
    ids = frame.assign(path=[f"{n:02}" for n in range(30)]).rename(columns={"path": "image_id"})
    ids.to_csv(kaggle / "train.csv", index=False)
    ids.to_csv(kaggle / "labels.csv", index=False)
    assert contents(kaggle / "train.csv") == contents(table)
    ids[10:].astype({"image_id": float}).to_csv(kaggle / "train_floats.csv")
    assert (
        listed(kaggle / "train_floats.csv", images=kaggle / "train_images")
        .rows[0]
        .path.endswith("/10.jpg")
    )
    assert contents(kaggle / "labels.csv", images=kaggle / "train_images") == contents(table)
    with pytest.raises(InputError, match=r'"00" could be .*test_images.* or .*--images'):
        listed(kaggle / "labels.csv")
    # A missing file is never replaced by its namesake.
    (kaggle / "train_images/07.jpg").unlink()
    assert not Path(listed(kaggle / "train.csv").rows[7].path).exists()
    assert len(list_paths(str(kaggle / "train.csv"), storage)) == 30


@pytest.mark.parametrize(("on_disk", "in_table"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_accents(root, table, on_disk, in_table):
    clean = [(a, b.replace("rust", "rouillé"), c) for a, b, c in contents(table)]
    (root / "rust").rename(root / unicodedata.normalize(on_disk, "rouillé"))
    name = unicodedata.normalize(in_table, "rouillé")
    table.write_text(table.read_text().replace("rust", name), encoding="utf-8")
    assert contents(table) == clean
    assert "rouillé" in {row.label for row in listed(root).rows}


def test_labels_stay_text(read, rows):
    names = dict(zip(CLASSES, ("01", "NA", "None"), strict=True))
    assert read([r | {"label": names[r["label"]]} for r in rows]).classes == ["01", "NA", "None"]


def test_merged_spellings_are_reported(table):
    table.write_text(
        table.read_text().replace(",rust,", ",Rust,", 1).replace(",rust,", ",rust ,", 1)
    )
    assert listed(table).notes == ['The labels "rust", "Rust", "rust " are one class, "rust".']


@pytest.mark.parametrize(
    "names",
    [
        {"train": "TRAIN", "val": "Validation", "test": "Test"},
        {"train": "all/train/train", "val": "all/val", "test": "all/test/test"},
        {"train": "train", "val": "valid"},
        {"train": "train", "test": "test"},
        {"train": "training_set", "test": "test_set"},
        {"train": "train"},
    ],
)
def test_split_folders(root, rows, tmp_path, names):
    rows = [row for row in rows if row["split"] in names]
    for row in rows:
        target = tmp_path / "split" / names[row["split"]] / row["path"]
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / row["path"], target)
    assert contents(tmp_path / "split") == contents(write_table(root / "a.csv", rows))


def test_sources_that_are_taken_for_classes_are_pointed_out(root, rows, tmp_path):
    for name in ("ghana", "peru"):
        shutil.copytree(root, tmp_path / "all" / name)
    assert '"blight" and "healthy" inside them' in listed(tmp_path / "all").notes[0]
    assert not listed(root).notes


def test_pictures_that_are_passed_over_are_reported(root, rows, tmp_path):
    shutil.move(root, tmp_path / "all/train")
    shutil.copytree(tmp_path / "all/train/rust", tmp_path / "all/test")
    (tmp_path / "all/train/rust/a.CR2").touch()
    found = listed(tmp_path / "all")
    assert len(found.rows) == 30
    assert "no class folder: 10" in found.notes[0] and "a.CR2" in found.notes[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header; it is empty"),
        ("a.jpg,rust\nb.jpg,rust", 'no header; it starts "a.jpg,rust"'),
        ("path,label", "no labelled images"),
        ("foto,label\na,x", 'name one of "foto", "label" with --path-column'),
        ("path,u,v\na,x,y", 'name one of "path", "u", "v" with --label-column'),
        ("path,class,species\na,x,y", 'both "class" and "species" could be the label'),
        ("path,label,Label\na,x,y", 'two columns are named "label"'),
        ("path,label\na,\nb,", r"row 2: the label is empty \(1 more row like it\)"),
        ("path,label\n,x", "row 2: the path is empty"),
        ("path,label\na,x\0", "row 2: the label holds a control character"),
        ("path,label\na,x,y", "row 2: 3 cells under 2 columns"),
        ('path,label,note\na,x,"oh\nb,y,\nc,y,', "row 2: .* unclosed quote"),
        ("path,label,split\na,x,trian", 'row 2: split "trian"'),
        ("path,label,split\na,x,train\nb,x,", "row 3: the split is empty"),
        ("id,x,y\na,1,0\nb,1,1", 'row 3: it marks "x" and "y"; .* multi-label'),
        ("id,x,y\na,1,0\nb,0,0", 'row 3: none of "x", "y" is 1'),
        ("id,x,y\na,1,0\nb,0,1E+00\nc,#N/A,1", 'row 4: "#N/A" under "x" is not 0 or 1'),
        ("id,labels\na,x\nb,y\nc,x y", 'row 4: "x y" names several classes; .* multi-label'),
        ("id,labels\na,x\nb,x|z", "row 3: .* multi-label"),
        ("id,labels\na,\"['x', 'y']\"", "row 2: .* multi-label"),
        ("id,label\na,x\na,y", 'row 3: "a" is listed as "x" and as "y"; .* multi-label'),
        ("id,label\na,x\nb,y", 'row 2: ".*/a": no such file. In all, 2 of 2 .* --images'),
        ("id,label\nhttps://example.invalid/a.jpg,x", "Download images from the web first"),
        ("id,label\na,caf\udce9", 'not UTF-8 text; save the table as "CSV UTF-8"'),
    ],
)
def test_refused_tables(read, tmp_path, text, message):
    (tmp_path / "a.csv").write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.xlsx"], "save the sheet as"),
        (["a.zip"], "unpack it first"),
        (["a.parquet"], "not a readable Parquet file"),
        (["d/a.jpg"], "no labelled images"),
        (["d/train/a.jpg"], "its images have no labels"),
        (["d/train_images/a.jpg", "d/test_images/b.jpg"], "give their table as DATA"),
        (["d/train/x/a.jpg", "d/y/a.jpg"], '"train" looks like a split and "y" like a class'),
        (["d/x/a.jpg", "d/y/a.jpg"], "not an image. In all, 2 of 2 files cannot be read"),
    ],
)
def test_refused_files_and_folders(read, tmp_path, names, message):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    with pytest.raises(InputError, match=message):
        read(tmp_path / names[0].split("/")[0])


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        ({"label_column": "lable"}, '--label-column: no column "lable"; did you mean "label"'),
        ({"images": "nowhere"}, "--images: there is no folder"),
        ({"group_by": "*.jpg"}, "not a regular expression"),
        ({"group_by": "leaf"}, '"leaf" matches no file name'),
        ({"groupby": "x"}, 'did you mean "group_by"'),
        ({"allow_leaks": "perhaps"}, "--allow-leaks"),
    ],
)
def test_refused_options(read, table, reading, message):
    with pytest.raises(InputError, match=message):
        read(table, **reading)


def test_refused_sources(read, table):
    for sources, message in (
        ((table, table), "twice"),
        ((table, "x"), "no folder or"),
        ((), "no DATA"),
    ):
        with pytest.raises(InputError, match=message):
            read(sources)


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (limits, "MAX_ROWS", "more than 2 rows"),
        (listing, "MAX_CLASSES", "3 classes, more than the 2 allowed"),
        (cells, "MAX_TABLE_BYTES", "larger than"),
    ],
)
def test_limits_are_refused_before_any_image_is_opened(table, monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match=message):
        listed(table)


def test_masks_are_never_taken_for_the_photos(tmp_path):
    for folder, suffix in (("images", "jpg"), ("labels", "png")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"7.{suffix}").touch()
    with pytest.raises(InputError, match="could be"):
        listed(write_table(tmp_path / "labels.csv", [{"id": 7, "label": "rust"}]))


def test_a_class_with_a_folder_is_one_class_whatever_its_name(tmp_path):
    rows = [{"path": f"{name}/1.jpg", "label": name} for name in ("rust", "scab", "rust scab")]
    assert len(listed(write_table(tmp_path / "labels.csv", rows)).rows) == 3


def test_a_tables_option_is_refused_for_folders(root, rows):
    with pytest.raises(InputError, match="--group-column is for a table"):
        listed(root, group_column="leaf")


def test_a_parquet_column_of_bytes_is_passed_over(root, table, frame):
    frame.assign(key=[uuid.uuid4() for _ in frame.index], raw=b"\xff").to_parquet(
        root / "t.parquet"
    )
    assert contents(root / "t.parquet") == contents(table)

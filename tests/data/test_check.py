import inspect
import json
import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from typer.testing import CliRunner

from podium import search
from podium.cluster import storage
from podium.search.checking import list_here
from podium.search.intake import read_and_pack
from podium.search.planning.budget import Budget, Clock
from podium.search.sites.local import LocalSite
from podium.search.terminal.cli import app
from podium.search.terminal.commands.data import reading_options
from podium.search.terminal.display import Display
from podium.spaces.loader import load_space
from podium.trainables.data.options import DataOptions
from tests.photos import scene, write_table


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PODIUM_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def messy(root, rows):
    for path, image, split in (
        ("rust/a.jpg", scene(1, (480, 360)), "test"),
        ("rust/b.jpg", scene(1).rotate(20), "train"),
        ("rust/c.jpg", scene(2), "train"),
        ("healthy/d.jpg", scene(2).rotate(180), "train"),
    ):
        image.save(root / path)
        rows.append({"path": path, "label": path.split("/")[0], "split": split})
    (root / "blight/000.jpg").write_text("no image")
    return write_table(root / "labels.csv", rows)


@pytest.fixture
def opened(monkeypatch):
    """The names of the images that are read, with every file taken as old enough to trust."""
    names, read = [], storage.read

    def counting(location):
        names.extend([os.path.basename(location)] * location.endswith(".jpg"))
        return read(location)

    monkeypatch.setattr(storage, "SETTLING_SECONDS", 0)
    monkeypatch.setattr(storage, "read", counting)
    return names


def test_the_command_shows_what_is_wrong(messy, tmp_path):
    shown = CliRunner().invoke(app, ["check", str(messy), "--sheet", str(tmp_path / "a.png")])
    for expected in (
        "32 images in 3 classes, from 34 files.",
        "48 x 40 to 480 x 360",
        "blight/000.jpg: not an image",
        "4 near copies in 2 sets",
        "1 groups in two splits; 1 files left out",
        "d.jpg (healthy)",
    ):
        assert expected in shown.stdout
    assert Image.open(tmp_path / "a.png").width > 700
    found = json.loads(CliRunner().invoke(app, ["check", str(messy), "--json"]).stdout)
    assert found["splits"] == {"train": 19, "val": 6, "test": 7}
    assert [(pair["kind"], *map(os.path.basename, pair["paths"])) for pair in found["pairs"]] == [
        ("conflict", "c.jpg", "d.jpg"),
        ("leak", "a.jpg", "b.jpg"),
    ]
    assert CliRunner().invoke(app, ["check", str(messy), "--sheet", "a.txt"]).exit_code == 2


def test_a_check_sees_what_a_sweep_sees_at_any_size(messy, tmp_path, monkeypatch):
    found, signatures = search.check(messy), list_here(messy, DataOptions()).facts["signature"]
    monkeypatch.setenv("PODIUM_CACHE_DIR", str(tmp_path / "another"))
    display = Display(Clock(Budget.of(None, 1), 0, 0), quiet=True)
    site = LocalSite(None, load_space("auto", ["image_size=16"]), None, display)
    samples = read_and_pack([str(messy)], DataOptions(), site, 0, display)
    assert samples.summary() | {"sheet": found["sheet"]} == found
    listed = list_here(messy, DataOptions())
    assert (listed.facts["signature"] == signatures).all()
    by_id = dict(zip(listed.table["sample_id"], listed.signatures.tolist(), strict=True))
    assert [by_id[name] for name in samples.table["sample_id"]] == samples.signatures.tolist()


def test_only_changed_files_are_read_again(root, rows, opened):
    first = search.check(root)
    opened.clear()
    assert search.check(root) == first and not opened
    victim, before = root / "rust/003.jpg", (root / "rust/003.jpg").stat()
    victim.write_bytes(bytes(before.st_size))
    os.utime(victim, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [file["path"] for file in search.check(root)["left_out"]] == [str(victim)]
    assert set(opened) == {"003.jpg"}


def test_a_file_that_was_just_written_is_not_trusted(root, rows, opened, monkeypatch):
    monkeypatch.setattr(storage, "SETTLING_SECONDS", 3600)
    search.check(root)
    opened.clear()
    search.check(root)
    assert len(opened) == 30


def test_a_check_imports_neither_torch_nor_ray_and_a_second_no_pandas(messy):
    code = (
        "import sys; from podium.cluster import storage; storage.SETTLING_SECONDS = 0\n"
        "from podium.search.terminal.cli import app; app(sys.argv[1:], standalone_mode=False)\n"
        "print(sorted({'pandas', 'ray', 'torch'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", code, "check", str(messy)]
    first, second = (subprocess.check_output(command, text=True).splitlines() for _ in range(2))
    assert (first[-1], second[-1]) == ("['pandas']", "[]") and first[:-1] == second[:-1]


def test_names_stay_text_on_the_terminal(root, rows):
    (root / "rust").rename(root / "[red]\x1b[2J")
    assert "[red]\\x1b[2J" in CliRunner().invoke(app, ["check", str(root)]).stdout


def test_files_are_listed_without_a_split_in_any_number_of_classes(root, rows):
    shutil.copy(root / "rust/000.jpg", root / "rust/again.jpg")
    found = list_here(
        write_table(
            root / "a.csv",
            [{"path": f"rust/{name}.jpg", "label": "x"} for name in ("000", "again", "001")],
        ),
        DataOptions(),
    )
    assert len(found.table) == len(found.signatures) == 2 and set(found.table["split"]) == {""}


def test_every_reading_option_is_on_the_command_line():
    assert set(inspect.signature(reading_options).parameters) == set(DataOptions.model_fields)


def test_the_cache_is_shown_and_cleared_and_nothing_else(messy, tmp_path):
    found = search.check(messy)
    (tmp_path / "cache/mine.txt").write_text("mine")
    assert "checks and signatures" in CliRunner().invoke(app, ["cache"]).stdout
    assert CliRunner().invoke(app, ["cache", "--clear"]).stdout.startswith("Deleted")
    assert [file.name for file in (tmp_path / "cache").rglob("*") if file.is_file()] == ["mine.txt"]
    assert search.check(messy) == found

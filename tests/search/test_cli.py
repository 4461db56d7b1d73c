import io
import json
import subprocess
import sys

import pandas as pd
import pytest

from podium.search.terminal.text import printable, to_csv
from tests.commands import TINY, podium, sets
from tests.photos import CLASSES, photo


def test_only_the_recommended_row_shows_test_scores_unless_asked(swept):
    def rows(*options):
        return pd.read_csv(
            io.StringIO(podium("leaderboard", swept.run, "--format", "csv", *options).stdout)
        )

    assert rows()["test_accuracy"].notna().tolist() == swept.board["recommended"].tolist()
    ranked = rows("--test", "--sort", "test_accuracy", "--top", 5)["test_accuracy"]
    assert ranked.tolist() == pytest.approx(swept.board["test_accuracy"].nlargest(5).tolist())
    assert (
        "add --test" in podium("leaderboard", swept.run, "--sort", "test_accuracy", expect=2).stderr
    )


def test_leaderboard_formats(swept):
    table = podium("leaderboard", swept.run, "--top", 3).stdout
    assert f"* {swept.board['model_id'][0][:8]}" in table and len(table.splitlines()) == 5
    rows = json.loads(podium("leaderboard", swept.run, "--format", "json").stdout)
    assert [row["model_id"] for row in rows] == swept.board["model_id"].tolist()


def test_reading_a_leaderboard_imports_neither_torch_nor_ray(swept):
    code = "import sys, podium.search as s; s.leaderboard(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, swept.run], text=True).split()
    assert "pandas" in modules and not {"torch", "ray"} & set(modules)


def test_predict_gives_every_file_a_row(swept, tmp_path):
    (tmp_path / "in/deeper").mkdir(parents=True)
    photo(1, 77).save(tmp_path / "in/deeper/leaf.PNG")
    (tmp_path / "in/broken.jpg").write_text("no image")
    done = podium("predict", swept.run, tmp_path / "in")
    rows = pd.read_csv(io.StringIO(done.stdout))
    assert list(rows) == [
        "path",
        "label",
        "confidence",
        *(f"p_{name}" for name in CLASSES),
        "error",
    ]
    assert rows["error"].fillna("").tolist() == ["not an image", ""]
    assert rows["confidence"][1] == rows[f"p_{rows['label'][1]}"][1] > 1 / 3
    assert "1 of 2 files could not be read" in done.stderr
    podium("predict", swept.run, tmp_path / "in", "--to", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["label"][1] == rows["label"][1]


def test_a_dry_run_prints_the_plan_and_writes_no_run(table, tmp_path):
    done = podium("sweep", table, "--dry-run", "--out", tmp_path / "run", *sets(*TINY))
    assert "test_resnet  32 px" in done.stdout and "Disk: 1 MB of pixels" in done.stdout
    assert not (tmp_path / "run").exists()


def test_bad_input_exits_2_with_a_plain_message(swept, table, tmp_path):
    out = ["--out", tmp_path / "run"]
    for arguments, message in [
        (["sweep", tmp_path / "nowhere", *out], "no folder or table"),
        (["sweep", table, "--set", "dropuot=0.1", *out], 'did you mean "dropout"?'),
        (["sweep", table, "--set", "backbone=resnet188", *out], 'did you mean "resnet18"?'),
        (["sweep", table, "--time", "5", *out], "needs a number and a unit"),
        (["leaderboard", tmp_path], "is not a Podium run"),
        (["predict", swept.run, table, "--to", "a.txt"], "must end in .csv or .parquet"),
        (["predict", swept.run, table, "--model", "xyz"], 'has no model "xyz"'),
        (["spaces", "atuo"], 'did you mean "auto"?'),
    ]:
        done = podium(*arguments, expect=2)
        assert message in done.stderr and "Traceback" not in done.stderr and not done.stdout
    assert not (tmp_path / "run").exists()


def test_users_text_stays_text():
    table = pd.DataFrame({"label": ["=1+1", "@a", "-1", "O'Brien"], "p": [-0.5, 1, 2, 3]})
    assert to_csv(table).split() == ["label,p", "'=1+1,-0.5", "'@a,1.0", "-1,2.0", "O'Brien,3.0"]
    assert printable("a\x1b[2Jé") == "a\\x1b[2Jé"

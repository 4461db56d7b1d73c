import csv
import io
import subprocess
import sys

import pandas as pd

from podium.search.terminal.text import printable, to_csv
from tests.commands import TINY, sets
from tests.photos import CLASSES, photo
from tests.search.invoking import invoke


def test_help_imports_nothing_heavy():
    code = """import atexit, sys
atexit.register(lambda: print(*sys.modules))
from podium.search.terminal.cli import main
main()"""
    words = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True).split()
    assert {"leaderboard", "typer"} <= set(words)
    assert not {"numpy", "pandas", "pyarrow", "pydantic", "ray", "torch"} & set(words)


def test_the_leaderboard_shows_every_kind_of_model(swept):
    lines = invoke("leaderboard", swept.run, "--top", len(swept.board), columns=80).lines
    for line, row in zip(lines[2:], swept.board.itertuples(), strict=True):
        assert row.model_id[:8] in line and line.startswith("*") == row.recommended
        assert (row.kind if row.status == "complete" else row.status)[:8] in line


def test_predict_gives_every_file_a_row(swept, tmp_path):
    (tmp_path / "in/deeper").mkdir(parents=True)
    photo(1, 77).save(tmp_path / "in/deeper/leaf.PNG")
    (tmp_path / "in/broken.jpg").write_text("no image")
    done = invoke("predict", swept.run, tmp_path / "in")
    rows = pd.read_csv(io.StringIO(done.stdout))
    probabilities = [f"p_{name}" for name in CLASSES]
    assert list(rows) == ["path", "label", "confidence", *probabilities, "error"]
    assert rows["error"].fillna("").tolist() == ["not an image", ""]
    assert rows["confidence"][1] == rows[f"p_{rows['label'][1]}"][1] > 1 / 3
    assert "1 of 2 files could not be read" in done.stderr
    invoke("predict", swept.run, tmp_path / "in", "--to", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["label"][1] == rows["label"][1]


def test_a_dry_run_prints_the_plan_and_writes_no_run(table, tmp_path):
    done = invoke("sweep", table, "--dry-run", "--out", tmp_path / "run", *sets(*TINY))
    assert "test_resnet  32 px" in done.stdout and "Disk: 1 MB of pixels" in done.stdout
    assert not (tmp_path / "run").exists()


def test_bad_input_exits_2_with_a_plain_message(swept, table, tmp_path):
    out = ["--out", tmp_path / "run"]
    for arguments, message in [
        (["sweep", tmp_path / "nowhere", *out], "no folder or table"),
        (["sweep", table, "--set", "dropuot=0.1", *out], 'did you mean "dropout"?'),
        (["sweep", table, "--set", "backbone=resnet188", *out], 'did you mean "resnet18"?'),
        (["sweep", table, "--time", "5", *out], "needs a number and a unit"),
        (["report", tmp_path], "is not a Podium run"),
        (["predict", swept.run, table, "--to", "a.txt"], "must end in .csv or .parquet"),
        (["predict", swept.run, table, "--model", "xyz"], 'has no model "xyz"'),
        (["spaces", "atuo"], 'did you mean "auto"?'),
    ]:
        done = invoke(*arguments, expect=2)
        assert message in done.stderr and not done.stdout
    assert not (tmp_path / "run").exists()


def test_users_text_stays_text():
    cells = ["=1+1", "@a", " +A1", "-1", "O'Brien", "a_b%", "a\r=1", 'a,"\n=1']
    table = pd.DataFrame({"=label": cells, "p": -0.5})
    heading, *rows = csv.reader(io.StringIO(to_csv(table), newline=""))
    assert heading == ["'=label", "p"] and table["=label"].tolist() == cells
    assert rows == [[cell, "-0.5"] for cell in ["'=1+1", "'@a", "' +A1", *cells[3:]]]
    assert printable("a\x1b[2Jé\u202e") == "a\\x1b[2Jé\\u202e"

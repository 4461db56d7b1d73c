"""The manual's commands and Python examples, run as they stand."""

import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from podium import search

ROOT = Path(__file__).parents[1]


def blocks(page):
    """Each fenced block's language, title and text."""
    return re.findall(
        r'^```(\w+)(?: title="(.*)")?\n((?s:.*?))^```', page.read_text(), re.MULTILINE
    )


def test_the_plug_in_page(table, tmp_path):
    shutil.copytree(table.parent, tmp_path / "photos")
    printed = []
    for _, title, text in blocks(ROOT / "docs/plugins.md"):
        if title:
            (tmp_path / title).write_text(text)
        for program, *words in map(shlex.split, [] if title else text.splitlines()):
            command = [Path(sys.executable).with_name(program), *words]
            printed.append(subprocess.check_output(command, cwd=tmp_path, text=True))
    run = tmp_path / "results/toy"
    best = search.leaderboard(run).iloc[0]
    assert printed[0] == "24 epochs\n"
    assert (best["kind"], best["attention"], best["backbone"]) == ("geometric", "gate", "one-layer")
    rows = pd.read_csv(io.StringIO(printed[-1]))
    assert (rows["label"] == rows["path"].str.split("/").str[-2]).mean() > 0.6

    with pytest.raises(search.InputError, match=r"needs the plug-in toy\.py"):
        search.predict(run, tmp_path / "photos")
    (tmp_path / "toy.py").write_text(
        (run / "plugins/toy.py").read_text().replace("sigmoid", "tanh")
    )
    code = "import podium.search as s; s.sweep('photos', space='toy.yaml', out='results/toy')"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert "other code in its plug-ins" in done.stderr

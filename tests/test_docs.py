"""The manual's commands and Python examples, run as they stand."""

import io
import re
import shlex
import shutil
import subprocess
import sys
from itertools import product, takewhile
from pathlib import Path

import pandas as pd
import pytest
import typer
import yaml

from podium import search
from podium.search.request import Request
from podium.search.terminal.cli import app
from podium.spaces.loader import load_space
from tests.commands import TINY
from tests.photos import CLASSES, photo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    """Each fenced block's language, title and text."""
    return re.findall(
        r'^```(\w+)(?: title="(.*)")?\n((?s:.*?))^```', page.read_text(), re.MULTILINE
    )


@pytest.fixture(scope="module")
def desk(table, tmp_path_factory):
    """The folders that the manual speaks of. Sweeps get a tiny backbone and a few trials."""
    folder, whole = tmp_path_factory.mktemp("desk"), Request.of
    shutil.copytree(table.parent, folder / "photos")
    for number, name in enumerate(("new-photos", "farm", "lab"), start=1):
        for label, seed in product(range(2), range(100 * number, 100 * number + 8)):
            (folder / name / CLASSES[label]).mkdir(parents=True, exist_ok=True)
            photo(label, seed).save(folder / name / CLASSES[label] / f"{seed}.jpg")

    def shrunk(command, data, set=(), **options):
        asked = [f"{key}={value}" for key, value in set.items()] if isinstance(set, dict) else set
        small = {"time": 170 if command == "lodo" else 44, "trials": 2 if command == "lodo" else 6}
        return whole(command, data, set=[*asked, *TINY, "epochs=2"], **options | small)

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(Request, "of", shrunk)
        patch.setenv("PODIUM_CACHE_DIR", str(folder / "cache"))
        search.sweep("photos", out="results/leaves", quiet=True)
        yield folder


def commands(text):
    """The words of each `podium` command of a shell block, without any redirection."""
    for line in re.findall(r"""^podium ((?:"[^"]*"|'[^']*'|.)*)""", text.replace("\\\n", ""), re.M):
        yield list(takewhile(lambda word: word not in ("|", ">"), shlex.split(line, comments=True)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, desk):
    program = typer.main.get_command(app)
    for language, _, text in blocks(page) if page.name != "plugins.md" else ():
        if language == "python":
            exec(text, {})
        elif language == "yaml":
            (desk / "space.yaml").write_text(text)
            assert load_space("space.yaml").to_yaml().keys() >= yaml.safe_load(text).keys()
        for words in commands(text) if language == "sh" else ():
            if "s3://" in text:  # only a cluster could run these, so they are only parsed
                program.commands[words[0]].make_context(words[0], words[1:])
            else:
                assert not program.main(words, standalone_mode=False), words
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall("^#+ (.*)", linked.read_text().lower(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], (
            anchor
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

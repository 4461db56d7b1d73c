import html
import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from podium import search
from podium.search.runs.folder import RunFolder
from podium.search.studies.design import Design, chosen_ablations
from podium.search.studies.tables import Table, stored_tables
from podium.trainables.statistics import holm
from tests.commands import TINY

SPACE = """
lr: [0.01, 0.005, 1.0e-9]
attention: [none, cbam]
optimizer: [adam, sgd]
standardize: true
epochs: 3
views: 1
batch_size: 16
ablations:
  rate: {vary: lr}
  tuned: {vary: optimizer, tune: {lr: [1.0e-9, 0.01, 1.0e+12]}}
"""


@pytest.fixture(scope="module")
def ablate(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ablated")
    (folder / "space.yaml").write_text(SPACE)
    fixed = {"space": folder / "space.yaml", "set": TINY, "time": 44, "out": folder / "run"}
    return lambda **options: search.ablate(table, quiet=True, **fixed | options)


def test_a_table_follows_from_the_leaderboard_and_scipy(ablate):
    result = ablate(seeds=4, factors=["rate"])
    table, board = result.tables["rate"], search.leaderboard(result, test=True)
    scores = board.pivot(index="seed", columns="lr", values="test_accuracy")[[0.01, 0.005, 1e-9]]
    assert scores.shape == (4, 3) and set(board["status"]) == {"complete"}
    assert table.data["mean"].tolist() == pytest.approx(scores.mean().tolist())
    assert table.data["deviation"].tolist() == pytest.approx(scores.std().tolist())
    raw = np.nan_to_num(
        [stats.ttest_rel(scores[lr], scores[0.01]).pvalue for lr in (0.005, 1e-9)], nan=1
    )
    assert table.data["p_t"][1:].tolist() == pytest.approx(holm(raw).tolist())
    both = (table.data["p_t"] < 0.05) & (table.data["p_bootstrap"] < 0.05)
    assert table.data["significant"].tolist() == both.tolist()
    assert "at depth head" in table.title
    assert ("No difference from the base" in table.notes[0]) == (not both.any())
    run = RunFolder(result)
    assert run.files.names("tables") == ["rate.md", "rate.parquet", "rate.png", "rate.tex"]
    assert stored_tables(run)[0].to_markdown() == table.to_markdown()
    assert table.title in run.files.read("report.html").decode()


def test_folds_add_a_corrected_test_and_train_only_what_is_missing(ablate):
    before = search.leaderboard(ablate(seeds=2, factors=["rate"]))
    result = ablate(seeds=2, folds=3, factors=["rate"])
    after, data = search.leaderboard(result), result.tables["rate"].data
    new = after[~after["finished_at"].isin(before["finished_at"])]
    assert new["kind"].tolist() == ["member"] * 18
    base, *others = map(np.array, data["cv_scores"])
    t = [
        stats.ttest_rel(each, base).statistic * np.sqrt((1 / 6) / (1 / 6 + 1 / 2))
        for each in others
    ]
    expected = holm(np.nan_to_num(2 * stats.t.sf(np.abs(t), 5), nan=1))
    assert len(base) == 6 and data["cv_p_t"][1:].tolist() == pytest.approx(expected.tolist())


def test_a_tuned_row_takes_its_best_rate_and_two_factors_cross(ablate):
    tables = ablate(seeds=2, factors=["tuned", "optimizer,attention"]).tables
    board = search.leaderboard(ablate(seeds=1, factors=["tuned"]))
    assert tables["tuned"].data[["lr", "seeds"]].to_numpy().tolist() == [[0.01, 2], [0.01, 2]]
    assert set(board.loc[board["lr"] == 1e12, "status"]) == {"failed"}
    crossed = tables["optimizer-attention"].data
    assert crossed["attention"].tolist() == ["none", "cbam"] * 2
    assert crossed["within_difference"][3] == pytest.approx(crossed["mean"][3] - crossed["mean"][2])


def test_a_budget_that_runs_out_is_said_in_the_table(ablate, tmp_path):
    notes = ablate(trials=4, factors=["rate"], out=tmp_path).tables["rate"].notes
    assert "takes two finished seeds" in notes[0] and "0.005 has 1 of 5 seeds." in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factors": ["dropuot"]}, 'did you mean "dropout"'),
        ({"factors": ["dropout"]}, "list the values"),
        ({"folds": 1}, "--folds: 1 is outside"),
        ({"folds": 99}, "only 54 groups"),
    ],
)
def test_refusals(ablate, options, message):
    with pytest.raises(search.InputError, match=message):
        ablate(**options)


@pytest.mark.parametrize(
    ("name", "models"), [("apple-inception", 11), ("lgf-cbam", 36), ("cocoa-ensembles", 1)]
)
@pytest.mark.parametrize("depth", ["head", "full"])
def test_each_papers_space_has_its_runs_at_any_depth(prepare, name, models, depth):
    prepared = prepare(f"depth={depth}", "epochs=1", space=name)
    space = prepared.plan.space
    ablations = chosen_ablations(space, ()) if models > 1 else space.options.ablations
    jobs = list(Design(prepared.plan, ablations, 1, 0, lambda _: None).jobs())
    assert len({job.model_id for job in jobs}) == models
    training = prepared.worker().start(jobs[0])
    assert list(training) == [1] and training.commit().settings.depth == depth


def test_users_text_stays_text():
    names = ["<script>", "=1+1", "[bold]", "O'Brien", "a_b%", "x|y", r"\input{z}$"]
    table = Table("t", "a_b%", names, pd.DataFrame(), pd.DataFrame({"&": names}), None)
    latex = table.to_latex().split(r"\midrule")[1].split(r"\bottomrule")[0]
    assert re.split(r" \\\\\n", latex.lstrip())[:-1] == [
        *(r"\textless{}script\textgreater{}", "=1+1", "{[}bold{]}", "O'Brien", r"a\_b\%"),
        *(r"x\textbar{}y", r"\textbackslash{}input\{z\}\$"),
    ]
    page = MarkdownIt("gfm-like", {"linkify": False}).render(table.to_markdown())
    assert [html.unescape(cell) for cell in re.findall("<td>([^<]*)</td>", page)] == names

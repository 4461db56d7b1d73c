import io
import json
import shutil
import subprocess
import sys

import numpy as np
import optuna
import pandas as pd
import pytest
from rich.cells import cell_len

from podium.search import InputError, leaderboard, query, study
from podium.search.results.sql import DifferentSplits
from podium.search.runs.folder import RunFolder
from podium.search.terminal.scorecards import as_text
from podium.search.terminal.tables import print_ending
from tests.search.invoking import invoke
from tests.search.made_up import NAMES, made_up_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return made_up_run(tmp_path_factory.mktemp("runs") / "O'Brien's [run]*")


@pytest.fixture(scope="module")
def sibling(run):
    return made_up_run(run.with_name("sibling"), trials=8, seed=1)


@pytest.fixture(scope="module")
def stranger(run):
    return made_up_run(run.with_name("stranger"), trials=8, seed=2, split="other", leaky=True)


@pytest.fixture(scope="module")
def stored(run):
    return RunFolder(run).read_table("leaderboard")


def test_where_sort_and_top(run, stored):
    found = leaderboard(run, where="kind = 'single' and dropout < 0.4", sort="val_accuracy", top=4)
    wanted = stored.query("kind == 'single' and dropout < 0.4")
    assert found["model_id"].tolist() == wanted.nlargest(4, "val_accuracy")["model_id"].tolist()
    assert leaderboard(run, where="len(members) = 3")["kind"].tolist() == ["bagging"]
    assert leaderboard(run, where="backbone = 'test_accuracy'").empty
    assert "0 of 0 matching models" in invoke("leaderboard", run, "--where", "false").stderr


@pytest.mark.parametrize(
    ("column", "best"),
    [("val_macro_recall", max), ("val_macro_fpr", min), ("latency_ms", min), ("on_front", max)],
)
def test_sorting_puts_the_best_first(run, stored, column, best):
    assert leaderboard(run, sort=column)[column][0] == best(stored[column].dropna())


def test_test_scores_are_hidden_until_asked_for(run, stored):
    for rows in (leaderboard(run), query("select * from leaderboard", run)):
        assert rows.filter(regex="^test_").notna().any(axis=1).equals(rows["recommended"])
    for arguments in [
        ["leaderboard", run, "--sort", "test_accuracy"],
        ["leaderboard", run, "--where", "reason != 'é' and \"TEST_accuracy\" > 0.5"],
        ["query", "select max(l.test_accuracy) from leaderboard l", run],
    ]:
        assert "add --test" in invoke(*arguments, expect=2).stderr
        invoke(*arguments, "--test")
    assert len(leaderboard(run, where="columns('^test_accuracy$') > 0")) == 1
    assert len(leaderboard(run, where="test_accuracy > 0", test=True)) == stored["exportable"].sum()


def test_only_runs_of_one_split_are_ranked_together(run, sibling, stranger):
    board = leaderboard(run, stranger, sibling, f"{run}/", where="status = 'complete'")
    together, apart = (block for _, block in board.groupby("split_id", sort=False))
    assert set(together["run"]) == {str(run), str(sibling)} and board["model_id"].is_unique
    assert together["objective"].is_monotonic_increasing
    assert together.index.max() < apart.index.min()
    top = leaderboard([run, stranger, sibling], sort="val_accuracy", top=1)
    assert top["val_accuracy"].tolist() == [
        each["val_accuracy"].max() for each in (together, apart)
    ]

    done = invoke("leaderboard", run, stranger, "--top", 2)
    assert done.stdout.count("Split ") == 2 and "cannot be compared" in done.stderr
    assert "cannot be compared" not in invoke("leaderboard", run, sibling).stderr
    with pytest.warns(DifferentSplits):
        query("select min(val_log_loss) from leaderboard", run, stranger)


def test_runs_with_other_metrics_are_ranked_by_a_score_that_they_share(run, tmp_path):
    other = made_up_run(tmp_path, trials=4, seed=3, metric="accuracy")
    board = leaderboard(run, other, where="status = 'complete'")
    assert board["val_log_loss"].is_monotonic_increasing


def test_a_live_run_shows_models_that_its_leaderboard_lacks(run, stored, tmp_path):
    live = RunFolder(shutil.copytree(run, tmp_path / "live"))
    live.write_table("leaderboard", live.read_parquet("leaderboard").slice(3))
    assert leaderboard(live.name)["model_id"].equals(stored["model_id"])


def test_marks(stranger, tmp_path, capsys):
    run = RunFolder(shutil.copytree(stranger, tmp_path / "run"))
    run.drop_weights(leaderboard(stranger)["model_id"][2])
    run.files.delete("leaderboard.parquet")
    board, done = leaderboard(run.name), invoke("leaderboard", run.name)
    for line, row in zip(done.lines[2:], board.itertuples(), strict=True):
        flags = [row.recommended, row.tied, row.on_front, row.Index == 2, True]
        wanted = [mark for mark, flag in zip("*=>x!", flags, strict=True) if flag]
        assert list(line.partition(row.model_id[:8])[0].replace(" ", "")) == wanted
    assert "cannot be exported" in done.stderr and "leaky" in done.stderr

    print_ending(board, "my run", "new/")
    ending = capsys.readouterr().out
    assert all(part in ending for part in ("LEAKY", "my run/report.html", "export 'my run' --to"))


@pytest.mark.parametrize("columns", [40, 80])
def test_tables_fit_the_terminal(run, sibling, columns):
    board = invoke("leaderboard", run, sibling, "--sort", "dropout", columns=columns)
    assert len(board.lines) == 22 and "dropout" in board.lines[1] and "loss" in board.lines[1]
    wide = invoke("query", "select repeat('葉', 90), * from leaderboard", run, columns=columns)
    assert "more columns do not fit" in wide.stderr
    assert max(map(cell_len, board.lines + wide.lines)) <= columns


def test_csv_and_json_have_every_row_and_column(run, stored):
    rows = json.loads(invoke("leaderboard", run, "--format", "json").stdout)
    table = pd.read_csv(io.StringIO(invoke("leaderboard", run, "--format", "csv").stdout))
    assert list(rows[0]) == list(table) == list(stored)
    assert [row["members"] for row in rows] == stored["members"].map(list).tolist()
    assert table["members"].fillna("").tolist() == stored["members"].map(" ".join).tolist()
    assert {type(row["best_epoch"]) for row in rows} == {int, type(None)}
    np.testing.assert_allclose(table["lr"], stored["lr"], rtol=1e-12)


def test_sql_over_predictions_gives_the_leaderboards_accuracy(run, sibling):
    found = query(
        """select any_value(val_accuracy) as listed, avg((label = predicted)::int) as counted
        from Predictions join "samples" using (run, sample_id)
        join leaderboard using (run, model_id)
        where split = 'val' and role = 'shipped' group by run, model_id""",
        run,
        sibling,
    )
    assert len(found) == leaderboard(run, sibling)["exportable"].sum()
    np.testing.assert_allclose(found["counted"], found["listed"])
    twice = "select count(*) from history a join history b using (model_id, epoch)"
    assert query(twice, run).iloc[0, 0] == 4 * 20


def test_sql_reads_only_the_files_that_it_needs(run, stored, tmp_path):
    copy, best = shutil.copytree(run, tmp_path / "run"), stored["model_id"][0]
    for file in [*copy.glob("predictions/*"), *copy.glob("history/*")]:
        if file.stem != best:
            file.write_text("damaged")
    assert len(query("select 'predictions' from leaderboard -- history", copy)) == len(stored)
    assert len(query(f"from predictions where model_id = '{best}'", copy)) == 200
    with pytest.raises(InputError, match="Parquet"):
        query("select sum(epoch) from history", copy)


def test_sql_leaves_out_what_a_killed_worker_left(run, stored, tmp_path):
    copy, best = shutil.copytree(run, tmp_path / "run"), stored["model_id"][0]
    shutil.copy(copy / f"history/{best}.parquet", copy / "history/0123456789abcdef.parquet")
    assert len(query("from history", copy)) == len(query("from history", run))


def test_sql_can_write_nothing_and_fetch_no_extension(run, tmp_path):
    with pytest.raises(InputError, match="only the runs' own tables"):
        query(f"copy leaderboard to '{tmp_path}/out.csv'", run)
    assert not list(tmp_path.iterdir())
    names = "'autoinstall_known_extensions', 'autoload_known_extensions', 'enable_external_access'"
    settings = query(f"select value from duckdb_settings() where name in ({names})", run)
    assert settings["value"].tolist() == ["false"] * 3


def test_users_text_stays_text_in_sql_and_what_it_prints(run):
    sql = "select distinct predicted from predictions order by 1"
    assert query(sql, run)["predicted"].tolist() == sorted(NAMES)
    assert invoke("query", sql, run, columns=80).lines[1:] == sorted(NAMES)
    assert set(query("from samples where label = 'O''Brien'", run)["run"]) == {str(run)}
    pivoted = "pivot (select label from samples) on label using count(*)"
    assert "'=1+1" in invoke("query", pivoted, run, "--format", "csv").lines[0].split(",")
    forged = invoke("query", "select 'a' || chr(10) || chr(27) || '[2J' as name", run)
    assert forged.lines == ["name", "a\\n\\x1b[2J"]


def test_mistakes_get_a_plain_message(run):
    for arguments, message in [
        (["leaderboard", run, "--sort", "latncy_ms"], 'did you mean "latency_ms"?'),
        (["leaderboard", run, "--where", "latncy_ms < 5"], "latency_ms"),
        (["leaderboard", run, "--where", "depth = "], "--where: "),
        (["leaderboard", run, "--where", "depth = head"], "single quotes"),
        (["leaderboard", run, "--where", ""], "--where: "),
        (["leaderboard", run, run.parent], "is not a Podium run"),
        (["query", "selec 1", run], "syntax error"),
        (["query", "from leaderbord", run], "leaderboard"),
        (["query", " ", run], "the query is empty"),
        (["query", run, "select 1"], "is not a Podium run"),
    ]:
        done = invoke(*arguments, expect=2)
        assert message in done.stderr and not done.stdout


def test_the_study_holds_the_trials_and_serves_optunas_own_tools(run, stored):
    found, trials = study(run), stored[stored["kind"] == "single"].sort_values("finished_at")
    assert [each.user_attrs["model_id"] for each in found.trials] == trials["model_id"].tolist()
    states = [each.state.name.lower().replace("fail", "failed") for each in found.trials]
    assert states == trials["status"].tolist()
    best = stored.iloc[0]
    assert found.best_value == best["objective"]
    assert found.best_params == best[["backbone", "dropout", "lr"]].to_dict()
    scales = found.best_trial.distributions
    assert scales["lr"].log and not scales["dropout"].log

    narrowed = study(run, where="backbone like 'convnext%'")
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
    importances = optuna.importance.get_param_importances(narrowed, evaluator=evaluator)
    assert list(importances) == ["dropout", "lr"]


def test_reading_results_imports_neither_torch_nor_ray(run, tmp_path):
    code = """import sys, podium.search as s
run = sys.argv[1]
s.leaderboard(run, where="tied"), s.query("from predictions", run), s.study(run), s.report(run)
print(*sys.modules)"""
    copy = shutil.copytree(run, tmp_path / "run")
    modules = subprocess.check_output([sys.executable, "-c", code, copy], text=True).split()
    assert "pandas" in modules and not {"torch", "ray"} & set(modules)


def test_scores_line_up_beside_wide_characters():
    table = pd.DataFrame({"class": ["稲熱病", "rust"], "recall": [0.5, 0.25]})
    assert {cell_len(line) for line in as_text(table).splitlines()} == {len("稲熱病") * 2 + 8}

import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from scipy.stats import f_oneway, rankdata
from sklearn.metrics import confusion_matrix

from podium.search import InputError, leaderboard, report, sweep
from podium.search.reporting.charts import Axis
from podium.search.reporting.confusion import confusion_of
from podium.search.reporting.influence import influence, influences
from podium.search.results.searched import Searched
from podium.search.runs.choice import Choice, Limits
from podium.search.runs.folder import RunFolder
from podium.search.runs.ledger import Ledger
from podium.search.studies.tables import Table
from tests.commands import TINY
from tests.photos import photo, write_table
from tests.search.invoking import invoke
from tests.search.made_up import NAMES, made_up_run

FORTY = [f"Tomato___a_very_long_name_for_leaf_disease_{number:02}" for number in range(40)]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        no_hosts = "--host-resolver-rules=MAP * ~NOTFOUND"
        yield playwright.chromium.launch(executable_path=chromium, args=[no_hosts])


@pytest.fixture
def opened(browser):
    """Opens a run's report. It must ask for nothing else, and cause no error or alert."""
    page, troubles = browser.new_page(offline=True), []
    for event in ("console", "pageerror"):
        page.on(event, troubles.append)
    page.on("dialog", lambda dialog: (troubles.append(dialog), dialog.dismiss()))
    page.on("request", lambda r: r.is_navigation_request() or troubles.append(r.url))

    def opened(run):
        page.goto((run / "report.html").as_uri())
        return page

    yield opened
    page.close()
    assert not troubles


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A real sweep whose names are all awkward. Two classes look alike, so it makes mistakes."""
    folder, rows = tmp_path_factory.mktemp("trained"), []
    (folder / "photos").mkdir()
    for place, number in np.ndindex(len(NAMES), 10):
        name = f"<img src=x onerror=alert({place})>'\"{number}.jpg"
        photo(place % 3, 100 * place + number).save(folder / "photos" / name)
        rows.append({"path": name, "label": NAMES[place]})
    shutil.copy(folder / "photos" / name, folder / "photos/copy.jpg")
    rows += [{"path": "copy.jpg", "label": NAMES[0]}, {"path": "gone.jpg", "label": NAMES[0]}]
    table, run = write_table(folder / "photos/labels.csv", rows), folder / "<b>run"
    sweep(table, time=44, trials=2, out=run, set=[*TINY, "depth=head", "epochs=2"], quiet=True)
    return run


def text_of(run):
    return " ".join(html.unescape((run / "report.html").read_text("utf-8")).split())


def pictures_of(run):
    return re.findall(r'src="data:image/jpeg;base64,([^"]+)', text_of(run))


def test_a_sweeps_report_shows_users_text_as_text(trained, opened):
    page = opened(trained)
    assert page.inner_text("h1") == "<b>run" and page.locator("script").count() == 1
    for names in ("#per-class tbody td:first-child", ".matrix tbody th", "#data tbody td.text"):
        assert page.locator(names).all_inner_texts()[:5] == sorted(NAMES)
    assert "<img src=x onerror=alert(" in page.inner_text("#mistakes")
    assert "gone.jpg" in page.inner_text("#data") and str(trained.parent) not in page.content()
    mistakes = page.locator("#mistakes figure").count()
    assert page.locator("#mistakes img").count() == 2 * mistakes > 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_pictures_wait_for_time_and_outlive_their_photos(trained, tmp_path):
    run, photos = shutil.copytree(trained, tmp_path / "run"), trained.with_name("photos")
    every = pictures_of(run)
    shutil.rmtree(run / "pictures")
    report(run, seconds=0)
    assert 0 < len(pictures_of(run)) < len(every) and "Time ran out" in text_of(run)
    assert invoke("report", run).stdout == f"{run}/report.html\n"
    assert pictures_of(run) == every

    # Other photos now lie under the same names.
    moved = photos.rename(tmp_path / "moved")
    try:
        photos.mkdir()
        for file in moved.glob("<*"):
            photo().save(photos / file.name)
        report(run)
        assert pictures_of(run) == every
        shutil.rmtree(run / "pictures")
        report(run)
        mistakes = text_of(run).partition('id="mistakes"')[2].partition("</section>")[0]
        assert "base64" not in mistakes and "no longer where the sweep found them" in mistakes
    finally:
        shutil.rmtree(photos)
        moved.rename(photos)


def test_a_model_whose_plugin_is_missing_gets_no_heat_maps(trained, tmp_path):
    run = RunFolder(shutil.copytree(trained, tmp_path / "run"))
    run.files.delete_folder("pictures")
    run.files.delete("index.parquet")
    record = run.record(leaderboard(trained)["model_id"][0])
    needy = record.model_copy(update={"plugins": {"mine": "0" * 16}})
    run.write_json(f"records/{record.model_id}", needy)
    report(run)
    assert "needs a plug-in" in text_of(tmp_path / "run") and pictures_of(tmp_path / "run")


def test_a_whole_sweeps_report_has_every_section_and_method(swept, opened):
    page = opened(swept.run)
    links = page.eval_on_selector_all("nav a", "links => links.map(link => link.hash)")
    assert len(links) == 10 and all(page.locator(link).count() == 1 for link in links)
    methods = page.locator("#ensembles tbody td:first-child").all_inner_texts()
    kinds = set(swept.board.loc[swept.board["status"] == "complete", "kind"]) - {"member"}
    assert {method.split()[0] for method in methods} == kinds
    assert "had not finished" not in page.inner_text("header")


@pytest.mark.parametrize("classes", [["cat", "dog"], FORTY], ids=["2", "40"])
def test_the_report_is_right_and_fits_wide_and_narrow(classes, opened, tmp_path):
    run = RunFolder(made_up_run(tmp_path, classes, trials=10, per_class=21))
    report(run)
    page, best = opened(tmp_path), leaderboard(tmp_path).iloc[0]
    assert page.locator(".figures .value").first.inner_text() == f"{best['test_accuracy']:.1%}"
    test = run.read_table("samples").query("split == 'test'")
    predicted = run.predictions(best["model_id"]).of(test["sample_id"]).argmax(axis=1)
    cells = [int(cell or 0) for cell in page.locator(".matrix td").all_inner_texts()]
    assert cells == confusion_matrix(test["label"], np.array(classes)[predicted]).ravel().tolist()
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.pdf().startswith(b"%PDF")


def test_the_leaderboard_sorts_and_hides_test_scores(opened, tmp_path):
    def column(place):
        return page.locator(f"#leaderboard td:nth-child({place})").all_inner_texts()

    report(made_up_run(tmp_path, trials=10))
    page = opened(tmp_path)
    assert sum(map(bool, column(7))) == 1
    for descending in (False, True):
        page.get_by_role("button", name="Latency, ms").click()
        latencies = [float(cell) for cell in column(8)[:-2]]
        assert latencies == sorted(latencies, reverse=descending) and column(8)[-2:] == ["", ""]
    report(tmp_path, test=True)
    page = opened(tmp_path)
    assert sum(map(bool, column(7))) == leaderboard(tmp_path)["exportable"].sum()


def test_the_report_says_what_is_unusual_about_a_run(tmp_path):
    run = RunFolder(made_up_run(tmp_path, trials=1, leaky=True, command="ablate"))
    shown = pd.DataFrame({"source": ["<script>"], "score": ["91.5"]})
    Table("t", "Held-out <i>sources", ["A note."], shown, shown, None).write(run)
    report(run)
    for words in ("only model that finished", "scores are too high", "91.5", "A note."):
        assert words in text_of(tmp_path)
    assert "&lt;i&gt;sources" in (tmp_path / "report.html").read_text("utf-8")
    assert "Which settings mattered" not in text_of(tmp_path)
    run.forget(run.model_ids()[0])
    with pytest.raises(InputError, match="no finished model yet"):
        report(run)


def test_the_report_says_when_limits_decided(tmp_path):
    run = RunFolder(made_up_run(tmp_path, trials=4, metric="balanced_accuracy"))
    run.write_json("choice", Choice(limits=Limits(max_latency_ms=20)))
    Ledger(run).publish()
    report(run)
    assert "limited to at most 20 ms per photo" in text_of(tmp_path)
    assert "11.0 ms against 90.0" in text_of(tmp_path)
    assert "validation balanced accuracy, higher is better" in text_of(tmp_path)


def test_settings_that_only_follow_the_depth_get_no_credit(tmp_path):
    rng, deep = np.random.default_rng(0), np.arange(60) % 2
    board = pd.DataFrame({"kind": "single", "status": "complete", "backbone": "b"}, range(60))
    board["depth"], board["batch_size"] = np.where(deep, "tail", "head"), 64 - 32 * deep
    board["lr"], board["dropout"] = rng.uniform(1, 2, 60) / 10**deep, np.linspace(0, 1, 60)
    board["objective"] = abs(board["dropout"] - 0.5) - deep + rng.normal(0, 0.05, 60)
    manifest = RunFolder(made_up_run(tmp_path, trials=1)).manifest()
    found = {each.setting: each for each in influences(board, manifest)}
    assert {name: each.is_clear for name, each in found.items()} == {
        "depth": True,
        "dropout": True,
        "lr": False,
    }
    low, high = map(float, found["dropout"].values[0].split(" to "))
    assert low < 0.5 < high and found["depth"].values == ["tail", "head"]


def test_influence_is_scipys_analysis_of_variance_of_ranks():
    rng, level = np.random.default_rng(0), np.arange(30) % 3
    trials = pd.DataFrame({"pooling": level, "objective": 0.6 * level + rng.normal(size=30)})
    trials = trials.assign(backbone="b", depth="head", status="complete")
    ranks = rankdata(trials["objective"])
    f, p = f_oneway(*(ranks[level == each] for each in range(3)))
    found = influence(trials, Searched("pooling", False, False, False))
    assert (found.share, found.p) == pytest.approx(((f - 1) / (f + 27 / 2), p))


def test_pruning_does_not_hide_the_better_backbone():
    trials = pd.DataFrame({"backbone": ["good", "bad"] * 10, "depth": "head"})
    trials["objective"] = (trials["backbone"] == "bad") + trials.index / 100
    trials["status"] = np.where(trials.index.isin(range(6, 20, 2)), "pruned", "complete")
    found = influence(trials, Searched("backbone", False, False, False))
    assert found.is_clear and found.values == ["good", "bad"]


def test_of_many_classes_the_matrix_keeps_the_confused_ones():
    counts = 5 * np.eye(1000, dtype=int)
    counts[900, 700] = 3
    found = confusion_of(pd.DataFrame(counts))
    assert len(found.classes) == 40 and found.classes[-2:] == [700, 900]
    assert found.rows[-1][-2] == (3, 3 / 8) and found.pairs == [(900, 700, 3)]


@pytest.mark.parametrize(
    "values", [[0.0], [0.31, 0.31], [0.21, 0.2104], [1e-9, 3], [2, 30, np.nan]]
)
def test_an_axis_holds_its_values_and_a_few_ticks(values):
    axis = Axis.over("", values, may_log=True)
    places = [axis.at(each) for each in (*values[:2], *(tick for tick, _ in axis.ticks))]
    assert all(0 <= place <= 100 for place in places)
    assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 7

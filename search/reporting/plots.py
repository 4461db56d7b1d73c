"""The report's charts: the search, the learning curves and the calibration."""

import numpy as np
import pandas as pd

from ..results.naming import COLUMNS, backbone_of, depth_of, method_of
from .charts import Axis, Chart
from .findings import Findings, Row, Score, describe

MOST_DOTS, MOST_CURVES, MOST_POINTS = 600, 6, 200
# A longer silence between two models is taken for a pause before the sweep was resumed.
_PAUSE_SECONDS = 120


def _score_axis(score: Score, values: pd.Series) -> Axis:
    title = f"{score.name}, {'lower' if score.is_loss else 'higher'} is better"
    return Axis.over(title, values, may_log=score.is_loss)


def _scatter(chart: Chart, found: Findings, rows: pd.DataFrame, x: str) -> None:
    """Of thousands of models, those on the line and an even sample of the rest are drawn."""
    is_sampled = np.arange(len(rows)) % -(-len(rows) // MOST_DOTS) == 0
    rows = rows[is_sampled | rows["on_line"] | rows["recommended"]]
    rows = rows.iloc[np.lexsort([rows["members"].map(len) > 0, rows["recommended"]])]
    for row in rows[[*COLUMNS, "recommended", x, found.score.column]].to_dict("records"):
        style, name = (
            ("ensemble", "Ensemble") if len(row["members"]) else ("single", "Single model")
        )
        if row["recommended"]:
            style, name = "chosen", "Recommended"
        value = row[found.score.column]
        tip = f"{row['model_id'][:8]}: {describe(row)}: {value:.3f}"
        chart.dot(row[x], value, style, name, tip, 7 if row["recommended"] else 4)


def against_time(found: Findings) -> Chart:
    board, column = found.board.sort_values("finished_at"), found.score.column
    own = (board["fit_seconds"] + board["feature_seconds"]).where(board["members"].map(len) == 0, 0)
    waits = board["finished_at"].diff().dt.total_seconds().fillna(own)
    seconds = waits.where(waits < own + _PAUSE_SECONDS, own).cumsum()
    units = (("hours", 3600), ("minutes", 60), ("seconds", 1))
    unit, size = next((each for each in units if seconds.max() > 3 * each[1]), units[-1])

    rows = found.ranked.assign(elapsed=seconds / size).sort_values("elapsed", kind="stable")
    rows["on_line"] = rows["objective"] < rows["objective"].cummin().shift(fill_value=np.inf)
    x = Axis.over(f"{unit} of searching", [0, rows["elapsed"].max()])
    chart = Chart("Score against time", x, _score_axis(found.score, rows[column]))
    bests = rows[rows["on_line"]]
    xs, ys = [*bests["elapsed"], rows["elapsed"].max()], [*bests[column], bests[column].iloc[-1]]
    chart.line(xs, ys, "series-0 thin", "Best so far", steps=True)
    _scatter(chart, found, rows, "elapsed")
    return chart


def against_latency(found: Findings) -> Chart:
    rows, column = found.ranked.assign(on_line=found.ranked["on_front"]), found.score.column
    x = Axis.over("milliseconds per photo", rows["latency_ms"], may_log=True)
    chart = Chart("Score against latency", x, _score_axis(found.score, rows[column]))
    front = rows[rows["on_front"]].sort_values("latency_ms")
    chart.line(front["latency_ms"], front[column], "series-0 thin", "Front", steps=True)
    _scatter(chart, found, rows, "latency_ms")
    return chart


def against_size(found: Findings) -> Chart | None:
    """Bagging and boosting have a row for each number of members."""
    score, rows = found.common_score, found.contenders
    rows = score.best_first(rows[rows["kind"].isin(["bagging", "boosting"])])
    rows, column = rows.assign(count=rows["members"].map(len)), score.column
    series: dict[str, dict[int, float]] = {}
    for row in rows.to_dict("records"):
        name = f"{method_of(row)}, {backbone_of(row)}"
        series.setdefault(name, {}).setdefault(row["count"], row[column])
    shown = [(name, each) for name, each in series.items() if len(each) > 2][:MOST_CURVES]
    if not shown:
        return None
    x = Axis.over("members", [count for _, each in shown for count in each], is_whole=True)
    y = _score_axis(score, pd.Series([value for _, each in shown for value in each.values()]))
    chart = Chart("Score against the number of members", x, y)
    for number, (name, each) in enumerate(shown):
        chart.line(sorted(each), [each[count] for count in sorted(each)], f"series-{number}", name)
    return chart


def learning_curves(found: Findings, networks: list[Row]) -> list[Chart]:
    histories = []
    for row in networks[:MOST_CURVES]:
        if found.run.files.exists(f"history/{row['model_id']}.parquet"):
            history = found.run.read_table(f"history/{row['model_id']}")
            places = np.unique(np.linspace(0, len(history) - 1, MOST_POINTS).astype(int))
            histories.append((row, history.iloc[places]))
    if not histories:
        return []
    every = pd.concat([history for _, history in histories])
    x, charts = Axis.over("epoch", every["epoch"], is_whole=True), []
    for title, val, train in (
        ("Loss", "val_log_loss", "train_loss"),
        ("Accuracy", "val_accuracy", "train_accuracy"),
    ):
        values = [*every[val], *every[train]]
        if title == "Loss":
            y = Axis.over("per photo", values, may_log=True)
        else:
            y = Axis.over("share of photos", values, label=_percent)
        chart = Chart(title, x, y)
        for number, (row, history) in enumerate(histories):
            name = f"{row['model_id'][:8]}, {backbone_of(row)}, {depth_of(row)}"
            style, name = f"series-{number}", name if len(histories) > 1 else "Validation"
            chart.line(history["epoch"], history[val], style, name)
            name = "" if len(histories) > 1 else "Training"
            chart.line(history["epoch"], history[train], f"{style} dashed", name)
        charts.append(chart)
    return charts


def calibration(found: Findings) -> Chart:
    bins = found.card.calibration
    x = Axis.over("confidence", [0, 1], label=_percent)
    chart = Chart("Accuracy against confidence", x, Axis.over("accuracy", [0, 1], label=_percent))
    chart.line([0, 1], [0, 1], "guide dashed", "Perfect calibration")
    for confidence, accuracy, count in bins[["confidence", "accuracy", "count"]].to_numpy():
        tip = f"{count:,.0f} photos: {confidence:.0%} sure, {accuracy:.0%} right"
        radius = 3 + 8 * (count / bins["count"].max()) ** 0.5
        chart.dot(confidence, accuracy, "series-0", "Test photos; larger is more", tip, radius)
    return chart


def _percent(share: float) -> str:
    return f"{100 * share:g}%" if share < 1.000001 else ""

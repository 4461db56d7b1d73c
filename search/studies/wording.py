"""An ablation's figures as a table to read, with what they do and do not show."""

import pandas as pd

from .design import Design
from .plots import interval_plot
from .tables import Table, percent


def ablation_table(name: str, data: pd.DataFrame, design: Design, is_leaky: bool) -> Table:
    ablation, metric = design.ablations[name], data["metric"][0].replace("_", " ")
    labels = data[list(ablation.vary)].agg(lambda row: ", ".join(filter(None, row)), axis=1)
    depths = " and ".join(data["measured_at"].dropna().unique())
    title = f"{' by '.join(ablation.vary)}, at depth {depths}".replace("_", " ").capitalize()
    title += f", with {' and '.join(ablation.tune)} tuned" * bool(ablation.tune)
    title += " (leaky)" * is_leaky
    shown = data[list(dict.fromkeys([*ablation.vary, *ablation.tune]))].astype(str)
    shown["Validation"] = data["validation"].map(percent)
    shown[f"Test {metric}"] = _spread(data, "")
    shown["95% interval"] = [
        _between(*each) for each in zip(data["low"], data["high"], strict=True)
    ]
    shown = shown.assign(**_tests(data, "", "Against base"))
    if "within_difference" in data:
        within = f"Within {ablation.vary[0].replace('_', ' ')}"
        shown[within] = _tests(data, "within_", within)[within]
    if design.folds:
        shown["Over folds"] = _spread(data, "cv_")
        tests = _tests(data, "cv_", "Folds against base")
        shown["Folds against base"], shown["p, corrected t"] = list(tests.values())[:2]
    shown["Macro F1"] = data["test_macro_f1"].map(percent)
    for heading, key in (("Best epoch", "best_epoch"), ("Seconds", "fit_seconds")):
        shown[heading] = [_number(value, ".1f") for value in data[key]]
    bounds = {"Mean and 95% interval": 100 * data[["mean", "low", "high"]].to_numpy(float)}
    runs = [[100 * x for x in each] if isinstance(each, list) else [] for each in data["scores"]]
    plot = interval_plot(title, f"Test {metric}, %", labels.tolist(), bounds, runs)
    return Table(name, title, _notes(name, data, design, labels, is_leaky), data, shown, plot)


def _number(value: float, form: str) -> str:
    return "" if pd.isna(value) else format(value, form)


def _between(low: float, high: float) -> str:
    return "" if pd.isna(low) else f"{percent(low, '.1f')} to {percent(high, '.1f')}"


def _spread(data: pd.DataFrame, prefix: str) -> list[str]:
    pairs = zip(data[f"{prefix}mean"], data[f"{prefix}deviation"], strict=True)
    return [" ± ".join(filter(None, map(percent, pair))) for pair in pairs]


def _tests(data: pd.DataFrame, prefix: str, heading: str) -> dict[str, list[str]]:
    gaps = zip(data[f"{prefix}difference"], data[f"{prefix}significant"], strict=True)

    def p_values(key: str) -> list[str]:
        return ["<0.001" if p < 0.001 else _number(p, ".3f") for p in data[f"{prefix}{key}"]]

    return {
        heading: [percent(gap, "+.2f") + " *" * is_sure for gap, is_sure in gaps],
        "p, t-test": p_values("p_t"),
        "p, bootstrap": p_values("p_bootstrap"),
    }


def _verdict(data: pd.DataFrame, prefix: str, labels: pd.Series, reference: str) -> str:
    if data[f"{prefix}p_t"].isna().all():
        return f"Nothing can be tested against {reference}: that takes two finished seeds."
    if not (sure := data[f"{prefix}significant"]).any():
        return f"No difference from {reference} is significant."
    gaps = data.loc[sure, f"{prefix}difference"]
    sides = {"above": gaps.index[gaps > 0], "below": gaps.index[gaps < 0]}
    return " ".join(
        f"Significantly {side} {reference}: {'; '.join(labels[rows])}."
        for side, rows in sides.items()
        if len(rows)
    )


def _notes(
    name: str, data: pd.DataFrame, design: Design, labels: pd.Series, is_leaky: bool
) -> list[str]:
    base, corpus, seeds = design.rows[name][0].candidates[0], design.plan.corpus, len(design.seeds)
    verdicts = [_verdict(data, "", labels, f"the base ({labels[0]})")]
    if "within_difference" in data:
        first, second = design.ablations[name].vary
        verdicts.append(
            _verdict(data, "within_", labels, f"{data[second][0]} with the same {first}")
        )
    if design.folds:
        verdicts.append(_verdict(data, "cv_", labels, f"the base over {design.folds} folds"))
    verdicts += [f"Best on validation: {best}." for best in labels[data["best_on_validation"]]]
    notes = [" ".join(verdicts)]
    notes += [
        "LEAKY: copies of test photos were trained on, so these scores are inflated."
    ] * is_leaky
    for row in data.index[data["seeds"] < seeds]:
        failed = f"; {data['failed'][row]} failed" * bool(data["failed"][row])
        notes.append(f"{labels[row]} has {data['seeds'][row]} of {seeds} seeds{failed}.")
    views = f", {base.cached_views} cached view{'s' * (base.cached_views > 1)}"
    return [
        *notes,
        f"Base: {base.backbone}, {base.image_size} px{views * (base.depth != 'full')}. Scores are "
        f"in %, as mean ± deviation over {seeds} seeds on {len(corpus.test)} test photos. A star "
        "needs p < 0.05 in both a paired t-test over seeds (Holm-corrected) and a paired bootstrap "
        "over groups of photos.",
    ]

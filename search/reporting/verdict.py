"""Plain sentences on why a model is recommended, and on how far its score can be trusted."""

import numpy as np
import pandas as pd

from ..results.naming import backbone_of, kind_of
from ..runs.record import SINGLE
from .findings import Findings, Row, describe

# A class with fewer test photos has a recall whose interval can be wider than 40 points.
FEW_PHOTOS = 20
_DEPTHS = {
    "head": "with a trained head",
    "tail": "with its last stages fine-tuned",
    "full": "fine-tuned throughout",
}
_LIMITS = {"members": "{:g} members", "latency_ms": "{:g} ms per photo", "size_mb": "{:g} MB"}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def headline(best: Row) -> str:
    if len(best["members"]):
        method = best["kind"].capitalize().replace("Kfold-", "Kfold ").replace("Kfold", "K-fold")
        return f"{method} ensemble of {len(best['members'])}, on {backbone_of(best)}"
    return f"{backbone_of(best)}, {_DEPTHS[best['depth']]}"


def reasons(found: Findings) -> list[str]:
    best, ranked, score = found.best, found.ranked, found.score
    if len(ranked) == 1:
        return ["It is the only model that finished, so nothing was compared."]
    top, value = ranked.iloc[0].to_dict(), best[score.column]
    is_top = top["objective"] == best["objective"]
    said = _choice(found)
    if pd.isna(value):
        return [*said, "It was not cross-validated, so it is not ranked with those that were."]
    if is_top:
        said.append(f"It has the best {score.name} of {len(ranked):,} models: {value:.3f}.")
    else:
        costs = [
            f"{best[key]:,.{digits}f} {unit} against {top[key]:,.{digits}f}"
            for key, digits, unit in (("size_mb", 0, "MB"), ("latency_ms", 1, "ms"))
            if best[key] < 0.9 * top[key]
        ]
        said.append(
            f"Its {score.name} is {value:.3f}. The best of {len(ranked):,} models "
            f"({describe(top)}) has {top[score.column]:.3f}"
            + (", which is too close to tell apart." if best["tied"] else ".")
            + (f" This one costs less: {', and '.join(costs)}." if costs else "")
        )
    singles = ranked[ranked["kind"] == SINGLE]
    if SINGLE not in (best["kind"], top["kind"]) and len(singles):
        single = singles.iloc[0].to_dict()
        said.append(
            f"The best single model ({backbone_of(single)}, {single['depth']}) has "
            f"{single[score.column]:.3f} and takes {single['latency_ms']:,.1f} ms."
            + (" It is tied with the best, so the ensemble's lead may be luck." * single["tied"])
        )
    elif best["kind"] == SINGLE and len(singles) < len(ranked) and is_top:
        ensemble = ranked[ranked["kind"] != SINGLE].iloc[0].to_dict()
        said.append(
            f"No ensemble beat it. The best ({kind_of(ensemble)}) has {ensemble[score.column]:.3f}."
        )
    others = int((ranked["tied"] & ~ranked["recommended"]).sum())
    if others:
        said.append(
            f"{counted(others, 'other model')} {'is' if others == 1 else 'are'} statistically "
            "tied with the best. On other photos their order could change."
        )
    elif is_top:
        said.append("No other model is statistically tied with it.")
    quicker = ranked[ranked["exportable"] & (ranked["latency_ms"] < best["latency_ms"] / 2)]
    if len(quicker):
        quick = quicker.iloc[0].to_dict()
        said.append(
            f"If speed matters, {quick['model_id'][:8]} ({describe(quick)}) takes "
            f"{quick['latency_ms']:,.1f} ms and has {quick[score.column]:.3f}."
        )
    return said


def _choice(found: Findings) -> list[str]:
    choice = found.run.choice()
    limits = [
        form.format(value)
        for key, form in _LIMITS.items()
        if (value := getattr(choice.limits, f"max_{key}")) is not None
    ]
    within = f"at most {' and '.join(limits)}"
    if choice.picked == found.best["model_id"]:
        return ["It was picked by “podium ensemble”" + (f", with {within}." if limits else ".")]
    return [f"The choice was limited to {within}."] if limits else []


def cautions(found: Findings) -> list[str]:
    best, test, each = found.best, found.test, found.card.per_class
    right = int((found.probabilities.argmax(axis=1) == found.labels).sum())
    groups = test["group"].nunique()
    related = f", in {counted(groups, 'group')} of related photos" if groups < len(test) else ""
    said = [f"It gets {right:,} of {counted(len(test), 'test photo')} right{related}. "]
    if best["leaky"]:
        said[0] += "Copies of photos cross the splits, so expect less on new ones."
    else:
        said[0] += (
            "They played no part in training or choosing. On more photos like them, expect "
            f"{best['test_accuracy_low']:.1%} to {best['test_accuracy_high']:.1%}."
        )
    baseline = np.bincount(found.labels).max() / len(test)
    said.append(
        f"Always guessing the commonest class would score {baseline:.1%}."
        + (" This model is not clearly better." * bool(best["test_accuracy_low"] <= baseline))
    )
    tested = each[each["support"] > 0]
    weakest = tested.loc[tested["recall"].idxmin()]
    if weakest["recall"] < 1:
        said[-1] += (
            f" Its weakest class is “{weakest['class']}”, where it finds "
            f"{round(weakest['recall'] * weakest['support'])} of {weakest['support']:,}."
        )
    if few := int((each["support"] < FEW_PHOTOS).sum()):
        said.append(
            f"{'Every class' if few == len(each) else counted(few, 'class')} "
            f"{'has' if few in (1, len(each)) else 'have'} fewer than "
            f"{FEW_PHOTOS} test photos, so the figures per class are rough."
        )
    said.append(
        "Quote the test score: validation scores flatter the winner of a search. Another site, "
        "camera or season can score lower than either."
    )
    return said

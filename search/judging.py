"""The scores in a model's record, from its predictions. They never include the test split."""

from collections.abc import Mapping
from typing import Any

from ..trainables.data.corpus import Corpus
from ..trainables.metrics import Outcomes
from ..trainables.statistics import jackknife
from .runs.folder import Predictions


def judge(corpus: Corpus, roles: Mapping[str, Predictions], metric: str) -> dict[str, Any]:
    """Cross-fitted predictions count where there are any, and they may cover the training split."""

    def outcomes(predictions: Predictions, samples: Any) -> Outcomes:
        return Outcomes(predictions.of(corpus.sample_ids[samples]), corpus.labels[samples])

    fair = roles.get("cross_fitted", roles["shipped"])
    is_cv = "cross_fitted" in roles and len(fair.sample_ids) == len(corpus.labelled)
    ranked_on = corpus.labelled if is_cv else corpus.val
    return {
        "train_accuracy": float(outcomes(roles["shipped"], corpus.watched).correct.mean()),
        "val": outcomes(fair, corpus.val).scores(),
        "cv": outcomes(fair, ranked_on).scores() if is_cv else {},
        "jackknife": jackknife(outcomes(fair, ranked_on), corpus.groups[ranked_on], metric),
    }

"""Make ensembles from stored predictions. No model runs again."""

import time
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd
from safetensors.numpy import save

from ...spaces.choices import ENSEMBLES
from ...trainables.data.corpus import Corpus
from ...trainables.ensembles.method import Method, Pool
from ...trainables.fingerprints import fingerprint
from ...trainables.metrics import scores
from ..runs.folder import Predictions, RunFolder
from ..runs.record import SINGLE, Record

# The most models of one backbone and depth that a learning method gets to choose from.
CANDIDATES_PER_FAMILY = 12
MOST_PROBABILITIES = 50_000_000


def _family(record: Record) -> str:
    settings = record.settings
    return f"{settings.backbone} {settings.depth}" if settings else record.kind


def candidates(records: Sequence[Record], corpus: Corpus) -> list[Record]:
    """The best of each family, then the second best, and so on, as far as memory allows."""
    families: dict[str, list[Record]] = {}
    for record in sorted(records, key=lambda record: (record.loss, record.model_id)):
        if record.kind == SINGLE and record.is_contender:
            families.setdefault(_family(record), []).append(record)
    ranks = list(zip_longest(*families.values()))[:CANDIDATES_PER_FAMILY]
    most = max(3, MOST_PROBABILITIES // (len(corpus.held_out) * corpus.class_count))
    return [record for rank in ranks for record in rank if record][:most]


def assemble(
    run: RunFolder, corpus: Corpus, kind: str, size: int, offered: Sequence[Record], seed: int
) -> None:
    """Fit one ensemble on the validation predictions of the offered models, and store it."""
    started = time.time()
    method: Method = ENSEMBLES.load(kind)()
    held_out, labels = corpus.sample_ids[corpus.held_out], corpus.labels[corpus.val]
    groups = corpus.groups[corpus.val]
    if not offered or (method.learns and (len(offered) < 2 or len(set(groups)) < 2)):
        return
    stored_mnk = np.stack([run.predictions(record.model_id).of(held_out) for record in offered])
    pool = Pool(
        probabilities_mnk=stored_mnk[:, : len(labels)],
        labels=labels,
        families=np.array([_family(record) for record in offered]),
        votes=np.array([record.vote for record in offered]),
    )
    fitted = method.fit_calibrated(pool, size)
    members = [offered[place] for place in fitted.members]

    roles = {"shipped": Predictions(held_out, method.predict(fitted, stored_mnk))}
    if method.learns:
        cross_fitted = method.cross_fit(pool, size, groups, seed)
        roles["cross_fitted"] = Predictions(held_out[: len(labels)], cross_fitted)
    ranked_by = roles.get("cross_fitted", roles["shipped"]).probabilities[: len(labels)]

    out_of_bag_accuracy = None
    if kind == "bagging" and (unseen := _out_of_bag(run, members)):
        roles["out_of_bag"] = unseen
        places = pd.Index(corpus.sample_ids).get_indexer(pd.Index(unseen.sample_ids))
        out_of_bag_accuracy = scores(unseen.probabilities, corpus.labels[places])["accuracy"]

    member_ids = [member.model_id for member in members]
    rule = {name: values.round(4).tolist() for name, values in fitted.parameters.items()}
    record = Record(
        model_id=fingerprint(kind, member_ids, rule, seed),
        kind=kind,
        status="complete",
        seed=seed,
        members=tuple(member_ids),
        out_of_bag_accuracy=out_of_bag_accuracy,
        temperature=fitted.temperature,
        val=scores(ranked_by, labels),
        fit_seconds=time.time() - started + sum(member.fit_seconds for member in members),
        costs={part: cost for member in members for part, cost in member.costs.items()},
    )
    run.commit(record, save(fitted.parameters), roles)


def _out_of_bag(run: RunFolder, members: Sequence[Record]) -> Predictions | None:
    """For each training sample, the mean of the members that did not draw it."""
    stored = [run.predictions(member.model_id, "out_of_bag") for member in members]
    frames = [pd.DataFrame(p.probabilities, p.sample_ids) for p in stored if len(p.sample_ids)]
    if not frames:
        return None
    mean = pd.concat(frames).groupby(level=0).mean()
    return Predictions(mean.index.to_numpy(), mean.to_numpy())

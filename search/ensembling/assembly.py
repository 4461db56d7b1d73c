"""Make ensembles from stored predictions. No model runs again."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product

import numpy as np
import pandas as pd
from safetensors.numpy import save

from ...spaces.choices import ENSEMBLES
from ...spaces.options import EnsembleOptions
from ...trainables.data.corpus import Corpus
from ...trainables.ensembles.method import Fitted, Method, Pool, Trained
from ...trainables.fingerprints import fingerprint
from ...trainables.metrics import fit_temperature
from ..judging import judge
from ..runs.choice import Limits
from ..runs.folder import Predictions
from ..runs.ledger import Ledger
from ..runs.record import Record
from ..runs.trimming import shortlist

MOST_PROBABILITIES = 50_000_000


class Assembler:
    def __init__(
        self, ledger: Ledger, corpus: Corpus, asked: EnsembleOptions, limits: Limits, seed: int
    ) -> None:
        self._ledger, self._corpus, self._asked = ledger, corpus, asked
        self._limits, self._seed = limits, seed
        self._most_models = max(3, MOST_PROBABILITIES // (len(corpus.scored) * corpus.class_count))
        self._stored = lru_cache(self._most_models)(ledger.run.predictions)

    def candidates(self) -> list[Record]:
        """The single models to choose from, shortlisted by their records so that they fit."""
        kept = self._ledger.run.weighted_ids()
        usable = (r for r in self._ledger.records if r.model_id in kept and self._limits.allow(r))
        return shortlist(usable)[: self._most_models]

    def of_singles(self, kind: str, offered: Sequence[Record]) -> list[Record]:
        """A learning method's ensembles, for each size and option that the space lists."""
        sizes = [size for size in self._asked.sizes.get(kind, ()) if size]
        return [each for size in sizes for each in self._each_option(kind, size, offered)]

    def of_members(self, ensembles: Sequence[tuple[str, Sequence[str]]]) -> None:
        """Every prefix of each trained ensemble, and then the k-fold bags, stacked."""
        bags: dict[str, Record] = {}
        for kind, model_ids in ensembles:
            found = filter(None, map(self._ledger.find, model_ids))
            members = [each for each in found if each.status == "complete" and each.vote > 0]
            if ENSEMBLES.load(kind).has_prefixes:
                for count in range(1, len(members) + 1):
                    list(self._each_option(kind, count, members[:count]))
            elif len(members) == len(model_ids):
                made = list(self._each_option(kind, len(members), members))
                if kind == "kfold" and self._asked.largest("kfold-stacking") and made:
                    soft = self._assemble(kind, {"voting": "soft"}, len(members), members)
                    bags[soft.model_id] = soft
        if offered := list(filter(self._limits.allow, bags.values())):
            self.of_singles("kfold-stacking", offered)

    def _each_option(self, kind: str, size: int, offered: Sequence[Record]) -> Iterator[Record]:
        method = ENSEMBLES.load(kind)
        if method.learns and len(set(self._corpus.groups[self._corpus.val])) < 2:
            return
        for values in product(*(getattr(self._asked, name) for name in method.options)):
            yield self._assemble(
                kind, dict(zip(method.options, values, strict=True)), size, offered
            )

    def _stack(self, records: Sequence[Record], role: str, samples: np.ndarray) -> np.ndarray:
        ids = self._corpus.sample_ids[samples]
        return np.stack([self._stored(record.model_id, role).of(ids) for record in records])

    def _pool(self, offered: Sequence[Record], role: str, samples: np.ndarray) -> Pool:
        return Pool(
            probabilities_mnk=self._stack(offered, role, samples),
            labels=self._corpus.labels[samples],
            families=np.array([self._ledger.networks(record)[0].family for record in offered]),
            votes=np.array([record.vote for record in offered]),
            allows=lambda places: self._limits.allow(*(offered[place] for place in places)),
        )

    def _fit(
        self, kind: str, method: Method, size: int, offered: Sequence[Record]
    ) -> tuple[Fitted, dict[str, Predictions]]:
        corpus, is_cv = self._corpus, method.learns and bool(offered[0].cv)
        samples = corpus.labelled if is_cv else corpus.val
        pool = self._pool(offered, "cross_fitted" if is_cv else "shipped", samples)
        if kind == "kfold-stacking":
            fitted = method.fit_calibrated(self._pool(offered, "out_of_bag", corpus.train), size)
            # A bag is surer than each of its folds, so it is calibrated as it ships.
            logits = method.combine(fitted.parameters, pool.probabilities_mnk[fitted.members])
            temperature = fit_temperature(logits, pool.labels)
            return Fitted(fitted.members, fitted.parameters, temperature), {}
        fitted = method.fit_calibrated(pool, size)
        if not method.learns:
            return fitted, {}
        cross_fitted = method.cross_fit(pool, size, corpus.groups[samples], self._seed)
        return fitted, {"cross_fitted": Predictions(corpus.sample_ids[samples], cross_fitted)}

    def _assemble(
        self, kind: str, options: Mapping[str, str], size: int, offered: Sequence[Record]
    ) -> Record:
        """Fit one ensemble on the held-out predictions of the offered models, and store it."""
        started, corpus = time.time(), self._corpus
        method: Method = ENSEMBLES.load(kind)(**options)
        fitted, roles = self._fit(kind, method, size, offered)
        members = [offered[place] for place in fitted.members]
        member_ids = [member.model_id for member in members]
        rule = {name: values.round(4).tolist() for name, values in fitted.parameters.items()}
        model_id = fingerprint(kind, options, ENSEMBLES.plugin(kind), member_ids, rule, self._seed)
        if known := self._ledger.find(model_id):
            return known
        in_order = Fitted(np.arange(len(members)), fitted.parameters, fitted.temperature)
        shipped = method.predict(in_order, self._stack(members, "shipped", corpus.scored))
        roles["shipped"] = Predictions(corpus.sample_ids[corpus.scored], shipped)
        out_of_bag_accuracy = None
        if isinstance(method, Trained) and (unseen := self._out_of_bag(members)):
            roles["out_of_bag"] = unseen
            places = pd.Index(corpus.sample_ids).get_indexer(pd.Index(unseen.sample_ids))
            out_of_bag_accuracy = (unseen.probabilities.argmax(1) == corpus.labels[places]).mean()
        plugins = [ENSEMBLES.plugin(kind), *(member.plugins for member in members)]
        record = Record(
            model_id=model_id,
            kind=kind,
            status="complete",
            seed=self._seed,
            members=tuple(member_ids),
            networks=sum(member.networks for member in members),
            options=dict(options),
            out_of_bag_accuracy=out_of_bag_accuracy,
            temperature=fitted.temperature,
            metric=members[0].metric,
            plugins={name: version for each in plugins for name, version in each.items()},
            fit_seconds=time.time() - started + sum(member.fit_seconds for member in members),
            costs={part: cost for member in members for part, cost in member.costs.items()},
            **judge(corpus, roles, members[0].metric),
        )
        tensors = {name: np.ascontiguousarray(each) for name, each in fitted.parameters.items()}
        self._ledger.run.commit(record, save(tensors), roles)
        return self._ledger[model_id]

    def _out_of_bag(self, members: Sequence[Record]) -> Predictions | None:
        """For each training sample, the mean of the members that did not learn from it."""
        stored = [self._stored(member.model_id, "out_of_bag") for member in members]
        if not (stored := [each for each in stored if len(each.sample_ids)]):
            return None
        rows = pd.DataFrame(np.concatenate([each.probabilities for each in stored]))
        mean = rows.groupby(np.concatenate([each.sample_ids for each in stored])).mean()
        return Predictions(mean.index.to_numpy(), mean.to_numpy())

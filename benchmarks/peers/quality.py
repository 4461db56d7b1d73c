"""How good a model each system finds in how little time."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from torch.backends.cpu import get_cpu_capability

from benchmarks.peers.systems import PEERS, Systems
from podium.trainables.devices import default_device, device_name
from podium.trainables.statistics import group_draws

LIMIT = 300
# The values of `--time` at which Podium is asked whether it has caught a peer up.
LADDER = (10, 15, 20, 25, 30, 45, 60, 120, 300)


class Contest:
    """Each search is stored as it ends, so that hours of them can be stopped and resumed."""

    def __init__(self, systems: Systems, table: Path, seeds: Sequence[int], file: Path) -> None:
        self._systems, self._table, self._seeds, self._file = systems, table, seeds, file
        test = pd.read_csv(table, dtype=str).query("split == 'test'")
        self._truth = test["label"].to_numpy()
        self._groups = pd.factorize(test.get("group", test["path"]).fillna(test["path"]))[0]

    def _search(self, system: str, limit: int, seed: int) -> pd.Series:
        key = {"data": self._table.stem, "system": system, "limit": limit, "seed": seed}
        key["hardware"] = f"{device_name(default_device())}, {get_cpu_capability()}"
        stored = pd.read_parquet(self._file).to_dict("records") if self._file.exists() else []
        for row in stored:
            if key.items() <= row.items():
                return pd.Series(row)
        with tempfile.TemporaryDirectory() as folder:
            seconds, labels = self._systems.search(system, self._table, Path(folder), limit, seed)
        row = key | {"seconds": seconds, "wrong": np.array(labels) != self._truth}
        row["macro_f1"] = f1_score(self._truth, labels, average="macro")
        pd.DataFrame([*stored, row]).to_parquet(self._file)
        return pd.Series(row)

    def result(self, system: str, limit: int) -> pd.Series:
        """Means over the seeds. `wrong` has one for each test photo."""
        rows = pd.DataFrame([self._search(system, limit, seed) for seed in self._seeds])
        means = rows[["seconds", "macro_f1"]].mean().to_dict()
        return pd.Series(means | {"wrong": np.stack(rows["wrong"]).mean(axis=0)}, name=system)

    def _errors(self, ours: pd.Series, theirs: pd.Series) -> str:
        """With a 95% interval, from a paired bootstrap over test groups."""
        mine, other = ours["wrong"], theirs["wrong"]
        draws = np.array(list(group_draws(self._groups, seed=0, draws=2000)))
        ratios = draws @ mine / np.maximum(draws @ other, 1e-9)
        low, high = np.quantile(ratios, [0.025, 0.975])
        return (
            f"{ours.name} makes {mine.sum():.1f} errors in {ours['seconds']:.0f} s, and "
            f"{theirs.name} {other.sum():.1f} in {theirs['seconds']:.0f} s: "
            f"{mine.sum() / other.sum():.2f} times as many ({low:.2f} to {high:.2f})"
        )

    def at_equal_time(self) -> Iterator[str]:
        peers = [self.result(peer, LIMIT) for peer in PEERS]
        for peer in peers:
            tried = (self.result("Podium", limit) for limit in LADDER)
            ours = next((each for each in tried if each["macro_f1"] >= peer["macro_f1"]), None)
            goal = f"{peer.name} has macro-F1 {peer['macro_f1']:.3f} after {peer['seconds']:.0f} s"
            if ours is None:
                yield f"{goal}; Podium does not reach it in {LADDER[-1]} s"
            else:
                yield (
                    f"{goal}; Podium has {ours['macro_f1']:.3f} after {ours['seconds']:.0f} s: "
                    f"{peer['seconds'] / ours['seconds']:.1f}x sooner (target: 10x)"
                )
        yield f"{self.against_the_better_peer('Podium')} (target: 0.5)"

    def against_the_better_peer(self, system: str) -> str:
        peers = (self.result(peer, LIMIT) for peer in PEERS)
        return self._errors(self.result(system, LIMIT), min(peers, key=lambda p: p["wrong"].sum()))

    def in_a_fifth_of_the_time(self) -> Iterator[str]:
        peer = self.result("AutoGluon", 0)
        yield f"{self._errors(self.result('Podium', int(peer['seconds'] / 5)), peer)} (target: 0.8)"

"""A simulation: Podium's real strategy, Tune, Optuna and leaderboard, with trials that only sleep.

python -m benchmarks.scheduler --slots 48 --trials 600 --seconds 20
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.sleeper import Sleeper
from podium.cluster.local import local_ray
from podium.cluster.resources import Slots
from podium.cluster.session import environment
from podium.search.intake import read_and_pack
from podium.search.job import Assignment
from podium.search.planning.budget import Clock
from podium.search.planning.plan import make_plan
from podium.search.planning.wishes import Wishes
from podium.search.request import Request
from podium.search.runs import opening
from podium.search.runs.keeper import kept_current
from podium.search.runs.ledger import Ledger
from podium.search.runs.progress import claimed
from podium.search.sites.local import LocalSite
from podium.search.terminal.display import Display
from podium.search.tuning.strategy import Strategy
from podium.search.tuning.tuner import search_on_ray
from tests.commands import TINY
from tests.photos import write_photos

WINDOW = 100


def simulate(folder: Path, slots: int, trials: int, seconds: float) -> None:
    write_photos(folder / "photos")
    request = Request.of(
        "sweep", folder / "photos", out=folder / "run", trials=trials, set=[*TINY, "depth=head"]
    )
    run, space, clock = request.run, request.space, Clock(request.budget, 0, 0)
    display, ledger = Display(clock, quiet=True), Ledger(run)
    site = LocalSite(run, space, 0, display)
    samples = read_and_pack(request.data, request.reading, site, 0, display)
    plan = make_plan(space, samples.corpus(), ledger, site, clock, 0, folder, print, Wishes())
    plan = replace(plan, slots=Slots(slots, 1, 0))

    # The driver's processor time, all threads, as each job starts.
    costs: list[float] = []
    strategy = Strategy(plan, trials, ledger, lambda phase: costs.append(time.process_time()))
    variables = {"SLEEP_SECONDS": str(seconds), "PYTHONPATH": str(Path(__file__).parents[1])}
    with claimed(run, clock, str) as claim, environment(variables), run.log() as log:
        opening.begin(ledger, claim, request, samples, plan)
        with kept_current(ledger, lambda: None), local_ray(plan.slots, log, {}) as session:
            assignment = Assignment(run, plan.corpus, 0, plan.slots)
            search_on_ray(strategy, assignment, session.scratch, Sleeper)

    print(f"Simulation: {len(ledger)} trials of up to {seconds:g} s on {slots} slots.")
    _print_busy_share(Path(run.files.path("busy.jsonl")), slots, seconds)
    costs = costs[-trials:]
    for count in sorted({min(200, trials), min(1000, trials), trials}):
        each = (costs[count - 1] - costs[count - WINDOW]) / (WINDOW - 1)
        print(f"Driver CPU per trial, over the {WINDOW} up to trial {count}: {1e3 * each:.1f} ms")


def _print_busy_share(log: Path, slots: int, seconds: float) -> None:
    """Between the start of the last slot's worker and the start of the last trial."""
    workers, starts, ends = np.array([json.loads(line) for line in log.read_text().splitlines()]).T
    firsts = sorted(starts[workers == worker].min() for worker in set(workers))
    since, until = firsts[min(slots, len(firsts)) - 1], ends.max() - seconds
    busy = (ends.clip(since, until) - starts.clip(since, until)).sum() / (until - since) / slots
    print(f"Busy: {busy:.1%} of the slots over {until - since:.0f} s, with {len(firsts)} workers.")
    print(f"The last slot started work {since - firsts[0]:.0f} s after the first.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=48)
    parser.add_argument("--trials", type=int, default=600, help=f"more than {WINDOW}")
    parser.add_argument("--seconds", type=float, default=20, help="of a trial that is not pruned")
    with tempfile.TemporaryDirectory() as scratch:
        simulate(Path(scratch), **vars(parser.parse_args()))

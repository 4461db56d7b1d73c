"""Which depth and backbone get the next trial, and how many epochs it can afford."""

import math
import time
from collections.abc import Iterator, Mapping

from ...spaces.domains import branch
from ...spaces.settings import DEPTHS, Depth, Settings
from ...trainables.models.taps import CUT
from ..planning.entrants import Entrant
from ..planning.plan import Plan
from .tally import Tally

# How many backbones go on from the race to each depth.
SURVIVORS = {"head": 3, "tail": 2, "full": 2}
# After this many trials per backbone, heads give way to deeper models even with time left.
ENOUGH_HEADS = 40
# Of the time that the race leaves, by whether the workers have GPUs.
TIME_SHARES: dict[bool, dict[Depth, float]] = {
    False: {"head": 0.4, "tail": 0.45, "full": 0.15},
    True: {"head": 0.1, "tail": 0.25, "full": 0.65},
}
# Of a count of trials, where a head must not weigh as much as a fine-tuning.
TRIAL_SHARES: dict[bool, dict[Depth, float]] = {
    False: {"head": 0.9, "tail": 0.09, "full": 0.01},
    True: {"head": 0.6, "tail": 0.2, "full": 0.2},
}


class Allocation:
    def __init__(
        self, plan: Plan, most_trials: float, tallies: Mapping[tuple[str, Depth], Tally]
    ) -> None:
        self._plan, self._most_trials, self._tallies = plan, most_trials, tallies
        self._depths = [depth for depth in DEPTHS if any(key[1] == depth for key in tallies)]
        self._firsts = {key: plan.first(plan.entrant(key[0]), key[1]).settings for key in tallies}

    @property
    def left(self) -> float:
        return self._plan.search_deadline - time.time()

    def turns(
        self, running_seconds: Mapping[Depth, float], has_model: bool
    ) -> Iterator[tuple[Entrant, Depth]]:
        """Every backbone and depth that is worth a trial now, the most deserving first."""
        for depth in self._depths_in_turn(running_seconds):
            able = [
                entrant
                for entrant in sorted(self._plan.entrants, key=self._best_loss)
                if depth in entrant.depths
                and not self._tallies[entrant.name, depth].is_exhausted
                and (not has_model or self._is_affordable(self._firsts[entrant.name, depth]))
            ]
            for entrant in sorted(
                able[: SURVIVORS[depth]], key=lambda e: self._tallies[e.name, depth].trials
            ):
                yield entrant, depth

    def fitted_to_time(self, settings: Settings) -> Settings:
        """Take fewer epochs if the space allows: a whole short schedule beats half a long one."""
        domain = branch("epochs", self._plan.space.domains["epochs"], settings.model_dump())[1]
        most = int(min(settings.epochs, self._affordable_epochs(settings)))
        fewer = next((n for n in range(most, 0, -1) if n in domain), min(domain.extremes))
        return settings.model_copy(update={"epochs": fewer})

    def _depths_in_turn(self, running_seconds: Mapping[Depth, float]) -> list[Depth]:
        """The depths that have some of their share left, shallowest first; then the rest."""
        trials = dict.fromkeys(self._depths, 0)
        seconds = {depth: running_seconds.get(depth, 0.0) for depth in self._depths}
        for (_, depth), tally in self._tallies.items():
            trials[depth] += tally.trials
            seconds[depth] += tally.seconds
        all_seconds = sum(seconds.values()) + self.left * self._plan.slots.count

        def has_share_left(depth: Depth) -> bool:
            by_time, by_count = (
                shares[depth] / sum(shares[each] for each in self._depths)
                for shares in (TIME_SHARES[self._plan.on_gpu], TRIAL_SHARES[self._plan.on_gpu])
            )
            enough = ENOUGH_HEADS * min(SURVIVORS[depth], len(self._plan.entrants))
            if depth == "head" and self.left < math.inf and trials[depth] >= enough:
                return False
            has_trials = trials[depth] + 1 <= by_count * self._most_trials
            return has_trials and seconds[depth] < by_time * all_seconds

        due = [depth for depth in self._depths if has_share_left(depth)]
        spare = [depth for depth in self._depths if depth not in due]
        # Left-over trials are cheapest as heads; left-over time is best spent deeper.
        return due + (spare if self._most_trials < math.inf else spare[::-1])

    def _best_loss(self, entrant: Entrant) -> float:
        bests = (self._tallies[entrant.name, depth].best for depth in entrant.depths)
        return min((best.loss for best in bests if best), default=math.inf)

    def _affordable_epochs(self, settings: Settings) -> float:
        if self.left == math.inf:
            return math.inf
        entrant = self._plan.entrant(settings.backbone)
        tally, estimate = self._tallies[entrant.name, settings.depth], self._plan.estimate(settings)
        left = self.left - estimate.closing_seconds
        is_cached = settings.depth != entrant.depths[0] and CUT in entrant.keep
        if not (tally.trials or is_cached):
            left -= estimate.embedding_seconds / self._plan.slots.count
        return max(0, left // (tally.epoch_seconds or estimate.epoch_seconds))

    def _is_affordable(self, settings: Settings) -> bool:
        return self._affordable_epochs(settings) >= min(2, settings.epochs)

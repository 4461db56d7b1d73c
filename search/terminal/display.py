"""A sweep's progress on standard error: live in a terminal, plain lines when piped."""

import math
import sys
import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ..planning.budget import Clock, format_duration
from ..results.naming import short_backbones
from ..runs.ranking import rivals
from ..runs.record import SINGLE, Record
from .text import printable

PHASES = {
    "join": "Checking the cluster",
    "read": "Reading the images",
    "plan": "Fetching and timing backbones",
    "start": "Starting workers",
    "race": "Racing the backbones",
    "head": "Searching heads",
    "tail": "Fine-tuning the last stages",
    "full": "Fine-tuning whole networks",
    "study": "Training the study's models",
    "report": "Writing the report",
    "members": "Training bagging members and boosting rounds",
    "combine": "Combining models",
}


class Display:
    def __init__(self, clock: Clock, quiet: bool) -> None:
        self.clock = clock
        # Bound to the stream now, because `sys.stderr` leads to Ray's log while Ray runs.
        self._console = Console(file=sys.stderr, quiet=quiet, force_jupyter=False)
        self._phase, self._detail = "read", ""
        self._announced: set[str] = set()
        self._decoded = 0
        self._best: list[Record] = []
        self._live = None
        if self._console.is_interactive and not quiet:
            self._live = Live(
                console=self._console,
                get_renderable=self._render,
                refresh_per_second=2,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live.stop()

    def note(self, text: str) -> None:
        self._console.print(Text(printable(text)), soft_wrap=True)

    def phase(self, phase: str) -> None:
        if phase not in self._announced:
            self._announced.add(phase)
            self._line(PHASES[phase])
        if phase != self._phase and self._phase in ("read", "plan"):
            self._detail = ""
        self._phase = phase

    def current_phase(self) -> str:
        return PHASES[self._phase]

    def decoded(self, count: int) -> None:
        self._decoded += count
        self._detail = f"{self._decoded:,} decoded"

    def detail(self, text: str) -> None:
        self._detail = text

    def standings(self, records: Sequence[Record]) -> None:
        trials = sum(record.kind == SINGLE for record in records)
        self._detail = f"{trials} trial{'s' * (trials != 1)}"
        best = rivals(records)[:5]
        if best and best[:1] != self._best[:1]:
            self._line(
                f"Best after {self._detail}: {_name(best[0])}, validation accuracy "
                f"{best[0].val['accuracy']:.3f}, log loss {best[0].val['log_loss']:.3f}"
            )
        self._best = best

    def _line(self, text: str) -> None:
        if not self._live:
            self.note(f"[{format_duration(time.time() - self.clock.started):>6}] {text}")

    def _render(self) -> RenderableType:
        left = self.clock.left
        timing = f"{format_duration(left)} left"
        if left == math.inf:
            timing = f"{format_duration(time.time() - self.clock.started)} so far"
        details = "".join(f" · {part}" for part in (timing, self._detail) if part)
        status = Text.assemble("\n", (PHASES[self._phase], "bold cyan"), details)
        if not self._best:
            return status
        table = Table("best so far", "id", "val accuracy", "val log loss", box=None, pad_edge=False)
        for record in self._best:
            numbers = f"{record.val['accuracy']:.3f}", f"{record.val['log_loss']:.3f}"
            table.add_row(Text(_name(record)), record.model_id[:8], *numbers)
        return Group(status, table)


def _name(record: Record) -> str:
    if record.settings:
        return f"{short_backbones(record.settings.backbone)} {record.settings.depth}"
    return f"{record.kind} of {len(record.members)}"

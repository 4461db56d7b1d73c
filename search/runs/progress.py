"""`progress.json`: the time that a sweep has spent, its state, and its claim on the run.

The claim is a heartbeat, since S3 has no locks. A dead sweep's claim lapses by itself.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import psutil

from ...spaces.errors import InputError, PodiumError, StorageError
from ...spaces.settings import Frozen
from ..planning.budget import Budget, Clock
from .folder import RunFolder

HEARTBEAT_SECONDS = 2.0
LEASE_SECONDS = 20.0
# Two machines' clocks are trusted to agree within this.
CLOCK_SKEW_SECONDS = 120.0

# Holds the id of the Ray Job that this process is, if Podium submitted one.
JOB_VARIABLE = "PODIUM_JOB"
State = Literal["running", "finished", "interrupted", "failed"]


class Driver(Frozen):
    """The process that runs a sweep."""

    attempt: str
    host: str
    # Processes with the same value see each other's ids.
    id_space: str
    pid: int
    created: float

    @classmethod
    def this(cls) -> "Driver":
        namespace = "/proc/self/ns/pid"
        space = f"{os.path.realpath(namespace).rpartition('/')[2]} {psutil.boot_time():.0f}"
        me = psutil.Process()
        return cls(
            attempt=uuid.uuid4().hex,
            host=socket.gethostname(),
            id_space=space,
            pid=me.pid,
            created=me.create_time(),
        )

    def is_alive(self) -> bool | None:
        """None where this machine cannot tell."""
        here = Driver.this()
        if (self.host, self.id_space) != (here.host, here.id_space):
            return None
        try:
            process = psutil.Process(self.pid)
            return (
                process.create_time() == self.created and process.status() != psutil.STATUS_ZOMBIE
            )
        except psutil.Error:
            return False


class Progress(Frozen):
    seconds: float = 0.0
    # The budget under which the sweep last ran to its end.
    finished: Budget | None = None
    state: State = "interrupted"
    budget: Budget | None = None
    phase: str = ""
    error: str = ""
    heartbeat: float = 0.0
    driver: Driver | None = None
    # If the sweep was submitted as a Ray Job.
    job: str | None = None

    @classmethod
    def of(cls, run: RunFolder) -> "Progress":
        stored = run.files.read_if_there("progress.json")
        try:
            return cls.model_validate_json(stored) if stored else cls()
        except ValueError:
            raise InputError(f"{run.name}/progress.json is damaged, or is not a run's") from None

    def write(self, run: RunFolder) -> None:
        run.write_json("progress", self)

    def has_spent(self, budget: Budget) -> bool:
        return self.finished is not None and not budget.exceeds(self.finished)


def is_running(run: RunFolder) -> bool:
    """Where the driver is on another machine, this may take a lease's time to find out."""
    seen = Progress.of(run)
    if seen.state != "running" or not seen.driver:
        return False
    if (is_alive := seen.driver.is_alive()) is not None:
        return is_alive
    if time.time() - seen.heartbeat > LEASE_SECONDS + CLOCK_SKEW_SECONDS:
        return False
    for _ in range(int(LEASE_SECONDS)):
        time.sleep(1)
        if (now := Progress.of(run)) != seen:
            return now.state == "running"
    return False


def require_idle(run: RunFolder) -> None:
    if is_running(run):
        raise InputError(f'another sweep is running in "{run.name}"; see `podium status`')


class Claim:
    def __init__(self, run: RunFolder, clock: Clock, phase: Callable[[], str]) -> None:
        self._run, self._clock, self._phase = run, clock, phase
        self.job = os.environ.get(JOB_VARIABLE)
        self._driver = Driver.this()
        self._is_lost = False
        # Until the run is changed, a failure leaves its progress as it was.
        self.has_begun = False
        # False if something failed that the same command would try again.
        self.is_whole = True

    def check(self) -> None:
        if self._is_lost:
            raise PodiumError(f'another sweep has taken over "{self._run.name}"')

    def write(self, state: State, error: str = "") -> None:
        is_done = state == "finished" and self.is_whole
        Progress(
            seconds=self._clock.spent,
            finished=self._clock.budget if is_done else None,
            state=state,
            budget=self._clock.budget,
            phase=self._phase(),
            error=error,
            heartbeat=time.time(),
            driver=self._driver,
            job=self.job,
        ).write(self._run)

    def is_held(self) -> bool:
        """Two sweeps can start at one moment. The one that reads the other's name gives way."""
        self._is_lost |= Progress.of(self._run).driver not in (None, self._driver)
        return not self._is_lost

    def renew(self, state: State = "running", error: str = "") -> None:
        if self.is_held():
            self.write(state, error)


@contextmanager
def claimed(run: RunFolder, clock: Clock, phase: Callable[[], str]) -> Iterator[Claim]:
    require_idle(run)
    earlier, claim, stop = Progress.of(run), Claim(run, clock, phase), threading.Event()

    def beat() -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            with suppress(StorageError, OSError):  # if it lasts, the workers stop the sweep
                claim.renew()

    claim.write("running")
    heart = threading.Thread(target=beat, name="heartbeat", daemon=True)
    heart.start()
    state: State = "finished"
    error = ""
    try:
        yield claim
    except BaseException as cause:
        state, error = (
            ("failed", str(cause)) if isinstance(cause, Exception) else ("interrupted", "")
        )
        raise
    finally:
        stop.set()
        heart.join()
        with suppress(*([StorageError] if state != "finished" else [])):
            if claim.has_begun or (claim.job and not run.is_started):
                claim.renew(state, error)
            elif claim.is_held() and run.is_started:
                earlier.write(run)
            elif claim.is_held():
                run.delete_unstarted()

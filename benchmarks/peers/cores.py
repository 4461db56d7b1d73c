"""Where the processor time of a command and of everything that it starts goes."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

# The first of these that a process's command line holds says what it is.
ROLES = {
    "/head/": "trial workers",
    "ray::Trial": "trial workers",
    "RayTrainWorker": "Train's workers",
    "TrainController": "Train's controller",
    "podium sweep": "the driver",
    "dashboard": "Ray's dashboard",
}


@contextmanager
def seconds_by_role() -> Iterator[Counter[str]]:
    """Sampled once a second, so each process's last moments are missed. Filled at the end."""
    roles: dict[int, str] = {}
    seconds: dict[int, float] = {}
    stop, totals = threading.Event(), Counter[str]()

    def watch() -> None:
        while not stop.wait(1):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    seconds[process.pid] = sum(process.cpu_times()[:2])
                    line = " ".join(process.cmdline()[:3])
                    for role in (role for mark, role in ROLES.items() if mark in line):
                        roles.setdefault(process.pid, role)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield totals
    finally:
        stop.set()
        thread.join()
        for pid, spent in seconds.items():
            totals[roles.get(pid, "the rest of Ray")] += spent

"""Where the processor time of a command and of everything that it starts goes.

The system says how much each process used, and py-spy, which comes with Ray, says on what.
"""

import re
import sys
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, Popen

import psutil

from benchmarks.peers.systems import timed

# The first of these that a stack holds says what it is doing.
WORK = {
    "attempt (packing.py": "decoding",
    "_embed (embedding.py": "embedding",
    "_train_epoch (loop.py": "training",
    "_outputs (evaluation.py": "predicting",
}
CHORES = {
    "_find_and_load (": "imports",
    "(profiling.py": "timing models",
    "(backbone.py": "loading backbones",
    "(worker.py": "setting up, scoring and storing models",
    "conduct (sweeping.py": "the driver",
}
OTHER = "Ray and the profiler"
SPY = [
    Path(sys.executable).with_name("py-spy"),
    "record",
    "--format=raw",
    "--rate=3",
    "--nonblocking",
]
# A Ray worker replaces its program as it starts, and py-spy would lose it if it came before that.
START_SECONDS = 2


def shares(*command: object) -> dict[str, float]:
    """Of the wall time of all cores, the largest first."""
    used: dict[int, float] = {}
    starts: dict[int, float] = {}
    spies: dict[int, Popen[bytes]] = {}
    found, stop = Counter[str](), threading.Event()

    def watch() -> None:
        while not stop.wait(0.5):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    pid, seconds = process.pid, sum(process.cpu_times()[:2])
                    if pid not in spies and seconds > START_SECONDS:
                        spy = [*SPY, f"--pid={pid}", f"--output={folder}/{pid}"]
                        spies[pid] = Popen(spy, stdout=DEVNULL, stderr=DEVNULL)
                        starts[pid] = seconds
                    used[pid] = seconds

    with tempfile.TemporaryDirectory() as folder:
        (watcher := threading.Thread(target=watch, daemon=True)).start()
        _, wall = timed(*command)
        stop.set()
        watcher.join()
        for spy in spies.values():
            spy.wait()
        for pid, seconds in used.items():
            found[f"each process's first {START_SECONDS} s"] += (start := starts.get(pid, seconds))
            doings = _doings(Path(folder, str(pid))) or Counter([OTHER])
            for doing, count in doings.items():
                found[doing] += (seconds - start) * count / doings.total()
    whole = wall * len(psutil.Process().cpu_affinity())
    found["idle"] = whole - found.total()
    return {doing: seconds / whole for doing, seconds in found.most_common()}


def _doings(profile: Path) -> Counter[str]:
    """A line has a stack, and how often that was seen running. Only Python's processes have any."""
    doings = Counter[str]()
    for line in profile.read_text().splitlines() if profile.exists() else ():
        stack, _, count = re.sub(r"\([^ ;()]*/", "(", line).rpartition(" ")
        marks = (doing for mark, doing in (WORK | CHORES).items() if mark in stack)
        doings[next(marks, OTHER)] += int(count)
    return doings

"""A small process that ends a local Ray's processes and deletes its files, however the driver ends.

Ray's agents and busy workers outlive a driver that is killed outright.
"""

import select
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def janitor(scratch: Path) -> Iterator[None]:
    """Cleans up when its standard input closes: at the end of the block, or at this process's."""
    command = [sys.executable, "-m", __name__, str(psutil.Process().pid), str(scratch)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield


def ray_processes(driver: psutil.Process, scratch: Path) -> set[psutil.Process]:
    """The driver's children that name this Ray's folder, and all that they have started."""
    found = set()
    with suppress(psutil.Error):
        for child in driver.children():
            with suppress(psutil.Error):
                words = child.cmdline()
                if str(scratch) in " ".join(words) and words[-1] != str(scratch):
                    found |= {child, *child.children(recursive=True)}
    return found


def end(processes: set[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=0.3)


def _watch(driver: psutil.Process, scratch: Path) -> None:
    # Once the driver is gone, its processes can no longer be traced to it.
    known: set[psutil.Process] = set()
    while not select.select([sys.stdin], [], [], 1)[0]:
        known = {process for process in known if process.is_running()}
        known |= ray_processes(driver, scratch)
    end(known)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _watch(psutil.Process(int(sys.argv[1])), Path(sys.argv[2]))

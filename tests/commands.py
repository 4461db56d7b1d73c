"""Run the installed `podium` command as a user would."""

import os
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil

PODIUM = str(Path(sys.executable).with_name("podium"))
TINY = ["backbone=test_resnet", "weights=random", "image_size=32", "search.precision=fp32"]
TINY += ["search.cross_validation=never"]
NO_MEMBERS = ["ensembles.bagging=0", "ensembles.boosting=0"]
NO_NETWORK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def can_trace():
    if not all(map(shutil.which, ("unshare", "ip", "strace"))):
        return False
    return subprocess.run([*NO_NETWORK, "strace", "true"], capture_output=True).returncode == 0


def sets(*overrides):
    return [word for override in overrides for word in ("--set", override)]


class Command:
    """A running `podium`. Every process that it starts inherits a mark, by which it is found."""

    def __init__(self, *arguments, prefix=(), env=None, inherit=True):
        self.mark = uuid.uuid4().hex
        plain = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "HF_HUB_OFF"))}
        self.process = subprocess.Popen(
            [*prefix, PODIUM, *map(str, arguments)],
            env=(plain if inherit else {})
            | {"PODIUM_TEST_MARK": self.mark, "SPT_NOENV": "1"}
            | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def wait(self, expect=0):
        try:
            self.stdout, self.stderr = self.process.communicate(timeout=600)
        finally:
            self.process.kill()
        assert self.process.returncode == expect, self.stderr
        return self

    def wait_until(self, condition):
        deadline = time.time() + 300
        while not condition():
            assert self.process.poll() is None, self.process.communicate()[1]
            assert time.time() < deadline
            time.sleep(0.05)

    def processes(self):
        """Those that are alive and carry the mark, or are in the command's session."""
        found = []
        for process in psutil.process_iter(["environ", "status"]):
            try:
                is_ours = os.getsid(process.pid) == self.process.pid
            except OSError:
                continue
            is_ours |= (process.info["environ"] or {}).get("PODIUM_TEST_MARK") == self.mark
            if is_ours and process.info["status"] != psutil.STATUS_ZOMBIE:
                found.append(process)
        return found


def podium(*arguments, expect=0, **options):
    return Command(*arguments, **options).wait(expect)

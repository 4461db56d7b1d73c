import subprocess
import sys

import pytest

from podium.cluster.resources import Machine, divide
from tests.commands import NO_NETWORK, can_trace

# Ray is imported first, as in a user's script, and so reads none of Podium's variables.
SCRIPT = """
import gc, os, sys, threading, time, urllib.error, urllib.request
import ray
from podium.cluster.local import local_ray
from podium.cluster.resources import Slots

def collect_as_the_interpreter_might():
    while ray.is_initialized():
        time.sleep(0.001)
    time.sleep(0.02)
    if gc.isenabled():
        gc.collect()

before = dict(os.environ)
with open(os.devnull, "w") as log, local_ray(Slots(1, 1, 0), log, {}) as started:
    address = ray.util.get_node_ip_address()
    home = ray.get(ray.remote(lambda: os.environ["HOME"]).remote())
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{started.dashboard}/api/jobs/")
        status = 200
    except urllib.error.HTTPError as error:
        status = error.code
    # Garbage that holds a reference, which another thread must not free while Ray shuts down.
    cycle = [ray.put(0)]
    cycle.append(cycle)
    gc.collect()
    del cycle
    threading.Thread(target=collect_as_the_interpreter_might).start()
print(address, status, home == before["HOME"] == os.environ["HOME"], started.scratch.exists())
"""


def test_ray_is_on_loopback_behind_a_token_and_workers_have_the_real_home():
    prefix = NO_NETWORK if can_trace() else []
    printed = subprocess.check_output([*prefix, sys.executable, "-c", SCRIPT], text=True)
    assert printed.split() == ["127.0.0.1", "401", "True", "False"]


WITHOUT_DASHBOARD = """
import contextlib, os, socket
from podium.cluster import local
from podium.cluster.resources import Slots

held = []
for port in range(8265, 8265 + 52):
    with contextlib.suppress(OSError):
        held.append(socket.create_server(("127.0.0.1", port)))
local.DASHBOARD_SECONDS = 4
with open(os.devnull, "w") as log, local.local_ray(Slots(1, 1, 0), log, {}) as started:
    import ray
    answer = ray.get(ray.remote(lambda: 42).remote())
print(started.dashboard, answer)
"""


def test_ray_goes_on_without_a_dashboard_that_cannot_start():
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_DASHBOARD], text=True)
    assert printed.split() == ["None", "42"]


@pytest.mark.parametrize(
    ("machines", "max_gpus", "max_workers", "expected"),
    [
        ([(2, 0, 24)], None, 0, (2, 1, 0)),
        ([(8, 0, 16)], None, 0, (4, 2, 0)),
        ([(8, 0, 4)], None, 0, (1, 8, 0)),
        ([(8, 0, 64)], None, 1, (1, 8, 0)),
        ([(64, 4, 256)], None, 0, (4, 4, 1)),
        ([(64, 4, 256)], 0, 0, (64, 1, 0)),
        ([(0, 0, 8), (16, 0, 64), (32, 8, 256), (8, 4, 64)], None, 0, (12, 2, 1)),
        ([(32, 8, 256)] * 2, 3, 0, (3, 4, 1)),
        ([(2, 4, 64)], None, 0, (4, 0.5, 1)),
    ],
)
def test_slots(machines, max_gpus, max_workers, expected):
    machines = [Machine(cpus, gpus, gigabytes * 1e9) for cpus, gpus, gigabytes in machines]
    slots = divide(machines, max_gpus, max_workers)
    assert (slots.count, slots.cpus, slots.gpus) == expected

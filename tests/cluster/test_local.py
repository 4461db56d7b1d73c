import subprocess
import sys

import psutil
import pytest

from podium.cluster import resources
from podium.cluster.resources import Slots, local_slots
from tests.commands import NO_NETWORK, can_trace

# Ray is imported first, as in a user's script, and so reads none of Podium's variables.
SCRIPT = """
import os, sys, urllib.error, urllib.request
import ray
from podium.cluster.local import local_ray
from podium.cluster.resources import Slots

before = dict(os.environ)
with open(os.devnull, "w") as log, local_ray(Slots(1, 1, 0), log) as started:
    address = ray.util.get_node_ip_address()
    home = ray.get(ray.remote(lambda: os.environ["HOME"]).remote())
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{started.dashboard}/api/jobs/")
        status = 200
    except urllib.error.HTTPError as error:
        status = error.code
print(address, status, home == before["HOME"] == os.environ["HOME"], started.scratch.exists())
"""


def test_ray_is_on_loopback_behind_a_token_and_workers_have_the_real_home():
    prefix = NO_NETWORK if can_trace() else []
    printed = subprocess.check_output([*prefix, sys.executable, "-c", SCRIPT], text=True)
    assert printed.split() == ["127.0.0.1", "401", "True", "False"]


@pytest.mark.parametrize(
    ("cores", "gigabytes", "gpus", "most", "expected"),
    [
        (2, 24, 0, 0, Slots(2, 1, 0)),
        (8, 16, 0, 0, Slots(4, 2, 0)),
        (8, 4, 0, 0, Slots(1, 8, 0)),
        (8, 64, 0, 1, Slots(1, 8, 0)),
        (32, 256, 4, 0, Slots(4, 8, 1)),
    ],
)
def test_slots(monkeypatch, cores, gigabytes, gpus, most, expected):
    memory = psutil.virtual_memory()._replace(total=gigabytes * 1e9)
    monkeypatch.setattr(resources, "cpu_count", lambda: cores)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    assert local_slots(gpus, most) == expected

import platform
import subprocess
import sys

import pytest

PROGRAM = """
import psutil
from podium.trainables.allocator import freed_memory_kept

def held_mb():
    return round((psutil.Process().memory_info().rss - start) / 1e8) * 100

def churn():
    b"x" * size

size, start = 200_000_000, psutil.Process().memory_info().rss
with freed_memory_kept():
    with freed_memory_kept():
        churn()
    print(held_mb())
print(held_mb())
churn()
print(held_mb())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_callers_process_keeps_freed_memory_only_until_the_last_block_ends():
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert output.split() == ["200", "0", "0"]

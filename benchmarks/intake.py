"""Time and memory of reading data: many small images, a repeated check, and large photos.

python -m benchmarks.intake [--counts 10000 100000] [--large 96]
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

CORES = len(os.sched_getaffinity(0))
SMALL, LARGE = (96, 96), (5184, 3456)


def write_small(folder: Path, numbers: range) -> None:
    """Ten classes. Every fifth image is a turned copy of the one before it."""
    for number in numbers:
        original = number - (number % 5 == 4)
        coarse = np.random.default_rng(original).integers(0, 256, (12, 12, 3), dtype=np.uint8)
        image = Image.fromarray(coarse).resize(SMALL, Image.Resampling.BICUBIC)
        image = image.rotate(number % 360) if number != original else image
        image.save(folder / str(original // 5 % 10) / f"{number}.jpg")


def write_large(folder: Path, numbers: range) -> None:
    """With a sensor's grain, so that the files are as large as a camera's."""
    for number in numbers:
        rng = np.random.default_rng(number)
        coarse = Image.fromarray(rng.integers(10, 230, (36, 54, 3), dtype=np.uint8))
        grain = np.tile(rng.integers(0, 16, (LARGE[1] // 8, LARGE[0] // 8, 1), np.uint8), (8, 8, 1))
        pixels = np.asarray(coarse.resize(LARGE, Image.Resampling.BILINEAR)) + grain
        Image.fromarray(pixels).save(folder / str(number % 2) / f"{number}.jpg", quality=92)


def generate(write, folder: Path, count: int, classes: int) -> Path:
    for label in range(classes):
        (folder / str(label)).mkdir(parents=True)
    with ProcessPoolExecutor(CORES) as pool:
        list(pool.map(write, [folder] * CORES, [range(at, count, CORES) for at in range(CORES)]))
    time.sleep(2.1)  # newer files are not trusted to be unchanged
    return folder


def measure(cache: Path, *arguments: object) -> tuple[float, float, str]:
    """A new Python's seconds, peak megabytes and output."""
    started = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PODIUM_CACHE_DIR": str(cache)},
        stdout=subprocess.PIPE,
        text=True,
    )
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1000, output


def check(cache: Path, folder: Path) -> tuple[float, float, dict]:
    main = "from podium.search.terminal.cli import main; main()"
    seconds, megabytes, output = measure(cache, "-c", main, "check", folder, "--json")
    return seconds, megabytes, json.loads(output)


def step(cache: Path, function: str, *arguments: object) -> tuple[float, float]:
    """One of the functions below in a process of its own: its seconds, and the peak megabytes."""
    code = f"from benchmarks.intake import *; print({function}{arguments!r})"
    _, megabytes, output = measure(cache, "-c", code)
    return float(output), megabytes


def pack(folder: str, side: int) -> float:
    """All that a sweep does with its data: list, hash, decode, store, find copies, split."""
    from podium.search.intake import read_and_pack
    from podium.search.planning.budget import Budget, Clock
    from podium.search.sites.local import LocalSite
    from podium.search.terminal.display import Display
    from podium.spaces.loader import load_space
    from podium.trainables.allocator import keep_freed_memory
    from podium.trainables.data.options import DataOptions

    keep_freed_memory()  # as the command does
    display = Display(Clock(Budget.of(None, 1), 0, 0), quiet=True)
    site = LocalSite(None, load_space("auto", [f"image_size={side}", "crop=center"]), None, display)
    started = time.perf_counter()
    read_and_pack([folder], DataOptions(), site, 0, display)
    return time.perf_counter() - started


def image_folder(folder: str, side: int) -> float:
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    steps = [transforms.Resize(side), transforms.CenterCrop(side), transforms.PILToTensor()]
    started = time.perf_counter()
    images = datasets.ImageFolder(folder, transforms.Compose(steps))
    for _ in DataLoader(images, batch_size=2, num_workers=CORES):
        pass
    return time.perf_counter() - started


def many(scratch: Path, count: int) -> dict[str, float]:
    folder, cache = generate(write_small, scratch / "images", count, 10), scratch / "cache"
    first, peak, found = check(cache, folder)
    second, _, again = check(cache, folder)
    assert again == found
    victim = folder / "0/0.jpg"
    before = victim.stat()
    victim.write_bytes(bytes(before.st_size))
    os.utime(victim, ns=(before.st_atime_ns, before.st_mtime_ns))
    third, _, changed = check(cache, folder)
    assert [file["path"] for file in changed["left_out"]] == [str(victim)]
    packing, packing_peak = step(scratch / "packed", "pack", str(folder), SMALL[0])
    print(
        f"{count:,} images ({count * SMALL[0] * SMALL[1] * 3 / 1e6:,.0f} MB of pixels)\n"
        f"  first check {first:.1f} s, peak {peak:.0f} MB; "
        f"{found['copies']['sets']:,} sets of copies, of {count // 5:,} made\n"
        f"  second check {second:.2f} s: {first / second:.1f}x faster\n"
        f"  a file changed, with its size and time kept: noticed in {third:.1f} s\n"
        f"  a sweep's reading and packing {packing:.1f} s, peak {packing_peak:.0f} MB",
        flush=True,
    )
    return {"check": first, "packing": packing}


def large(scratch: Path, count: int) -> None:
    folder = generate(write_large, scratch / "images", count, 2)
    megabytes = sum(file.stat().st_size for file in folder.glob("*/*")) / count / 1e6
    rounds = [
        [
            step(scratch / f"cache{n}", name, str(folder), 224)[0]
            for name in ("pack", "image_folder")
        ]
        for n in range(3)
    ]
    ours, theirs = np.median(rounds, axis=0)
    print(
        f"{count} photos of 18 megapixels and {megabytes:.1f} MB, on {CORES} cores, median of 3\n"
        f"  packing {ours:.2f} s, ImageFolder {theirs:.2f} s: {theirs / ours:.2f}x faster"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--large", type=int, default=96, help="0 skips the large photos")
    asked = parser.parse_args()
    times = []
    for count in asked.counts:
        with tempfile.TemporaryDirectory() as scratch:
            times.append(many(Path(scratch), count))
    if len(times) > 1:
        few, most = asked.counts[0], asked.counts[-1]
        growth = ", ".join(f"{name} {times[-1][name] / times[0][name]:.1f}x" for name in times[0])
        print(f"Growth: {growth}; n log n is {most * math.log(most) / (few * math.log(few)):.1f}x")
    if asked.large:
        with tempfile.TemporaryDirectory() as scratch:
            large(Path(scratch), asked.large)

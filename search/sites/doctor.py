"""Check from every node what a sweep will need there: libraries, devices, disk and storage."""

import os
import shutil
import socket
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version

from ...cluster import storage
from ...spaces.errors import PodiumError
from ...spaces.settings import Precision
from ...trainables.data.cache import Cache

LIBRARIES = (
    "ray",
    "torch",
    "timm",
    "numpy",
    "pandas",
    "pyarrow",
    "pydantic",
    "pillow",
    "pi-heif",
    "safetensors",
    "scipy",
    "filelock",
)
# A difference in these changes features or breaks the passing of objects.
MUST_MATCH = ("torch", "timm", "numpy", "pydantic", "pillow")
LEAST_CACHE_BYTES = 1e8
ANSWER_SECONDS = 60
_STORAGE_CURE = "give this node credentials and AWS_ENDPOINT_URL for it, or mount it at that path"


@dataclass
class NodeReport:
    name: str
    cpus: float = 0
    versions: dict[str, str] = field(default_factory=dict)
    gpu_sizes: list[float] = field(default_factory=list)
    cpu_precision: Precision = "fp32"
    gpu_precision: Precision = "fp32"
    cache: Cache | None = None
    free_bytes: int = 0
    # Each says what is wrong, and the cure.
    problems: list[str] = field(default_factory=list)

    @property
    def trains(self) -> bool:
        return self.cpus > 0

    def __str__(self) -> str:
        facts = [f"{self.cpus:g} CPU cores", f"{len(self.gpu_sizes)} GPUs"]
        if self.cache:
            facts.append(f"{self.free_bytes / 1e9:.0f} GB free for {self.cache.root}")
        libraries = ", ".join(
            f"{name} {self.versions.get(name)}" for name in ("python", *LIBRARIES[:3])
        )
        lines = [f"{self.name}: {', '.join(facts)}", libraries, *(self.problems or ["ok"])]
        return "\n  ".join(lines)


def examine(report: NodeReport, gpus: int | None, data: str | None, run: str | None) -> NodeReport:
    """Fill in a report on the machine where this runs. `gpus` is how many Ray counts there."""
    report.versions["python"] = f"{sys.version_info.major}.{sys.version_info.minor}"
    for library in LIBRARIES:
        try:
            report.versions[library] = version(library).partition("+")[0]
        except PackageNotFoundError:
            report.problems.append(f"{library} is not installed; install Podium on this node")
    if report.trains and not report.problems:
        _examine_devices(report, gpus)
        _examine_cache(report)
    _examine_storage(report, data, run)
    return report


def _examine_devices(report: NodeReport, gpus: int | None) -> None:
    import torch

    from ...trainables.devices import fastest_precision, gpu_sizes

    report.gpu_sizes = gpu_sizes()
    report.cpu_precision = fastest_precision(torch.device("cpu"))
    if report.gpu_sizes:
        report.gpu_precision = fastest_precision(torch.device("cuda"))
    elif gpus and (pretended := os.environ.get("PODIUM_LOGICAL_GPU_GB")):
        report.gpu_sizes = [float(pretended) * 1e9] * gpus
    expected = torch.cuda.device_count() if gpus is None else gpus
    if len(report.gpu_sizes) < expected:
        report.problems.append(
            f"it has {expected} GPUs, and torch can use {len(report.gpu_sizes)}; install a CUDA "
            "build of torch that suits the node's driver"
        )


def _examine_cache(report: NodeReport) -> None:
    try:
        report.cache = cache = Cache.from_environment()
        report.free_bytes = shutil.disk_usage(cache.root).free
        if cache.limit_bytes < LEAST_CACHE_BYTES:
            report.problems.append(f"too little disk: {cache.advice}")
    except (OSError, PodiumError) as error:
        report.problems.append(f"its cache cannot be used ({error}); set PODIUM_CACHE_DIR")


def _examine_storage(report: NodeReport, data: str | None, run: str | None) -> None:
    """`run` is a file that the driver wrote. A node with its own disk there will not see it."""
    try:
        if data and not (storage.is_folder(data) or storage.is_file(data)):
            report.problems.append(f"it does not see {data}; {_STORAGE_CURE}")
        if run and storage.is_file(run):
            with _token_in(run.rpartition("/")[0]):
                pass  # it can write there too
        elif run:
            report.problems.append(f"it does not share {run.rpartition('/')[0]}; {_STORAGE_CURE}")
    except PodiumError as error:
        report.problems.append(f"{error}; {_STORAGE_CURE}")


def examine_machine(data: str | None, run: str | None) -> list[NodeReport]:
    from ...cluster.resources import cpu_count

    with _token_in(run) as token:
        return [examine(NodeReport(socket.gethostname(), cpu_count()), None, data, token)]


def examine_cluster(data: str | None, run: str | None) -> list[NodeReport]:
    import ray

    from ...cluster.capacity import nodes

    # The check reserves nothing, so that a busy node answers too, yet it must see the GPUs.
    all_gpus = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}
    task = ray.remote(num_cpus=0, max_calls=1, max_retries=0, runtime_env=all_gpus)(examine)
    with _token_in(run) as token:
        asked = {}
        for node in nodes():
            blank = NodeReport(node.name, node.machine.cpus)
            there = task.options(name="doctor", label_selector={"ray.io/node-id": node.node_id})
            asked[there.remote(blank, node.machine.gpus, data, token)] = blank, node
        ray.wait(list(asked), num_returns=len(asked), timeout=ANSWER_SECONDS)
    reports, own = [], examine(NodeReport("driver"), 0, None, None).versions
    for answer, (report, node) in asked.items():
        try:
            report = ray.get(answer, timeout=0)
        except ray.exceptions.RayError as error:
            if node not in nodes():  # it died, and will get no work
                continue
            cause = str(error).strip().splitlines()[-1]
            report.problems.append(f"the check did not run ({cause}); is Podium installed there?")
        for library in MUST_MATCH:
            theirs, ours = report.versions.get(library), own.get(library)
            if theirs and ours and theirs.split(".")[:2] != ours.split(".")[:2]:
                report.problems.append(
                    f"it has {library} {theirs}, and the driver {ours}; "
                    f"run `pip install {library}=={ours}` there"
                )
        reports.append(report)
    return reports


@contextmanager
def _token_in(run: str | None) -> Iterator[str | None]:
    if run is None:
        yield None
        return
    folder, name = storage.Folder(run), f".probe-{uuid.uuid4().hex}"
    folder.write(name, b"")
    try:
        yield folder.path(name)
    finally:
        folder.delete(name)


def require_health(reports: list[NodeReport]) -> None:
    problems = [f"{report.name}: {problem}" for report in reports for problem in report.problems]
    if problems:
        more = [f"({len(problems) - 8} more)"] * (len(problems) > 8)
        raise PodiumError("\n  ".join(["a sweep cannot run here:", *problems[:8], *more]))

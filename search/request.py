"""The arguments of a sweep, an ablation or a cross-dataset test, checked."""

import time as _time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..cluster.joining import check_address, is_job_address
from ..spaces.errors import InputError
from ..spaces.loader import Overrides, load_space, override
from ..spaces.space import AUTO, Space
from ..trainables.data.options import DataOptions
from .checking import locate_sources
from .planning.budget import Budget
from .runs.choice import Limits
from .runs.folder import RunFolder

Data = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Request:
    command: str
    data: list[str]
    reading: DataOptions
    run: RunFolder
    space: Space
    budget: Budget
    seed: int
    limits: Limits
    earlier: RunFolder | None
    address: str | None
    max_gpus: int | None
    callbacks: Sequence[Any]
    detach: bool
    dry_run: bool
    quiet: bool
    started: float

    @classmethod
    def of(
        cls,
        command: str,
        data: Data,
        *,
        space: str | Path = "auto",
        time: str | float | None = None,
        trials: int | None = None,
        out: str | Path | None = None,
        seed: int = 0,
        set: Overrides = (),
        metric: str | None = None,
        from_run: str | Path | None = None,
        max_members: int | None = None,
        max_latency_ms: float | None = None,
        max_size_mb: float | None = None,
        address: str | None = None,
        max_gpus: int | None = None,
        callbacks: Sequence[Any] = (),
        detach: bool = False,
        dry_run: bool = False,
        quiet: bool = False,
        started: float | None = None,
        **reading: Any,
    ) -> "Request":
        started = started or _time.time()
        if not (sources := locate_sources(data)):
            raise InputError("DATA: give a folder or a table")
        if address and not (out or dry_run):
            raise InputError(
                "--address needs --out: an s3:// URI, or a folder that all nodes share"
            )
        name = Path(sources[0]).stem + ("" if command == "sweep" else f"-{command}")
        return cls(
            command=command,
            data=sources,
            reading=DataOptions.of(**reading),
            run=RunFolder(out or Path("results") / name),
            space=load_space(space, override(set, "search.metric", metric)),
            budget=Budget.of(time, trials, is_open=command != "sweep"),
            seed=seed,
            limits=Limits.of(max_members, max_latency_ms, max_size_mb),
            earlier=None if from_run is None else RunFolder(from_run),
            address=address,
            max_gpus=max_gpus,
            callbacks=tuple(callbacks),
            detach=detach,
            dry_run=dry_run,
            quiet=quiet,
            started=started,
        )

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**31:
            raise InputError(f"--seed: {self.seed} is outside [0, {2**31})")
        if self.max_gpus is not None and self.max_gpus < 0:
            raise InputError(f"--max-gpus: {self.max_gpus} is below 0")
        if self.address is not None:
            check_address(self.address)
        if self.detach and not self.is_job:
            raise InputError(
                "--detach needs a job to leave running: give --address http://HEAD:8265"
            )
        if self.callbacks and self.is_job:
            raise InputError("callbacks run in this process; join the cluster with address='auto'")
        if self.earlier and self.earlier.files == self.run.files:
            raise InputError("--from starts a new run; give another --out")
        # timm is slow to import, so it is asked only about the names that the user gave.
        if names := [name for name in self.space.extremes("backbone") if name != AUTO]:
            from ..trainables.models.weights import check_name

            for name in names:
                check_name(name)

    @property
    def is_job(self) -> bool:
        return bool(self.address and is_job_address(self.address))

    def to_json(self) -> dict[str, Any]:
        """The keywords that make the same request on a cluster, but for the space."""
        return {
            "data": self.data,
            "out": self.run.files.root,
            "time": self.budget.seconds,
            "trials": self.budget.trials,
            "seed": self.seed,
            "from_run": self.earlier and self.earlier.files.root,
            "max_gpus": self.max_gpus,
            "dry_run": self.dry_run,
            **self.limits.model_dump(),
            **self.reading.model_dump(),
        }

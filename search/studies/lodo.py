"""`podium lodo`: leave one source out at a time, and measure what that costs."""

import tempfile
import time
from dataclasses import replace
from typing import Any

from ...cluster.storage import is_file
from ...spaces.errors import InputError
from ...trainables.data.options import DataOptions
from ...trainables.data.samples import Samples
from ..checking import read_here
from ..planning.budget import Budget, Clock
from ..planning.wishes import Wishes
from ..reporting.writing import report
from ..request import Data, Request
from ..runs.folder import LODO_LISTS, RunFolder
from ..sites.submission import submit
from ..sweeping import conduct, search_and_combine
from ..terminal.display import Display
from . import sources
from .result import StudyResult
from .tables import file_name

MOST_SOURCES = 100
_SIDES = {"without": sources.without, "only": sources.only}


def lodo(data: Data, **options: Any) -> StudyResult:
    """Two sweeps per source, one without it and one on it alone. Takes the options of `sweep`.

    They share `time` equally, and each has `trials`. The same call again resumes.
    """
    request = Request.of("lodo", data, **options)
    _check(request)
    run = request.run
    if request.is_job:
        return StudyResult.stored(run) if submit(request, {}) else StudyResult(run.name)
    display = Display(Clock(request.budget, request.started, 0), request.quiet)
    display.phase("read")
    samples = read_here(request.data, request.reading, request.seed)
    for note in samples.notes:
        display.note(note)
    with tempfile.TemporaryDirectory() as scratch:
        sweeps, notes = _possible_sweeps(samples, RunFolder(scratch), request.seed)
        plan = "\n".join([f"Plan: {len(sweeps)} sweeps: {', '.join(sweeps)}.", *notes])
        if request.dry_run:
            return StudyResult(run.name, plan=plan)
        for name in sweeps:
            file = f"{name}.parquet"
            run.files.write(f"{LODO_LISTS}/{file}", RunFolder(scratch).files.read(file))
    display.note(plan)

    seconds = request.budget.seconds and request.budget.seconds / len(sweeps)
    runs: dict[str, dict[str, RunFolder]] = {}
    for name, (source, side) in sweeps.items():
        display.note(f"\n{name}")
        runs.setdefault(source, {})[side] = folder = RunFolder(f"{run.name.rstrip('/')}/{name}")
        one = replace(
            request,
            command="sweep",
            data=[run.files.path(f"{LODO_LISTS}/{name}.parquet")],
            reading=DataOptions(),
            run=folder,
            budget=Budget.of(seconds, request.budget.trials),
            started=time.time(),
        )
        conduct(one, search_and_combine, Wishes())

    from .transfer import transfer_table

    table = transfer_table(samples, runs, notes)
    table.write(run)
    for folder in (folder for each in runs.values() for folder in each.values()):
        table.write(folder)
        report(folder, seconds=0)
    return StudyResult(run.name, {table.name: table}, plan)


def _check(request: Request) -> None:
    if request.earlier or request.reading.allow_leaks:
        raise InputError("--from and --allow-leaks would let a held-out source reach training")
    files = request.run.files
    if not request.is_job and (
        is_file(files.root) or LODO_LISTS not in (files.names() or [LODO_LISTS])
    ):
        raise InputError(f'"{request.run.name}" holds other files; give another --out')


def _possible_sweeps(
    samples: Samples, scratch: RunFolder, seed: int
) -> tuple[dict[str, tuple[str, str]], list[str]]:
    """Each sweep's source and side, by name, and why any other cannot be."""
    names = sorted(set(samples.table["source"]))
    if "" in names or not 2 <= len(names) <= MOST_SOURCES:
        raise InputError(
            f"lodo needs 2 to {MOST_SOURCES} sources, and one for every image: give several "
            f"DATA, or a table with a `source` column. Found: {names[:5]}"
        )
    sweeps, notes = dict[str, tuple[str, str]](), []
    stems = [file_name(name) for name in names]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{stem}-{number}" for number, stem in enumerate(stems, start=1)]
    for source, stem in zip(names, stems, strict=True):
        if tied := int(sources.tied_to(samples, source).sum()):
            notes.append(
                f"Training without {source} also leaves out {tied:,} photos of other sources, "
                "which are copies of its photos or have the same group's name."
            )
        for side, select in _SIDES.items():
            name, rows = f"{side}-{stem}", select(samples, source)
            scratch.write_table(name, rows)
            table = scratch.files.path(f"{name}.parquet")
            try:
                if not (rows["source"] == source).any():
                    raise InputError("the other sources have none of its classes")
                read_here([table], DataOptions(), seed)
                sweeps[name] = source, side
            except InputError as error:
                cause = str(error).removeprefix(f"{table}: ")
                notes.append(
                    f"No model can be trained {side.replace('only', 'on')} {source}: {cause}."
                )
    if not any(side == "without" for _, side in sweeps.values()):
        raise InputError(" ".join(notes))
    return sweeps, notes

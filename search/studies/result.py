"""What `ablate` and `lodo` give back."""

from dataclasses import dataclass, field

from ...spaces.errors import PodiumError
from ..runs.folder import RunFolder
from .tables import Table, stored_tables


@dataclass(frozen=True)
class StudyResult:
    run: str
    # By name. Empty after a dry run, after detaching, and where a job's run cannot be read.
    tables: dict[str, Table] = field(default_factory=dict)
    plan: str = ""

    @classmethod
    def stored(cls, run: RunFolder) -> "StudyResult":
        try:
            return cls(run.name, {table.name: table for table in stored_tables(run)})
        except PodiumError:
            return cls(run.name)

    def __fspath__(self) -> str:
        return self.run

"""`podium doctor`."""

import os
from pathlib import Path

from ..cluster.joining import check_address, is_job_address, joined
from ..cluster.storage import locate
from .sites.doctor import examine_cluster, examine_machine, require_health
from .sites.submission import submit_doctor


def doctor(
    address: str | None = None, *, data: str | Path | None = None, out: str | Path | None = None
) -> str:
    """Describe this machine, or each node at `address`. Raises if a sweep could not run there.

    With `data` and `out`, also check that every node can read the one and write the other.
    """
    source, run = (None if place is None else locate(place) for place in (data, out))
    if address is None:
        reports = examine_machine(source, run)
    else:
        check_address(address)
        if is_job_address(address):
            return submit_doctor(address, source, run)
        with open(os.devnull, "w") as log, joined(address, log, {"podium": "doctor"}):
            reports = examine_cluster(source, run)
    require_health(reports)
    return "".join(f"{report}\n" for report in reports)

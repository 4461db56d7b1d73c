"""Which of a table's columns means what."""

import re
from collections.abc import Sequence

from ....spaces.errors import InputError, suggestion
from ..options import DataOptions, flag

# The plain names of each column, the surer ones first. Case, spaces and underscores do not count.
_NAMES = {
    "path": (
        "path",
        "filepath imagepath imgpath filename file imagefile imagefilename fname",
        "image images img photo picture imagename imgname",
        "imageid imgid fileid photoid idcode",
        "id",
    ),
    "label": (
        "label",
        "labels labelname class classes classname category diagnosis disease species breed dx",
        "target",
        "labelid classid categoryid",
    ),
    "group": ("group", "groupid", "patientid", "subjectid", "plantid", "lesionid", "leafid"),
    "source": ("source",),
    "split": ("split", "subset set partition"),
}


def plain(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).casefold()


def candidates(header: Sequence[str], role: str, options: DataOptions) -> list[int]:
    """The columns with the best claim to a role."""
    names = [plain(name) for name in header]
    if asked := getattr(options, f"{role}_column", None):
        exact = [at for at, name in enumerate(header) if name == asked]
        return exact or [at for at, name in enumerate(names) if name == plain(asked)]
    taken = (options.path_column, options.label_column)
    for tier in _NAMES[role]:
        wanted = set(tier.split()) - {plain(name) for name in taken if name}
        if found := [at for at, name in enumerate(names) if name in wanted]:
            return found
    return []


def find_column(where: str, header: Sequence[str], role: str, options: DataOptions) -> int | None:
    found, field = candidates(header, role, options), f"{role}_column"
    if not found and (asked := getattr(options, field, None)):
        raise InputError(f'{where}: {flag(field)}: no column "{asked}"; {_nearest(asked, header)}')
    if len(found) > 1:
        one, other = (header[at] for at in found[:2])
        if plain(one) == plain(other):
            raise InputError(f'{where}: two columns are named "{one}"; rename one')
        cure = f"name one with {flag(field)}" if hasattr(options, field) else "rename one"
        raise InputError(f'{where}: both "{one}" and "{other}" could be the {role}; {cure}')
    return found[0] if found else None


def listed(header: Sequence[str]) -> str:
    names = [f'"{name[:40]}"' for name in header if name]
    return ", ".join(names[:12]) + ", ..." * (len(names) > 12)


def _nearest(asked: str, header: Sequence[str]) -> str:
    return suggestion(asked, [name for name in header if name])

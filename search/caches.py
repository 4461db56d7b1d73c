"""Show and clear the cache that all of a machine's runs share."""

import shutil
from collections import Counter

from ..trainables.data.cache import Cache
from .terminal.text import printable

_KINDS = {
    "pixels": "decoded photos",
    "backbone": "backbones' weights",
    **dict.fromkeys(("names", "signatures", "check"), "checks and signatures"),
}


def cache(*, clear: bool = False) -> str:
    """Say what the cache holds, or delete it. Runs lose nothing, but compute it again."""
    here = Cache.from_environment()
    folders, sizes = here.sizes(), Counter[str]()
    for folder, size in folders.items():
        sizes[_KINDS.get(folder.name.partition("-")[0], "features")] += size
    root, total = printable(here.root), _amount(sizes.total())
    if clear:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
        if left := sum(here.sizes().values()):
            return f"{root} held {total}; {_amount(left)} is in use or cannot be deleted.\n"
        return f"Deleted {total} from {root}.\n"
    lines = [f"{root} holds {total}, and may hold {_amount(here.limit_bytes)}."]
    lines += [f"{_amount(size):>10}  {kind}" for kind, size in sizes.most_common()]
    return "\n".join(lines) + "\n"


def _amount(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"

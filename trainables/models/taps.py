"""The points of a backbone at which a model can take its input. Needs no torch."""

from ...spaces.settings import Depth

INPUT = "input"  # the normalised photo
CUT = "cut"  # the lower half's output
CUT_MEAN = "cut-mean"  # its average over space
MOMENTS = "moments"  # the means and deviations over space of the last maps up to the cut
MAP = "map"  # the last feature map

# Pooling that cannot be done ahead, or that would save no space.
_NEEDS_MAP = ("stochastic", "flatten")
# What a pooling reads of the lower half.
EARLY = {"multi": CUT_MEAN, "stages": MOMENTS}


def pooled(pooling: str) -> str:
    return f"pooled-{pooling}"


def taps_for(depth: Depth, attention: str, pooling: str, can_cut: bool) -> tuple[str, ...]:
    """The last frozen values that a model reads: all before them can be cached."""
    if depth == "full":
        return (INPUT,)
    if depth == "tail":
        return (CUT, MOMENTS) if pooling == "stages" else (CUT,)
    if attention == "none" and pooling not in _NEEDS_MAP:
        return (pooled(pooling),)
    return (MAP, EARLY[pooling]) if pooling in EARLY and can_cut else (MAP,)

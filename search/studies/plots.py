"""The plot beside a study's table."""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

COLOURS = ("#1f6f8b", "#c8553d")


def interval_plot(
    title: str,
    axis: str,
    names: Sequence[str],
    series: Mapping[str, np.ndarray],
    runs: Sequence[Sequence[float]] = (),
) -> bytes:
    """A line per name. Each series has a value and two bounds for it; `runs` are drawn as ticks."""
    # A user's dollar sign is not mathematics, and a missing glyph is not worth a warning.
    with rc_context({"text.parse_math": False, "font.size": 9}), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        figure = Figure((6.4, 1.3 + 0.32 * len(names)), layout="constrained")
        axes, places = figure.subplots(), np.arange(len(names))
        for number, (label, rows) in enumerate(series.items()):
            (values, low, high), colour = rows.T, COLOURS[number]
            heights = places + 0.24 * (number - (len(series) - 1) / 2)
            axes.hlines(heights, low, high, colour, linewidth=1.5)
            axes.plot(values, heights, "o", color=colour, label=label)
        for place, each in enumerate(runs):
            label = "One seed" * (place == 0)
            axes.plot(
                each, [place + 0.22] * len(each), "|", color="0.45", markersize=5, label=label
            )
        axes.set_yticks(places, [name[:48] for name in names])
        axes.set(xlabel=axis, ylim=(len(names) - 0.4, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="x", color="0.92")
        figure.suptitle(title)
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
        file = io.BytesIO()
        figure.savefig(file, format="png", dpi=120, metadata={"Software": None})
    return file.getvalue()

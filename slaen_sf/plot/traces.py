"""Plots of a spectrum analyser's traces."""

import math
from typing import Any

from matplotlib.axes import Axes

from slaen_sf.plot import style


def noise_trace(levels: Any, ax: Axes | None = None) -> Axes:
    """The trace that `read_squeezing` read, in dB against shot noise, with the levels that it found.

    Examples:
        >>> np.savetxt("shot.txt", np.random.default_rng(0).normal(-80, 0.1, 100))
        >>> np.savetxt("locked.txt", np.random.default_rng(1).normal(-83, 0.1, 100))
        >>> ax = sl.plot.noise_trace(sl.read_squeezing("locked.txt", shot_noise="shot.txt", unit="dBm"))
    """
    ax = style.axes(ax)
    ax.plot(levels.trace_db, color=style.SKY, linewidth=1, label="trace")
    ax.axhline(0, color=style.GREY, label="shot noise")
    found = (-levels.squeezing_db, style.BLUE), (levels.antisqueezing_db, style.VERMILION)
    for (name, text), (db, colour) in zip(levels.levels().items(), found, strict=True):
        if not math.isnan(db):
            ax.axhline(db, color=colour, linestyle="--", label=f"{name}, {text.replace('+-', '±')}")
    return style.finish(ax, "point of the trace", "noise against shot noise (dB)")

"""Plots of a spectrum analyser's traces."""

import math
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from slaen_sf.plot import style

_HEADROOM = 4
"""Peaks may rise 50 dB, so the axis ends at so many times the deepest point, or 1 dB, above all levels."""
_LOG_MIDDLE = 0.25
"""A sweep is logarithmic if half of its points lie within this share of its range."""


def noise_trace(levels: Any, ax: Axes | None = None) -> Axes:
    """The trace that `read_squeezing` read, in dB against shot noise, with the levels that it found.

    A spectrum is drawn against frequency, with its squeezed band shaded.

    Examples:
        >>> np.savetxt("shot.txt", np.random.default_rng(0).normal(-80, 0.1, 100))
        >>> np.savetxt("locked.txt", np.random.default_rng(1).normal(-83, 0.1, 100))
        >>> ax = sl.plot.noise_trace(sl.read_squeezing("locked.txt", shot_noise="shot.txt", unit="dBm"))
    """
    ax = style.axes(ax)
    is_spectrum = levels.spectrum is not None
    x = levels.spectrum["frequency"].to_numpy() if is_spectrum else np.arange(len(levels.trace_db))
    ax.plot(x, levels.trace_db, color=style.SKY, linewidth=1, label="trace")
    ax.axhline(0, color=style.GREY, label="shot noise")
    found = (-levels.squeezing_db, style.BLUE), (levels.antisqueezing_db, style.VERMILION)
    for (name, text), (db, colour) in zip(levels.levels().items(), found, strict=True):
        if not math.isnan(db):
            ax.axhline(db, color=colour, linestyle="--", label=f"{name}, {text.replace('+-', '±')}")
    if not is_spectrum:
        return style.finish(ax, "point of the trace", "noise against shot noise (dB)")

    texts = levels.frequencies()
    heights = [db for db, _ in found if not math.isnan(db)]
    ax.plot(
        [levels.frequency] * len(heights),
        heights,
        "o",
        color=style.BLACK,
        markersize=4,
        label=f"at {texts['frequency']}",
    )
    if levels.squeezed_band:
        ax.axvspan(
            *levels.squeezed_band, color=style.BLUE, alpha=0.1, linewidth=0, label=texts["squeezed band"]
        )
    depth = max(-levels.trace_db.min(), 1)
    top = max(0, *heights) + _HEADROOM * depth
    if top < levels.trace_db.max():
        ax.set_ylim(min(levels.trace_db.min(), 0) - depth / _HEADROOM, top)
    if len(x) > 2 and x[0] > 0 and np.median(x) - x[0] < _LOG_MIDDLE * np.ptp(x):
        ax.set_xscale("log")
    style.finish(ax, "frequency (Hz)", "noise against shot noise (dB)")
    ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    return ax

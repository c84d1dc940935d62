"""Plots of states of light, homodyne records and robust estimates."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.backends.fast_gaussian import FastGaussian
from slaen_sf.backends.operations import unit
from slaen_sf.gaussian.states import GaussianState
from slaen_sf.homodyne.light import LightSource
from slaen_sf.plot import style

import strawberryfields as sf


def phase_space(states: Mapping[str, GaussianState | sf.Program], ax: Axes | None = None) -> Axes:
    """The two-sigma ellipse of each state, or of the mode 0 that a Program hands to its detector."""
    ax, turn = style.axes(ax), np.linspace(0, 2 * np.pi, 200)
    for label, state in states.items():
        program = LightSource(state).programs()[0] if isinstance(state, GaussianState) else state
        mode = sf.Engine(FastGaussian()).run(program, shots=None, modes=[0]).state
        ellipse = mode.means()[:, None] + 2 * np.linalg.cholesky(mode.cov()) @ [np.cos(turn), np.sin(turn)]
        [drawn] = ax.plot(*ellipse / unit(), **style.line(label, ax))
        ax.fill(*ellipse / unit(), color=drawn.get_color(), alpha=0.15, linewidth=0)
    ax.set_aspect("equal", adjustable="datalim")
    return style.finish(ax, r"x = Re $\alpha$", r"p = Im $\alpha$")


def histogram(
    outcomes: ArrayLike, outliers: ArrayLike | None = None, bins: int = 80, ax: Axes | None = None
) -> Axes:
    """Homodyne outcomes, with those flagged in `outliers` marked. Infinite ones are left out."""
    ax, outcomes = style.axes(ax), checks.floats("outcomes", outcomes)
    flags = np.broadcast_to(False if outliers is None else outliers, outcomes.shape)
    finite = np.isfinite(outcomes)
    edges = np.histogram_bin_edges(outcomes[finite], bins)
    for label, chosen, colour, hatch in (
        ("kept", ~flags, style.SKY, None),
        ("outliers", flags, style.ORANGE, "////"),
    ):
        counts = np.histogram(outcomes[chosen & finite], edges)[0]
        counted = f"{label} ({chosen.sum():,})"
        ax.stairs(counts, edges, fill=True, facecolor=colour, hatch=hatch, alpha=0.8, label=counted)
    return style.finish(ax, "homodyne outcome", "shots per bin")


def estimator_curves(
    table: pd.DataFrame,
    x: str = "epsilon",
    y: str = "phase_rmse",
    truth: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One line per estimator, from `studies.epsilon_curve` or a table like it, with any error bars."""
    ax = style.axes(ax)
    for (estimator, rows), marker in zip(table.groupby("estimator", sort=False), cycle("os^vD<>p")):
        look = style.line(str(estimator), ax)
        ax.errorbar(rows[x], rows[y], rows.get(f"{y}_stderr"), marker=marker, markersize=3.5, **look)
    if truth is not None:
        ax.axhline(truth, color=style.BLACK, linestyle=":", linewidth=1, label="true value")
    if y.endswith(("mse", "error")):
        ax.set_yscale("log", nonpositive="mask")
    return style.finish(ax, x, y)

"""Plots of states of light, homodyne records and robust estimates."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.backends.fast_gaussian import FastGaussian
from slaen_sf.compiler.programs import unit
from slaen_sf.gaussian import jitter
from slaen_sf.gaussian.states import GaussianState
from slaen_sf.homodyne.angles import axes_of
from slaen_sf.homodyne.light import LightSource
from slaen_sf.homodyne.state import StateEstimate
from slaen_sf.plot import style

import strawberryfields as sf


def phase_space(
    states: Mapping[str, GaussianState | StateEstimate | sf.Program], ax: Axes | None = None
) -> Axes:
    """The two-sigma ellipse of each state, or of the mode 0 that a Program hands to its detector.

    A `SensorNetwork`'s Program is drawn as the detector sees it, averaged over the network's phase noise.

    Examples:
        >>> states = {"vacuum": sl.GaussianState(), "squeezed": sl.GaussianState(2j, squeezing=0.5)}
        >>> ax = sl.plot.phase_space(states)
    """
    ax, circle = style.axes(ax), axes_of(np.linspace(0, 2 * np.pi, 200))
    for label, state in states.items():
        if isinstance(state, StateEstimate):
            mean, covariance = np.array([state.amplitude.real, state.amplitude.imag]), state.covariance
        else:
            program = LightSource(state).programs()[0] if isinstance(state, GaussianState) else state
            mode = sf.Engine(FastGaussian()).run(program, shots=None, modes=[0]).state
            mean, covariance = _jittered(
                mode.means() / unit(), mode.cov() / unit() ** 2, getattr(state, "phase_noise", 0)
            )
        variances, directions = np.linalg.eigh(covariance)
        ellipse = mean[:, None] + 2 * directions * np.sqrt(variances.clip(0)) @ circle
        [drawn] = ax.plot(*ellipse, **style.line(label, ax))
        ax.fill(*ellipse, color=drawn.get_color(), alpha=0.15, linewidth=0)
    ax.set_aspect("equal", adjustable="datalim")
    return style.finish(ax, r"x = Re $\alpha$", r"p = Im $\alpha$")


def _jittered(mean: Floats, covariance: Floats, phase_noise: float) -> tuple[Floats, Floats]:
    """The moments after a turn by a normal angle. Its sine brings in the state as turned by a right angle."""
    right_angle = np.array([[0, 1], [-1, 0]])
    turned_mean = right_angle @ mean
    turned_covariance = right_angle @ covariance @ right_angle.T
    jittered = jitter.of_one_angle(np, phase_noise**2).covariance(
        covariance, turned_covariance, np.outer(mean, mean), np.outer(turned_mean, turned_mean)
    )
    return mean * jitter.mean_cosine(np, phase_noise**2), jittered


def histogram(
    outcomes: ArrayLike, outliers: ArrayLike | None = None, bins: int = 80, ax: Axes | None = None
) -> Axes:
    """Homodyne outcomes, with those flagged in `outliers` marked. Infinite ones are left out.

    Examples:
        >>> ax = sl.plot.histogram([0.1, -0.2, 0.0, 9.0], outliers=[False, False, False, True])
    """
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
    """One line per estimator, from `studies.epsilon_curve` or a table like it, with any error bars.

    Examples:
        >>> source = sl.studies.SCENARIOS["single"]
        >>> table = sl.studies.epsilon_curve(source, [0, 0.1], ["mean", "median"], shots=100, runs=10)
        >>> ax = sl.plot.estimator_curves(table)
    """
    ax = style.axes(ax)
    for (estimator, rows), marker in zip(table.groupby("estimator", sort=False), cycle("os^vD<>p")):
        look = style.line(str(estimator), ax)
        ax.errorbar(rows[x], rows[y], rows.get(f"{y}_stderr"), marker=marker, markersize=3.5, **look)
    if truth is not None:
        ax.axhline(truth, color=style.BLACK, linestyle=":", linewidth=1, label="true value")
    if y.endswith(("mse", "error")):
        ax.set_yscale("log", nonpositive="mask")
    return style.finish(ax, x, y)

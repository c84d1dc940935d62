"""Plots of what a homodyne record says: the state, and the phase against time."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.homodyne.state import StateEstimate
from slaen_sf.plot import style


def variance_against_angle(
    state: StateEstimate,
    outcomes: ArrayLike | None = None,
    angles: ArrayLike | None = None,
    bins: int = 24,
    ax: Axes | None = None,
) -> Axes:
    """The state's variance in dB against the vacuum's, with its 95% band, over half a turn.

    Args:
        state: from `estimate_state`.
        outcomes, angles: the record that it came from. The variance of its shots is then shown too, with
            outliers weighed down and any offset and drift taken off.
        bins: the number of sectors for those shots.

    Examples:
        >>> source = sl.LightSource(sl.GaussianState(squeezing=0.5))
        >>> shots = source.measure(2000, np.linspace(0, 6, 2000), rng=0)
        >>> ax = sl.plot.variance_against_angle(sl.estimate_state(*shots[:2]), *shots[:2])
    """
    ax, grid = style.axes(ax), np.linspace(0, np.pi, 361)
    variance, stderr = state.variance(grid)
    ax.axhline(0, color=style.GREY, linewidth=1, label="vacuum")
    ax.plot(grid, _decibels(variance), color=style.BLUE, label="fit, with its 95% band")
    low, high = (_decibels(variance + sign * 1.96 * stderr) for sign in (-1, 1))
    ax.fill_between(grid, low, high, color=style.BLUE, alpha=0.2, linewidth=0)
    if outcomes is not None:
        shots = pd.DataFrame({"outcome": checks.floats("outcomes", outcomes), "angle": angles})
        if len(shots) != len(state.outlier_chance) or angles is None:
            raise ValueError(
                f"outcomes and angles must be the {len(state.outlier_chance)} shots of this state"
            )
        at, measured, error = _sectors(state, shots, checks.count("bins", bins))
        ax.errorbar(
            at, measured, error, fmt="o", markersize=3.5, color=style.BLACK, linewidth=1, label="shots"
        )
    return style.finish(ax, "local oscillator's angle (rad)", "variance against the vacuum's (dB)")


def phase_track(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The table of `track_phase`: the phase and its interval, against time or else the shot's number.

    Examples:
        >>> ax = sl.plot.phase_track(sl.track_phase(*sl.LightSource(3j).measure(500, rng=0)[:2]))
    """
    ax, along = style.axes(ax), "time" if "time" in table else "shot"
    window, confidence = table.attrs.get("window"), table.attrs.get("confidence")
    label = f"phase, window of {window:,} shots" if window else "phase"
    ax.plot(table[along], table.phase, color=style.BLUE, linewidth=1, label=label)
    label = f"{100 * confidence:g}% interval" if confidence else "interval"
    ax.fill_between(
        table[along], table.low, table.high, color=style.BLUE, alpha=0.25, linewidth=0, label=label
    )
    return style.finish(ax, along, "phase (rad)")


def _decibels(variance: ArrayLike) -> np.ndarray:
    return 10 * np.log10(np.where(np.greater(variance, 0), variance, np.nan) / VACUUM_VARIANCE)


def _sectors(state: StateEstimate, shots: pd.DataFrame, bins: int) -> tuple[np.ndarray, ...]:
    """Each sector's mean angle, and its variance and standard error in dB."""
    time = np.linspace(-0.5, 0.5, len(shots))
    offset, drift, growth = (
        found[0] if found else 0 for found in (state.offset, state.drift, state.amplitude_drift)
    )
    amplitude = (abs(state.amplitude) + growth * time) * np.exp(
        1j * (np.angle(state.amplitude) + drift * time)
    )
    residuals = shots.outcome - offset - (amplitude * np.exp(-1j * shots.angle.to_numpy())).real
    weight = pd.Series(1 - state.outlier_chance).where(np.isfinite(residuals))
    folded = shots.angle % np.pi
    # Against the fit's own variance, a sector is not widened by the change across it.
    ratio = residuals**2 / state.variance(folded)[0]
    sums = pd.DataFrame({"n": weight, "angle": weight * folded, "ratio": weight * ratio})
    sums = sums.groupby(folded * bins // np.pi).sum().query("n >= 5")
    at, slowness = (sums.angle / sums.n).to_numpy(), len(shots) / state.effective_shots
    error = 10 / np.log(10) * np.sqrt(2 * slowness / sums.n.to_numpy())
    return at, _decibels(sums.ratio / sums.n * state.variance(at)[0]), error

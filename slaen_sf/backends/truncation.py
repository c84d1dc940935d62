"""How far a Fock-space cutoff distorts a Gaussian circuit."""

from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.lowering import Lowering
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.state import NOTHING, State, propagate

import strawberryfields as sf

_PHOTONS = 1024
"""Photon numbers are followed this far, well past any cutoff that fits in memory."""


class Demands(NamedTuple):
    cutoff: int
    """1024 stands for that or more."""
    reach: float
    """The largest amplitude within four standard deviations of a detector's mean."""


def fock_demands(program: sf.Program, tolerance: float) -> Demands:
    """What it takes to keep a cautious estimate of the relative error in the variance within `tolerance`.

    Beam splitters are exact below the cutoff in *total* photon number. So the estimate is the second moment
    of x that the higher numbers carry where the light is brightest, over the smallest variance at a detector.
    """
    lowering = Lowering()
    for command in program.circuit:
        lowering.add(command)
    if lowering.feeds:
        raise BackendError(
            "no cutoff can be vouched for under non-linear feed-forward: use a Gaussian backend"
        )
    table, rows = lowering.table().gates, np.arange(lowering.n_rows)
    lossy, unknown = table["kind"] == gates.LOSS, np.full(lowering.n_rows, np.nan)
    state, beyond = NOTHING, np.zeros(_PHOTONS)
    for part in np.split(table, 1 + np.flatnonzero(lossy[1:] & ~lossy[:-1])):
        state = propagate(part, part["offset"].copy(), state, unknown, rows)
        beyond = np.maximum(beyond, _moment_beyond(state))
    detected = [reading.row for reading in lowering.readings]
    spreads = np.linalg.norm(state.factor[detected], axis=1)
    errors = beyond / spreads.min() ** 2
    cutoff = np.flatnonzero(errors <= tolerance).min(initial=_PHOTONS)
    return Demands(max(int(cutoff), 2), float(np.max(np.abs(state.mean[detected]) + 4 * spreads)))


def _moment_beyond(state: State) -> Floats:
    """For each cutoff c, the sum over n >= c - 1 of P(n) (2n + 1) / 4."""
    variances, axes = np.linalg.eigh(state.factor @ state.factor.T)
    excess, shifts = 2 * variances[:, None] - 0.5, (state.mean @ axes)[:, None] ** 2
    if np.sum(excess / 2 + shifts) > _PHOTONS / 8:
        return np.full(_PHOTONS, np.inf)
    # The generating function of the total photon number, on the unit circle z = 1 - s.
    s = 1 - np.exp(2j * np.pi * np.arange(4 * _PHOTONS) / (4 * _PHOTONS))
    generating = np.exp(-np.sum(s * shifts / (1 + s * excess) + np.log1p(s * excess) / 2, axis=0))
    probabilities = np.fft.fft(generating).real[:_PHOTONS] / len(s)
    tail = np.cumsum((probabilities * (2 * np.arange(_PHOTONS) + 1) * gates.VACUUM_VARIANCE)[::-1])[::-1]
    return np.concatenate([[np.inf], tail[:-1]])

"""How far a Fock-space cutoff distorts a Gaussian circuit."""

from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.compiler import instructions
from slaen_sf.compiler.gaussian.builder import TableBuilder
from slaen_sf.compiler.programs import placed
from slaen_sf.errors import BackendError
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.forward import NO_ROWS, FactoredState, propagate

import strawberryfields as sf

_PHOTONS = 1024
"""Photon numbers are followed this far, well past any cutoff that fits in memory."""
_BRIGHTEST = _PHOTONS / 8
"""The mean photon number beyond which too much of the distribution would lie past `_PHOTONS`."""
_POINTS = 4 * _PHOTONS
"""Of the Fourier transform. Higher photon numbers fold back onto the lower ones."""
_DEVIATIONS = 4
"""How far from its mean an outcome is taken to reach."""


class Demands(NamedTuple):
    """What a circuit asks of a backend in Fock space."""

    cutoff: int
    """1024 stands for that or more."""
    reach: float
    """The largest amplitude within four standard deviations of a detector's mean."""


def fock_demands(program: sf.Program, tolerance: float) -> Demands:
    """What it takes to keep a cautious estimate of the relative error in the variance within `tolerance`.

    Beam splitters are exact below the cutoff in *total* photon number. So the estimate is the second moment
    of x that the higher numbers carry where the light is brightest, over the smallest variance at a detector.
    """
    builder = TableBuilder()
    for instruction in instructions.read(map(placed, program.circuit)):
        builder.add(instruction)
    if builder.feed_forward:
        raise BackendError(
            "no cutoff can be vouched for under non-linear feed-forward: use a Gaussian backend"
        )
    table = builder.table().gates
    rows = np.arange(builder.n_rows)
    unknown = np.full(builder.n_rows, np.nan)
    lossy = table["kind"] == gates.LOSS
    state = NO_ROWS
    beyond = np.zeros(_PHOTONS)
    # The light is brightest just before a run of losses, or at the end.
    for part in np.split(table, 1 + np.flatnonzero(lossy[1:] & ~lossy[:-1])):
        state = propagate(part, part["offset"].copy(), state, unknown, rows)
        beyond = np.maximum(beyond, _moment_beyond(state))
    detected = [readout.row for readout in builder.readouts]
    spreads = np.linalg.norm(state.factor[detected], axis=1)
    errors = beyond / spreads.min() ** 2
    cutoff = np.flatnonzero(errors <= tolerance).min(initial=_PHOTONS)
    return Demands(max(int(cutoff), 2), float(np.max(np.abs(state.mean[detected]) + _DEVIATIONS * spreads)))


def _moment_beyond(state: FactoredState) -> Floats:
    """For each cutoff c, the sum over n >= c - 1 of P(n) (2n + 1) / 4."""
    variances, axes = np.linalg.eigh(state.factor @ state.factor.T)
    excess = 2 * (variances[:, None] - gates.VACUUM_VARIANCE)
    shifts = (state.mean @ axes)[:, None] ** 2
    if np.sum(excess / 2 + shifts) > _BRIGHTEST:
        return np.full(_PHOTONS, np.inf)
    # The generating function of the total photon number on the unit circle, z = 1 - s, is a product over the
    # principal axes of exp(-s shift / (1 + s excess)) / sqrt(1 + s excess).
    s = 1 - np.exp(2j * np.pi * np.arange(_POINTS) / _POINTS)
    generating = np.exp(-np.sum(s * shifts / (1 + s * excess) + np.log1p(s * excess) / 2, axis=0))
    probabilities = np.fft.fft(generating).real[:_PHOTONS] / len(s)
    tail = np.cumsum((probabilities * (2 * np.arange(_PHOTONS) + 1) * gates.VACUUM_VARIANCE)[::-1])[::-1]
    return np.concatenate([[np.inf], tail[:-1]])

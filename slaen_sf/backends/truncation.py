"""How far a Fock-space cutoff distorts a Gaussian circuit."""

from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.backends.lowering import Lowering
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.state import JointState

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
    lowering, state = Lowering(), JointState()
    for command in program.circuit:
        lowering.add(command)
    state.grow(lowering.n_rows)
    beyond, brightened = np.zeros(_PHOTONS), False
    for kind, u, v, _, _, argument in lowering.gates:
        if kind == gates.LOSS and brightened:
            beyond, brightened = np.maximum(beyond, _moment_beyond(state)), False
        state.apply(kind, u, v, argument)
        brightened |= kind != gates.LOSS
    detected = [row for detector in lowering.detectors for row in detector.rows]
    spreads = np.linalg.norm(state.factor[detected], axis=1)
    errors = np.maximum(beyond, _moment_beyond(state)) / spreads.min() ** 2
    cutoff = np.flatnonzero(errors <= tolerance).min(initial=_PHOTONS)
    return Demands(max(int(cutoff), 2), float(np.max(np.abs(state.mean[detected]) + 4 * spreads)))


def _moment_beyond(state: JointState) -> Floats:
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

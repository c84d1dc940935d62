"""Takes a network's shots, on the built-in engine or on its backend."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats
from slaen_sf.backends.external import run_each
from slaen_sf.gaussian import sampling
from slaen_sf.gaussian.normals import standard_normal
from slaen_sf.sensing.network import pipeline
from slaen_sf.sensing.network.tuned import Jitter, TunedNetwork

import strawberryfields as sf
from strawberryfields import ops

if TYPE_CHECKING:
    from slaen_sf.sensing.network.sensor_network import SensorNetwork

type TakeShots = Callable[[TunedNetwork, Floats, Any, np.random.Generator], Floats]
"""From a tuned network, transduced data (n, sensors), a backend and a generator, to a row for each sample."""

_CHUNKS_AT_ONCE = 8
"""A walk through the gates has a fixed cost, so it takes larger pieces than `limits.chunks` makes."""


def estimates(network: SensorNetwork, weights: Floats, data: Floats, rng: np.random.Generator) -> Floats:
    """One shot per sample: estimates of w.x (n, k), for checked weights (k, sensors) and transduced data."""
    return _from_emissions(_estimates, pipeline.emissions(network, weights), data, network.backend, rng)


def outcomes(emissions: pipeline.Emissions, data: Floats, backend: Any, rng: np.random.Generator) -> Floats:
    """One shot per sample: each detector's own outcome, (n, detectors)."""
    return _from_emissions(_outcomes, emissions, data, backend, rng)


def _from_emissions(
    take: TakeShots, emissions: pipeline.Emissions, data: Floats, backend: Any, rng: np.random.Generator
) -> Floats:
    """Decide for each shot whether the source misfires, and take it from that network."""
    _, sound = emissions[0]
    if len(emissions) == 1:
        return take(sound, data, backend, rng)
    rate, misfiring = emissions[1]
    misfires = rng.random(len(data)) < rate
    # On the built-in engine, simulating spare shots is quicker than copying the data.
    others = slice(None) if backend is None else ~misfires
    sound_shots = take(sound, data[others], backend, rng)
    shots = np.empty((len(data), sound_shots.shape[1]))
    shots[others] = sound_shots
    shots[misfires] = take(misfiring, data[misfires], backend, rng)
    return shots


def _estimates(tuned: TunedNetwork, data: Floats, backend: Any, rng: np.random.Generator) -> Floats:
    """A sum of normal outcomes is normal. So where it can, this draws the k sums and not every detector."""
    if backend is not None:
        return _outcomes(tuned, data, backend, rng) @ tuned.gain.T
    shared_jitter, own_jitter = tuned.jitter
    is_linear = tuned.circuit.is_linear
    if is_linear and shared_jitter is None and own_jitter is None:
        mean, covariance = tuned.circuit.moments(tuned.values, data, tuned.gain)
        return sampling.draw_with_covariance(mean, covariance, 1, rng)[:, 0]

    k, detectors = tuned.gain.shape
    found = np.empty((len(data), k))
    if own_jitter is not None:
        for samples in limits.chunks(len(data), detectors // _CHUNKS_AT_ONCE):
            found[samples] = _outcomes(tuned, data[samples], None, rng) @ tuned.gain.T
        return found
    angles = _oscillator_angles(tuned.jitter, len(data), rng)
    for samples in limits.chunks(len(data), k if is_linear else k * k):
        drawn = sampling.draw_with_covariance(*tuned.quadrature_moments(data[samples]), 1, rng)[:, 0]
        found[samples] = drawn if angles is None else _at_angles(drawn, angles[samples])
    return found


def _outcomes(tuned: TunedNetwork, data: Floats, backend: Any, rng: np.random.Generator) -> Floats:
    angles = _oscillator_angles(tuned.jitter, len(data), rng)
    if backend is None:
        drawn = tuned.circuit.draw(tuned.values, data, angles is not None, rng)
        return drawn if angles is None else _at_angles(drawn, angles)

    n_shots, sensors = data.shape

    def program_for(shot: Floats) -> sf.Program:
        """`shot` is the sensed values, and then one angle for all detectors or one for each."""
        sensed, turns = np.split(shot, [sensors])
        program = tuned.circuit.program(tuned.values, sensed)
        for command in program.circuit:
            if isinstance(command.op, ops.MeasureHomodyne):
                turn = turns[min(command.reg[0].ind, len(turns) - 1)]
                command.op = ops.MeasureHomodyne(float(command.op.p[0] + turn), command.op.select)
        return program

    shots = np.hstack([data, np.zeros((n_shots, 1)) if angles is None else angles])
    return run_each(backend, program_for, shots, tuned.gain.shape[1], rng)


def _oscillator_angles(jitter: Jitter, n_shots: int, rng: np.random.Generator) -> Floats | None:
    """How far the local oscillators are off in each shot: (n, detectors or 1), or None if they never are."""
    shared = None if jitter.shared is None else rng.normal(0, jitter.shared, (n_shots, 1))
    if jitter.own is None:
        return shared
    own = standard_normal((n_shots, len(jitter.own)), rng) * jitter.own
    return own if shared is None else own + shared


def _at_angles(quadratures: Floats, angles: Floats) -> Floats:
    """Homodyne outcomes at these angles, from a joint draw of the x and then the p quadratures.

    This is exact: a Gaussian state's Wigner function is a distribution, and homodyne samples its marginal.
    """
    x, p = np.split(quadratures, 2, axis=1)
    return np.cos(angles) * x + np.sin(angles) * p

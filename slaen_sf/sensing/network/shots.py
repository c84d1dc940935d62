"""Takes the shots of a tuned network, on the built-in engine or on a backend."""

from typing import Any

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats
from slaen_sf.backends.external import run_each
from slaen_sf.gaussian import sampling
from slaen_sf.gaussian.normals import standard_normal
from slaen_sf.gaussian.table import Batch, Moments
from slaen_sf.sensing.network.estimates import Tuned

import strawberryfields as sf
from strawberryfields import ops


def estimates(tuned: Tuned, data: Floats, backend: Any, rng: np.random.Generator) -> Floats:
    """Of w.x, as (samples, rows). Where it can, it draws them directly, without each detector's outcome."""
    layout, k = tuned.layout, len(tuned.gain)
    direct = backend is None and layout.own_jitter is None
    if direct and tuned.linear and not layout.jitters:
        wiring = tuned.wiring
        batch = Batch(tuned.values, wiring.columns, data, True)
        return _one_shot(wiring.circuit.detectors.quadratures.moments(batch, tuned.gain[None]), rng)
    if backend is not None:
        return outcomes(tuned, data, backend, rng) @ tuned.gain.T
    found = np.empty((len(data), k))
    if not direct:
        for rows in limits.chunks(len(data), layout.design.detectors // 8):
            found[rows] = outcomes(tuned, data[rows], None, rng) @ tuned.gain.T
        return found
    angles = _angles(tuned, len(data), rng)
    for rows in limits.chunks(len(data), k if tuned.linear else k * k):
        drawn = _one_shot(tuned.moments(data[rows]), rng)
        found[rows] = drawn if angles is None else _at_angles(drawn, angles[rows])
    return found


def outcomes(tuned: Tuned, data: Floats, backend: Any, rng: np.random.Generator) -> Floats:
    """Each detector's own, as (samples, detectors)."""
    angles, (n, sensors) = _angles(tuned, len(data), rng), data.shape
    if backend is None:
        return (
            tuned.draw(data, False, rng)
            if angles is None
            else _at_angles(tuned.draw(data, True, rng), angles)
        )

    def program_for(shot: Floats) -> sf.Program:
        program = tuned.program(shot[:sensors])
        for command in program.circuit:
            if isinstance(detector := command.op, ops.MeasureHomodyne):
                angle = detector.p[0] + shot[min(sensors + command.reg[0].ind, len(shot) - 1)]
                command.op = ops.MeasureHomodyne(float(angle), detector.select)
        return program

    shots = np.hstack([data, np.zeros((n, 1)) if angles is None else angles])
    return run_each(backend, program_for, shots, tuned.layout.design.detectors, rng)


def _one_shot(moments: Moments, rng: np.random.Generator) -> Floats:
    """For each sample, as (samples, k)."""
    return sampling.draw(moments.mean, sampling.root_of(moments.covariance), 1, rng)[:, 0]


def _angles(tuned: Tuned, n: int, rng: np.random.Generator) -> Floats | None:
    """How far the local oscillators are off in each shot: (n, detectors or 1), or None if they never are."""
    layout = tuned.layout
    angles = rng.normal(0, layout.phase_noise, (n, 1)) if layout.jitters else None
    if layout.own_jitter is None:
        return angles
    own = standard_normal((n, len(layout.own_jitter)), rng) * layout.own_jitter
    return own if angles is None else own + angles


def _at_angles(quadratures: Floats, angles: Floats) -> Floats:
    """Homodyne outcomes, from a draw of the x and then the p observables.

    This is exact: a Gaussian state's Wigner function is a distribution, and homodyne samples its marginal.
    """
    x, p = np.split(quadratures, 2, axis=1)
    return np.cos(angles) * x + np.sin(angles) * p

"""Moments of detector outcomes, from walking the observables backwards through a tape.

In the Heisenberg picture a gate only mixes a few coefficients of an observable, so the cost is linear in
the number of gates, and no covariance matrix of the state is ever formed.
"""

from collections.abc import Mapping

import numpy as np
from numba import njit

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.tape import Moments, Tape
from slaen_sf.jit import kernel

_NO_DATA = np.zeros((1, 0))


def sweep(tape: Tape, dials: Mapping[str, Floats], data: Floats, gain: Floats, both: bool = False) -> Moments:
    """Moments of `gain @ outcomes` for each row of `data`.

    Dials that are left out keep their compiled values. With `both`, the same combinations of the detectors'
    p quadratures follow those of x, with their symmetrised covariances.
    """
    circuit = tape.gates, tape.turned(dials), tape.detectors, tape.n_modes, gain, both
    k = len(gain) * (1 + both)
    if tape.linear:
        offset, covariance, response = _pull_back(*circuit, _NO_DATA, data.shape[1])
        if k == 1:
            return Moments(_affine(data, response, offset), covariance)
        with np.errstate(invalid="ignore"):  # callers report infinite data
            mean = data @ response
        mean += offset
        return Moments(mean, covariance)
    mean, covariance = np.empty((len(data), k)), np.empty((len(data), k, k))
    for rows in limits.chunks(len(data), 8 * tape.n_modes * k):
        mean[rows], covariance[rows], _ = _pull_back(*circuit, np.array(data[rows], order="C"), 0)
    return Moments(mean, covariance)


@kernel(fastmath={"reassoc", "contract"})
def _affine(data: Floats, response: Floats, offset: Floats) -> Floats:
    mean, slopes = np.empty((len(data), 1)), response.ravel()
    for row in range(len(data)):
        total = offset[0, 0]
        for column in range(len(slopes)):
            total += data[row, column] * slopes[column]
        mean[row, 0] = total
    return mean


@kernel
def _pull_back(
    circuit: np.ndarray,
    settings: Floats,
    detectors: Indices,
    n_modes: int,
    gain: Floats,
    both: bool,
    data: Floats,
    linear_columns: int,
) -> tuple[Floats, Floats, Floats]:
    """Means and covariances for each row of `data`. Without data, also the means' response to it."""
    linear = data.shape[1] == 0
    batch, k = len(data), len(gain) * (1 + both)
    c = np.zeros((2 * n_modes, batch, k))  # each observable's coefficients of x0, p0, x1, ...
    for j in range(k):
        quadrature, row = divmod(j, len(gain))
        for d in range(len(detectors)):
            for b in range(batch):
                c[2 * detectors[d] + quadrature, b, j] = gain[row, d]
    mean, covariance, response = np.zeros((batch, k)), np.zeros((batch, k, k)), np.zeros((linear_columns, k))

    for g in range(len(circuit) - 1, -1, -1):
        gate = circuit[g]
        u, v, column = 2 * gate["first"], 2 * gate["second"], gate["column"]
        kind, value, option = gate["kind"], gate["factor"] * settings[gate["slot"]], gate["option"]
        varies = column >= 0 and not linear
        if kind == gates.SPLIT:
            s = gates.split(np, value, option)
            for b in range(batch):
                if varies:
                    s = gates.split(np, value * data[b, column], option)
                for j in range(k):
                    x, p, y, q = c[u, b, j], c[u + 1, b, j], c[v, b, j], c[v + 1, b, j]
                    c[u, b, j] = s[0][0] * x + s[1][0] * p + s[2][0] * y + s[3][0] * q
                    c[u + 1, b, j] = s[0][1] * x + s[1][1] * p + s[2][1] * y + s[3][1] * q
                    c[v, b, j] = s[0][2] * x + s[1][2] * p + s[2][2] * y + s[3][2] * q
                    c[v + 1, b, j] = s[0][3] * x + s[1][3] * p + s[2][3] * y + s[3][3] * q
            continue
        xx, xp, px, pp, noise, dx, dp = gates.one_mode(np, kind, value, option)
        for b in range(batch):
            if varies:
                xx, xp, px, pp, noise, dx, dp = gates.one_mode(np, kind, value * data[b, column], option)
            if noise != 0:
                _add_noise(covariance, c, u, b, noise)
            for j in range(k):
                x, p = c[u, b, j], c[u + 1, b, j]
                if linear and column >= 0:
                    response[column, j] += dx * x + dp * p
                else:
                    mean[b, j] += dx * x + dp * p
                c[u, b, j], c[u + 1, b, j] = xx * x + px * p, xp * x + pp * p

    for mode in range(n_modes):
        for b in range(batch):
            _add_noise(covariance, c, 2 * mode, b, gates.VACUUM_VARIANCE)
    return mean, covariance, response


@njit(inline="always")
def _add_noise(covariance: Floats, c: Floats, u: int, b: int, variance: float) -> None:
    for i in range(c.shape[2]):
        x, p = variance * c[u, b, i], variance * c[u + 1, b, i]
        if x != 0 or p != 0:
            for j in range(c.shape[2]):
                covariance[b, i, j] += x * c[u, b, j] + p * c[u + 1, b, j]

"""Moments of observables, from walking them backwards through a gate table.

This is the Heisenberg picture. An observable is c . rows, with the *coefficients* c. Just before a gate with
the matrix M it has the coefficients M^T c, and the gate's shift and noise add to its mean and its variance:

    mean = sum over shifts of c_u shift,   covariance_ij = sum over noises of c_ui c_uj variance,

where the last noise is the vacuum on every row. So the cost is linear in the gates. No covariance of the
whole state is formed, and a variance is a sum of squares under any squeezing. c is (rows, k, lanes).
"""

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.lanes import LANES, mix, read_arguments, rotate, seed, widths, work_out
from slaen_sf.gaussian.table import CONSTANT, Batch, GateTable, Moments
from slaen_sf.jit import VECTORISED, inlined, kernel

EACH_ROW = np.zeros((0, 0, 0))
"""The gain that observes each of the rows as it is."""
_NO_RESPONSE = np.zeros((0, 0))


def moments(table: GateTable, batch: Batch, rows: Indices, gain: Floats = EACH_ROW) -> Moments:
    """Of the k observables `gain @ rows`. The gain is (samples or 1, k, rows)."""
    shared, columns, samples, linear = batch
    k = gain.shape[1] or len(rows)
    # Where the data only shift, one walk without them gives the covariance, and the means' slopes.
    at_once = linear and len(gain) < 2
    data = np.zeros((1, samples.shape[1])) if at_once else samples
    response = np.zeros((samples.shape[1], k)) if at_once else _NO_RESPONSE
    n = len(data)
    if n * k * k > limits.MAX_OUTCOMES:
        limits.enforce("the size of the covariances", n * k * k, limits.MAX_OUTCOMES, "pass a smaller batch")
    mean, covariance = np.empty((n, k)), np.empty((n, k, k))
    observables, lanes = widths(n, k)
    if not _walk(
        table.gates,
        table.n_rows,
        shared,
        columns,
        data,
        rows,
        gain,
        observables,
        lanes,
        mean,
        covariance,
        response,
    ):
        raise table.refusal(batch.values())
    return Moments(_affine(samples, response, mean) if at_once else mean, covariance)


def _affine(data: Floats, response: Floats, offset: Floats) -> Floats:
    """`data @ response + offset`."""
    if response.shape[1] == 1:
        mean = np.empty((len(data), 1))
        _affine_of_one(data, response, offset, mean)
        return mean
    with np.errstate(invalid="ignore"):  # callers report infinite data
        mean = data @ response
    mean += offset
    return mean


@kernel(**VECTORISED)
def _affine_of_one(data: Floats, response: Floats, offset: Floats, mean: Floats) -> None:
    """For one observable, where BLAS is slow."""
    slopes = response.ravel()
    for sample in range(len(data)):
        total = offset[0, 0]
        for column in range(len(slopes)):
            total += data[sample, column] * slopes[column]
        mean[sample, 0] = total


@kernel(**VECTORISED)
def _walk(
    table: np.ndarray,
    n_rows: int,
    shared: Floats,
    columns: Indices,
    data: Floats,
    rows: Indices,
    gain: Floats,
    observables: int | None,
    lanes: int | None,
    mean: Floats,
    covariance: Floats,
    response: Floats,
) -> bool:
    """Fills in the moments, and returns whether all arguments are physical.

    Unless it is empty, `response` (columns, k) gets the slopes of the means by the data of the shifts.
    """
    k = 1 if observables is None else observables
    width = 1 if lanes is None else LANES
    arguments = np.empty((3, len(table), width))
    action = np.empty((gates.N_ENTRIES, width))
    c = np.empty((n_rows, k, width))
    means, covariances = np.empty((k, width)), np.empty((k, k, width))
    for start in range(0, len(data), width):
        if not read_arguments(arguments, table, shared, columns, data, start, width):
            return False
        seed(c, rows, gain, start, k, width)
        means[:], covariances[:] = 0, 0
        for g in range(len(table) - 1, -1, -1):
            gate = table[g]
            kind, u, v = gate["kind"], gate["u"], gate["v"]
            if gates.is_rotation(kind):
                rotate(c, kind, u, v, arguments, g, -1.0, k, width)
                continue
            work_out(action, kind, arguments, g, 0, width)
            if kind == gates.SHIFT:
                for j in range(k):
                    for lane in range(width):
                        means[j, lane] += action[gates.SHIFT_U, lane] * c[u, j, lane]
                if len(response) and gate["slot"] != CONSTANT and columns[gate["slot"]] >= 0:
                    for j in range(k):
                        response[columns[gate["slot"]], j] += gate["factor"] * c[u, j, 0]
                continue
            if gates.adds_noise(kind):
                _add_noise(covariances, c, u, v, action, k, width)
            mix(c, u, v, action, True, k, width)
        action[gates.NOISE_U], action[gates.NOISE_V] = gates.VACUUM_VARIANCE, gates.VACUUM_VARIANCE
        for wire in range(n_rows // 2):
            _add_noise(covariances, c, np.uint32(2 * wire), np.uint32(2 * wire + 1), action, k, width)
        for lane in range(min(width, len(data) - start)):
            for i in range(k):
                mean[start + lane, i] = means[i, lane]
                for j in range(i + 1):
                    covariance[start + lane, i, j] = covariance[start + lane, j, i] = covariances[i, j, lane]
    return True


@inlined
def _add_noise(covariances: Floats, c: Floats, u: int, v: int, action: Floats, k: int, width: int) -> None:
    """Adds what an action's noise on the rows u and v gives to the covariances' lower triangle."""
    for i in range(k):
        if width == 1:  # with many observables, most do not meet these rows
            x, y = action[gates.NOISE_U, 0] * c[u, i, 0], action[gates.NOISE_V, 0] * c[v, i, 0]
            if x != 0 or y != 0:
                for j in range(i + 1):
                    covariances[i, j, 0] += x * c[u, j, 0] + y * c[v, j, 0]
            continue
        for j in range(i + 1):
            for lane in range(width):
                x, y = (
                    action[gates.NOISE_U, lane] * c[u, i, lane],
                    action[gates.NOISE_V, lane] * c[v, i, lane],
                )
                covariances[i, j, lane] += x * c[u, j, lane] + y * c[v, j, lane]

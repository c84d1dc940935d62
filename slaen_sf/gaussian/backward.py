"""Moments of observables, from walking them backwards through a gate table.

In the Heisenberg picture a gate only mixes two coefficients of an observable, so the cost is linear in the
gates. No covariance of the whole state is formed, and a variance is a sum of squares under any squeezing.

The coefficients `c` have the shape (rows, observables, lanes). A batch goes through in blocks of `LANES`
samples side by side. Where `observables` or `lanes` is None there is one, and Numba compiles that loop away.
"""

from typing import Any

import numpy as np
from numba import njit

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import Batch, GateTable, Moments
from slaen_sf.gaussian.trig import cos_and_sin
from slaen_sf.jit import kernel

LANES = 32
EACH_ROW = np.zeros((0, 0, 0))
"""The gain that observes each of the rows as it is."""
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
inlined = njit(**OPTIONS, **_NO_WRAPPERS, forceinline=True)
"""For a kernel's helpers: they count no references, and LLVM, which is quicker than Numba, inlines them."""

_NO_RESPONSE = np.zeros((0, 0))


def moments(table: GateTable, batch: Batch, rows: Indices, gain: Floats = EACH_ROW) -> Moments:
    """Of the k observables `gain @ rows`. The gain is (samples or 1, k, rows)."""
    shared, columns, data, linear = batch
    if linear and len(gain) < 2:
        offset, covariance, response = linear_response(table, batch, rows, gain)
        return Moments(affine(data, response, offset), covariance)
    n, k = len(data), gain.shape[1] or len(rows)
    if n * k * k > limits.MAX_OUTCOMES:
        limits.enforce("the size of the covariances", n * k * k, limits.MAX_OUTCOMES, "pass a smaller batch")
    mean, covariance = np.empty((n, k)), np.empty((n, k, k))
    if not _moments(
        table.gates,
        table.n_rows,
        shared,
        columns,
        data,
        rows,
        gain,
        *widths(n, k),
        mean,
        covariance,
        _NO_RESPONSE,
    ):
        raise table.refusal(batch.values())
    return Moments(mean, covariance)


def linear_response(table: GateTable, batch: Batch, rows: Indices, gain: Floats) -> tuple[Floats, ...]:
    """For a linear batch: the mean (1, k) without data, the covariance, and the slopes (columns, k)."""
    k, width = gain.shape[1] or len(rows), batch.data.shape[1]
    mean, covariance, response = np.empty((1, k)), np.empty((1, k, k)), np.zeros((width, k))
    if not _moments(
        table.gates,
        table.n_rows,
        batch.shared,
        batch.columns,
        np.zeros((1, width)),
        rows,
        gain,
        None if k == 1 else k,
        None,
        mean,
        covariance,
        response,
    ):
        raise table.refusal(batch.values())
    return mean, covariance, response


def affine(data: Floats, response: Floats, offset: Floats) -> Floats:
    if response.shape[1] == 1:
        _affine(data, response, offset, mean := np.empty((len(data), 1)))
        return mean
    with np.errstate(invalid="ignore"):  # callers report infinite data
        mean = data @ response
    mean += offset
    return mean


def widths(samples: int, observables: int) -> tuple[int | None, int | None]:
    """The kernels' `observables` and `lanes`. Many observables fill the processor's vectors on their own."""
    if samples >= LANES // 4 and observables < 12:
        return observables, LANES
    return (None if observables == 1 else observables), None


@kernel(**OPTIONS)
def _affine(data: Floats, response: Floats, offset: Floats, mean: Floats) -> None:
    slopes = response.ravel()
    for row in range(len(data)):
        total = offset[0, 0]
        for column in range(len(slopes)):
            total += data[row, column] * slopes[column]
        mean[row, 0] = total


@kernel(**OPTIONS)
def _moments(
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
    k, width = 1 if observables is None else observables, 1 if lanes is None else LANES
    arguments, action = np.empty((3, len(table), width)), np.empty((7, width))
    c, first, second = np.empty((n_rows, k, width)), np.empty((k, width)), np.empty((k, k, width))
    for start in range(0, len(data), width):
        if not read_arguments(arguments, table, shared, columns, data, start, width):
            return False
        seed(c, rows, gain, start, k, width)
        first[:], second[:] = 0, 0
        for g in range(len(table) - 1, -1, -1):
            gate = table[g]
            kind, u, v = gate["kind"], gate["u"], gate["v"]
            if kind <= gates.SPLIT:
                turn_rows(c, kind, u, v, arguments, g, -1.0, k, width)
                continue
            fill(action, kind, arguments, g, 0, width)
            if kind == gates.SHIFT:
                for j in range(k):
                    for b in range(width):
                        first[j, b] += action[gates.SHIFT_U, b] * c[u, j, b]
                if len(response) and gate["slot"] >= 0 and columns[gate["slot"]] >= 0:
                    for j in range(k):
                        response[columns[gate["slot"]], j] += gate["factor"] * c[u, j, 0]
                continue
            if kind >= gates.LOSS:
                _add_noise(second, c, u, v, action, k, width)
            mix_rows(c, u, v, action, gates.VU, gates.UV, k, width)
        action[gates.NOISE_U], action[gates.NOISE_V] = gates.VACUUM_VARIANCE, gates.VACUUM_VARIANCE
        for wire in range(n_rows // 2):
            _add_noise(second, c, np.uint32(2 * wire), np.uint32(2 * wire + 1), action, k, width)
        for b in range(min(width, len(data) - start)):
            for i in range(k):
                mean[start + b, i] = first[i, b]
                for j in range(i + 1):
                    covariance[start + b, i, j] = covariance[start + b, j, i] = second[i, j, b]
    return True


@inlined
def read_arguments(
    arguments: Floats,
    table: np.ndarray,
    shared: Floats,
    columns: Indices,
    data: Floats,
    start: int,
    width: int,
) -> bool:
    """Each gate's argument, cosine and sine for one block. Returns whether all are physical."""
    wrong = False
    for g in range(len(table)):
        gate = table[g]
        slot, factor, offset = gate["slot"], gate["factor"], gate["offset"]
        column = columns[np.uint32(slot)] if slot >= 0 else -1
        if column >= 0:
            for b in range(width):
                sample = np.uint64(min(start + b, len(data) - 1))
                arguments[0, g, b] = offset + factor * data[sample, np.uint32(column)]
        elif start == 0:
            for b in range(width):
                arguments[0, g, b] = offset + (factor * shared[np.uint32(slot)] if slot >= 0 else 0.0)
        else:
            continue
        for b in range(width):
            wrong |= not abs(arguments[0, g, b]) < np.inf
        if gate["kind"] > gates.SPLIT:
            for b in range(width):
                wrong |= gates.unphysical(gate["kind"], arguments[0, g, b])
        elif width > 1:
            cos_and_sin(arguments[0, g], arguments[1, g], arguments[2, g])
    if width == 1:
        cos_and_sin(arguments[0].reshape(-1), arguments[1].reshape(-1), arguments[2].reshape(-1))
    return not wrong


@inlined
def seed(c: Floats, rows: Indices, gain: Floats, start: int, k: int, width: int) -> None:
    c[:] = 0
    for d in range(len(rows)):
        for b in range(width):
            if len(gain):
                for j in range(k):
                    c[rows[d], j, b] = gain[min(start + b, len(gain) - 1), j, d]
            else:
                c[rows[d], d, b] = 1


@inlined
def turn_rows(
    c: Floats, kind: int, u: int, v: int, arguments: Floats, g: int, sense: float, k: int, width: int
) -> None:
    """Apply a TURN or a SPLIT, or with `sense` -1 its transpose."""
    for pair in range(1 + kind):
        first, second = np.uint32(u + pair), np.uint32(v + pair)
        cos, sin = arguments[1, g, 0], arguments[2, g, 0]
        for j in range(k):
            for b in range(width):
                if width > 1:
                    cos, sin = arguments[1, g, b], arguments[2, g, b]
                m, x, y = gates.turn(cos, sense * sin)[0], c[first, j, b], c[second, j, b]
                c[first, j, b], c[second, j, b] = m[0] * x + m[1] * y, m[2] * x + m[3] * y


@inlined
def fill(entries: Floats, kind: int, arguments: Floats, g: int, order: int, width: int) -> None:
    """A gate's action in each lane, or with `order` 1 its derivative."""
    for b in range(width):
        found = gates.maths(np, kind, arguments[0, g, b])[order]
        for entry in range(7):
            entries[entry, b] = found[entry]


@inlined
def mix_rows(c: Floats, u: int, v: int, action: Floats, to_u: int, to_v: int, k: int, width: int) -> None:
    for j in range(k):
        for b in range(width):
            x, y = c[u, j, b], c[v, j, b]
            c[u, j, b] = action[gates.UU, b] * x + action[to_u, b] * y
            c[v, j, b] = action[to_v, b] * x + action[gates.VV, b] * y


@inlined
def _add_noise(second: Floats, c: Floats, u: int, v: int, action: Floats, k: int, width: int) -> None:
    """To the lower triangle."""
    for i in range(k):
        if width == 1:
            x, y = action[gates.NOISE_U, 0] * c[u, i, 0], action[gates.NOISE_V, 0] * c[v, i, 0]
            if x != 0 or y != 0:
                for j in range(i + 1):
                    second[i, j, 0] += x * c[u, j, 0] + y * c[v, j, 0]
            continue
        for j in range(i + 1):
            for b in range(width):
                x, y = action[gates.NOISE_U, b] * c[u, i, b], action[gates.NOISE_V, b] * c[v, i, b]
                second[i, j, b] += x * c[u, j, b] + y * c[v, j, b]

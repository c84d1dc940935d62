"""Derivatives of the backward walk, from one more pass in the direction of the light.

That pass undoes each turn, and looks up the coefficients that the walk kept at every other gate. It carries
`pulled` (rows, seeds, lanes): the derivative of each seeded result by each coefficient. With the identity as
seed, that is the covariance of each row with the observables, and one pass gives the whole Jacobian.
"""

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.backward import (
    EACH_ROW,
    LANES,
    OPTIONS,
    fill,
    inlined,
    mix_rows,
    read_arguments,
    seed,
    turn_rows,
    widths,
)
from slaen_sf.gaussian.table import Batch, GateTable
from slaen_sf.jit import kernel


def pull_back(
    table: GateTable,
    batch: Batch,
    rows: Indices,
    d_mean: Floats,
    d_covariance: Floats,
    gain: Floats = EACH_ROW,
) -> Floats:
    """The gradient (samples, slots) of `d_mean . mean + d_covariance : covariance`, for each sample."""
    n, k = len(batch.data), d_mean.shape[1]
    found = np.zeros((n, table.n_slots, 1, 1))
    if not _adjoint(
        table.gates, table.n_rows, *batch[:3], rows, gain, *widths(n, k), d_mean, d_covariance, None, found
    ):
        raise table.refusal(batch.values())
    return found[:, :, 0, 0]


def jacobian(
    table: GateTable, batch: Batch, rows: Indices, slots: Indices, gain: Floats = EACH_ROW
) -> tuple[Floats, Floats]:
    """The derivatives of the mean (samples, slots, k) and of the covariance (samples, slots, k, k)."""
    n, k = len(batch.data), gain.shape[1] or len(rows)
    size = n * len(slots) * k * k
    limits.enforce("the size of the Jacobian", size, limits.MAX_OUTCOMES, "take fewer parameters or samples")
    places, found = np.full(table.n_slots, -1), np.zeros((n, len(slots), k, k + 1))
    places[slots] = np.arange(len(slots))
    seeds = np.eye(1, k + 1, k), np.eye(k + 1, k)[None]
    if not _adjoint(
        table.gates, table.n_rows, *batch[:3], rows, gain, k, widths(n, k)[1], *seeds, places, found
    ):
        raise table.refusal(batch.values())
    return found[..., k], found[..., :k] + found[..., :k].mT


@kernel(**OPTIONS)
def _adjoint(
    table: np.ndarray,
    n_rows: int,
    shared: Floats,
    columns: Indices,
    data: Floats,
    rows: Indices,
    gain: Floats,
    observables: int | None,
    lanes: int | None,
    d_mean: Floats,
    d_covariance: Floats,
    places: Indices | None,
    found: Floats,
) -> bool:
    """With `places`, keeps every observable and seed apart. Without, sums over seed j of observable j."""
    k, width = 1 if observables is None else observables, 1 if lanes is None else LANES
    seeds, others = k if places is None else k + 1, 0
    for g in range(len(table)):
        others += table[g]["kind"] > gates.SPLIT
    arguments, action, slope = np.empty((3, len(table), width)), np.empty((7, width)), np.empty((7, width))
    c, pulled, kept = (
        np.empty((n_rows, k, width)),
        np.empty((n_rows, seeds, width)),
        np.empty((others, 2, k, width)),
    )
    weights, weighted, moved = (
        np.empty((k + 1, seeds, width)),
        np.zeros((2, seeds, width)),
        np.empty((2, k, width)),
    )
    total = np.empty((found.shape[1], found.shape[2], found.shape[3], width))
    zero, one = np.uint32(0), np.uint32(1)

    for start in range(0, len(data), width):
        if not read_arguments(arguments, table, shared, columns, data, start, width):
            return False
        _read_seeds(weights, d_mean, d_covariance, places is None, start, k, seeds, width)
        seed(c, rows, gain, start, k, width)
        for g in range(len(table) - 1, -1, -1):
            kind, u, v = table[g]["kind"], table[g]["u"], table[g]["v"]
            if kind <= gates.SPLIT:
                turn_rows(c, kind, u, v, arguments, g, -1.0, k, width)
                continue
            others -= 1
            for j in range(k):
                for b in range(width):
                    kept[others, 0, j, b], kept[others, 1, j, b] = c[u, j, b], c[v, j, b]
            if kind != gates.SHIFT:
                fill(action, kind, arguments, g, 0, width)
                mix_rows(c, u, v, action, gates.VU, gates.UV, k, width)

        for wire in range(n_rows // 2):
            u, v = np.uint32(2 * wire), np.uint32(2 * wire + 1)
            _weigh(weighted, weights, c, u, v, k, seeds, width)
            for j in range(seeds):
                for b in range(width):
                    pulled[u, j, b] = gates.VACUUM_VARIANCE * weighted[0, j, b]
                    pulled[v, j, b] = gates.VACUUM_VARIANCE * weighted[1, j, b]
        total[:] = 0
        for g in range(len(table)):
            gate = table[g]
            kind, u, v, factor, place = (
                gate["kind"],
                gate["u"],
                gate["v"],
                gate["factor"],
                np.intp(gate["slot"]),
            )
            if places is not None and place >= 0:
                place = places[place]
            if kind <= gates.SPLIT:
                if place >= 0:  # a turn's derivative is a further quarter turn
                    for pair in range(gates.n_pairs(kind)):
                        x, y = np.uint32(u + pair), np.uint32(v + pair)
                        _add(
                            total, place, factor, c, y, x, -1.0, pulled, x, y, places is None, k, seeds, width
                        )
                turn_rows(c, kind, u, v, arguments, g, 1.0, k, width)
                turn_rows(pulled, kind, u, v, arguments, g, 1.0, seeds, width)
                continue
            for j in range(k):
                for b in range(width):
                    c[u, j, b] = moved[0, j, b] = kept[others, 0, j, b]
                    c[v, j, b] = moved[1, j, b] = kept[others, 1, j, b]
            others += 1
            fill(action, kind, arguments, g, 0, width)
            if place >= 0:
                fill(slope, kind, arguments, g, 1, width)
                mix_rows(moved, zero, one, slope, gates.VU, gates.UV, k, width)
                _add(
                    total, place, factor, moved, zero, one, 1.0, pulled, u, v, places is None, k, seeds, width
                )
            mix_rows(pulled, u, v, action, gates.UV, gates.VU, seeds, width)
            if kind < gates.LOSS:
                continue
            if kind != gates.SHIFT:
                _weigh(weighted, weights, c, u, v, k, seeds, width)
            for j in range(seeds):
                for b in range(width):
                    x, y, mean = weighted[0, j, b], weighted[1, j, b], weights[k, j, b]
                    pulled[u, j, b] += action[gates.NOISE_U, b] * x + action[gates.SHIFT_U, b] * mean
                    pulled[v, j, b] += action[gates.NOISE_V, b] * y
                    if place >= 0:
                        weighted[0, j, b] = slope[gates.NOISE_U, b] * x / 2 + slope[gates.SHIFT_U, b] * mean
                        weighted[1, j, b] = slope[gates.NOISE_V, b] * y / 2
            if place >= 0:
                _add(total, place, factor, c, u, v, 1.0, weighted, zero, one, places is None, k, seeds, width)
        flat, out = total.reshape(-1, width), found.reshape(len(found), -1)
        for b in range(min(width, len(data) - start)):
            for entry in range(len(flat)):
                out[start + b, entry] = flat[entry, b]
    return True


@inlined
def _read_seeds(
    weights: Floats,
    d_mean: Floats,
    d_covariance: Floats,
    both: bool,
    start: int,
    k: int,
    seeds: int,
    width: int,
) -> None:
    """`weights[i, j]` is what seed j makes of observable i's noise, and `weights[k, j]` of the mean."""
    for b in range(width):
        first, second = min(start + b, len(d_mean) - 1), min(start + b, len(d_covariance) - 1)
        for j in range(seeds):
            weights[k, j, b] = d_mean[first, j]
            for i in range(k):
                weights[i, j, b] = d_covariance[second, j, i] + (d_covariance[second, i, j] if both else 0.0)


@inlined
def _weigh(
    weighted: Floats, weights: Floats, c: Floats, u: int, v: int, k: int, seeds: int, width: int
) -> None:
    for j in range(seeds):
        for b in range(width):
            weighted[0, j, b] = weighted[1, j, b] = 0
    for i in range(k):
        x, y = c[u, i, 0], c[v, i, 0]
        if width > 1 or x != 0 or y != 0:
            for j in range(seeds):
                for b in range(width):
                    if width > 1:
                        x, y = c[u, i, b], c[v, i, b]
                    weighted[0, j, b] += weights[i, j, b] * x
                    weighted[1, j, b] += weights[i, j, b] * y


@inlined
def _add(
    total: Floats,
    place: int,
    factor: float,
    left: Floats,
    a: int,
    b: int,
    sign: float,
    right: Floats,
    x: int,
    y: int,
    summed: bool,
    k: int,
    seeds: int,
    width: int,
) -> None:
    """Add `left[a] right[x] + sign left[b] right[y]`: the outer product, or if `summed` its trace."""
    at = np.uint64(place)
    if summed and width == 1:
        trace = 0.0
        for i in range(k):
            trace += left[a, i, 0] * right[x, i, 0] + sign * left[b, i, 0] * right[y, i, 0]
        total[at, 0, 0, 0] += factor * trace
        return
    for i in range(k):
        for j in range(i, i + 1) if summed else range(seeds):
            for lane in range(width):
                product = left[a, i, lane] * right[x, j, lane] + sign * left[b, i, lane] * right[y, j, lane]
                total[at, 0 if summed else i, 0 if summed else j, lane] += factor * product

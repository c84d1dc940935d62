"""Derivatives of the backward walk, by the adjoint method: one more pass, in the direction of the light.

A *seed* is a linear function of the moments, such as a cost to first order. The pass carries `pulled` (rows,
seeds, lanes): the derivative of each seed by the coefficients c, through all that lies before that point. A
gate with the matrix M then adds (dM^T c) . pulled to the derivative by its argument, and what its own noise
and shift give. To have c at each gate, the pass undoes the rotations, and looks up what the walk kept at the
other gates, which may not be invertible.

With a seed for each observable, `pulled` is the covariance of each row with it, and one pass gives the whole
Jacobian.
"""

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.backward import EACH_ROW
from slaen_sf.gaussian.lanes import LANES, mix, read_arguments, rotate, seed, widths, work_out
from slaen_sf.gaussian.table import Batch, GateTable
from slaen_sf.jit import VECTORISED, inlined, kernel


def pull_back(table: GateTable, batch: Batch, rows: Indices, d_mean: Floats, d_covariance: Floats) -> Floats:
    """The gradient (samples, slots) of `d_mean . mean + d_covariance : covariance`, for each sample."""
    shared, columns, data, _ = batch
    found = np.zeros((len(data), table.n_slots, 1, 1))
    walk = table.gates, table.n_rows, shared, columns, data, rows, EACH_ROW
    if not _walk(*walk, *widths(len(data), len(rows)), d_mean, d_covariance, None, found):
        raise table.refusal(batch.values())
    return found[:, :, 0, 0]


def jacobian(
    table: GateTable, batch: Batch, rows: Indices, slots: Indices, gain: Floats = EACH_ROW
) -> tuple[Floats, Floats]:
    """The derivatives of the mean (samples, slots, k) and of the covariance (samples, slots, k, k)."""
    shared, columns, data, _ = batch
    k = gain.shape[1] or len(rows)
    size = len(data) * len(slots) * k * k
    limits.enforce("the size of the Jacobian", size, limits.MAX_OUTCOMES, "take fewer parameters or samples")
    places = np.full(table.n_slots, -1)
    places[slots] = np.arange(len(slots))
    found = np.zeros((len(data), len(slots), k, k + 1))
    # Seed j takes the covariances with observable j, and the last seed takes the means.
    of_mean, of_covariance = np.eye(1, k + 1, k), np.eye(k + 1, k)[None]
    _, lanes = widths(len(data), k)
    walk = table.gates, table.n_rows, shared, columns, data, rows, gain
    if not _walk(*walk, k, lanes, of_mean, of_covariance, places, found):
        raise table.refusal(batch.values())
    half = found[..., :k]
    return found[..., k], half + half.mT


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
    d_mean: Floats,
    d_covariance: Floats,
    places: Indices | None,
    found: Floats,
) -> bool:
    """Fills in `found` (samples, places, observables, seeds), and returns whether all arguments are physical.

    `places` has each slot's place in it, or -1. If that is None, the slots are the places, and only the sum
    over the seed j of each observable j is kept, which is a gradient.
    """
    k = 1 if observables is None else observables
    width = 1 if lanes is None else LANES
    summed = places is None
    seeds = k if places is None else k + 1
    n_kept = 0
    for g in range(len(table)):
        n_kept += not gates.is_rotation(table[g]["kind"])
    arguments = np.empty((3, len(table), width))
    action, slope = np.empty((gates.N_ENTRIES, width)), np.empty((gates.N_ENTRIES, width))
    c = np.empty((n_rows, k, width))
    kept = np.empty((n_kept, 2, k, width))
    pulled = np.empty((n_rows, seeds, width))
    weights = np.empty((k + 1, seeds, width))
    total = np.empty((found.shape[1], found.shape[2], found.shape[3], width))
    # These two are for the rows of one gate, which are then at `on_u` and `on_v`.
    weighted = np.zeros((2, seeds, width))
    d_c = np.empty((2, k, width))
    on_u, on_v = np.uint32(0), np.uint32(1)

    for start in range(0, len(data), width):
        if not read_arguments(arguments, table, shared, columns, data, start, width):
            return False
        _read_seeds(weights, d_mean, d_covariance, summed, start, k, seeds, width)

        # Backwards, as for the moments.
        seed(c, rows, gain, start, k, width)
        for g in range(len(table) - 1, -1, -1):
            kind, u, v = table[g]["kind"], table[g]["u"], table[g]["v"]
            if gates.is_rotation(kind):
                rotate(c, kind, u, v, arguments, g, -1.0, k, width)
                continue
            n_kept -= 1
            for j in range(k):
                for lane in range(width):
                    kept[n_kept, 0, j, lane], kept[n_kept, 1, j, lane] = c[u, j, lane], c[v, j, lane]
            if kind != gates.SHIFT:
                work_out(action, kind, arguments, g, 0, width)
                mix(c, u, v, action, True, k, width)

        # The vacuum that every row starts in.
        for wire in range(n_rows // 2):
            u, v = np.uint32(2 * wire), np.uint32(2 * wire + 1)
            _weigh(weighted, weights, c, u, v, k, seeds, width)
            for j in range(seeds):
                for lane in range(width):
                    pulled[u, j, lane] = gates.VACUUM_VARIANCE * weighted[0, j, lane]
                    pulled[v, j, lane] = gates.VACUUM_VARIANCE * weighted[1, j, lane]

        # Forwards.
        total[:] = 0
        for g in range(len(table)):
            gate = table[g]
            kind, u, v = gate["kind"], gate["u"], gate["v"]
            factor = gate["factor"]
            place = np.intp(gate["slot"])
            if places is not None and place >= 0:
                place = places[place]
            if gates.is_rotation(kind):
                if place >= 0:  # a rotation's derivative is a further quarter turn
                    for pair in range(gates.n_pairs(kind)):
                        x, y = np.uint32(u + pair), np.uint32(v + pair)
                        _add(total, place, factor, c, y, x, -1.0, pulled, x, y, summed, k, seeds, width)
                rotate(c, kind, u, v, arguments, g, 1.0, k, width)
                rotate(pulled, kind, u, v, arguments, g, 1.0, seeds, width)
                continue

            for j in range(k):
                for lane in range(width):
                    c[u, j, lane] = d_c[0, j, lane] = kept[n_kept, 0, j, lane]
                    c[v, j, lane] = d_c[1, j, lane] = kept[n_kept, 1, j, lane]
            n_kept += 1
            work_out(action, kind, arguments, g, 0, width)
            if place >= 0:  # through its matrix
                work_out(slope, kind, arguments, g, 1, width)
                mix(d_c, on_u, on_v, slope, True, k, width)
                _add(total, place, factor, d_c, on_u, on_v, 1.0, pulled, u, v, summed, k, seeds, width)
            mix(pulled, u, v, action, False, seeds, width)

            if gates.adds_noise(kind):
                _weigh(weighted, weights, c, u, v, k, seeds, width)
            elif kind != gates.SHIFT:
                continue
            for j in range(seeds):
                for lane in range(width):
                    of_u, of_v, of_mean = weighted[0, j, lane], weighted[1, j, lane], weights[k, j, lane]
                    pulled[u, j, lane] += (
                        action[gates.NOISE_U, lane] * of_u + action[gates.SHIFT_U, lane] * of_mean
                    )
                    pulled[v, j, lane] += action[gates.NOISE_V, lane] * of_v
                    if place >= 0:  # `weighted` has counted each covariance from both its sides
                        by_shift = slope[gates.SHIFT_U, lane] * of_mean
                        weighted[0, j, lane] = slope[gates.NOISE_U, lane] * of_u / 2 + by_shift
                        weighted[1, j, lane] = slope[gates.NOISE_V, lane] * of_v / 2
            if place >= 0:  # through its noise and its shift
                _add(total, place, factor, c, u, v, 1.0, weighted, on_u, on_v, summed, k, seeds, width)

        by_lane, by_sample = total.reshape(-1, width), found.reshape(len(found), -1)
        for lane in range(min(width, len(data) - start)):
            for entry in range(len(by_lane)):
                by_sample[start + lane, entry] = by_lane[entry, lane]
    return True


@inlined
def _read_seeds(
    weights: Floats,
    d_mean: Floats,
    d_covariance: Floats,
    symmetrised: bool,
    start: int,
    k: int,
    seeds: int,
    width: int,
) -> None:
    """`weights[i, j]` is seed j's weight on a covariance with observable i, and `weights[k, j]` on a mean."""
    for lane in range(width):
        of_mean = min(start + lane, len(d_mean) - 1)
        of_covariance = min(start + lane, len(d_covariance) - 1)
        for j in range(seeds):
            weights[k, j, lane] = d_mean[of_mean, j]
            for i in range(k):
                mirrored = d_covariance[of_covariance, i, j] if symmetrised else 0.0
                weights[i, j, lane] = d_covariance[of_covariance, j, i] + mirrored


@inlined
def _weigh(
    weighted: Floats, weights: Floats, c: Floats, u: int, v: int, k: int, seeds: int, width: int
) -> None:
    """`weighted[0, j]` becomes the sum over observables i of `weights[i, j] c[u, i]`, and [1, j] for v."""
    for j in range(seeds):
        for lane in range(width):
            weighted[0, j, lane] = weighted[1, j, lane] = 0
    for i in range(k):
        x, y = c[u, i, 0], c[v, i, 0]
        if width > 1 or x != 0 or y != 0:
            for j in range(seeds):
                for lane in range(width):
                    if width > 1:
                        x, y = c[u, i, lane], c[v, i, lane]
                    weighted[0, j, lane] += weights[i, j, lane] * x
                    weighted[1, j, lane] += weights[i, j, lane] * y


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
    """Adds `factor (left[a] right[x] + sign left[b] right[y])` to `total[place]`.

    The products are outer ones, of observables and seeds. If `summed`, only their trace is added.
    """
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

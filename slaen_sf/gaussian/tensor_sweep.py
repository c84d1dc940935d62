"""The backward sweep of `sweep.py` in TensorFlow operations, so that it can be differentiated.

One graph node per gate would take minutes to trace. So the tape is cut into stages that run at once: gates
side by side on different modes, or a chain of beam splitters, which is a linear recurrence and takes
log2(length) steps. Coefficients have the shape (modes, 2, observables, samples or 1), and matrices
(gates, 2, 2, samples or 1).
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np

from slaen_sf.arrays import Array, Indices, as_tensor, tensorflow
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.tape import DATA, Moments, Tape

tf = tensorflow()


def tensor_sweep(
    tape: Tape, dials: Mapping[str, Array], data: Array, gain: Array, both: bool = False
) -> Moments:
    """As `sweep`, on tensors."""
    seed = tf.transpose(gain)[:, None, :, None]
    x, p = seed * np.array([1.0, 0.0])[:, None, None], seed * np.array([0.0, 1.0])[:, None, None]
    seed = tf.concat([x, p], 2) if both else x
    k = seed.shape[2]
    c = _put(tf.zeros((tape.n_modes, 2, k, 1), tf.float64), tape.detectors, seed)
    mean, covariance = tf.zeros((tf.shape(data)[0], k), tf.float64), tf.zeros((1, k, k), tf.float64)

    for stage, dial, carrier in _stages(tape):
        kind, modes = stage["kind"][0], np.column_stack([stage["first"], stage["second"]])
        factors, option = stage["factor"][:, None], as_tensor(stage["option"][:, None])
        responds = dial == DATA and tape.linear
        if dial == DATA and not responds:
            value = factors * _take(tf.transpose(data), stage["column"])
            c += tf.zeros_like(value[0])
        elif dial is not None and dial in dials:
            value = factors * _take(dials[dial], stage["slot"] - tape.dials[dial].start)[:, None]
        else:
            value = as_tensor(factors * tape.settings[stage["slot"], None])

        if kind == gates.SPLIT:
            c = _two_modes(c, modes, _transposed(gates.split(tf, value, option), value), carrier)
            continue
        xx, xp, px, pp, noise, dx, dp = gates.one_mode(tf, kind, value, option)
        touched = _take(c, modes[:, 0])
        if kind == gates.DISPLACE:
            shift = dx[:, None] * touched[:, 0] + dp[:, None] * touched[:, 1]
            if responds:
                mean += _take(data, stage["column"], axis=1) @ shift[:, :, 0]
            else:
                mean += tf.transpose(tf.reduce_sum(shift, 0))
            continue
        if kind == gates.LOSS:
            covariance += _noise(touched, noise[:, None, None])
        c = _put(c, modes[:, 0], _times(_transposed(((xx, xp), (px, pp)), value), touched))
    return Moments(mean, covariance + _noise(c, gates.VACUUM_VARIANCE))


def _stages(tape: Tape) -> Iterator[tuple[np.ndarray, str | None, int | None]]:
    """Runs of gates, last first, with their dial and, for a chain, the port by which each takes the carry."""
    dial_at = {slot: name for name, slots in tape.dials.items() for slot in range(slots.start, slots.stop)}
    pairs = tape.gates[["first", "second"]].tolist()
    roles = [
        (kind, DATA if column >= 0 else dial_at.get(slot))
        for kind, slot, column in tape.gates[["kind", "slot", "column"]].tolist()
    ]
    for (_, dial), run in groupby(reversed(range(len(pairs))), roles.__getitem__):
        stage: list[int] = []
        used: set[int] = set()
        carrier = None
        for gate in run:
            pair = pairs[gate]
            links = [
                port
                for port in (0, 1)
                if stage and pair[port] == pairs[stage[-1]][1 - port] and pair[1 - port] not in used
            ]
            if links and (len(stage) == 1 or carrier == links[0]):
                carrier = links[0]
            elif carrier is not None or not used.isdisjoint(pair):
                yield tape.gates[stage], dial, carrier
                stage, used, carrier = [], set(), None
            stage.append(gate)
            used.update(pair)
        yield tape.gates[stage], dial, carrier


def _two_modes(c: Array, modes: Indices, matrix: Array, carrier: int | None) -> Array:
    def block(to: int, of: int) -> Array:
        return matrix[:, 2 * to : 2 * to + 2, 2 * of : 2 * of + 2]

    a = carrier or 0
    b = 1 - a
    fresh = _take(c, modes[:, b])
    passed = _times(block(b, b), fresh)
    if carrier is None:
        carried = _take(c, modes[:, a])
        passed += _times(block(b, a), carried)
        ends = modes[:, b]
    else:
        carries = _recurrence(block(b, a), tf.concat([_take(c, modes[:1, a]), passed], 0))
        carried, passed, ends = carries[:-1], carries[-1:], modes[-1:, b]
    left = _times(block(a, a), carried) + _times(block(a, b), fresh)
    return _put(c, np.concatenate([modes[:, a], ends]), tf.concat([left, passed], 0))


def _recurrence(matrices: Array, terms: Array) -> Array:
    """y[0] = terms[0] and y[i] = matrices[i - 1] @ y[i - 1] + terms[i], by repeated doubling."""
    span = 1
    while span < terms.shape[0]:
        terms += tf.pad(_times(matrices, terms[:-span]), [[span, 0], [0, 0], [0, 0], [0, 0]])
        matrices = _times(matrices[span:], matrices[:-span])
        span *= 2
    return terms


def _times(matrices: Array, columns: Array) -> Array:
    return tf.reduce_sum(tf.expand_dims(matrices, 3) * tf.expand_dims(columns, 1), 2)


def _transposed(rows: Sequence[Sequence[Array]], like: Array) -> Array:
    zero = tf.zeros_like(like)
    entries = [
        zero + entry if isinstance(entry, float) else entry
        for row in zip(*rows, strict=True)
        for entry in row
    ]
    return tf.reshape(tf.stack(entries, 1), (like.shape[0], len(rows), len(rows), -1))


def _noise(c: Array, variance: Array) -> Array:
    return tf.transpose(tf.reduce_sum(tf.expand_dims(variance * c, 2) * tf.expand_dims(c, 3), (0, 1)))


def _take(array: Array, indices: Indices, axis: int = 0) -> Array:
    """A gather. Where a few slices can do it they do, as XLA compiles their gradient far better."""
    runs = np.split(indices, np.flatnonzero(np.abs(np.diff(indices)) != 1) + 1)
    if len(runs) > 4 or any(abs(run[-1] - run[0]) != len(run) - 1 for run in runs):
        return tf.gather(array, indices, axis=axis)
    pieces = [array[(slice(None),) * axis + (slice(int(run.min()), int(run.max()) + 1),)] for run in runs]
    return tf.concat(
        [
            tf.reverse(piece, [axis]) if run[0] > run[-1] else piece
            for piece, run in zip(pieces, runs, strict=True)
        ],
        axis,
    )


def _put(array: Array, indices: Indices, rows: Array) -> Array:
    order = np.arange(array.shape[0])
    order[indices] = len(order) + np.arange(len(indices))
    if len(indices) == len(order):
        return _take(rows, order - len(order))
    return _take(tf.concat([array, rows], 0), order)

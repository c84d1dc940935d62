"""The backward walk and its Jacobian in TensorFlow operations, so that they can be differentiated.

Coefficients have the shape (rows, observables, samples or 1).
"""

import numpy as np

from slaen_sf.arrays import Array, Indices, as_tensor, tensorflow
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.stages import Chain, Layers, by_depth, stages
from slaen_sf.gaussian.table import Batch, GateTable, Moments
from slaen_sf.gaussian.tensor_ops import (
    against_layers,
    along_chain,
    cos_and_sin,
    flattened,
    pick,
    swap,
    through_layers,
)

tf = tensorflow()


class _Entries:
    """The seven entries of some gates' actions, or with `order` 1 of their derivatives. Gate -1 is idle."""

    def __init__(self, table: GateTable, values: Array, wanted: Indices, order: int = 0) -> None:
        wanted = wanted[wanted >= 0]
        wanted = wanted[np.sort(np.unique(wanted, return_index=True)[1])]
        self._number = np.full(len(table.gates) + 1, -1)
        self._number[wanted] = np.arange(len(wanted))
        self._parts: list[Array] = []
        self._part, self._place = np.full((len(wanted) + 1, 7), -1), np.zeros(len(wanted) + 1, np.intp)
        self._constant = np.zeros((len(wanted) + 1, 7))
        self._constant[-1] = gates.shift(0.0)[0] if order == 0 else 0
        kinds, free = np.maximum(table.gates["kind"][wanted], gates.SPLIT), table.gates["slot"][wanted] >= 0
        for kind, is_free in sorted(set(zip(kinds.tolist(), free.tolist(), strict=True))):
            members = np.flatnonzero((kinds == kind) & (free == is_free))
            self._place[members] = np.arange(len(members))
            for entry, part in enumerate(_maths(kind, table.gates[wanted[members]], values)[order]):
                if not tf.is_tensor(part):
                    self._constant[members, entry] = part
                    continue
                if not any(part is known for known in self._parts):
                    self._parts.append(part)
                self._part[members, entry] = [part is known for known in self._parts].index(True)

    def differs(self, gate: Indices, entry: Indices | int, value: float) -> np.ndarray:
        """Where an entry may be other than `value`."""
        at = self._number[gate], entry
        return (self._part[at] >= 0) | (self._constant[at] != value)

    def __call__(self, gate: Indices, entry: Indices | int) -> Array:
        """Of the shape of `gate`, and then (1, samples or 1)."""
        number = self._number[gate]
        part, constant = self._part[number, entry], self._constant[number, entry][..., None, None]
        if not len(used := np.unique(part[part >= 0])):
            return as_tensor(constant)
        starts = np.zeros(len(self._parts), np.intp)
        starts[used] = np.cumsum([0] + [self._parts[i].shape[0] for i in used[:-1]])
        pool = tf.expand_dims(tf.concat([self._parts[i] for i in used], 0), 1)
        found = pick(pool, np.where(part < 0, -1, starts[part] + self._place[number]))
        return found + constant if constant.any() else found


def _maths(kind: int, table: np.ndarray, values: Array) -> gates.Maths:
    if table["slot"][0] < 0:
        return gates.maths(np, kind, table["offset"])
    argument = pick(values, table["slot"])
    if (table["factor"] != 1).any():
        argument *= table["factor"][:, None]
    if table["offset"].any():
        argument += table["offset"][:, None]
    if gates.unphysical(kind, -1.0):  # a variable can be trained out of its range: then give NaN
        argument += tf.where(gates.unphysical(kind, argument), as_tensor(np.nan), as_tensor(0))
    return gates.turn(*cos_and_sin(argument)) if kind <= gates.SPLIT else gates.maths(tf, kind, argument)


def moments(table: GateTable, batch: Batch, rows: Indices, gain: Array = None) -> Moments:
    """As `backward.moments`, on tensors."""
    linear = batch.linear and (gain is None or gain.shape[0] == 1)
    values = batch.shared[:, None] if linear else batch.values()
    c = _seed(table, rows, gain)
    mean = tf.zeros((tf.shape(batch.data)[0], c.shape[1]), tf.float64)
    covariance = tf.zeros((1, c.shape[1], c.shape[1]), tf.float64)
    columns = np.append(batch.columns, -1)[np.append(table.gates["slot"], -1)]
    for stage in stages(table):
        entries = _Entries(table, values, stage.gate)
        if isinstance(stage, Chain):
            c = _chain(stage, entries, c)
            continue
        met, c = _layers(stage, entries, c, values)
        gate, side = stage.gate.ravel(), stage.side.ravel()
        if len(noisy := np.flatnonzero(entries.differs(gate, gates.NOISE_U + side, 0))):
            covariance += _noise(pick(met, noisy), entries(gate[noisy], gates.NOISE_U + side[noisy]))
        if len(shifted := np.flatnonzero(entries.differs(gate, gates.SHIFT_U, 0) & (side == 0))):
            mean += tf.transpose(tf.reduce_sum(entries(gate[shifted], gates.SHIFT_U) * pick(met, shifted), 0))
        if linear and len(sensed := shifted[columns[gate[shifted]] >= 0]):
            slopes = pick(met, sensed)[..., 0] * table.gates["factor"][gate[sensed], None]
            mean += batch.data @ _sums(slopes, columns[gate[sensed]], batch.data.shape[1])
    return Moments(mean, covariance + _noise(c, gates.VACUUM_VARIANCE))


def jacobian(
    table: GateTable, batch: Batch, rows: Indices, slots: Indices, gain: Array = None
) -> tuple[Array, Array]:
    """As `adjoint.jacobian`, on tensors."""
    values, layers = batch.values(), by_depth(table, 0, len(table.gates))
    action, seed = _Entries(table, values, layers.gate), _seed(table, rows, gain)
    gate, side, partner = layers
    own, other, c = _loop(layers, action, seed, values)
    on_u = (side == 0)[..., None, None].astype(float)
    sources = _sources(c[:-1], action(gate, gates.NOISE_U + side), on_u * action(gate, gates.SHIFT_U))
    last = _sources(c[-1:], gates.VACUUM_VARIANCE, 0.0)
    pulled = against_layers(own, other, partner, tf.concat([sources, last], 0))

    places = np.full(table.n_slots + 1, -1)
    places[slots] = np.arange(len(slots))
    place = places[np.append(table.gates["slot"], -1)][gate].ravel()
    at = np.flatnonzero(place >= 0)
    gate, side = gate.ravel()[at], side.ravel()[at]
    slope = _Entries(table, values, gate, 1)
    met, beside, pulled = (pick(flattened(part), at) for part in (c[:-1], swap(c[:-1], partner), pulled[1:]))
    moved = slope(gate, _OWN[side]) * met + slope(gate, _OTHER[side]) * beside
    on_u = (side == 0)[:, None, None].astype(float)
    added = _sources(met, slope(gate, gates.NOISE_U + side) / 2, on_u * slope(gate, gates.SHIFT_U))
    each = moved[:, :, None] * pulled[:, None] + met[:, :, None] * added[:, None]
    found = _sums(each * table.gates["factor"][gate, None, None, None], place[at], len(slots))
    found = tf.transpose(found, (3, 0, 1, 2))
    return found[..., -1], found[..., :-1] + tf.linalg.matrix_transpose(found[..., :-1])


_OWN, _OTHER = np.array([gates.UU, gates.VV]), np.array([gates.VU, gates.UV])
"""By side: the entries of a gate's transpose that a row takes from itself, and from its partner."""


def _seed(table: GateTable, rows: Indices, gain: Array) -> Array:
    places = np.full(table.n_rows, -1)
    places[rows] = np.arange(len(rows))
    return pick(as_tensor(np.eye(len(rows))[..., None]) if gain is None else tf.transpose(gain), places)


def _layers(layers: Layers, entries: _Entries, c: Array, values: Array) -> tuple[Array, Array]:
    """The coefficients that each layer meets, one layer after the other, and those after the last."""
    if len(layers.gate) > 1:
        states = _loop(layers, entries, c, values)[2]
        return flattened(states[:-1]), states[-1]
    [gate], [side], [partner] = layers
    after = entries(gate, _OWN[side]) * c if entries.differs(gate, _OWN[side], 1).any() else c
    if entries.differs(gate, _OTHER[side], 0).any():
        after += entries(gate, _OTHER[side]) * pick(c, partner)
    return c, after


def _loop(layers: Layers, entries: _Entries, c: Array, values: Array) -> tuple[Array, Array, Array]:
    lanes = tf.zeros_like(values[:1, :] if values.shape[0] else c[0, :1]) + tf.zeros_like(c[0, :1])
    own, other = (entries(layers.gate, part[layers.side]) + lanes for part in (_OWN, _OTHER))
    terms = tf.pad((c + lanes)[None], [[0, len(layers.gate)], [0, 0], [0, 0], [0, 0]])
    return own, other, through_layers(own, other, layers.partner, terms)


def _chain(chain: Chain, entries: _Entries, c: Array) -> Array:
    wires = tf.reshape(c, (c.shape[0] // 2, 2 * c.shape[1], -1))  # a real splitter treats x and p alike
    fresh, a, b = pick(wires, chain.fresh), chain.side, 1 - chain.side
    passed, factors = entries(chain.gate, _OWN[b]) * fresh, entries(chain.gate, _OTHER[b])
    lanes = tf.zeros_like(passed[:1, :1])
    carries = along_chain(factors + lanes, tf.concat([pick(wires, chain.carried[:1]) + lanes, passed], 0))
    left = entries(chain.gate, _OWN[a]) * carries[:-1] + entries(chain.gate, _OTHER[a]) * fresh
    places = np.full(wires.shape[0], -1)
    places[np.append(chain.carried, chain.fresh[-1])] = np.arange(len(chain.gate) + 1)
    after = pick(tf.concat([left, carries[-1:]], 0), places)
    if (places < 0).any():
        after += wires * (places < 0)[:, None, None]
    return tf.reshape(after, (c.shape[0], c.shape[1], -1))


def _noise(c: Array, variance: Array) -> Array:
    if c.shape[1] <= 2:
        return tf.transpose(tf.reduce_sum(tf.expand_dims(variance * c, 1) * tf.expand_dims(c, 2), 0))
    return tf.matmul(tf.transpose(variance * c), tf.transpose(c), transpose_b=True)


def _sources(c: Array, noise: Array, shift: Array) -> Array:
    """What a gate adds to the covariance of its row with each observable, and then to the row's mean."""
    return tf.concat([noise * c, shift + tf.zeros_like(c[..., :1, :])], -2)


def _sums(terms: Array, places: Indices, size: int) -> Array:
    if len(np.unique(places)) < len(places):
        return tf.math.unsorted_segment_sum(terms, places, size)
    sources = np.full(size, -1)
    sources[places] = np.arange(len(places))
    return pick(terms, sources)

"""The backward walk and its derivatives in TensorFlow operations, so that they can be differentiated again.

It computes what `backward`, `adjoint` and `coefficients` do, a whole stage of gates at a time. The
coefficients `c` have the shape (rows, observables, samples or 1).
"""

import numpy as np

from slaen_sf.arrays import Array, Indices, as_tensor, tensorflow
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.coefficients import Coefficients, adding_gates
from slaen_sf.gaussian.stages import IDLE, Chain, Layers, by_depth, stages
from slaen_sf.gaussian.table import CONSTANT, Batch, GateTable, Moments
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

# For a row on the side u and on the side v of a gate, entries of the gate's action:
_OWN = np.array([gates.UU, gates.VV])
"""What its coefficient keeps, walking back."""
_OTHER = np.array([gates.VU, gates.UV])
"""What it takes from its partner's."""
_NOISE = np.array([gates.NOISE_U, gates.NOISE_V])
_FEW_OBSERVABLES = 2
"""Up to this many, XLA is quicker with products and a sum than with a matrix product."""


def moments(table: GateTable, batch: Batch, rows: Indices, gain: Array = None) -> Moments:
    """As `backward.moments`, on tensors."""
    linear = batch.linear and (gain is None or gain.shape[0] == 1)
    values = batch.shared[:, None] if linear else batch.values()
    c = _seed(table, rows, gain)
    mean = tf.zeros((tf.shape(batch.data)[0], c.shape[1]), tf.float64)
    covariance = tf.zeros((1, c.shape[1], c.shape[1]), tf.float64)
    column_of = _of_each_gate(table, batch.columns)
    for stage in stages(table):
        action = _Entries(table, values, stage.gate)
        if isinstance(stage, Chain):
            c = _through_chain(stage, action, c)
            continue
        met, c = _through_stage(stage, action, c, values)
        gate, side = stage.gate.ravel(), stage.side.ravel()
        noisy = np.flatnonzero(action.differs(gate, _NOISE[side], 0))
        if len(noisy):
            covariance += _covariance(pick(met, noisy), action(gate[noisy], _NOISE[side[noisy]]))
        shifted = np.flatnonzero(action.differs(gate, gates.SHIFT_U, 0) & (side == 0))
        if len(shifted):
            mean += tf.transpose(tf.reduce_sum(action(gate[shifted], gates.SHIFT_U) * pick(met, shifted), 0))
        by_data = shifted[column_of[gate[shifted]] >= 0]
        if linear and len(by_data):
            slopes = pick(met, by_data)[..., 0] * table.gates["factor"][gate[by_data], None]
            mean += batch.data @ _sums(slopes, column_of[gate[by_data]], batch.data.shape[1])
    return Moments(mean, covariance + _covariance(c, gates.VACUUM_VARIANCE))


def jacobian(
    table: GateTable, batch: Batch, rows: Indices, slots: Indices, gain: Array = None
) -> tuple[Array, Array]:
    """As `adjoint.jacobian`, on tensors."""
    values = batch.values()
    layers = by_depth(table, 0, len(table.gates))
    action = _Entries(table, values, layers.gate)
    own, other, c = _through_layers(layers, action, _seed(table, rows, gain), values)

    # Forwards again: each row's covariance with the observables, and last its mean.
    on_u = (layers.side == 0)[..., None, None].astype(float)
    noises = action(layers.gate, _NOISE[layers.side])
    by_gates = _added(c[:-1], noises, on_u * action(layers.gate, gates.SHIFT_U))
    by_vacuum = _added(c[-1:], gates.VACUUM_VARIANCE, 0.0)
    arriving = against_layers(own, other, layers.partner, tf.concat([by_gates, by_vacuum], 0))

    place_of_slot = np.full(table.n_slots, -1)
    place_of_slot[slots] = np.arange(len(slots))
    place = _of_each_gate(table, place_of_slot)[layers.gate].ravel()
    at = np.flatnonzero(place >= 0)
    gate, side = layers.gate.ravel()[at], layers.side.ravel()[at]
    slope = _Entries(table, values, gate, derivative=True)
    met, d_c = _changed_by_argument(layers, slope, c, at)
    on_u = (side == 0)[:, None, None].astype(float)
    d_added = _added(met, slope(gate, _NOISE[side]) / 2, on_u * slope(gate, gates.SHIFT_U))
    arriving = pick(flattened(arriving[1:]), at)
    each = d_c[:, :, None] * arriving[:, None] + met[:, :, None] * d_added[:, None]
    found = _sums(each * table.gates["factor"][gate, None, None, None], place[at], len(slots))
    found = tf.transpose(found, (3, 0, 1, 2))
    half = found[..., :-1]
    return found[..., -1], half + tf.linalg.matrix_transpose(half)


def coefficients(
    table: GateTable, values: Array, rows: Indices, d_arguments: Array, moving: np.ndarray
) -> Coefficients:
    """As `coefficients.coefficients`, on tensors. Only the gates that are `moving` have derivatives."""
    layers = by_depth(table, 0, len(table.gates))
    action = _Entries(table, values, layers.gate)
    own, other, c = _through_layers(layers, action, _seed(table, rows, None), values)
    n_places, k, n_directions = c.shape[0] * table.n_rows, len(rows), d_arguments.shape[1]

    # The derivatives obey the same recurrence, with a further term from each gate that moves.
    at = np.flatnonzero(np.append(moving & gates.has_matrix(table.gates["kind"]), False)[layers.gate])
    d_c = tf.zeros_like(tf.tile(c, (1, 1, n_directions, 1)))
    if len(at):
        gate = layers.gate.ravel()[at]
        _, by_argument = _changed_by_argument(layers, _Entries(table, values, gate, derivative=True), c, at)
        terms = pick(d_arguments, gate)[:, :, None] * by_argument[:, None]
        terms = _sums(tf.reshape(terms, (len(at), n_directions * k, -1)), table.n_rows + at, n_places)
        terms = tf.reshape(terms, (c.shape[0], table.n_rows, n_directions * k, -1))
        d_c = through_layers(own, other, layers.partner, terms)

    place_of = np.zeros((len(table.gates) + 1, 2), np.intp)  # of each gate's u and v. Idle rows write last.
    place_of[layers.gate.ravel(), layers.side.ravel()] = np.arange(layers.gate.size)
    places = np.concatenate([np.arange(layers.gate.size, n_places), place_of[adding_gates(table)].ravel()])
    found = pick(flattened(tf.concat([c, d_c], 2)), places)
    found = tf.reshape(found, (len(places) // 2, 2, 1 + n_directions, k, -1))
    peak = tf.transpose(tf.reduce_max(tf.abs(tf.stop_gradient(c)), (0, 1)))
    return Coefficients(tf.transpose(found, (4, 2, 3, 0, 1)), peak)


class _Entries:
    """The entries of some gates' actions, or of their derivatives.

    The gates of one kind are worked out together, and each entry of theirs is a constant or one tensor, a
    *part*. Asking for entries gathers them from those parts, so that the graph stays small.
    """

    def __init__(self, table: GateTable, values: Array, wanted: Indices, derivative: bool = False) -> None:
        wanted = wanted[wanted != IDLE]
        wanted = wanted[np.sort(np.unique(wanted, return_index=True)[1])]
        # Each wanted gate gets a number. The last one, -1, is for idle rows.
        self._number = np.full(len(table.gates) + 1, -1)
        self._number[wanted] = np.arange(len(wanted))
        self._parts: list[Array] = []
        self._part = np.full((len(wanted) + 1, gates.N_ENTRIES), -1)
        self._place_in_part = np.zeros(len(wanted) + 1, np.intp)
        self._constant = np.zeros((len(wanted) + 1, gates.N_ENTRIES))
        self._constant[-1] = 0 if derivative else gates.shift(0.0)[0]

        kinds = table.gates["kind"][wanted]
        kinds = np.where(gates.is_rotation(kinds), gates.TURN, kinds)
        free = table.gates["slot"][wanted] != CONSTANT
        for kind, is_free in sorted(set(zip(kinds.tolist(), free.tolist(), strict=True))):
            members = np.flatnonzero((kinds == kind) & (free == is_free))
            self._place_in_part[members] = np.arange(len(members))
            for entry, part in enumerate(_maths(kind, table.gates[wanted[members]], values)[derivative]):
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
        """That entry of each gate. It has the shape of `gate`, and then (1, samples or 1)."""
        number = self._number[gate]
        part = self._part[number, entry]
        constant = self._constant[number, entry][..., None, None]
        used = np.unique(part[part >= 0])
        if not len(used):
            return as_tensor(constant)
        starts = np.zeros(len(self._parts), np.intp)
        starts[used] = np.cumsum([0] + [self._parts[i].shape[0] for i in used[:-1]])
        pool = tf.expand_dims(tf.concat([self._parts[i] for i in used], 0), 1)
        found = pick(pool, np.where(part < 0, -1, starts[part] + self._place_in_part[number]))
        return found + constant if constant.any() else found


def _maths(kind: int, table: np.ndarray, values: Array) -> gates.Maths:
    """`gates.maths` for gates of one kind, which are all constant or all free."""
    if table["slot"][0] == CONSTANT:
        return gates.maths(np, kind, table["offset"])
    argument = pick(values, table["slot"])
    if (table["factor"] != 1).any():
        argument *= table["factor"][:, None]
    if table["offset"].any():
        argument += table["offset"][:, None]
    if gates.adds_noise(kind):  # a variable can be trained out of its range, and a graph cannot raise
        argument += tf.where(gates.unphysical(kind, argument), as_tensor(np.nan), as_tensor(0))
    return gates.turn(*cos_and_sin(argument)) if gates.is_rotation(kind) else gates.maths(tf, kind, argument)


def _of_each_gate(table: GateTable, by_slot: Indices) -> Indices:
    """The entry of `by_slot` for each gate and last for an idle row. Those without a slot get -1."""
    return np.append(by_slot, -1)[np.append(table.gates["slot"], CONSTANT)]


def _seed(table: GateTable, rows: Indices, gain: Array) -> Array:
    """The coefficients at the end of the circuit, where the walk begins."""
    places = np.full(table.n_rows, -1)
    places[rows] = np.arange(len(rows))
    return pick(as_tensor(np.eye(len(rows))[..., None]) if gain is None else tf.transpose(gain), places)


def _through_stage(layers: Layers, action: _Entries, c: Array, values: Array) -> tuple[Array, Array]:
    """The coefficients that the layers meet, as (layers x rows, k, samples), and those after the last."""
    if len(layers.gate) > 1:
        *_, each = _through_layers(layers, action, c, values)
        return flattened(each[:-1]), each[-1]
    [gate], [side], [partner] = layers
    after = action(gate, _OWN[side]) * c if action.differs(gate, _OWN[side], 1).any() else c
    if action.differs(gate, _OTHER[side], 0).any():
        after += action(gate, _OTHER[side]) * pick(c, partner)
    return c, after


def _through_layers(layers: Layers, action: _Entries, c: Array, values: Array) -> tuple[Array, Array, Array]:
    """The `own` and `other` of `through_layers`, and the coefficients before and after each layer."""
    each_sample = tf.zeros_like(values[:1, :] if values.shape[0] else c[0, :1]) + tf.zeros_like(c[0, :1])
    own = action(layers.gate, _OWN[layers.side]) + each_sample
    other = action(layers.gate, _OTHER[layers.side]) + each_sample
    terms = tf.pad((c + each_sample)[None], [[0, len(layers.gate)], [0, 0], [0, 0], [0, 0]])
    return own, other, through_layers(own, other, layers.partner, terms)


def _changed_by_argument(layers: Layers, slope: _Entries, c: Array, at: Indices) -> tuple[Array, Array]:
    """At these places of the flattened layers: the coefficients met, and dM^T c for the gate's matrix M."""
    gate, side = layers.gate.ravel()[at], layers.side.ravel()[at]
    met = pick(flattened(c[:-1]), at)
    beside = pick(flattened(swap(c[:-1], layers.partner)), at)
    return met, slope(gate, _OWN[side]) * met + slope(gate, _OTHER[side]) * beside


def _through_chain(chain: Chain, action: _Entries, c: Array) -> Array:
    """The coefficients after a chain of splitters."""
    wires = tf.reshape(c, (c.shape[0] // 2, 2 * c.shape[1], -1))  # a real splitter treats x and p alike
    fresh = pick(wires, chain.fresh)
    carried_side, fresh_side = chain.side, 1 - chain.side
    joining = action(chain.gate, _OWN[fresh_side]) * fresh
    passed_on = action(chain.gate, _OTHER[fresh_side])
    each_sample = tf.zeros_like(joining[:1, :1])
    first_carry = pick(wires, chain.carried[:1]) + each_sample
    carries = along_chain(passed_on + each_sample, tf.concat([first_carry, joining], 0))
    left_behind = action(chain.gate, _OWN[carried_side]) * carries[:-1]
    left_behind += action(chain.gate, _OTHER[carried_side]) * fresh
    places = np.full(wires.shape[0], -1)
    places[np.append(chain.carried, chain.fresh[-1])] = np.arange(len(chain.gate) + 1)
    after = pick(tf.concat([left_behind, carries[-1:]], 0), places)
    if (places < 0).any():  # the wires that the chain does not meet
        after += wires * (places < 0)[:, None, None]
    return tf.reshape(after, (c.shape[0], c.shape[1], -1))


def _covariance(c: Array, variance: Array) -> Array:
    """(samples, k, k), from independent noises of these variances on rows with the coefficients c."""
    if c.shape[1] <= _FEW_OBSERVABLES:
        return tf.transpose(tf.reduce_sum(tf.expand_dims(variance * c, 1) * tf.expand_dims(c, 2), 0))
    return tf.matmul(tf.transpose(variance * c), tf.transpose(c), transpose_b=True)


def _added(c: Array, noise: Array, shift: Array) -> Array:
    """What a gate adds to the covariance of its row with each observable, and then to the row's mean."""
    return tf.concat([noise * c, shift + tf.zeros_like(c[..., :1, :])], -2)


def _sums(terms: Array, places: Indices, size: int) -> Array:
    """For each of `size` places, the sum of the terms that go there."""
    if len(np.unique(places)) < len(places):
        return tf.math.unsorted_segment_sum(terms, places, size)
    sources = np.full(size, -1)
    sources[places] = np.arange(len(places))
    return pick(terms, sources)

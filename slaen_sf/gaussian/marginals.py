"""The light at each detector on its own, from one walk forwards.

The gates are put in the order in which the detectors need them, one after the other. A chain of splitters
that spreads one beam then has two wires lit at a time, and a tree a logarithm of them.
"""

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.backward import LANES, OPTIONS, fill, inlined, mix_rows, read_arguments
from slaen_sf.gaussian.schedule import Event, schedule
from slaen_sf.gaussian.table import Batch, GateTable, Moments
from slaen_sf.jit import kernel


class Marginals:
    """Of each of `rows` and its conjugate.

    Attributes:
        height: how many rows are lit at once. A gate's cost is in proportion to that.
    """

    def __init__(self, table: GateTable, rows: Indices) -> None:
        self._table, self._count = table, len(rows)
        self._gates = table.gates[np.argsort(table.first_reached(rows), kind="stable")]
        events, places, _, self.height, _ = schedule(self._gates, table.n_rows, 0, rows, rows[:0])
        columns = np.full(table.n_rows, -1)
        columns[rows] = np.arange(len(rows))
        self._plan = events, places, self.height, columns

    def __call__(self, batch: Batch) -> Moments:
        """Means (samples, 2, rows), and covariances (samples or 1, 2, 2, rows)."""
        n, distinct = len(batch.data), len(batch.data[:1] if batch.linear else batch.data)
        found = Moments(np.empty((n, 2, self._count)), np.empty((distinct, 2, 2, self._count)))
        if not _walk(self._gates, *batch[:3], *self._plan, *found):
            raise self._table.refusal(batch.values())
        return found


@kernel(**OPTIONS)
def _walk(
    table: np.ndarray,
    shared: Floats,
    sensed: Indices,
    data: Floats,
    events: np.ndarray,
    places: Indices,
    height: int,
    columns: Indices,
    mean: Floats,
    covariance: Floats,
) -> bool:
    """`state[i, 0]` is the mean of the row in place i, and `state[i, 1 + j]` its covariance with j."""
    width = min(LANES, len(data))
    arguments, action = np.empty((3, len(table), width)), np.empty((7, width))
    state = np.zeros((height, 1 + height, width))
    for start in range(0, len(data), max(width, 1)):
        if not read_arguments(arguments, table, shared, sensed, data, start, width):
            return False
        k = 1 + height * (start < len(covariance))
        for e in range(len(events)):
            event, index = events[e, 0], np.intp(events[e, 1])
            if event == Event.ACT:
                gate = table[index]
                _act(state, gate["kind"], places[gate["u"]], places[gate["v"]], arguments, index, action, k)
                continue
            for row in range(2 * index, 2 * index + 2):
                if event == Event.ENTER:
                    _clear(state, places[row], k)
                elif columns[row] >= 0:
                    _record(state, (places[row], places[row ^ 1]), start, columns[row], mean, covariance)
    return True


@inlined
def _clear(state: Floats, place: int, k: int) -> None:
    for b in range(state.shape[2]):
        state[place, 0, b] = 0
    for i in range(k - 1):
        for b in range(state.shape[2]):
            state[place, 1 + i, b] = state[i, 1 + place, b] = gates.VACUUM_VARIANCE * (i == place)


@inlined
def _record(
    state: Floats, places: tuple[int, int], start: int, column: int, mean: Floats, covariance: Floats
) -> None:
    for i in range(2):
        for b in range(min(state.shape[2], len(mean) - start)):
            mean[start + b, i, column] = state[places[i], 0, b]
        for b in range(min(state.shape[2], len(covariance) - start)):
            for j in range(2):
                covariance[start + b, i, j, column] = state[places[i], 1 + places[j], b]


@inlined
def _act(state: Floats, kind: int, u: int, v: int, arguments: Floats, g: int, action: Floats, k: int) -> None:
    width = state.shape[2]
    if kind <= gates.SPLIT:
        for b in range(width):
            turn = gates.turn(arguments[1, g, b], arguments[2, g, b])[0]
            for entry in range(7):
                action[entry, b] = turn[entry]
    else:
        fill(action, kind, arguments, g, 0, width)
    for pair in range(1 + (kind == gates.SPLIT)):
        x, y = u + pair, v + pair
        mix_rows(state, x, y, action, gates.UV, gates.VU, k, width)
        for b in range(width):
            state[x, 0, b] += action[gates.SHIFT_U, b]
        for i in range(k - 1):
            for b in range(width):
                first, second = state[i, 1 + x, b], state[i, 1 + y, b]
                state[i, 1 + x, b] = action[gates.UU, b] * first + action[gates.UV, b] * second
                state[i, 1 + y, b] = action[gates.VU, b] * first + action[gates.VV, b] * second
        for b in range(width * (k > 1)):
            state[x, 1 + x, b] += action[gates.NOISE_U, b]
            state[y, 1 + y, b] += action[gates.NOISE_V, b]

"""The light at each detector on its own, from one walk forwards.

The gates are put in the order in which the detectors need them, one after the other. A chain of splitters
that spreads one beam then has two wires lit at a time, and a tree a logarithm of them. The walk carries the
mean and the covariance of just those.
"""

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.lanes import COS, LANES, SIN, mix, read_arguments, work_out
from slaen_sf.gaussian.schedule import Event, schedule
from slaen_sf.gaussian.table import Batch, GateTable, Moments
from slaen_sf.jit import VECTORISED, inlined, kernel


class Marginals:
    """Computes the moments of each of `rows` together with its conjugate.

    Attributes:
        height: how many rows are lit at once. A gate's cost is in proportion to that.
    """

    def __init__(self, table: GateTable, rows: Indices) -> None:
        self._table = table
        self._n_detectors = len(rows)
        self._gates = table.gates[np.argsort(table.first_reached(rows), kind="stable")]
        plan = schedule(self._gates, table.n_rows, 0, rows, rows[:0])
        self.height = plan.height
        detector_of = np.full(table.n_rows, -1)
        detector_of[rows] = np.arange(len(rows))
        self._plan = plan.events, plan.places, plan.height, detector_of

    def __call__(self, batch: Batch) -> Moments:
        """Means (samples, 2, rows), and covariances (samples or 1, 2, 2, rows)."""
        shared, columns, data, linear = batch
        n_covariances = min(len(data), 1) if linear else len(data)
        mean = np.empty((len(data), 2, self._n_detectors))
        covariance = np.empty((n_covariances, 2, 2, self._n_detectors))
        if not _walk(self._gates, shared, columns, data, *self._plan, mean, covariance):
            raise self._table.refusal(batch.values())
        return Moments(mean, covariance)


@kernel(**VECTORISED)
def _walk(
    table: np.ndarray,
    shared: Floats,
    columns: Indices,
    data: Floats,
    events: np.ndarray,
    places: Indices,
    height: int,
    detector_of: Indices,
    mean: Floats,
    covariance: Floats,
) -> bool:
    """Fills in the moments, and returns whether all arguments are physical.

    `state[i, 0]` is the mean of the row in place i, and `state[i, 1 + j]` its covariance with place j.
    Only the first k of those entries are carried, which is the mean alone once all covariances are known.
    """
    width = min(LANES, len(data))
    arguments = np.empty((3, len(table), width))
    action = np.empty((gates.N_ENTRIES, width))
    state = np.zeros((height, 1 + height, width))
    for start in range(0, len(data), max(width, 1)):
        if not read_arguments(arguments, table, shared, columns, data, start, width):
            return False
        k = 1 + height if start < len(covariance) else 1
        for e in range(len(events)):
            event, index = events[e, 0], np.intp(events[e, 1])
            if event == Event.ACT:
                gate = table[index]
                _act(state, gate["kind"], places[gate["u"]], places[gate["v"]], arguments, index, action, k)
                continue
            for row in range(2 * index, 2 * index + 2):
                if event == Event.ENTER:
                    _set_to_vacuum(state, places[row], k)
                elif detector_of[row] >= 0:
                    _record(state, (places[row], places[row ^ 1]), start, detector_of[row], mean, covariance)
    return True


@inlined
def _set_to_vacuum(state: Floats, place: int, k: int) -> None:
    for lane in range(state.shape[2]):
        state[place, 0, lane] = 0
    for i in range(k - 1):
        for lane in range(state.shape[2]):
            state[place, 1 + i, lane] = state[i, 1 + place, lane] = gates.VACUUM_VARIANCE * (i == place)


@inlined
def _record(
    state: Floats, places: tuple[int, int], start: int, detector: int, mean: Floats, covariance: Floats
) -> None:
    """Copies out the moments of the rows in these two places, for the block of samples from `start`."""
    for i in range(2):
        for lane in range(min(state.shape[2], len(mean) - start)):
            mean[start + lane, i, detector] = state[places[i], 0, lane]
        for lane in range(min(state.shape[2], len(covariance) - start)):
            for j in range(2):
                covariance[start + lane, i, j, detector] = state[places[i], 1 + places[j], lane]


@inlined
def _act(state: Floats, kind: int, u: int, v: int, arguments: Floats, g: int, action: Floats, k: int) -> None:
    """Gate g, in the places u and v: mean -> M mean + shift, covariance -> M covariance M^T + noise."""
    width = state.shape[2]
    if gates.is_rotation(kind):
        for lane in range(width):
            turn, _ = gates.turn(arguments[COS, g, lane], arguments[SIN, g, lane])
            for entry in range(gates.N_ENTRIES):
                action[entry, lane] = turn[entry]
    else:
        work_out(action, kind, arguments, g, 0, width)
    for pair in range(gates.n_pairs(kind)):
        x, y = u + pair, v + pair
        mix(state, x, y, action, False, k, width)
        for lane in range(width):
            state[x, 0, lane] += action[gates.SHIFT_U, lane]
        if k == 1:
            continue
        for i in range(k - 1):
            for lane in range(width):
                first, second = state[i, 1 + x, lane], state[i, 1 + y, lane]
                state[i, 1 + x, lane] = action[gates.UU, lane] * first + action[gates.UV, lane] * second
                state[i, 1 + y, lane] = action[gates.VU, lane] * first + action[gates.VV, lane] * second
        for lane in range(width):
            state[x, 1 + x, lane] += action[gates.NOISE_U, lane]
            state[y, 1 + y, lane] += action[gates.NOISE_V, lane]

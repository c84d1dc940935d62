"""What a backend has been told so far, and what its detectors have shown."""

import copy
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.experiment import Experiment
from slaen_sf.backends.lowering import COUNT, HOMODYNE, Lowering, Reading
from slaen_sf.backends.operations import unit
from slaen_sf.gaussian.state import NOTHING, State

RESET = "a run of many shots leaves no one state to go on from: call engine.reset()"


class History:
    """Gates are only collected. They are walked when outcomes are drawn, or when the state is read."""

    def __init__(self) -> None:
        self.lowering, self._start = Lowering(), NOTHING
        self._last: Experiment | None = None
        """As it was at the last draw. After one shot, it holds the outcomes as values."""
        self._drawn: Floats = np.zeros((0, 1))

    @property
    def averaged(self) -> bool:
        return self._drawn.shape[1] > 1

    def open(self) -> Lowering:
        """The lowering to add to."""
        if self._last is not None and not self.averaged:
            self.fold()
        return self.lowering

    def fold(self) -> None:
        """Goes on in a new lowering, which starts from the present state. So no gate is walked again."""
        if self.averaged:  # there is no one state
            self.lowering = copy.deepcopy(self.lowering)
            return
        old, self.lowering = self.lowering, Lowering()
        if not old.n_rows:
            self._last = None
            return
        experiment, modes = self._last or Experiment.of(old, self._start), list(old.wires)
        counters = experiment.readings[experiment.readings["kind"] >= COUNT]
        rows = np.add.outer(np.array([*old.wires.values(), *counters["row"]], np.intp), [0, 1]).ravel()
        state = experiment.state(rows) if modes else NOTHING
        self.lowering.rows(modes)
        live = 2 * len(modes)
        if _linked(state.factor[:live], state.factor[live:]):  # later outcomes must agree with those counts
            for _, kind, _, _, value, dark in counters.tolist():
                self.lowering.readings.append(Reading(-1, kind, self.lowering.fresh()[0], 0, value, dark))
        else:
            state = State(state.mean[:live], state.factor[:live])
        self._start, self._last = state, None
        self._drawn = np.array([reading.value for reading in self.lowering.readings]).reshape(-1, 1)

    def draw(self, shots: int | None, rng: np.random.Generator) -> tuple[np.ndarray, Floats]:
        """The readings since the last draw, and their outcomes (readings, shots) in units of `sf.hbar`."""
        experiment, old = Experiment.of(self.lowering, self._start), len(self._drawn)
        if shots is None or len(experiment.readings) == old:
            self._last = experiment
            return experiment.readings[:0], np.zeros((0, 0))
        if self.averaged and shots != self._drawn.shape[1]:
            raise BackendError(RESET)
        outcomes = experiment.sample(shots, rng)
        if self.averaged:
            self._join(experiment, outcomes)
        self._last = experiment.given(slice(None), outcomes[:, 0]) if shots == 1 else experiment
        outcomes *= _units(experiment.readings)
        self._drawn = outcomes
        return experiment.readings[old:], outcomes[old:]

    def state(self, modes: Sequence[int]) -> Callable[[], State]:
        """A function that gives the present state of `modes`, all x and then all p, whenever it is called."""
        lowering = self.lowering
        experiment = self._last if self._last and not self.averaged else Experiment.of(lowering, self._start)
        return partial(_state, experiment, dict(lowering.wires), list(modes))

    def _join(self, experiment: Experiment, outcomes: Floats) -> None:
        """Makes a fresh draw of all readings agree, shot by shot, with the earlier ones."""
        readings, old = experiment.readings, len(self._drawn)
        counted, earlier = readings["kind"] >= COUNT, np.arange(len(readings)) < old
        factor = experiment.state(np.concatenate([readings["row"], readings["row"][counted] + 1])).factor
        is_count = np.concatenate([counted, counted[counted]])
        is_old = np.concatenate([earlier, earlier[counted]])
        if (
            _linked(factor[is_old], factor[~is_old]) and _linked(factor[is_count], factor[~is_count])
        ) or _linked(factor[is_old & is_count], factor[~is_old]):
            raise BackendError(
                "many shots of correlated detectors, of which one counts photons, must be taken together: "
                "count all modes in one call, or run a Program on sf.Engine"
            )
        factor, given, new = factor[: len(readings)], earlier & ~counted, ~earlier & ~counted
        slopes = np.linalg.lstsq(factor[given].T, factor[new].T)[0].T
        drawn = self._drawn / _units(readings[:old])
        outcomes[new] += slopes @ (drawn[given[:old]] - outcomes[given])
        outcomes[:old] = drawn


def _units(readings: np.ndarray) -> Floats:
    return np.where(readings["kind"] == HOMODYNE, unit(), 1)[:, None]


def _state(experiment: Experiment, wires: dict[int, int], modes: list[int]) -> State:
    """A counted mode that was not used again is shown as the light reached the counter, as on stock."""
    readings = experiment.readings
    counted = readings["row"][readings["kind"] >= COUNT]
    if len(counted):
        last = {reading[0]: Reading(*reading) for reading in readings.tolist()}
        wires = {mode: reading.row for mode, reading in last.items() if reading.kind >= COUNT} | wires
    lit = np.flatnonzero([mode in wires for mode in modes])
    x: Indices = np.array([wires[modes[place]] for place in lit], np.intp)
    found = experiment.state(np.concatenate([x, x + 1, counted, counted + 1])) if len(lit) else NOTHING
    mean, factor = found.mean[: 2 * len(x)], found.factor[: 2 * len(x)]
    if _linked(factor, found.factor[2 * len(x) :]):
        warnings.warn(
            "Cannot simulate non-Gaussian states. Conditional state after Fock or Threshold measurement "
            "has not been updated: this is the state that reached the counters.",
            stacklevel=2,
        )
    if len(lit) == len(modes):
        return State(mean, factor)
    size, places = 2 * len(modes), np.concatenate([lit, lit + len(modes)])
    dark = np.setdiff1d(np.arange(size), places)
    whole = State(np.zeros(size), np.zeros((size, factor.shape[1] + len(dark))))
    whole.mean[places], whole.factor[places, : factor.shape[1]] = mean, factor
    whole.factor[dark, factor.shape[1] + np.arange(len(dark))] = 0.5
    return whole


def _linked(first: Floats, second: Floats) -> bool:
    """Whether any rows of these two factors are correlated."""
    if not (len(first) and len(second)):
        return False
    scale = np.outer(np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1))
    return bool((np.abs(first @ second.T) > 1e-12 * scale).any())

"""What a `FastGaussian` has been told so far, and what its detectors have shown."""

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.backends.experiment import Experiment
from slaen_sf.compiler.gaussian.builder import Readout, TableBuilder
from slaen_sf.compiler.instructions import OutcomeKind, counts_photons
from slaen_sf.compiler.programs import unit
from slaen_sf.errors import BackendError
from slaen_sf.gaussian.forward import NO_ROWS, FactoredState
from slaen_sf.gaussian.gates import VACUUM_VARIANCE

RESET = "a run of many shots leaves no one state to go on from: call engine.reset()"
_UNCORRELATED = 1e-12
"""A correlation below this is the rounding of a few thousand gates."""
_NO_MODE = -1
"""The mode of a count from an earlier run, which is kept only to condition later ones."""


class History:
    """Gates are only collected. They are walked when outcomes are drawn, or when the state is read.

    Attributes:
        builder: has the gates since the state was last worked out.
    """

    def __init__(self) -> None:
        self.builder = TableBuilder()
        self._start = NO_ROWS
        """The state of the builder's first rows."""
        self._last: Experiment | None = None
        """The experiment at the last draw. After a single shot, its readouts have the outcomes as values."""
        self._drawn: Floats = np.zeros((0, 1))
        """(readouts, shots): the outcomes of the builder's first readouts, in the units of `sf.hbar`."""

    @property
    def averaged(self) -> bool:
        """Whether many shots were drawn, so that the state is their average."""
        return self._drawn.shape[1] > 1

    def open(self) -> TableBuilder:
        """The builder to add to."""
        if self._last is not None and not self.averaged:
            self.fold()
        return self.builder

    def fold(self) -> None:
        """Goes on in a new builder, which starts from the present state. So no gate is walked again."""
        if self.averaged:  # there is no one state
            self.builder = copy.deepcopy(self.builder)
            return
        old = self.builder
        self.builder = TableBuilder()
        if not old.n_rows:
            self._last = None
            return
        experiment = self._last or Experiment.of(old, self._start)
        counters = experiment.readouts[counts_photons(experiment.readouts["kind"])]
        x_rows = np.array([*old.x_rows.values(), *counters["row"]], np.intp)
        state = experiment.state(np.add.outer(x_rows, [0, 1]).ravel()) if old.x_rows else NO_ROWS
        n_live = len(self.builder.rows(old.x_rows))
        if _correlated(state.factor[:n_live], state.factor[n_live:]):
            # Later outcomes must agree with those counts, so the counted light stays, as post-selected.
            for kind, value, dark_counts in counters[["kind", "value", "dark_counts"]].tolist():
                row = self.builder.fresh_wire()[0]
                self.builder.readouts.append(Readout(_NO_MODE, kind, row, 0, value, dark_counts))
        else:
            state = FactoredState(state.mean[:n_live], state.factor[:n_live])
        self._start = state
        self._last = None
        self._drawn = np.array([readout.value for readout in self.builder.readouts]).reshape(-1, 1)

    def draw(self, shots: int | None, rng: np.random.Generator) -> tuple[np.ndarray, Floats]:
        """The readouts since the last draw, and their outcomes (readouts, shots) in units of `sf.hbar`."""
        experiment = Experiment.of(self.builder, self._start)
        n_earlier = len(self._drawn)
        if shots is None or len(experiment.readouts) == n_earlier:
            self._last = experiment
            return experiment.readouts[:0], np.zeros((0, 0))
        if self.averaged and shots != self._drawn.shape[1]:
            raise BackendError(RESET)
        outcomes = experiment.sample(shots, rng)
        if self.averaged:
            self._agree_with_earlier(experiment, outcomes)
        self._last = experiment.given(slice(None), outcomes[:, 0]) if shots == 1 else experiment
        outcomes *= _units(experiment.readouts)
        self._drawn = outcomes
        return experiment.readouts[n_earlier:], outcomes[n_earlier:]

    def state(self, modes: Sequence[int]) -> Callable[[], FactoredState]:
        """A function that gives the present state of `modes`, all x and then all p, whenever it is called."""
        conditioned = self._last if not self.averaged else None
        experiment = conditioned or Experiment.of(self.builder, self._start)
        return partial(_state, experiment, dict(self.builder.x_rows), list(modes))

    def _agree_with_earlier(self, experiment: Experiment, outcomes: Floats) -> None:
        """Changes a fresh draw of all readouts into one given the earlier outcomes, shot by shot.

        Each new quadrature moves by its regression on the earlier ones, times how far those are off. For
        normal outcomes that is exact, and is known as Matheron's rule.
        """
        readouts = experiment.readouts
        n_earlier = len(self._drawn)
        counted = counts_photons(readouts["kind"])
        earlier = np.arange(len(readouts)) < n_earlier
        factor = experiment.state(np.concatenate([readouts["row"], readouts["row"][counted] + 1])).factor
        of_counts = np.concatenate([counted, counted[counted]])
        of_earlier = np.concatenate([earlier, earlier[counted]])
        depends_on_earlier = _correlated(factor[of_earlier], factor[~of_earlier])
        if _correlated(factor[of_earlier & of_counts], factor[~of_earlier]) or (
            depends_on_earlier and _correlated(factor[of_counts], factor[~of_counts])
        ):
            raise BackendError(
                "many shots of correlated detectors, of which one counts photons, must be taken together: "
                "count all modes in one call, or run a Program on sf.Engine"
            )
        factor = factor[: len(readouts)]
        given, new = earlier & ~counted, ~earlier & ~counted
        slopes = np.linalg.lstsq(factor[given].T, factor[new].T)[0].T
        drawn = self._drawn / _units(readouts[:n_earlier])
        outcomes[new] += slopes @ (drawn[given[:n_earlier]] - outcomes[given])
        outcomes[:n_earlier] = drawn


def _units(readouts: np.ndarray) -> Floats:
    """(readouts, 1): what takes outcomes from amplitude units to those of Strawberry Fields."""
    return np.where(readouts["kind"] == OutcomeKind.HOMODYNE, unit(), 1)[:, None]


def _state(experiment: Experiment, x_rows: dict[int, int], modes: list[int]) -> FactoredState:
    """The state of `modes`, which are on the wires of `x_rows` or else in the vacuum.

    A counted mode that was not used again is shown as the light reached the counter, as on the stock backend.
    """
    readouts = experiment.readouts
    counted = readouts["row"][counts_photons(readouts["kind"])]
    if len(counted):
        last = {mode: (kind, row) for mode, kind, row in readouts[["mode", "kind", "row"]].tolist()}
        x_rows = {mode: row for mode, (kind, row) in last.items() if counts_photons(kind)} | x_rows
    lit = np.flatnonzero([mode in x_rows for mode in modes])
    x: Indices = np.array([x_rows[modes[place]] for place in lit], np.intp)
    joint = experiment.state(np.concatenate([x, x + 1, counted, counted + 1])) if len(lit) else NO_ROWS
    state = FactoredState(joint.mean[: 2 * len(x)], joint.factor[: 2 * len(x)])
    if _correlated(state.factor, joint.factor[2 * len(x) :]):
        warnings.warn(
            "Cannot simulate non-Gaussian states. Conditional state after Fock or Threshold measurement "
            "has not been updated: this is the state that reached the counters.",
            stacklevel=2,
        )
    if len(lit) == len(modes):
        return state
    return _with_vacuum(state, np.concatenate([lit, lit + len(modes)]), 2 * len(modes))


def _with_vacuum(state: FactoredState, places: Indices, n_rows: int) -> FactoredState:
    """A state of `n_rows` rows, with the given one in those places and the vacuum in the others."""
    empty = np.setdiff1d(np.arange(n_rows), places)
    n_noises = state.factor.shape[1]
    whole = FactoredState(np.zeros(n_rows), np.zeros((n_rows, n_noises + len(empty))))
    whole.mean[places] = state.mean
    whole.factor[places, :n_noises] = state.factor
    whole.factor[empty, n_noises + np.arange(len(empty))] = math.sqrt(VACUUM_VARIANCE)
    return whole


def _correlated(first: Floats, second: Floats) -> bool:
    """Whether any row of one factor is correlated with a row of the other."""
    if not (len(first) and len(second)):
        return False
    scale = np.outer(np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1))
    return bool((np.abs(first @ second.T) > _UNCORRELATED * scale).any())

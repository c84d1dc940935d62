"""A light source that sometimes emits an outlier state, and homodyne records of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats, Seed, numeric
from slaen_sf.backends.external import checked_backend
from slaen_sf.circuit.builder import Builder
from slaen_sf.circuit.circuit import Circuit
from slaen_sf.gaussian.states import GaussianState
from slaen_sf.parameters import Parameters

import strawberryfields as sf
from strawberryfields import ops


@dataclass(frozen=True)
class Distributed:
    """`state`, displaced further by a random amplitude in each shot. A `LightSource` can emit it.

    Args:
        state: a `GaussianState`.
        spread: the standard deviation of that amplitude's real and imaginary part, which are normal, in
            amplitude units. Or a function `(rng, shots) -> complex array` that draws it.

    Examples:
        >>> cloud = sl.Distributed(sl.GaussianState(3), spread=1.2)
        >>> outcomes = sl.LightSource(cloud).measure(10_000, angles=0, rng=0).outcomes
        >>> print(f"{outcomes.mean():.1f} +- {outcomes.std():.1f}")  # 1.3^2 = 1.2^2 + 1/4
        3.0 +- 1.3
    """

    state: GaussianState
    spread: float | Callable[[np.random.Generator, int], ArrayLike]

    def shifts(self, rng: np.random.Generator, shots: int) -> Floats:
        if not callable(self.spread):
            return rng.normal(0, checks.non_negative("spread", self.spread), (shots, 2))
        drawn = np.broadcast_to(self.spread(rng, shots), shots)
        return checks.finite("the amplitudes that spread draws", np.column_stack([drawn.real, drawn.imag]))


class Shots(NamedTuple):
    outcomes: Floats
    angles: Floats
    is_outlier: NDArray[np.bool_]
    """Which shots met an outlier state. Only a simulation knows."""


@dataclass(repr=False, eq=False)
class LightSource(Parameters):
    """A simulated source that now and then emits the wrong state, an outlier.

    Args:
        state: what it should emit: a `GaussianState`, a `Distributed` one, or a complex number, which stands
            for the coherent state of that amplitude.
        outliers: one such state, or a list of them that have equal chances.
        epsilon: the chance that a shot meets an outlier.
        backend: what takes the shots, as for `SensorNetwork`.

    Examples:
        >>> shots = sl.LightSource(10 + 4j, outliers=15 + 15j, epsilon=0.2).measure(5000, rng=0)
        >>> print(shots.outcomes.shape, shots.is_outlier.mean().round(1))
        (5000,) 0.2
    """

    state: Any
    outliers: Any = ()
    epsilon: float = 0.0
    backend: Any = field(default=None, kw_only=True)

    _checks: ClassVar = {
        "state": lambda _, state: _emitter(state),
        "outliers": lambda _, states: _emitters(states),
        "epsilon": checks.probability,
        "backend": checked_backend,
    }

    def programs(self, angle: float = 0.0) -> list[sf.Program]:
        """The Program of the ideal state, then that of each outlier state."""
        return [circuit.program(values | {"angle": angle}) for circuit, values in self.circuits()]

    def circuits(self) -> list[tuple[Circuit, dict[str, Any]]]:
        """The same as Circuits, each with its parameters' values. Among them is the homodyne's `angle`."""
        states = (
            emitted.state if isinstance(emitted, Distributed) else emitted
            for emitted in (self.state, *self.outliers)
        )
        return [_circuit(state.dials(), self.backend) for state in states]

    def measure(self, shots: int, angles: ArrayLike | None = None, rng: Seed = None) -> Shots:
        """One homodyne outcome per shot.

        Args:
            angles: the oscillator's, in radians: one, one per shot, or by default 0 or pi/2 at random.

        Returns:
            `outcomes` in amplitude units, `angles` and `is_outlier`, as a named tuple of arrays (shots,).
        """
        shots, rng = checks.count("shots", shots), np.random.default_rng(rng)
        limits.enforce_outcomes(shots)
        if self.epsilon and not self.outliers:
            raise ValueError(f"epsilon={self.epsilon} needs outliers, got none")
        angles = (
            rng.integers(2, size=shots) * (np.pi / 2) if angles is None else checks.finite("angles", angles)
        )
        if angles.shape not in ((), (shots,)):
            raise ValueError(f"angles must be one number or one per shot ({shots}), got shape {angles.shape}")
        record = Shots(np.empty(shots), np.broadcast_to(angles, shots).copy(), np.empty(shots, bool))
        edges = np.linspace(0, self.epsilon, len(self.outliers) + 1)
        bounds = [(self.epsilon, 1.0), *pairwise(edges)]
        for piece in limits.chunks(shots, 4) if self.backend is None else [slice(0, shots)]:
            lot = rng.random(piece.stop - piece.start)
            record.is_outlier[piece] = lot < self.epsilon
            for emitted, (low, high) in zip((self.state, *self.outliers), bounds, strict=True):
                rows = piece.start + np.flatnonzero((low <= lot) & (lot < high))
                record.outcomes[rows] = self._shoot(emitted, record.angles[rows], rng)
        return record

    def _shoot(
        self, emitted: GaussianState | Distributed, angles: Floats, rng: np.random.Generator
    ) -> Floats:
        if isinstance(emitted, Distributed):
            dials, (x, p) = emitted.state.dials(), emitted.shifts(rng, len(angles)).T
            dials |= {
                "source_x": numeric(dials.get("source_x", 0)) + x,
                "source_p": numeric(dials.get("source_p", 0)) + p,
            }
        else:
            dials = emitted.dials()
        circuit, values = _circuit(dials, self.backend)
        return circuit.sample(values | {"angle": angles}, 1, rng)[:, 0, 0]


def _emitter(value: Any) -> GaussianState | Distributed:
    return value if isinstance(value, GaussianState | Distributed) else GaussianState(value)


def _emitters(values: Any) -> tuple[GaussianState | Distributed, ...]:
    return tuple(map(_emitter, values if isinstance(values, Sequence | np.ndarray) else [values]))


def _circuit(dials: dict[str, Any], backend: Any) -> tuple[Circuit, dict[str, Any]]:
    circuit = _compiled(tuple(dials))
    return circuit if backend is None else circuit.replace(backend=backend), dials | {"angle": 0.0}


@cache
def _compiled(dials: tuple[str, ...]) -> Circuit:
    circuit = Builder(1, tuple((name, None) for name in (*dials, "angle")))
    circuit.prepare([0])
    circuit.add(ops.MeasureHomodyne(circuit.dials["angle"]), 0)
    return Circuit(circuit.program("light_source"))

"""A Strawberry Fields backend that stands in for the stock Gaussian one."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Seed
from slaen_sf.backends import engine
from slaen_sf.backends.history import History
from slaen_sf.backends.result_state import ResultState
from slaen_sf.compiler import instructions
from slaen_sf.compiler.gaussian.steps import NotGaussianError
from slaen_sf.compiler.programs import unit
from slaen_sf.randomness import generator

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.backends import BaseGaussian, BaseGaussianState

type Modes = int | Sequence[int]

_ROUNDING = 1e-15
"""Of the fidelity to the vacuum, for each quadrature."""


class NoSuchModeError(IndexError, ValueError):
    """`BaseBackend` promises the first of these, and the stock backend raises the second."""


class FastGaussian(BaseGaussian):
    """The Gaussian backend of Strawberry Fields, with many shots, a seed, and none of its known faults.

    It runs any Gaussian Program or `TDMProgram`, with homodyne, heterodyne, photon-counting and threshold
    detectors, feed-forward and post-selection. Samples and states are in the units of `sf.hbar`. Its methods
    are those of `BaseGaussian`, which work at hbar = 2.

    After one shot the returned state is conditioned on the quadratures that were measured; after many it is
    their average. Post-selection conditions every other detector, earlier ones too. As with any backend, an
    engine goes on from its last state: call `engine.reset()` between runs.

    Args:
        seed: a number or a NumPy generator. NumPy's global generator is never used.

    Examples:
        >>> program = sf.Program(2)
        >>> with program.context as q:
        ...     _ = sf.ops.S2gate(1.0) | q
        ...     _ = sf.ops.MeasureFock() | q
        >>> counts = sf.Engine(sl.FastGaussian(seed=0)).run(program, shots=1000).samples
        >>> counts.shape, bool((counts[:, 0] == counts[:, 1]).all())
        ((1000, 2), True)
    """

    short_name = "fast_gaussian"
    circuit_spec = "gaussian"
    history: History
    n_made: int
    """Modes, deleted ones included."""
    _modes: set[int]

    def __init__(self, seed: Seed = None) -> None:
        super().__init__()
        self._supported["mixed_states"] = True
        self.rng = generator(seed)
        self._begin(0)

    def begin_circuit(self, num_subsystems: int, **kwargs: Any) -> None:
        self._begin(checks.count("the number of modes", num_subsystems, 0))

    def reset(self, pure: bool = True, **kwargs: Any) -> None:
        self._begin(self._n_first)

    def get_modes(self) -> list[int]:
        return sorted(self._modes)

    def add_mode(self, n: int = 1, **kwargs: Any) -> list[int]:
        new = list(range(self.n_made, self.n_made + checks.count("n", n, 0)))
        self._modes.update(new)
        self.n_made += len(new)
        return new

    def del_mode(self, modes: Modes) -> None:
        self._call(ops.Del, modes)

    def prepare_vacuum_state(self, mode: int) -> None:
        self._call(ops.Vac, mode)

    def prepare_coherent_state(self, r: float, phi: float, mode: int) -> None:
        self._call(ops.Coherent(r, phi), mode)

    def prepare_squeezed_state(self, r: float, phi: float, mode: int) -> None:
        self._call(ops.Squeezed(r, phi), mode)

    def prepare_displaced_squeezed_state(
        self, r_d: float, phi_d: float, r_s: float, phi_s: float, mode: int
    ) -> None:
        self._call(ops.DisplacedSqueezed(r_d, phi_d, r_s, phi_s), mode)

    def prepare_thermal_state(self, nbar: float, mode: int) -> None:
        self._call(ops.Thermal(nbar), mode)

    def prepare_gaussian_state(self, r: ArrayLike, V: ArrayLike, modes: Modes) -> None:
        size = 2 * np.size(modes)
        if np.shape(r) != (size,):
            raise ValueError("Length of means vector must be twice the number of modes.")
        if np.shape(V) != (size, size):
            raise ValueError("Shape of covariance matrix must be [2N, 2N], where N is the number of modes.")
        self._call(ops.Gaussian(np.multiply(V, sf.hbar / 2), np.multiply(r, unit() / unit(2))), modes)

    def rotation(self, phi: float, mode: int) -> None:
        self._call(ops.Rgate(phi), mode)

    def displacement(self, r: float, phi: float, mode: int) -> None:
        self._call(ops.Dgate(r, phi), mode)

    def squeeze(self, r: float, phi: float, mode: int) -> None:
        self._call(ops.Sgate(r, phi), mode)

    def beamsplitter(self, theta: float, phi: float, mode1: int, mode2: int) -> None:
        self._call(ops.BSgate(theta, phi), [mode1, mode2])

    def mzgate(self, phi_in: float, phi_ex: float, mode1: int, mode2: int) -> None:
        self._call(ops.MZgate(phi_in, phi_ex), [mode1, mode2])

    def loss(self, T: float, mode: int) -> None:
        self._call(ops.LossChannel(T), mode)

    def thermal_loss(self, T: float, nbar: float, mode: int) -> None:
        self._call(ops.ThermalLossChannel(T, nbar), mode)

    def passive(self, T: ArrayLike, modes: Modes) -> None:
        self._call(ops.PassiveChannel(T), modes)

    def measure_homodyne(
        self, phi: float, mode: int, shots: int = 1, select: float | None = None, **kwargs: Any
    ) -> np.ndarray:
        scale = unit() / unit(2)
        return self._measure(ops.MeasureHomodyne(phi, select and select * scale), mode, shots) / scale

    def measure_heterodyne(
        self, mode: int, shots: int = 1, select: complex | None = None, **kwargs: Any
    ) -> np.ndarray:
        return self._measure(ops.MeasureHeterodyne(select), mode, shots)

    def measure_fock(self, modes: Modes, shots: int = 1, select: Any = None, **kwargs: Any) -> np.ndarray:
        return self._count(ops.MeasureFock(select), "Fock", modes, shots)

    def measure_threshold(
        self, modes: Modes, shots: int = 1, select: Any = None, **kwargs: Any
    ) -> np.ndarray:
        return self._count(ops.MeasureThreshold(select), "Threshold", modes, shots)

    def is_vacuum(self, tol: float = 0.0, **kwargs: Any) -> bool:
        """Whether the fidelity to the vacuum, exp(-mean . S^-1 mean) / sqrt(det S), is within `tol` of 1."""
        mean, factor = self.history.state(self.get_modes())()
        spread = 2 * factor @ factor.T + np.eye(len(mean)) / 2  # S
        log_fidelity = -mean @ np.linalg.solve(spread, mean) - np.linalg.slogdet(spread)[1] / 2
        return abs(math.expm1(log_fidelity)) <= tol + _ROUNDING * len(mean)

    def state(self, modes: Modes | None = None, **kwargs: Any) -> BaseGaussianState:
        chosen = self.get_modes() if modes is None else self._checked(modes)
        return ResultState(self.history.state(chosen), chosen)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotGaussianError("in the Fock basis")

    get_cutoff_dim = prepare_fock_state = prepare_ket_state = prepare_dm_state = prepare_gkp = _refuse
    cubic_phase = kerr_interaction = cross_kerr_interaction = _refuse

    @property
    def whole_programs(self) -> Callable[..., sf.Result] | None:
        """What an engine calls in place of its own loop. None if a subclass has changed an operation."""
        kind = type(self)
        changed = not _OPERATIONS.isdisjoint(vars(self)) or (
            kind is not FastGaussian
            and any(getattr(kind, name) is not getattr(FastGaussian, name) for name in _OPERATIONS)
        )
        return None if changed else engine.run_programs

    def apply(self, instruction: instructions.Instruction) -> None:
        """Takes any Gaussian instruction. A measurement is drawn later."""
        modes = instruction.modes
        if instruction.operation is ops._New_modes:
            self.add_mode(len(modes))
        if not self._modes.issuperset(modes):
            self._checked(modes)
        self.history.open().add(instruction)
        if instruction.operation is ops._Delete:
            self._modes.difference_update(modes)

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """A refused Program or measurement leaves the state as it was."""
        before = copy.copy(self.history), set(self._modes), self.n_made
        try:
            self.history.fold()
            yield
        except BaseException:
            self.history, self._modes, self.n_made = before
            raise

    def _begin(self, modes: int) -> None:
        self._n_first = self.n_made = modes
        self._modes = set(range(modes))
        self.history = History()
        self.latest: dict[int, Any] = {}
        """Each mode's last outcome, which a later Program may feed forward."""

    def _checked(self, modes: Modes) -> list[int]:
        chosen = np.atleast_1d(modes).tolist()
        if missing := [mode for mode in chosen if mode not in self._modes]:
            raise NoSuchModeError(
                f"mode {missing[0]} does not exist: there are {checks.shown(self.get_modes())}"
            )
        if len(set(chosen)) < len(chosen):
            raise ValueError(f"modes cannot be duplicated, got {chosen}")
        return chosen

    def _call(self, operation: Any, modes: Modes) -> None:
        """Applies one operation of `sf.ops`. If that is refused, it changes nothing."""
        chosen = self._checked(modes)
        builder = self.history.open()
        n_gates = len(builder.gates)
        x_rows = {mode: builder.x_rows[mode] for mode in chosen if mode in builder.x_rows}
        try:
            for instruction in instructions.read([(operation, chosen)]):
                self.apply(instruction)
        except ValueError:
            del builder.gates[n_gates:]
            builder.x_rows |= x_rows
            raise

    def _measure(self, operation: Any, modes: Modes, shots: int) -> np.ndarray:
        """Samples (shots, modes)."""
        shots = checks.count("shots", shots)
        with self.undone_on_error():
            self._call(operation, modes)
            _, samples = engine.samples_of(*self.history.draw(shots, self.rng))
            return samples.T

    def _count(self, operation: Any, name: str, modes: Modes, shots: int) -> np.ndarray:
        if shots != 1:
            warnings.warn(
                f"Cannot simulate non-Gaussian states. Conditional state after {name} measurement "
                "has not been updated.",
                stacklevel=3,
            )
        return self._measure(operation, modes, shots)


_OPERATIONS = {name for name in dir(BaseGaussian) if name[0] != "_" and name in vars(FastGaussian)} - {
    "short_name", "begin_circuit", "reset", "state", "get_modes", "is_vacuum",
}  # fmt: skip
"""The methods by which a stock engine applies one operation at a time."""

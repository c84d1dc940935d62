"""A Strawberry Fields backend for any Gaussian program: many shots, a seed, and correct thermal loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats, Seed, is_tensor
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.lowering import Lowering
from slaen_sf.backends.operations import unit
from slaen_sf.backends.portable import with_arguments
from slaen_sf.gaussian.state import JointState
from slaen_sf.randomness import generator

from strawberryfields import ops
from strawberryfields.backends import BaseGaussian, BaseGaussianState
from strawberryfields.compilers import Compiler
from strawberryfields.parameters import FreeParameter, par_evaluate, par_is_symbolic
from strawberryfields.program_utils import Command


class FastGaussian(BaseGaussian):
    """Use as `sf.Engine(sl.FastGaussian(seed=0)).run(program, shots=10**6)`.

    After one shot the returned state is conditioned on the outcomes; after many it is their average.
    Post-selection conditions every other detector, earlier ones too. As with any backend, an engine goes on
    from its last state: call `engine.reset()` between runs.
    """

    short_name = "fast_gaussian"

    def __init__(self, seed: Seed = None) -> None:
        super().__init__()
        self.compiler = _InOnePiece()
        self.rng = generator(seed)
        self.begin_circuit(0)

    def begin_circuit(self, num_subsystems: int, **kwargs: Any) -> None:
        self._n_modes = num_subsystems
        self._modes, self._lowering, self._state = set(range(num_subsystems)), Lowering(), JointState()
        self._outcomes: dict[int, _Outcome] = {}
        self._averaged = False

    def reset(self, pure: bool = True, **kwargs: Any) -> None:
        self.begin_circuit(self._n_modes)

    def get_modes(self) -> list[int]:
        return sorted(self._modes)

    def state(self, modes: int | Sequence[int] | None = None, **kwargs: Any) -> BaseGaussianState:
        chosen = self.get_modes() if modes is None else np.atleast_1d(modes).tolist()
        rows = np.reshape(self._lowering.rows(chosen), (-1, 2)).T.ravel().astype(int)
        self._state.grow(self._lowering.n_rows)
        mean, factor = unit(2) * self._state.mean[rows], unit(2) * self._state.factor[rows]
        with np.errstate(over="ignore"):  # in the determinant by which it tests purity
            return BaseGaussianState(
                (mean, factor @ factor.T), len(chosen), [f"q[{mode}]" for mode in chosen]
            )

    def run(self, commands: Sequence[Command], shots: int | None) -> np.ndarray | None:
        """Apply a circuit. Returns its measurements in order, shape (shots, measurements)."""
        if self._averaged:
            raise BackendError("a run of many shots leaves no one state to go on from: call engine.reset()")
        if shots is not None:
            shots = checks.count("shots", shots)
            limits.enforce_outcomes(shots, sum(isinstance(c.op, ops.Measurement) for c in commands))
        outcomes: list[_Outcome] = []
        for command in commands:
            operation, modes = command.op, [ref.ind for ref in command.reg]
            if operation.measurement_deps:
                if shots != 1:
                    raise BackendError(f"feed-forward into {operation} needs shots=1, got shots={shots}")
                self._draw([self._outcomes[ref.ind] for ref in operation.measurement_deps], 1)
                for ref in operation.measurement_deps:
                    ref.val = self._outcomes[ref.ind].values
            if not isinstance(operation, ops.MeasureHomodyne | ops.MeasureHeterodyne):
                self._apply(operation, command.reg)
            elif shots is not None:
                self._outcomes[modes[0]] = self._measure(operation, command.reg, shots, outcomes)
                outcomes.append(self._outcomes[modes[0]])
        if not outcomes or shots is None:
            return None
        self._draw(outcomes, shots)
        self._averaged = shots > 1
        columns = [outcome.values for outcome in outcomes]
        return (columns[0][None] if len(columns) == 1 else np.array(columns)).T

    def _apply(self, operation: Any, register: Sequence[Any]) -> None:
        if any(map(par_is_symbolic, operation.p)):
            operation = with_arguments(operation, [_bound(value) for value in operation.p])
        self._lowering.add(Command(operation, register))
        if isinstance(operation, ops.MetaOperation):
            self._modes ^= {ref.ind for ref in register}
        if self._lowering.n_rows > len(self._state.mean):
            self._state.grow(self._lowering.n_rows)
        for kind, u, v, _, _, argument in self._lowering.gates:
            self._state.apply(kind, u, v, argument)
        self._lowering.gates.clear()

    def _measure(
        self, operation: Any, register: Sequence[Any], shots: int, earlier: list["_Outcome"]
    ) -> "_Outcome":
        self._apply(operation, register)
        rows = self._lowering.detectors[-1].rows
        outcome = _Outcome(rows, unit() if len(rows) == 1 else 1.0)
        if operation.select is not None:
            if any(other.drawn for other in earlier):
                raise BackendError(f"{operation} cannot post-select after a feed-forward in the same program")
            parts = checks.finite("select", [np.real(operation.select), np.imag(operation.select)])
            for row, value in zip(outcome.rows, parts / outcome.unit, strict=False):
                self._state.condition(row, value)
            outcome.values = np.full(shots, operation.select)
        return outcome

    def _draw(self, outcomes: list["_Outcome"], shots: int) -> None:
        pending = sorted((o for o in outcomes if o.values is None), key=lambda outcome: outcome.rows)
        rows = [row for outcome in pending for row in outcome.rows]
        if not rows:
            return
        units = np.array([outcome.unit for outcome in pending for _ in outcome.rows])
        drawn = self._state.sample(rows, units, shots, self.rng)
        for row, value in zip(rows, drawn[:, 0] / units, strict=True) if shots == 1 else ():
            self._state.condition(row, value)
        parts = iter(drawn)
        for outcome in pending:
            outcome.drawn = True
            outcome.values = next(parts) if len(outcome.rows) == 1 else next(parts) + 1j * next(parts)


def _bound(argument: Any) -> Any:
    """Its value. A tensor is handed on as it is, to be refused before its gradient is dropped."""
    parts = argument.flat if isinstance(argument, np.ndarray) and argument.dtype == object else [argument]
    values = (symbol.val for part in parts if par_is_symbolic(part) for symbol in part.atoms(FreeParameter))
    tensor = next(filter(is_tensor, values), None)
    return par_evaluate(argument) if tensor is None else tensor


class _Outcome:
    """A measurement's rows in the joint state, and its values once they are fixed."""

    def __init__(self, rows: list[int], unit: float) -> None:
        self.rows = rows
        self.unit = unit
        self.values: Any = None
        self.drawn = False


class _WholeCircuit(ops.Operation):
    """An engine hands over one operation at a time. Only with all in one can detectors be sampled jointly."""

    ns = None

    def __init__(self, commands: Sequence[Command] | None = None) -> None:
        if commands is None:  # the engine unrolls a time-domain program by rebuilding its operations
            raise BackendError("a TDMProgram must be unrolled first: call program.unroll(shots=...)")
        super().__init__([])
        self.commands = commands

    def apply(self, reg: Sequence[Any], backend: FastGaussian, **kwargs: Any) -> Floats | None:
        values = backend.run(self.commands, kwargs.get("shots", 1))
        for ref, column in zip(reg, values.T, strict=True) if values is not None else ():
            ref.val = column
        return values

    def __str__(self) -> str:
        return "\n".join(map(str, self.commands))


class _InOnePiece(Compiler):
    short_name = FastGaussian.short_name
    interactive = True
    primitives = frozenset({_WholeCircuit.__name__})
    decompositions = frozenset[str]()

    def decompose(self, seq: Sequence[Command]) -> list[Command]:
        measured = [ref for command in seq if isinstance(command.op, ops.Measurement) for ref in command.reg]
        return [Command(_WholeCircuit(seq), measured)]

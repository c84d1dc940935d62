"""Numeric Programs, and their rewriting around what other engines get silently wrong."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import sympy
from thewalrus import symplectic
from thewalrus.decompositions import williamson

from slaen_sf.backends.operations import unit

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import MeasuredParameter, par_regref_deps
from strawberryfields.program_utils import Command

type Placed = tuple[Any, Sequence[int]]
"""An operation and its modes."""

_DECOMPOSED = (
    ops.Fouriergate, ops.MZgate, ops.sMZgate, ops.Interferometer, ops.GraphEmbed, ops.BipartiteGraphEmbed,
)  # fmt: skip
"""Some engines lack these, and others get them wrong in reverse, at a zero angle or as a triangular mesh."""


def program_of(
    n_modes: int,
    commands: Iterable[Placed],
    name: str | None = None,
    parameters: Mapping[str, Any] | None = None,
) -> sf.Program:
    """From operations and their modes. It needs no Program context, which is global."""
    program = sf.Program(n_modes, name=name)
    program.free_params |= parameters or {}
    for operation, modes in commands:
        if isinstance(operation, ops._New_modes):
            program._add_subsystems(len(modes))
        if operation.measurement_deps:
            operation = fed_from(program, operation)
        register = program.append(operation, modes)
        if isinstance(operation, ops._Delete):
            program._delete_subsystems(register)
    return program


def commands_of(circuit: Iterable[Command]) -> list[Placed]:
    return [(command.op, [ref.ind for ref in command.reg]) for command in circuit]


def with_arguments(operation: Any, arguments: list[Any]) -> Any:
    changed = object.__new__(type(operation))
    vars(changed).update(vars(operation), p=arguments)
    if isinstance(changed, ops.Gaussian):
        changed.x_disp, changed.p_disp = arguments[1][: changed.ns], arguments[1][changed.ns :]
    return changed


def mapped(operation: Any, function: Callable[[Any], Any]) -> Any:
    """A copy, with `function` applied to each argument, and to each entry of an array of symbols."""

    def apply(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return function(value)
        if value.dtype != object:
            return value.copy()
        entries = np.reshape([function(entry) for entry in value.flat], value.shape)
        if entries.dtype != object or any(getattr(entry, "free_symbols", ()) for entry in entries.flat):
            return entries
        return np.real_if_close(entries.astype(complex))

    changed = with_arguments(operation, [apply(value) for value in operation.p])
    if operation.measurement_deps:
        changed._measurement_deps = set().union(*map(par_regref_deps, changed.p))
    return changed


class _OwnOutcome(MeasuredParameter):
    """`q.par` for one Program alone. The stock symbol follows whichever Program used it last."""

    def __new__(cls, regref: Any) -> Any:
        symbol = sympy.Symbol.__xnew__(cls, f"q{regref.ind}")
        symbol.regref = regref
        return symbol

    def __init__(self, regref: Any) -> None:
        """The mode may have been deleted since."""

    def _hashable_content(self) -> tuple[Any, ...]:
        return *super()._hashable_content(), id(self.regref)

    def __getnewargs_ex__(self) -> Any:
        return (self.regref,), {}


def fed_from(program: sf.Program, operation: Any) -> Any:
    """A copy that takes its outcomes from `program`. Unlike the original, it can be pickled."""

    def own(value: Any) -> Any:
        symbols = value.atoms(MeasuredParameter) if isinstance(value, sympy.Basic) else ()
        changes = {symbol: _OwnOutcome(program.reg_refs[int(symbol.name[1:])]) for symbol in symbols}
        return value.xreplace(changes) if changes else value

    return mapped(operation, own if operation.measurement_deps else lambda value: value)


def portable(program: sf.Program) -> sf.Program:
    """The same circuit in plain gates, without `.H` or thermal loss. Baths come as further modes."""
    commands: list[Placed] = []
    baths = len(program.reg_refs)

    def add(command: Command) -> None:
        nonlocal baths
        operation, modes = command.op, [ref.ind for ref in command.reg]
        inverted = getattr(operation, "dagger", False)
        if isinstance(operation, ops.ThermalLossChannel):
            maths: Any = sympy if isinstance(kept := operation.p[0], sympy.Basic) else math
            angle = maths.atan2(maths.sqrt(1 - kept), maths.sqrt(kept))
            commands.extend([(ops.Thermal(operation.p[1]), [baths]), (ops.BSgate(angle), [*modes, baths])])
            baths += 1
        elif isinstance(operation, _DECOMPOSED):
            for part in operation.decompose(command.reg, mesh="rectangular"):
                add(part)
        elif isinstance(operation, ops.Gaussian | ops.GaussianTransform | ops.Ggate):
            for part in _symplectic_parts(operation, command.reg):
                add(part)
        elif inverted:
            commands.append((with_arguments(operation.H, [-operation.p[0], *operation.p[1:]]), modes))
        else:
            commands.append((operation, modes))

    for command in program.circuit:
        add(command)
    if baths == len(program.reg_refs):
        return program_of(program.init_num_subsystems, commands, program.name, program.free_params)
    kept = [command for command in commands if not isinstance(command[0], ops.MetaOperation)]
    return program_of(baths, kept, program.name, program.free_params)


def _symplectic_parts(operation: Any, register: Sequence[Any]) -> list[Command]:
    """Strawberry Fields turns some pure states the wrong way, and fails where two squeezings are equal."""
    matrix, n = np.real(operation.p[0]), len(register)
    parts, shifts = [], np.zeros(2 * n)
    if isinstance(operation, ops.Gaussian):
        thermal, matrix = williamson(matrix)
        photons = ((thermal.diagonal()[:n] - 1) / 2).round(14).clip(0)
        parts = [Command(ops.Thermal(mean), ref) for mean, ref in zip(photons, register, strict=True)]
        shifts = operation.p[1] / unit()
    elif isinstance(operation, ops.Ggate):
        shifts = np.ravel(operation.p[1]) / unit(2)
        if operation.dagger:
            matrix = np.linalg.inv(matrix)
            shifts = -matrix @ shifts
    first, squeezing, last = _bloch_messiah(matrix)
    parts.append(Command(ops.Interferometer(first), register))
    parts += [Command(ops.Sgate(r), ref) for r, ref in zip(squeezing, register, strict=True)]
    parts.append(Command(ops.Interferometer(last), register))
    for row in np.flatnonzero(shifts != 0).tolist():
        parts.append(Command(ops.Dgate(shifts[row], math.pi / 2 * (row >= n)), register[row % n]))
    return parts


def _bloch_messiah(matrix: np.ndarray) -> tuple[np.ndarray, list[float], np.ndarray]:
    """An interferometer, squeezers and another. The Walrus's own is wrong for some unentangled states."""
    n = len(matrix) // 2
    axes, stretches, _ = np.linalg.svd(matrix)
    last = np.linalg.qr(axes[:n, :n] + 1j * axes[n:, :n])[0]  # unitary even where nothing is squeezed
    first = (symplectic.interferometer(last).T @ matrix)[:n] / stretches[:n, None]
    return first[:, :n] - 1j * first[:, n:], (-np.log(stretches[:n])).tolist(), last


def converted(commands: Iterable[Placed], old: float, new: float) -> Iterator[Placed]:
    """Commands that were written for one hbar, so that they do the same to the light at another."""
    ratio, homodynes = math.sqrt(new / old), set[str]()

    def as_it_was(value: Any) -> Any:
        symbols = value.atoms(MeasuredParameter) if isinstance(value, sympy.Basic) else ()
        changes = {symbol: symbol / ratio for symbol in symbols if symbol.name in homodynes}
        return value.xreplace(changes) if changes else value

    for given, modes in commands:
        operation = mapped(given, as_it_was)
        if isinstance(operation, ops.Xgate | ops.Zgate):
            shift = operation.p[0] / unit(old) * (-1 if operation.dagger else 1)
            operation = ops.Dgate(shift, math.pi / 2 * isinstance(operation, ops.Zgate))
        elif isinstance(operation, ops.Gaussian):
            operation = with_arguments(operation, [operation.p[0], ratio * operation.p[1]])
        elif isinstance(operation, ops.MeasureHomodyne):
            homodynes.add(f"q{modes[0]}")
            operation.select = None if operation.select is None else np.multiply(ratio, given.select).item()
        elif isinstance(operation, ops.Measurement):
            homodynes -= {f"q{mode}" for mode in modes}
        yield operation, modes

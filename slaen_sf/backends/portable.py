"""Rewrites a Program around what other engines lack, or get silently wrong."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from thewalrus import symplectic
from thewalrus.decompositions import williamson

from slaen_sf.compiler.programs import Placed, program_of, unit, with_arguments

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.program_utils import Command

_DIGITS_OF_PHOTONS = 14
"""Williamson's photon numbers are rounded to this many digits, so that a pure state gets none."""
_DECOMPOSED = (
    ops.Fouriergate, ops.MZgate, ops.sMZgate, ops.Interferometer, ops.GraphEmbed, ops.BipartiteGraphEmbed,
)  # fmt: skip
"""Some engines lack these, and others get them wrong in reverse, at a zero angle or as a triangular mesh."""


def portable(program: sf.Program) -> sf.Program:
    """The same circuit in plain gates, without `.H` or thermal loss. Baths come as further modes."""
    commands: list[Placed] = []
    n_modes = len(program.reg_refs)

    def add(command: Command) -> None:
        nonlocal n_modes
        operation = command.op
        modes = [ref.ind for ref in command.reg]
        if isinstance(operation, ops.ThermalLossChannel):
            kept, photons = operation.p
            maths: Any = sympy if isinstance(kept, sympy.Basic) else math
            angle = maths.atan2(maths.sqrt(1 - kept), maths.sqrt(kept))
            bath = n_modes
            n_modes += 1
            commands.extend([(ops.Thermal(photons), [bath]), (ops.BSgate(angle), [*modes, bath])])
        elif isinstance(operation, _DECOMPOSED):
            for part in operation.decompose(command.reg, mesh="rectangular"):
                add(part)
        elif isinstance(operation, ops.Gaussian | ops.GaussianTransform | ops.Ggate):
            for part in _symplectic_parts(operation, command.reg):
                add(part)
        elif getattr(operation, "dagger", False):
            commands.append((with_arguments(operation.H, [-operation.p[0], *operation.p[1:]]), modes))
        else:
            commands.append((operation, modes))

    for command in program.circuit:
        add(command)
    if n_modes == len(program.reg_refs):
        return program_of(program.init_num_subsystems, commands, program.name, program.free_params)
    # The baths are numbered after all other modes, so those must be there from the start.
    optics = [
        (operation, modes) for operation, modes in commands if not isinstance(operation, ops.MetaOperation)
    ]
    return program_of(n_modes, optics, program.name, program.free_params)


def _symplectic_parts(operation: Any, register: Sequence[Any]) -> list[Command]:
    """A matrix operation as thermal states, interferometers, squeezers and displacements.

    Strawberry Fields' own decomposition turns some pure states the wrong way, and fails where two squeezings
    are equal.
    """
    matrix = np.real(operation.p[0])
    n = len(register)
    parts = []
    shifts = np.zeros(2 * n)
    if isinstance(operation, ops.Gaussian):
        thermal, matrix = williamson(matrix)
        photons = ((thermal.diagonal()[:n] - 1) / 2).round(_DIGITS_OF_PHOTONS).clip(0)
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
    """The Bloch-Messiah decomposition of a symplectic matrix: a unitary, each mode's r, and another unitary.

    The Walrus's own is wrong for some unentangled states.
    """
    n = len(matrix) // 2
    axes, stretches, _ = np.linalg.svd(matrix)
    last = np.linalg.qr(axes[:n, :n] + 1j * axes[n:, :n])[0]  # unitary even where nothing is squeezed
    first = (symplectic.interferometer(last).T @ matrix)[:n] / stretches[:n, None]
    return first[:, :n] - 1j * first[:, n:], (-np.log(stretches[:n])).tolist(), last

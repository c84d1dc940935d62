"""Rewrites Strawberry Fields operations as the primitive gates of `gaussian.gates`."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from slaen_sf import checks
from slaen_sf.backends.errors import BackendError
from slaen_sf.gaussian.gates import DISPLACE, LOSS, ROTATE, SPLIT, SQUEEZE

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import par_evaluate

_RESET = (LOSS, 0.0, 0.0)

PRIMITIVES: dict[type, Callable[..., list[tuple[int, float, float]]]] = {
    ops.Sgate: lambda r, phi: [(SQUEEZE, r, phi)],
    ops.Rgate: lambda theta: [(ROTATE, theta, 0.0)],
    ops.Dgate: lambda r, phi: [(DISPLACE, r, phi)],
    ops.BSgate: lambda theta, phi: [(SPLIT, theta, phi)],
    ops.LossChannel: lambda t: [(LOSS, t, 0.0)],
    ops.ThermalLossChannel: lambda t, nbar: [(LOSS, t, nbar)],
    ops.Vacuum: lambda: [_RESET],
    ops.Thermal: lambda nbar: [(LOSS, 0.0, nbar)],
    ops.Coherent: lambda r, phi: [_RESET, (DISPLACE, r, phi)],
    ops.Squeezed: lambda r, phi: [_RESET, (SQUEEZE, r, phi)],
}

# Strawberry Fields decomposes these correctly.
COMPOSITES = (
    ops.Xgate, ops.Zgate, ops.Pgate, ops.Fouriergate, ops.S2gate, ops.CXgate, ops.CZgate, ops.MZgate,
    ops.sMZgate, ops.DisplacedSqueezed, ops.GraphEmbed, ops.BipartiteGraphEmbed, ops.GaussianTransform,
    ops.Interferometer,
)  # fmt: skip


class Primitive(NamedTuple):
    kind: int
    modes: list[int]
    value: float
    option: float


def unit(hbar: float | None = None) -> float:
    """A quadrature of Strawberry Fields, divided by the same quadrature in amplitude units."""
    return math.sqrt(2 * (sf.hbar if hbar is None else hbar))


def lower(operation: Any, register: Sequence[Any]) -> Iterator[Primitive]:
    name = type(operation).__name__
    if type(operation) in PRIMITIVES:
        for kind, value, option in PRIMITIVES[type(operation)](*real_parameters(operation)):
            if kind == LOSS:
                checks.probability(f"the transmissivity of {name}", value)
                checks.non_negative(f"the photon number of {name}", option)
            inverted = getattr(operation, "dagger", False)
            yield Primitive(kind, [ref.ind for ref in register], -value if inverted else value, option)
    elif isinstance(operation, COMPOSITES):
        numeric = copy.copy(operation)
        numeric.p = par_evaluate(operation.p)
        # The triangular mesh is wrong upstream, and every mesh means the same unitary.
        for command in numeric.decompose(register, mesh="rectangular"):
            yield from lower(command.op, command.reg)
    else:
        raise BackendError(f"{name} is not a Gaussian gate that this engine can run")


def real_parameters(operation: Any) -> list[float]:
    values = operation.p
    if not all(isinstance(value, float) for value in values):
        # A measured parameter arrives as an array with one entry.
        values = [np.real_if_close(value).item() for value in par_evaluate(values)]
    return [checks.number(f"a parameter of {type(operation).__name__}", value) for value in values]

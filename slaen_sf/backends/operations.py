"""Each Gaussian operation of Strawberry Fields, as primitive gates on the rows x0, p0, x1, ... of its modes.

An argument is a number or a SymPy expression. To add an operation, add its entry to `STEPS`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import sympy

from slaen_sf import checks
from slaen_sf.backends.errors import BackendError
from slaen_sf.gaussian.gates import LOSS, NOISE, SHEAR, SHIFT, SPLIT, SQUEEZE, TURN

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.backends.base import NotApplicableError
from strawberryfields.program_utils import CircuitError

X, P, X1, P1 = range(4)


class NotGaussianError(BackendError, CircuitError, NotApplicableError):
    """Strawberry Fields' compiler would raise the second of these, and its backend the third."""

    def __str__(self) -> str:
        return (
            f"The operation {self.args[0]} cannot be used with the compiler 'gaussian': "
            "it is not Gaussian, and needs the fock or the bosonic backend"
        )


class Step(NamedTuple):
    """A gate whose argument is `factor * argument`."""

    kind: int
    u: int
    v: int
    argument: Any
    factor: float = 1.0


def unit(hbar: float | None = None) -> float:
    """A quadrature of Strawberry Fields, divided by the same quadrature in amplitude units."""
    return math.sqrt(2 * (sf.hbar if hbar is None else hbar))


def _turned(angle: Any, factor: float, *steps: Step) -> list[Step]:
    """`steps`, in a frame of the first mode that is turned by `factor * angle`."""
    if angle == 0:
        return list(steps)
    return [Step(TURN, X, P, angle, -factor), *steps, Step(TURN, X, P, angle, factor)]


def _squeeze(r: Any, phi: Any) -> list[Step]:
    return _turned(phi, 0.5, Step(SQUEEZE, X, P, r))


def _displace(r: Any, phi: Any) -> list[Step]:
    if not isinstance(phi, float):
        return _turned(phi, 1.0, Step(SHIFT, X, P, r))
    parts = Step(SHIFT, X, P, r, math.cos(phi)), Step(SHIFT, P, X, r, math.sin(phi))
    return [step for step in parts if abs(step.factor) > 1e-15]


def _heat(photons: Any) -> list[Step]:
    return [Step(NOISE, X, P, photons, 0.5), Step(NOISE, P, X, photons, 0.5)]


def _squeeze_by_measurement(r: Any, phi: Any, ancilla_r: Any, efficiency: Any, averaged: Any) -> list[Step]:
    if not averaged:
        raise BackendError("MSgate(avg=False) is a feed-forward that this engine cannot run: use avg=True")
    if isinstance(efficiency, float):
        checks.number("eta_anc of MSgate", efficiency, "in (0, 1]", lambda eta: 0 < eta <= 1)

    def noise(r: Any) -> Any:
        """The ancilla's noise enters the squeezed quadrature, and its detector's the other."""
        squeezed, stretched = 1 - sympy.exp(-r - abs(r)), sympy.exp(abs(r) - r) - 1
        return (squeezed * sympy.exp(-2 * ancilla_r) + stretched * (1 - efficiency) / efficiency) / 4

    return _turned(
        phi, 0.5, Step(SQUEEZE, X, P, r), Step(NOISE, X, P, noise(r)), Step(NOISE, P, X, noise(-r))
    )


STEPS: dict[type, Callable[..., list[Step]]] = {
    ops.Sgate: _squeeze,
    ops.Rgate: lambda theta: [Step(TURN, X, P, theta)],
    ops.Dgate: _displace,
    ops.Xgate: lambda x: [Step(SHIFT, X, P, x, 1 / unit())],
    ops.Zgate: lambda p: [Step(SHIFT, P, X, p, 1 / unit())],
    ops.Pgate: lambda s: [Step(SHEAR, X, P, s)],
    ops.BSgate: lambda theta, phi: _turned(phi, -1.0, Step(SPLIT, X, X1, theta)),
    ops.CXgate: lambda s: [Step(SHEAR, X, X1, s), Step(SHEAR, P1, P, s, -1.0)],
    ops.CZgate: lambda s: [Step(SHEAR, X, P1, s), Step(SHEAR, X1, P, s)],
    ops.LossChannel: lambda t: [Step(LOSS, X, P, t)],
    ops.ThermalLossChannel: lambda t, photons: [Step(LOSS, X, P, t), *_heat((1 - t) * photons)],
    ops.MSgate: _squeeze_by_measurement,
    # A preparation starts from a fresh vacuum.
    ops.Vacuum: list,
    ops.Thermal: _heat,
    ops.Coherent: _displace,
    ops.Squeezed: _squeeze,
}

COMPOSITES = (
    ops.Fouriergate, ops.S2gate, ops.MZgate, ops.sMZgate, ops.DisplacedSqueezed, ops.GraphEmbed,
    ops.BipartiteGraphEmbed,
)  # fmt: skip
"""Strawberry Fields decomposes these correctly, and smoothly in their arguments."""

"""Each Gaussian operation of Strawberry Fields, as primitive gates on the rows x0, p0, x1, ... of its modes.

An argument is a number or a SymPy expression. To add an operation, add its entry to `STEPS`: a function from
its arguments to its steps. Its inverse, `.H`, is taken to be those steps in reverse, with negated arguments.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import sympy

from slaen_sf import checks
from slaen_sf.compiler.programs import unit
from slaen_sf.errors import BackendError
from slaen_sf.gaussian.gates import LOSS, NOISE, SHEAR, SHIFT, SPLIT, SQUEEZE, TURN

from strawberryfields import ops
from strawberryfields.backends.base import NotApplicableError
from strawberryfields.program_utils import CircuitError

X, P, X1, P1 = range(4)
"""The rows of an operation's first mode, and of its second."""
_ROUNDED_ZERO = 1e-15
"""The cosine of a right angle comes out below this, and needs no gate."""


class NotGaussianError(BackendError, CircuitError, NotApplicableError):
    """Also a `CircuitError` as from Strawberry Fields' compiler, and the error of its Gaussian backend."""

    def __str__(self) -> str:
        return (
            f"The operation {self.args[0]} cannot be used with the compiler 'gaussian': "
            "it is not Gaussian, and needs the fock or the bosonic backend"
        )


class Step(NamedTuple):
    """A primitive gate on the operation's rows u and v, whose argument is `factor * argument`."""

    kind: int
    u: int
    v: int
    argument: Any
    factor: float = 1.0


def _turned(angle: Any, factor: float, *steps: Step) -> list[Step]:
    """`steps`, in a frame of the first mode that is turned by `factor * angle`."""
    if angle == 0:
        return list(steps)
    return [Step(TURN, X, P, angle, -factor), *steps, Step(TURN, X, P, angle, factor)]


def _squeeze(r: Any, phi: Any) -> list[Step]:
    """Narrows the quadrature at the angle phi / 2 by e^-r."""
    return _turned(phi, 0.5, Step(SQUEEZE, X, P, r))


def _displace(r: Any, phi: Any) -> list[Step]:
    """Adds r e^(i phi) to x + i p."""
    if not isinstance(phi, float):
        return _turned(phi, 1.0, Step(SHIFT, X, P, r))
    parts = Step(SHIFT, X, P, r, math.cos(phi)), Step(SHIFT, P, X, r, math.sin(phi))
    return [step for step in parts if abs(step.factor) > _ROUNDED_ZERO]


def _heat(photons: Any) -> list[Step]:
    """Thermal photons add half their number to the variance of each quadrature."""
    return [Step(NOISE, X, P, photons, 0.5), Step(NOISE, P, X, photons, 0.5)]


def _squeeze_by_measurement(r: Any, phi: Any, ancilla_r: Any, efficiency: Any, averaged: Any) -> list[Step]:
    """The average map of `MSgate`: a squeezer, and the noise of its ancilla and detector."""
    if not averaged:
        raise BackendError("MSgate(avg=False) is a feed-forward that this engine cannot run: use avg=True")
    if isinstance(efficiency, float):
        checks.number("eta_anc of MSgate", efficiency, "in (0, 1]", lambda eta: 0 < eta <= 1)

    def noise(r: Any) -> Any:
        """The ancilla's noise enters the squeezed quadrature, and its detector's the other."""
        squeezed = 1 - sympy.exp(-r - abs(r))
        stretched = sympy.exp(abs(r) - r) - 1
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

HETERODYNE = [
    Step(SPLIT, X, X1, math.pi / 4),
    Step(SQUEEZE, X, P, -math.log(2) / 2),
    Step(SQUEEZE, X1, P1, math.log(2) / 2),
]
"""Splits a beam on a fresh wire, to read X and P1. The squeezers make up for the amplitude that each lost."""

COMPOSITES = (
    ops.Fouriergate, ops.S2gate, ops.MZgate, ops.sMZgate, ops.DisplacedSqueezed, ops.GraphEmbed,
    ops.BipartiteGraphEmbed,
)  # fmt: skip
"""Strawberry Fields decomposes these correctly, and smoothly in their arguments."""

"""Arguments that depend on earlier outcomes."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy.solvers.solveset import NonlinearError, linear_coeffs

from slaen_sf.backends.expressions import lambdified
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import REQUIREMENTS


class Outcome(sympy.Symbol):
    """A real number from the latest detector on a mode, in amplitude units."""

    @classmethod
    def of(cls, mode: int, part: int) -> Outcome:
        """Its name is none that a free parameter would have."""
        return cls(f"q[{mode}].par" + "'" * part, real=True)


class Feed(NamedTuple):
    """A gate whose argument is `factor * expression`, and which is no shift linear in outcomes."""

    gate: int
    kind: int
    expression: sympy.Expr
    factor: float
    rows: dict[str, int]
    """Of the outcomes in it, by name."""
    constants: Mapping[str, float] = {}

    def function(self, parameters: Mapping[str, float]) -> Callable[..., Any]:
        """From the values in `rows` to the argument."""
        names, evaluate = lambdified(self.expression)

        def argument(*outcomes: Any) -> Any:
            values = {**parameters, **self.constants, **dict(zip(self.rows, outcomes, strict=True))}
            with np.errstate(all="ignore"):
                found = self.factor * np.real_if_close(
                    evaluate(*(np.asarray(values[name]) for name in names))
                )
            if np.iscomplexobj(found):
                raise ValueError(f"the feed-forward {self.expression} cannot be complex")
            if (wrong := ~np.isfinite(found) | gates.unphysical(self.kind, found)).any():
                what, requirement = REQUIREMENTS.get(self.kind, ("a gate's argument", "a finite real number"))
                raise ValueError(
                    f"{what} must be {requirement}, and the feed-forward {self.expression} "
                    f"makes it {np.extract(wrong, found)[0]}"
                )
            return found

        return argument


@lru_cache(maxsize=1024)
def linear_parts(expression: sympy.Expr) -> tuple[Any, dict[Outcome, Any]] | None:
    """Its constant, and its slope by each outcome. None if it is not linear in them."""
    outcomes = sorted(expression.atoms(Outcome), key=str)
    for form in lambda: expression, expression.expand:
        try:
            *slopes, constant = linear_coeffs(form(), *outcomes)
        except NonlinearError:
            continue
        return constant, dict(zip(outcomes, slopes, strict=True))
    return None


@lru_cache(maxsize=1024)
def cartesian(r: Any, phi: Any) -> tuple[sympy.Expr, sympy.Expr] | None:
    """The real and imaginary part of r e^(i phi), if that is a multiple of one z or its conjugate.

    `Dgate(Abs(z), arg(z))` is how a Program displaces by a heterodyne outcome. It is linear, in disguise.
    """
    for angle in phi.atoms(sympy.arg) if isinstance(phi, sympy.Expr) else ():
        z = angle.args[0]
        for sign, direction in (1, z), (-1, sympy.conjugate(z)):
            size, turn = r / sympy.Abs(z), phi - sign * angle
            if not (size.free_symbols | turn.free_symbols) & _measured(z):
                x, p = sympy.re(direction), sympy.im(direction)
                cos, sin = size * sympy.cos(turn), size * sympy.sin(turn)
                return cos * x - sin * p, sin * x + cos * p
    return None


def _measured(expression: sympy.Expr) -> set[sympy.Symbol]:
    return {symbol for symbol in expression.free_symbols if hasattr(symbol, "regref")}

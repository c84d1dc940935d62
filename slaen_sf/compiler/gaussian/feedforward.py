"""Feed-forward: gates whose argument depends on earlier outcomes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy.solvers.solveset import NonlinearError, linear_coeffs

from slaen_sf.compiler.expressions import lambdified
from slaen_sf.compiler.instructions import OutcomeSymbol
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import requirement_of


class FeedForwardGate(NamedTuple):
    """A gate whose argument, `factor * expression`, must be computed from the outcomes of each shot."""

    gate: int
    """Its position in the table."""
    kind: int
    expression: sympy.Expr
    factor: float
    names: list[str]
    """Of the outcomes in the expression."""
    rows: list[int]
    """That hold those outcomes."""
    values: Mapping[str, float] = {}
    """Of the expression's other symbols, by name, as far as they are known."""

    def given(self, values: Mapping[str, float]) -> FeedForwardGate:
        """With values for further symbols."""
        return self._replace(values={**values, **self.values})

    def argument(self, *outcomes: Any) -> Any:
        """For the values in `rows`, each a number or an array of shots."""
        names, evaluate = lambdified(self.expression)
        values = {**self.values, **dict(zip(self.names, outcomes, strict=True))}
        with np.errstate(all="ignore"):
            found = self.factor * np.real_if_close(evaluate(*(np.asarray(values[name]) for name in names)))
        if np.iscomplexobj(found):
            raise ValueError(f"the feed-forward {self.expression} cannot be complex")
        wrong = ~np.isfinite(found) | gates.unphysical(self.kind, found)
        if wrong.any():
            raise ValueError(
                f"{requirement_of(self.kind)}, and the feed-forward {self.expression} "
                f"makes it {np.extract(wrong, found)[0]}"
            )
        return found


def linear_parts(expression: sympy.Expr) -> tuple[Any, dict[OutcomeSymbol, Any]] | None:
    """An expression's constant term, and its slope by each outcome. None if it is not linear in them."""
    outcomes = sorted(expression.atoms(OutcomeSymbol), key=lambda symbol: symbol.name)
    for rewritten in lambda: expression, expression.expand:  # expanding is slow, and seldom needed
        try:
            *slopes, constant = linear_coeffs(rewritten(), *outcomes)
        except NonlinearError:
            continue
        return constant, dict(zip(outcomes, slopes, strict=True))
    return None

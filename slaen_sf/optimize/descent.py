"""Descent with decaying steps, which SPSA and plain gradient descent share."""

from dataclasses import dataclass
from typing import ClassVar

from slaen_sf import checks
from slaen_sf.arrays import Array
from slaen_sf.optimize.trainer import Trainer


def step_size(step: Array, a: Array, stability: Array, alpha: Array) -> Array:
    """a_k = a / (k + 1 + stability)^alpha, for step k = 0, 1, ..."""
    return a / (step + 1 + stability) ** alpha


def diverged(cost: float, a: float) -> ValueError:
    return ValueError(f"training diverged, with a cost of {cost}: lower the step size a={a:g}")


@dataclass(repr=False, kw_only=True)
class Descent(Trainer):
    """Step k has the size a / (k + 1 + stability)^alpha.

    The default `alpha`, and a `stability` of a tenth of the steps, are those that Spall advises (IEEE Trans.
    Aerosp. Electron. Syst. 34, 817, 1998).
    """

    a: float | None = None
    stability: float | None = None
    alpha: float = 0.602

    _checks: ClassVar = Trainer._checks | {
        "a": checks.optional(checks.positive),
        "stability": checks.optional(checks.non_negative),
        "alpha": checks.non_negative,
    }

    def _step_gains(self, first_step: float, steps: int) -> dict[str, float]:
        """The gains for this many steps. Unless `a` is given, it makes the first step this large."""
        stability = steps / 10 if self.stability is None else self.stability
        a = first_step * (1 + stability) ** self.alpha if self.a is None else self.a
        return {"a": a, "stability": stability, "alpha": self.alpha}

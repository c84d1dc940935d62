"""Averaged descent with decaying steps, which SPSA and plain gradient descent share."""

from dataclasses import dataclass
from typing import ClassVar

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats
from slaen_sf.jit import kernel
from slaen_sf.optimize.trainer import Trainer


def step_size(step: Array, a: Array, stability: Array, alpha: Array) -> Array:
    return a / (step + 1 + stability) ** alpha


@kernel
def update(
    theta: Floats, average: Floats, direction: Floats, length: float, step: int, forgetting: float
) -> tuple[Floats, Floats]:
    """One step against `length * direction`.

    The average weights step k by about k^(forgetting - 1), so it forgets the start without knowing the end.
    """
    theta = theta - length * direction
    return theta, average + forgetting / (step + forgetting) * (theta - average)


def diverged(cost: float, a: float) -> ValueError:
    return ValueError(f"training diverged, with a cost of {cost}: lower the step size a={a:g}")


@dataclass(repr=False, kw_only=True)
class Descent(Trainer):
    """Step k has the size a / (k + 1 + stability)^alpha. `stability` is a tenth of the steps unless given."""

    a: float | None = None
    stability: float | None = None
    alpha: float = 0.602

    _checks: ClassVar = Trainer._checks | {
        "a": checks.optional(checks.positive),
        "stability": checks.optional(checks.non_negative),
        "alpha": checks.non_negative,
    }

    def _step_sizes(self, first_step: float, steps: int) -> dict[str, float]:
        stability = steps / 10 if self.stability is None else self.stability
        a = first_step * (1 + stability) ** self.alpha if self.a is None else self.a
        return {"a": a, "stability": stability, "alpha": self.alpha}

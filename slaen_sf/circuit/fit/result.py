"""What a fit returns, and its warnings."""

import math
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from slaen_sf import checks
from slaen_sf.arrays import Floats, Indices
from slaen_sf.display import html_summary

_LEAST_DIGITS = 6
_MOST_DIGITS = 15
_ALTERNATIVES_SHOWN = 5


class Evidence(Protocol):
    """The shots behind a fit, for what is worked out only when it is asked for."""

    def interval(self, name: str, confidence: float) -> tuple[float, float]: ...

    def alternatives(self) -> list[Fit]: ...


@dataclass(frozen=True, eq=False)
class Fit:
    """What `Circuit.fit` found.

    Attributes:
        values: the most likely value of each unknown, by name. Of values that make the same state, such as
            angles 2 pi apart, these are the nearest to the start.
        stderr: their standard errors, from the Fisher information and the shots' correlation in time, or
            from the likelihood's profile where that is far from a parabola. One that the data cannot fix
            has inf.
        covariance: (unknowns, unknowns), in the order of `values`. It holds for all that the data do fix.
        undetermined: each direction in which the unknowns can move together without changing the outcomes,
            as steps by name.
        outliers: the rows of the outcomes that were left out.
        effective_shots: the number of independent shots that would give the same errors, at the least.
        p_value: how often a true model would fit as badly. It errs on the high side.
        misfit: what the model fails to explain, if `p_value` is below 1e-4, and otherwise None.
        log_likelihood: of all shots, up to a constant, with each outlier counted as a shot at the cut.
    """

    values: dict[str, float]
    stderr: dict[str, float]
    covariance: Floats = field(repr=False)
    undetermined: list[dict[str, float]]
    outliers: Indices = field(repr=False)
    effective_shots: float
    p_value: float
    misfit: str | None
    log_likelihood: float = field(repr=False)
    _evidence: Evidence = field(repr=False)
    _is_alternative: bool = field(repr=False)

    @cached_property
    def alternatives(self) -> list[Fit]:
        """Further fits that the shots cannot rule out, the most likely first.

        Each is another state of the light, such as a mirror image that the detectors cannot tell apart.
        The error bars of a fit hold for its own peak, so the truth lies in those of one of them. Only if
        the peaks are too many to list do the bars of this fit span them all.
        """
        return [] if self._is_alternative else self._evidence.alternatives()

    def interval(self, name: str, confidence: float = 0.95) -> tuple[float, float]:
        """The range that holds the true value of one unknown in this share of all experiments.

        It follows the likelihood's own profile, so it need not be symmetric, and it ends at physical bounds.
        """
        confidence = checks.number("confidence", confidence, "in (0, 1)", lambda share: 0 < share < 1)
        if math.isinf(self.stderr[checks.one_of("name", name, self.values)]):
            return -math.inf, math.inf
        return self._evidence.interval(name, confidence)

    def summary(self) -> dict[str, str]:
        """The result as lines of text."""
        rows = {name: self._shown(name) for name in self.values}
        for number, other in enumerate(self.alternatives[:_ALTERNATIVES_SHOWN], 1):
            values = ", ".join(f"{name} = {other._shown(name)}" for name in other.values)
            difference = round(other.log_likelihood - self.log_likelihood, 1) + 0
            rows[f"alternative {number}"] = f"{values} (log likelihood {difference:+.1f})"
        if len(self.alternatives) > _ALTERNATIVES_SHOWN:
            rows["more alternatives"] = str(len(self.alternatives) - _ALTERNATIVES_SHOWN)
        rows["outliers"] = f"{len(self.outliers):,} left out"
        rows["effective shots"] = f"{self.effective_shots:,.0f}"
        if self.undetermined:
            rows["undetermined"] = _in_words(self.undetermined)
        rows["model"] = f"does not fit: {self.misfit}" if self.misfit else f"fits (p = {self.p_value:.2g})"
        return rows

    def __str__(self) -> str:
        rows = self.summary()
        width = max(map(len, rows))
        return "\n".join(f"{name:{width}}  {text}" for name, text in rows.items())

    def _repr_html_(self) -> str:
        return html_summary("Fit", self.summary())

    def _shown(self, name: str) -> str:
        """A value and its error, with digits enough to resolve that error."""
        value = self.values[name]
        stderr = self.stderr[name]
        digits = _LEAST_DIGITS
        if 0 < stderr < abs(value):
            digits = min(max(math.ceil(math.log10(abs(value) / stderr)) + 2, digits), _MOST_DIGITS)
        return f"{value:.{digits}g} +- {stderr:.2g}"


def warn_of_misfit(found: Fit) -> None:
    if found.misfit:
        warnings.warn(
            f"the model does not fit the shots (p = {found.p_value:.1g}): {found.misfit}. Its values and "
            "error bars cannot be trusted. Look for a fault that it lacks, a wrong known value, or outcomes "
            "that are not in amplitude units",
            stacklevel=3,
        )


def warn_of_undetermined(found: Fit) -> None:
    if found.undetermined:
        warnings.warn(
            f"the shots cannot fix {_in_words(found.undetermined)}: "
            "make one of each known, or vary more settings",
            stacklevel=3,
        )


def _in_words(directions: list[dict[str, float]]) -> str:
    def words(steps: dict[str, float]) -> str:
        if len(steps) == 1:
            return next(iter(steps))
        return f"a joint change of {', '.join(f'{name} by {step:.3g}' for name, step in steps.items())}"

    return "; ".join(map(words, directions))

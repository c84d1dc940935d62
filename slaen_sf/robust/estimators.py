"""The estimators, as small objects that hold their settings."""

from collections.abc import Callable
from dataclasses import KW_ONLY, InitVar, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats, Indices
from slaen_sf.robust import weights


@dataclass(frozen=True)
class Mean:
    """The maximum-likelihood estimate for clean data. One outlier can move it anywhere.

    Examples:
        >>> found = sl.robust.location([1, 2, 3, 4, 100], sl.robust.Mean())
        >>> print(f"{found.value:.2f}")
        22.00
    """


@dataclass(frozen=True)
class Median:
    """Bounded under any minority of outliers, but biased by each of them.

    Examples:
        >>> found = sl.robust.location([1, 2, 3, 4, 100], sl.robust.Median())
        >>> print(f"{found.value:.2f}")
        3.00
    """


@dataclass(frozen=True)
class Adaptive:
    """The default. It needs no tuning and no known scale, and holds up to nearly one half of outliers.

    It starts at the shortest half of the data with a scale that is too small, lets the gamma estimator grow
    the scale to that of the cluster it sits in, and below 100 samples finishes with the bisquare. From 100 on
    (50 in `estimate_phase`) it fits a normal distribution, or a mixture if the samples ask for one, which
    separates outliers that overlap the true values. Samples at a rail then count as lying anywhere beyond it.

    Examples:
        >>> samples = np.random.default_rng(0).normal(size=5000) + 3 * (np.arange(5000) % 5 == 0)
        >>> found = sl.robust.location(samples, sl.robust.Adaptive())
        >>> print(f"{abs(found.value):.1f}, with {found.outlier_fraction:.0%} of outliers")
        0.0, with 20% of outliers
    """


@dataclass(frozen=True, kw_only=True)
class Reweighting:
    """Iterates mu <- sum(W x) / sum(W) from the median, where W depends on u = (x - mu) / scale.

    Args:
        scale: "mad" for the MADN, a known standard deviation, or "joint" to iterate on it too.
        tolerance: the iteration has converged once a step is below this many scales.
    """

    scale: str | float = "mad"
    tolerance: float = 1e-7
    max_iterations: int = 1000

    def __post_init__(self) -> None:
        if isinstance(self.scale, str):
            checks.one_of("scale", self.scale, ("mad", "joint"))
        else:
            checks.positive("scale", self.scale)
        checks.positive("tolerance", self.tolerance)
        checks.count("max_iterations", self.max_iterations)

    def weights(self, u: Floats) -> Floats:
        raise NotImplementedError

    def sums(self, rows: Floats, chosen: Indices, center: Floats, scale: Floats) -> Floats:
        """As `weights.sums`."""
        return moment_sums(self, (rows[chosen] - center[:, None]) / scale[:, None])

    def scores(self, rows: Floats, center: Floats, scale: Floats, out: Floats) -> None:
        """As `weights.scores`."""
        u = ((rows - center[:, None]) / scale[:, None]).clip(-weights.FAR, weights.FAR)
        np.multiply(self.weights(u), u, out=out)

    def rescaling(self, sums: Floats, n: int) -> Floats:
        """The factor by which a joint step changes the scale. It is 1 on normal data at their own scale."""
        w_sum, _, moment, psi_squared = sums
        normal_w, _, normal_moment, normal_psi_squared = self._on_normal
        if self._redescends:
            return np.sqrt(moment / w_sum * normal_w / normal_moment)
        return np.sqrt(psi_squared / n / normal_psi_squared)  # Huber's proposal 2

    @property
    def asymptotic_efficiency(self) -> float:
        """The variance of the mean over that of this estimator, on normal data."""
        return float(self._on_normal[2] ** 2 / self._on_normal[3])

    @cached_property
    def _on_normal(self) -> Floats:
        u = np.linspace(-10, 10, 20_000)
        w, density = self.weights(u), np.exp(-(u**2) / 2)
        return np.array([w, w * u, w * u**2, (w * u) ** 2]) @ density / density.sum()

    @cached_property
    def _redescends(self) -> bool:
        return bool(self.weights(np.array([1e6]))[0] < 1e-13)


@dataclass(frozen=True)
class MEstimator(Reweighting):
    """A weighted mean in which far samples count less, by a weight function of your own.

    From the median, it iterates mu <- sum(W x) / sum(W), where W depends on u = (x - mu) / scale.

    Args:
        weight: from an array of u to weights W of 0 or more, in the same shape.
        scale: "mad" for the median absolute deviation, normalised to a standard deviation. Or a known
            standard deviation, or "joint" to iterate on it too.
        tolerance: the iteration has converged once a step is below this many scales.
        max_iterations: where it gives up, with `converged` false.

    Examples:
        >>> found = sl.robust.location([1, 2, 3, 4, 100], sl.robust.MEstimator(lambda u: 1.0 * (abs(u) < 3)))
        >>> print(f"{found.value:.2f}")
        2.50
    """

    weight: Callable[[Floats], Floats]

    def weights(self, u: Floats) -> Floats:
        w = checks.finite("what the weight function returns", self.weight(u))
        if w.shape != u.shape or (w < 0).any():
            raise ValueError(
                f"the weight function must return one weight of 0 or more per residual, got {checks.shown(w)}"
            )
        return w


@dataclass(frozen=True)
class _BuiltIn(Reweighting):
    """Tuned by its one constant, or by its `efficiency` on normal data."""

    _: KW_ONLY
    efficiency: InitVar[float | None] = None

    _kind: ClassVar[int]
    _constant: ClassVar[str]
    _default: ClassVar[float]

    def __post_init__(self, efficiency: float | None) -> None:
        super().__post_init__()
        given = getattr(self, self._constant)
        if efficiency is not None and given is not None:
            raise ValueError(f"give {self._constant} or efficiency, not both: got {given} and {efficiency}")
        tuning = (
            self._tuned(efficiency) if efficiency is not None else self._default if given is None else given
        )
        object.__setattr__(self, self._constant, checks.positive(self._constant, tuning))

    def weights(self, u: Floats) -> Floats:
        return weights.weight(self._kind, getattr(self, self._constant), u)

    def sums(self, rows: Floats, chosen: Indices, center: Floats, scale: Floats) -> Floats:
        return weights.sums(self._kind, getattr(self, self._constant), rows, chosen, center, scale)

    def scores(self, rows: Floats, center: Floats, scale: Floats, out: Floats) -> None:
        weights.scores(self._kind, getattr(self, self._constant), rows, center, scale, out)

    def _tuned(self, efficiency: float) -> float:
        from scipy.optimize import brentq

        checks.number("efficiency", efficiency, "in [0.65, 0.999]", lambda e: 0.65 <= e <= 0.999)
        variant: Any = type(self)
        return brentq(lambda tuning: variant(tuning).asymptotic_efficiency - efficiency, 0.01, 30)


@dataclass(frozen=True)
class Bisquare(_BuiltIn):
    """Tukey's M-estimator, which ignores far samples: W = (1 - (u / c)^2)^2 for |u| < c, and else 0.

    Args:
        c: in scales. The default is the paper's 4.68, which is 95% efficient.
        efficiency: in place of c: the mean's variance over this estimator's, on normal data.
        scale, tolerance, max_iterations: as for `robust.MEstimator`.

    Examples:
        >>> found = sl.robust.location([1, 2, 3, 4, 100], sl.robust.Bisquare())
        >>> print(f"{found.value:.2f}")
        2.50
    """

    c: float | None = None
    _kind, _constant, _default = weights.BISQUARE, "c", 4.68


@dataclass(frozen=True)
class Gamma(_BuiltIn):
    """The M-estimator of the gamma divergence, whose weights fall as a Gaussian: W = exp(-gamma u^2 / 2).

    Args:
        gamma: the default is the paper's 0.5, which is 84% efficient.
        efficiency: in place of gamma: the mean's variance over this estimator's, on normal data.
        scale, tolerance, max_iterations: as for `robust.MEstimator`.

    Examples:
        >>> found = sl.robust.location([1, 2, 3, 4, 100], sl.robust.Gamma())
        >>> print(f"{found.value:.2f}")
        2.50
    """

    gamma: float | None = None
    _kind, _constant, _default = weights.GAMMA, "gamma", 0.5


@dataclass(frozen=True)
class Huber(_BuiltIn):
    """Huber's M-estimator, which caps the pull of each sample: W = min(1, k / |u|).

    Args:
        k: in scales. The default of 1.345 is 95% efficient.
        efficiency: in place of k: the mean's variance over this estimator's, on normal data.
        scale, tolerance, max_iterations: as for `robust.MEstimator`.

    Examples:
        >>> found = sl.robust.location([1, 2, 3, 4, 100], sl.robust.Huber())
        >>> print(f"{found.value:.2f}")
        3.00
    """

    k: float | None = None
    _kind, _constant, _default = weights.HUBER, "k", 1.345


Estimator = Mean | Median | Adaptive | Reweighting

ESTIMATORS: dict[str, Estimator] = {
    "adaptive": Adaptive(),
    "mean": Mean(),
    "median": Median(),
    "huber": Huber(),
    "bisquare": Bisquare(),
    "gamma": Gamma(),
}


def resolve(estimator: Any) -> Estimator:
    """An estimator from its name, from a weight function, or as it is."""
    if isinstance(estimator, Estimator):
        return estimator
    if callable(estimator) and not isinstance(estimator, type):
        return MEstimator(estimator)
    return ESTIMATORS[checks.one_of("estimator", estimator, ESTIMATORS)]


def moment_sums(estimator: Reweighting, u: Floats) -> Floats:
    u = u.clip(-weights.FAR, weights.FAR)
    w = estimator.weights(u)
    psi = w * u
    return np.array([w.sum(-1), psi.sum(-1), np.vecdot(psi, u), np.vecdot(psi, psi)])

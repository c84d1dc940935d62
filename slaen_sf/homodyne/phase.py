"""The phase of a Gaussian state from homodyne outcomes."""

import cmath
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from slaen_sf import checks, limits
from slaen_sf.arrays import Array, Floats
from slaen_sf.display import html_summary
from slaen_sf.homodyne.scan import Fit, fit_scan
from slaen_sf.robust.calibration import Calibration
from slaen_sf.robust.estimators import Estimator, Mean, resolve
from slaen_sf.robust.locations import NAN_POLICIES, location

OUTLIER_SCALES = 3.5
"""A shot further than this from its expected value is called an outlier, as 1 clean shot in 2,000 will be."""


@dataclass(frozen=True, eq=False)
class PhaseEstimate:
    phase: float
    """In (-pi, pi]."""
    amplitude: complex
    stderr: float
    """Of the phase."""
    interval: tuple[float, float]
    """Around `phase`, so an end may lie beyond +-pi. It is the whole circle if the phase is unknown."""
    confidence: float
    covariance: Floats = field(repr=False)
    """Of the amplitude's real and imaginary parts."""
    outliers: NDArray[np.bool_] = field(repr=False)
    """One flag per shot."""
    outlier_fraction: float
    iterations: int
    converged: bool
    reading: dict[str, str] = field(default_factory=dict)
    """What was used of the file, if the record came from one."""

    @property
    def amplitude_stderr(self) -> complex:
        """The standard errors of the real and the imaginary part."""
        return complex(*np.sqrt(np.diag(self.covariance)))

    @property
    def phase_known(self) -> bool:
        """False if the amplitude is consistent with zero."""
        return self.interval[1] - self.interval[0] < 2 * math.pi - 1e-9

    def covers(self, phase: float) -> bool:
        """Whether `phase` lies in the interval, going round the circle."""
        return bool(self.interval[0] <= self.phase + wrap(phase - self.phase) <= self.interval[1])

    def summary(self) -> dict[str, str]:
        low, high = self.interval
        return {
            "phase": f"{self.phase:.6f} +- {self.stderr:.2g} rad",
            f"{100 * self.confidence:g}% interval": (
                f"{low:.6f} to {high:.6f}"
                if self.phase_known
                else "unknown: the amplitude is consistent with zero"
            ),
            "amplitude": f"{self.amplitude:.5g}",
            "outliers": f"{self.outlier_fraction:.2%} of {len(self.outliers):,} shots",
            "iterations": f"{self.iterations}{'' if self.converged else ', not converged'}",
        } | self.reading

    def __repr__(self) -> str:
        return f"PhaseEstimate({'; '.join(f'{name}: {text}' for name, text in self.summary().items())})"

    def _repr_html_(self) -> str:
        return html_summary("PhaseEstimate", self.summary())


def wrap(angle: Array) -> Array:
    """The same angle in [-pi, pi)."""
    return (angle + math.pi) % (2 * math.pi) - math.pi


def estimate_phase(
    outcomes: ArrayLike,
    angles: ArrayLike | None,
    estimator: Any = "adaptive",
    confidence: float = 0.95,
    nan_policy: str = "raise",
    calibration: Calibration | None = None,
) -> PhaseEstimate:
    """Estimate a from outcomes whose mean is Re(a) cos(angle) + Im(a) sin(angle).

    With two quadratures, each gets its own location and scale, as in the paper. Any other set of angles is a
    robust regression.

    Args:
        angles: of the local oscillator in each shot, in radians.
        estimator, nan_policy: as for `robust.location`.
        calibration: the uncertainty of the detector's offset and gain, which then counts too.
    """
    estimator = resolve(estimator)
    checks.number("confidence", confidence, "in (0, 1)", lambda level: 0 < level < 1)
    checks.one_of("nan_policy", nan_policy, NAN_POLICIES)
    if angles is None:
        raise ValueError(
            "angles is None: one quadrature cannot fix a phase, but robust.location finds its centre"
        )
    outcomes, angles = checks.floats("outcomes", outcomes), checks.floats("angles", angles)
    if outcomes.ndim != 1 or angles.shape != outcomes.shape:
        raise ValueError(
            f"outcomes and angles must both have shape (shots,), got {outcomes.shape} and {angles.shape}"
        )
    valid, flags = ~(np.isnan(outcomes) | np.isnan(angles)), np.zeros(len(outcomes), bool)
    if not valid.all():
        if nan_policy == "raise":
            shot = int(np.argmin(valid))
            name = "outcomes" if np.isnan(outcomes[shot]) else "angles"
            raise ValueError(f'{name} has NaN at [{shot}]: pass nan_policy="omit" to leave such shots out')
        if nan_policy == "propagate":
            nan = math.nan
            return PhaseEstimate(
                nan, nan * 1j, nan, (nan, nan), confidence, np.full((2, 2), nan), flags, nan, 0, False
            )  # fmt: skip
        outcomes, angles = outcomes[valid], angles[valid]
    _check(outcomes, checks.finite("angles", angles), estimator)

    fit = _fit(outcomes, angles, estimator)
    flags[valid] = np.abs(fit.residuals) > OUTLIER_SCALES
    if calibration:
        fit = fit._replace(covariance=fit.covariance + calibration.covariance(fit.quadratures, angles))
    amplitude = complex(*fit.quadratures)
    stderr, interval = _uncertainty(amplitude, fit.covariance, fit.degrees_of_freedom, confidence)
    return PhaseEstimate(
        cmath.phase(amplitude), amplitude, stderr, interval, confidence, fit.covariance, flags,
        float(flags.sum() / len(outcomes)), fit.iterations, fit.converged,
    )  # fmt: skip


def _check(outcomes: Floats, angles: Floats, estimator: Estimator) -> None:
    if not len(outcomes):
        raise ValueError("outcomes is empty")
    if isinstance(estimator, Mean) and np.isinf(outcomes).any():
        raise ValueError("outcomes has an infinite value, and so no mean: use a robust estimator")
    largest = max(angles.max(), -angles.min())
    are_round = largest >= 10 and np.all(angles[:1000] % 0.5 == 0) and np.all(angles % 0.5 == 0)
    if are_round or 179 <= largest <= 180 or 359 <= largest <= 360:
        raise ValueError(
            f"angles up to {largest:g} look like degrees: pass np.deg2rad(angles), "
            "or angles % (2 * np.pi) if they are radians"
        )


def _fit(outcomes: Floats, angles: Floats, estimator: Estimator) -> Fit:
    first, spread = _on_axis(angles, angles[0])
    if spread < 1e-3:
        raise ValueError(
            f"angles cannot fix both quadratures: all are {angles[0]:.4g} rad, or pi away from it. "
            "Measure at a second angle, or use robust.location for this quadrature alone."
        )
    other = angles[np.argmin(first != 0)]
    second, _ = _on_axis(angles, other)
    if not np.all(first | second):
        return fit_scan(outcomes, angles, estimator)

    residuals, parts, shots = np.empty(len(outcomes)), [], []
    for signs in first, second:
        rows = np.flatnonzero(signs)
        folded = outcomes[rows] * signs[rows]
        parts.append(part := location(folded, estimator))
        shots.append(len(rows))
        folded -= part.value
        residuals[rows] = folded / part.scale if part.scale else np.where(folded == 0, 0, np.inf)
    value, _, stderr, iterations, converged = map(np.array, zip(*parts, strict=True))
    inverse = np.linalg.inv([[math.cos(angle), math.sin(angle)] for angle in (angles[0], other)])
    covariance = inverse * stderr**2 @ inverse.T if np.isfinite(stderr).all() else np.full((2, 2), np.inf)
    return Fit(
        inverse @ value, covariance, residuals, min(shots) - 1, int(iterations.max()), bool(converged.all())
    )


def _on_axis(angles: Floats, axis: float) -> tuple[NDArray[np.int8], float]:
    """+1 for angles equal to `axis`, -1 for those opposite, 0 for the rest, and the widest departure."""
    signs, widest = np.empty(len(angles), np.int8), 0.0
    for piece in limits.chunks(len(angles), 16):
        half_turns = (angles[piece] - axis) / math.pi
        whole = np.rint(half_turns)
        departure = np.abs(half_turns - whole) * math.pi
        signs[piece] = (departure < 1e-6) * (1 - 2 * (whole.astype(np.int64) & 1))
        widest = max(widest, departure.max())
    return signs, widest


def _uncertainty(
    amplitude: complex, covariance: Floats, freedom: float, confidence: float
) -> tuple[float, tuple[float, float]]:
    """The phase's standard error, and Fieller's interval: the rays that pass close to the amplitude."""
    length, phase = cmath.polar(amplitude)
    circle = phase - math.pi, phase + math.pi
    if not length or freedom < 1 or not np.isfinite(covariance).all():
        return math.inf, circle
    turn = np.array([[math.cos(phase), math.sin(phase)], [-math.sin(phase), math.cos(phase)]])
    (radial, mixed), (_, tangential) = turn @ covariance @ turn.T / length**2
    stderr = math.sqrt(max(tangential, 0))
    unexplained = radial - (mixed**2 / tangential if tangential > 0 else 0)
    if 2 * unexplained * special.fdtri(2, freedom, confidence) >= 1:  # Hotelling's test of a zero amplitude
        return stderr, circle
    t2 = special.fdtri(1, freedom, confidence)
    root = math.sqrt(max((t2 * mixed) ** 2 + (1 - t2 * radial) * t2 * tangential, 0))
    below, above = (math.atan2(t2 * stderr**2, root + sign * t2 * mixed) for sign in (-1, 1))
    return stderr, (phase - below, phase + above)

"""The phase of a Gaussian state from homodyne outcomes."""

import cmath
import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.gaussian.states import GaussianState
from slaen_sf.homodyne import intervals
from slaen_sf.homodyne.analysis import Analysis, Rival, analyse
from slaen_sf.homodyne.angles import (
    Quadratures,
    axes_of,
    checked_shots,
    offset_response,
    quadratures_of,
    turned,
)
from slaen_sf.homodyne.findings import Findings, among_given
from slaen_sf.homodyne.frame import Record
from slaen_sf.homodyne.lobes import is_dim_lobe
from slaen_sf.homodyne.probe import checked_probe, fit_probe
from slaen_sf.homodyne.scan import ScanFit, fit_scan
from slaen_sf.robust import correlation, reweighting, separation
from slaen_sf.robust.calibration import Calibration
from slaen_sf.robust.estimators import Adaptive, Estimator, Mean, resolve
from slaen_sf.robust.locations import OUTLIER_SCALES
from slaen_sf.robust.mixture import StateMoments


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PhaseEstimate(Findings):
    """What `estimate_phase` found. It also has the fields of `Findings`: outliers, offset, drift and rails.

    Attributes:
        phase: in (-pi, pi]. With a probe, the shift that it has undergone.
        stderr: of the phase, in radians.
        interval: around `phase`, so an end may lie beyond +-pi. The whole circle if the phase is unknown.
        confidence: the interval's level.
        amplitude: in the outcomes' units. With a probe, that of the probe after the shift.
        covariance: of the amplitude's real and imaginary parts, of shape (2, 2).
        iterations: the steps that the estimator took.
        converged: whether it came to rest.
        period: 2 pi, or pi for a probe without amplitude, which looks the same after half a turn.
        alternatives: with a probe, the intervals elsewhere on the circle that fit the record as well.
        cramer_rao: with a probe, the least standard error that any unbiased estimate could have from as many
            independent shots of the true state at these angles.

    Examples:
        >>> found = sl.estimate_phase([2.9, 3.1, 3.0, 4.1, 3.9, 4.0], [0, 0, 0] + [np.pi / 2] * 3)
        >>> round(found.phase, 3), found.covers(0.93), found.covers(1.5)
        (0.927, True, False)
    """

    phase: float
    stderr: float
    interval: tuple[float, float]
    confidence: float
    amplitude: complex
    covariance: Floats
    iterations: int
    converged: bool
    period: float = 2 * math.pi
    alternatives: tuple[tuple[float, float], ...] = ()
    cramer_rao: float | None = None

    @property
    def amplitude_stderr(self) -> complex:
        """The standard errors of the real and the imaginary part."""
        return complex(*np.sqrt(np.diag(self.covariance)))

    @property
    def phase_known(self) -> bool:
        """False if the record rules out no phase, as when the amplitude is consistent with zero."""
        return self.interval[1] - self.interval[0] < self.period - 1e-9

    def covers(self, phase: float) -> bool:
        """Whether `phase` lies in the interval or in one of its alternatives, going round the circle."""
        ranges = self.interval, *self.alternatives
        return any((phase - low) % self.period <= high - low for low, high in ranges)

    def summary(self) -> dict[str, str]:
        """The result as lines of text."""
        unknown = (
            "unknown" if self.notes or self.cramer_rao else "unknown: the amplitude is consistent with zero"
        )
        ranges = ", or ".join(f"{low:.6f} to {high:.6f}" for low, high in (self.interval, *self.alternatives))
        lines = {
            "phase": f"{self.phase:.6f} +- {self.stderr:.2g} rad{', modulo pi' * (self.period < 4)}",
            f"{100 * self.confidence:g}% interval": ranges if self.phase_known else unknown,
        }
        if self.cramer_rao is not None:
            lines["Cramer-Rao bound"] = f"{self.cramer_rao:.2g} rad"
        iterations = f"{self.iterations}{'' if self.converged else ', not converged'}"
        lines["amplitude"] = f"{self.amplitude:.5g}"
        return lines | self.findings() | {"iterations": iterations} | self.reading


def estimate_phase(
    outcomes: ArrayLike,
    angles: ArrayLike | None,
    estimator: Any = "adaptive",
    confidence: float = 0.95,
    nan_policy: str = "raise",
    calibration: Calibration | None = None,
    *,
    probe: GaussianState | complex | None = None,
) -> PhaseEstimate:
    """Estimate the phase of a from outcomes whose mean is Re(a) cos(angle) + Im(a) sin(angle).

    Every estimator's error counts correlation in time. From 50 shots on, the default also separates outlier
    states, and allows for a detector's offset and rails and for a steady drift. Its interval takes in every
    reading of the record that fits about as well.

    Args:
        outcomes: of shape (shots,), in the order in which they were taken.
        angles: of the local oscillator, in radians: one per shot, or one for all.
        estimator: as for `robust.location`.
        confidence: the level of the interval.
        nan_policy: "raise", "omit" or "propagate", as in SciPy.
        calibration: the uncertainty of the detector's offset and gain, which then counts too.
        probe: the state before an unknown phase shift, as the detector would see it. The result is then that
            shift, from the variance as well as the mean. The outcomes must be in amplitude units. Where
            several shifts fit, as on one quadrature, it is the one nearest to 0, with `alternatives`.

    Examples:
        >>> shots = sl.LightSource(10 + 4j, outliers=8 + 6j, epsilon=0.2).measure(5000, rng=0)
        >>> found = sl.estimate_phase(shots.outcomes, shots.angles)
        >>> round(found.phase, 2), round(found.outlier_fraction, 1)
        (0.38, 0.2)
    """
    estimator = resolve(estimator)
    checks.number("confidence", confidence, "in (0, 1)", lambda level: 0 < level < 1)
    known = None if probe is None else checked_probe(probe, estimator)
    outcomes, angles, valid = checked_shots(outcomes, angles, nan_policy)
    if nan_policy == "propagate" and not valid.all():
        nan = math.nan
        return PhaseEstimate(
            np.zeros(len(valid)), nan, phase=nan, stderr=nan, interval=(nan, nan), confidence=confidence,
            amplitude=nan * 1j, covariance=np.full((2, 2), nan), iterations=0, converged=False,
        )  # fmt: skip
    if isinstance(estimator, Mean) and np.isinf(outcomes).any():
        raise ValueError("outcomes has an infinite value, and so no mean: use a robust estimator")
    quadratures = quadratures_of(angles)
    if known is not None:
        fields = fit_probe(Record(outcomes, angles, quadratures), known, valid, confidence, calibration)
        return PhaseEstimate(**fields, confidence=confidence)
    if quadratures is not None and len(quadratures.angles) == 1:
        raise ValueError(
            f"angles cannot fix both quadratures: all are {angles[0]:.4g} rad, or pi away from it. Measure "
            "at a second angle, give the probe if it is known, or use robust.location for this quadrature."
        )
    record = Record(outcomes, angles, quadratures) if isinstance(estimator, Adaptive) else None
    is_railed = record is not None and bool(record.sides.any())
    if (
        record
        and (is_railed or len(outcomes) >= separation.FEWEST)
        and (analysis := analyse(record, is_dim_lobe))
    ):
        return from_analysis(analysis, valid, confidence, calibration)
    found = _by_reweighting(outcomes, angles, quadratures, estimator, valid, confidence, calibration)
    if record and (is_railed or record.is_stuck()):
        note = "a quadrature shows too little of its noise, so its detector may be stuck or at a rail"
        circle = found.phase - math.pi, found.phase + math.pi
        return copy.replace(
            found, stderr=math.inf, interval=circle, covariance=np.full((2, 2), np.inf), notes=(note,)
        )
    if record and len(outcomes) >= separation.FEWEST and found.stderr > 1e-9:
        note = "the outcomes are too coarse, or too few at one angle, to show close outliers, offset or drift"
        return copy.replace(found, notes=(note,))
    return found


def from_analysis(
    analysis: Analysis, valid: NDArray[np.bool_], confidence: float, calibration: Calibration | None
) -> PhaseEstimate:
    """The default's result."""
    best, shots = analysis.best, len(analysis.record.outcomes)
    to_amplitude = np.linalg.inv(analysis.frame.mean_map) @ np.eye(2, len(best.values))
    turn = turned(cmath.phase(complex(*to_amplitude @ best.values)))
    factors, freedom = analysis.autocorrelation_time(turn @ to_amplitude)
    stretch = intervals.stretching(turn, factors) @ to_amplitude
    added = to_amplitude @ analysis.calibration_covariance(calibration) @ to_amplitude.T

    def amplitude(moments: StateMoments) -> StateMoments:
        return StateMoments(to_amplitude @ moments.values, stretch @ moments.covariance @ stretch.T)

    own, rivals = amplitude(best), [Rival(reason, amplitude(other)) for reason, other in analysis.rivals()]
    spread = intervals.uncertainty(own, rivals, added, freedom[1], confidence)
    fit = analysis.separation.best
    findings = analysis.findings(valid, shots / factors[1], spread.notes)
    return _result(findings, own.values, spread, confidence, fit.iterations, analysis.converged)


def _by_reweighting(
    outcomes: Floats,
    angles: Floats,
    quadratures: Quadratures | None,
    estimator: Estimator,
    valid: NDArray[np.bool_],
    confidence: float,
    calibration: Calibration | None,
) -> PhaseEstimate:
    """With two quadratures each gets its own location and scale, as in the paper. A scan is a regression."""
    if quadratures is None:
        fit = fit_scan(outcomes, angles, estimator)
    else:
        fit = _fit_quadratures(outcomes, quadratures, estimator)
    covariance, shots = fit.covariance, len(outcomes)
    turn = turned(cmath.phase(complex(*fit.quadratures)))
    factors, freedom, _ = correlation.autocorrelation_time_in_pieces(
        lambda piece: turn @ fit.influence(piece), shots
    )
    if np.isfinite(covariance).all():
        stretch = intervals.stretching(turn, factors)
        covariance = stretch @ covariance @ stretch.T
    added = np.zeros((2, 2))
    if calibration:
        by_offset, (x, p) = offset_response(axes_of(angles)), fit.quadratures
        added = calibration.covariance(by_offset, fit.quadratures, np.array([-p, x]))
    spread = intervals.uncertainty(
        StateMoments(fit.quadratures, covariance),
        [],
        added,
        min(fit.degrees_of_freedom, freedom[1]),
        confidence,
    )
    chance = among_given(fit.outliers.astype(float), valid)
    findings = Findings(chance, float(chance.sum() / shots), (), shots / factors[1])
    return _result(findings, fit.quadratures, spread, confidence, fit.iterations, fit.converged)


def _fit_quadratures(outcomes: Floats, quadratures: Quadratures, estimator: Estimator) -> ScanFit:
    outliers, pulls, parts, shots = np.empty(len(outcomes), bool), np.zeros(len(outcomes)), [], []
    for g in range(2):
        rows = np.flatnonzero(quadratures.groups == g)
        folded = (outcomes[rows] * quadratures.signs[rows])[None]
        ordered = np.sort(folded)
        parts.append(part := reweighting.solve(ordered, estimator))
        shots.append(len(rows))
        [scores] = reweighting.scores(folded, estimator, part, out=ordered)
        if 0 < (size := np.linalg.norm(scores)) < np.inf and np.isfinite(part.stderr[0]):
            pulls[rows] = scores * (part.stderr[0] / size)
        folded -= part.value[0]
        outliers[rows] = np.abs(folded[0], out=folded[0]) > OUTLIER_SCALES * part.scale[0]
    value, _, stderr, iterations, converged = map(np.concatenate, zip(*parts, strict=True))
    inverse = np.linalg.inv(axes_of(quadratures.angles).T)
    covariance = inverse * stderr**2 @ inverse.T if np.isfinite(stderr).all() else np.full((2, 2), np.inf)
    return ScanFit(
        inverse @ value, covariance, lambda piece: inverse.take(quadratures.groups[piece], 1) * pulls[piece],
        outliers, min(shots) - 1, int(iterations.max()), bool(converged.all()),
    )  # fmt: skip


def _result(
    findings: Findings,
    parts: Floats,
    spread: intervals.Uncertainty,
    confidence: float,
    iterations: int,
    converged: bool,
) -> PhaseEstimate:
    amplitude = complex(*parts)
    return PhaseEstimate(
        **vars(findings), phase=cmath.phase(amplitude), stderr=spread.stderr, interval=spread.interval,
        confidence=confidence, amplitude=amplitude, covariance=spread.covariance, iterations=iterations,
        converged=converged,
    )  # fmt: skip

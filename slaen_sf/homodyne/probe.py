"""The phase shift of a known probe, from the mean and the variance of its outcomes."""

import cmath
import math
from numbers import Complex
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.gaussian.states import GaussianState
from slaen_sf.homodyne.analysis import needed_analysis
from slaen_sf.homodyne.angles import harmonics
from slaen_sf.homodyne.frame import Frame, Record
from slaen_sf.robust import separation
from slaen_sf.robust.calibration import Calibration
from slaen_sf.robust.estimators import Adaptive, Estimator
from slaen_sf.robust.mixture import StateMoments

_GRID = 720
_ZOOM = np.linspace(-1, 1, 33)


class Probe(NamedTuple):
    """At the angle t, the mean is Re(amplitude e^-it), and the variance is noise + Re(ellipse e^-2it)."""

    amplitude: complex
    noise: float
    ellipse: complex

    @property
    def period(self) -> float:
        return 2 * math.pi if self.amplitude else math.pi

    def shifted(self, shift: Array, derivative: int = 0) -> tuple[Floats, Floats]:
        """The parts of the amplitude, and the harmonics of the variance, along a new first axis."""
        turn = np.exp(1j * shift)
        amplitude, ellipse = self.amplitude * turn * 1j**derivative, self.ellipse * turn**2 * 2j**derivative
        noise = np.full(np.shape(shift), 0 if derivative else self.noise)
        return np.array([amplitude.real, amplitude.imag]), np.array([noise, ellipse.real, ellipse.imag])


def checked_probe(state: Any, estimator: Estimator) -> Probe:
    if not isinstance(estimator, Adaptive):
        raise ValueError(f"probe needs the default estimator, which alone fits the variance, got {estimator}")
    if not isinstance(state, GaussianState | Complex):
        raise ValueError(f"probe must be a GaussianState or an amplitude, got {checks.shown(state)}")
    state = state if isinstance(state, GaussianState) else GaussianState(complex(state))
    size, r = (2 * state.thermal_photons + 1) * VACUUM_VARIANCE, state.squeezing
    ellipse = -size * math.sinh(2 * r) * cmath.exp(1j * state.squeezing_angle)
    probe = Probe(complex(state.amplitude), size * math.cosh(2 * r), ellipse)
    if not (probe.amplitude or probe.ellipse):
        raise ValueError("probe has neither amplitude nor squeezing, so a phase shift does not change it")
    return probe


def fit_probe(
    record: Record, probe: Probe, valid: NDArray[np.bool_], confidence: float, calibration: Calibration | None
) -> dict[str, Any]:
    """The fields of a `PhaseEstimate`."""
    analysis = needed_analysis(record)
    calibration = calibration or Calibration()
    fit, added = (
        analysis.separation.loose,
        analysis.calibration_covariance(calibration._replace(angle_stderr=0)),
    )
    own = _Likelihood(analysis.frame, probe, analysis.loose)
    gradient, information = own.sensitivity()
    per_radian = np.array([information])
    [factor], [freedom] = analysis.autocorrelation_time(gradient[None], loose=True, per_radian=per_radian)
    slowest = analysis.autocorrelation_time(np.eye(len(added)), loose=True)[0].max()
    misfit, notes = own.misfit(max(factor, slowest), added), []
    if misfit > 1:
        notes.append(
            "the record does not match the probe, so the interval is widened: check its loss and units"
        )
    limit = special.fdtri(1, freedom, confidence)

    levels = own.log_likelihoods(own.peaks)
    equals = own.peaks[levels > levels[0] - own.scale(factor, added) / 2]
    shift = min(equals, key=lambda peak: (round(abs(peak), 5), -peak))
    found, widenings = own.ranges(limit * misfit * own.scale(factor, added)), []
    own_width = _width(found, probe.period)
    for reason, moments in analysis.rivals(loose=True):
        rival = _Likelihood(analysis.frame, probe, moments)
        found += rival.ranges(limit * misfit * rival.scale(factor, added))
        widenings.append((_width(found, probe.period), reason))
    reasons = [reason for width, reason in widenings if width > separation.NOTABLE * own_width]
    notes += [f"the interval is widened: {reason}" for reason in reasons[:1]]
    for i, (low, high) in enumerate(found):  # the angles' origin is uncertain by the same amount anywhere
        half = math.hypot((high - low) / 2, math.sqrt(limit) * calibration.angle_stderr)
        found[i] = (low + high) / 2 - half, (low + high) / 2 + half
    interval, *alternatives = _joined(found, shift, probe.period)
    if alternatives:
        notes.append("other shifts fit as well: this is the best, or among equals the nearest to 0")

    is_known = interval[1] - interval[0] < probe.period - 1e-9
    stderr = (interval[1] - interval[0]) / (2 * math.sqrt(limit)) if is_known else math.inf
    amplitude, slope = probe.amplitude * cmath.exp(1j * shift), probe.shifted(shift, 1)[0]
    information = fit.weights[fit.main] * _information(probe, shift, record)
    return vars(analysis.findings(valid, len(record.outcomes) / factor, notes)) | {
        "phase": float(shift), "stderr": stderr, "interval": interval, "alternatives": tuple(alternatives),
        "amplitude": amplitude, "covariance": np.outer(slope, slope) * min(stderr, math.pi) ** 2,
        "period": probe.period, "cramer_rao": 1 / math.sqrt(information) if information else math.inf,
        "iterations": fit.iterations, "converged": analysis.converged,
    }  # fmt: skip


class _Likelihood:
    """Of the shift, for normal shots that have the measured moments in each group."""

    def __init__(self, frame: Frame, probe: Probe, moments: StateMoments) -> None:
        self.frame, self.probe, self.moments = frame, probe, moments
        design, size = frame.cells.design, len(frame.mean_map)
        self._means, self._variances = (
            design.means @ moments.values[:size],
            design.variances @ moments.values[size:],
        )
        self._grid = (np.arange(_GRID) / _GRID - 0.5) * probe.period
        self._on_grid = self.log_likelihoods(self._grid)
        tops = (self._on_grid >= np.roll(self._on_grid, 1)) & (self._on_grid > np.roll(self._on_grid, -1))
        peaks, span = self._grid[tops | (np.arange(_GRID) == self._on_grid.argmax())], probe.period / _GRID
        for _ in range(7):
            near = peaks[:, None] + span * _ZOOM
            peaks, span = near[np.arange(len(near)), self.log_likelihoods(near).argmax(1)], span / 16
        peaks = probe.period / 2 - (probe.period / 2 - peaks) % probe.period
        self.peaks = peaks[np.argsort(-self.log_likelihoods(peaks))]
        """The local maxima, the highest first."""

    def log_likelihoods(self, shifts: Array) -> Array:
        means, variances = self._expected(np.ravel(shifts))
        excess = (self._variances + (self._means - means) ** 2) / variances + np.log(variances)
        return (excess @ self.frame.cells.sizes).reshape(np.shape(shifts)) / -2

    def sensitivity(self) -> tuple[Floats, float]:
        """How the slope at the highest peak follows each moment, and the information there."""
        design, sizes = self.frame.cells.design, self.frame.cells.sizes
        at = self.peaks[:1] + 1e-7  # at a turning point both vanish, but their ratio does not
        [_], [variances] = self._expected(at)
        [by_mean], [by_variance] = self._expected(at, 1)
        on_means, on_variances = sizes * by_mean / variances, sizes * by_variance / (2 * variances**2)
        gradient = np.concatenate([on_means @ design.means, on_variances @ design.variances])
        return gradient, float(on_means @ by_mean + on_variances @ by_variance)

    def scale(self, factor: float, added: Floats) -> float:
        """The variance of the slope over the information: 1 for independent shots of the probe alone.

        Correlation multiplies the moments' covariance by `factor`, and the calibration's is `added`.
        """
        (gradient, information), covariance = self.sensitivity(), factor * self.moments.covariance + added
        return max(float(gradient @ covariance @ gradient / information), 1.0)

    def misfit(self, factor: float, added: Floats) -> float:
        """The chi-squared of the moments per degree of freedom, if it is beyond chance. Otherwise 1."""
        (parts, terms), covariance = (
            self.probe.shifted(self.peaks[0]),
            factor * self.moments.covariance + added,
        )
        error = self.moments.values - np.concatenate(
            [self.frame.mean_map @ parts, self.frame.variance_map @ terms]
        )
        size, freedom = np.sqrt(np.diag(covariance)), len(error) - 1
        squared = error / size @ np.linalg.pinv(covariance / np.outer(size, size), 1e-13) @ (error / size)
        return float(squared / freedom) if squared > special.chdtri(freedom, 1e-4) else 1.0

    def ranges(self, limit: float) -> list[tuple[float, float]]:
        """Around each peak, the shifts whose likelihood-ratio statistic is below `limit`."""
        level, period = self.log_likelihoods(self.peaks[0]) - limit / 2, self.probe.period
        rejected = self._grid[self._on_grid < level]
        if not len(rejected):
            return [(-period / 2, period / 2)]

        def end(peak: float, sign: int) -> float:
            steps = np.geomspace(1e-13, 1, 65) * np.min(sign * (rejected - peak) % period)
            for _ in range(2):
                outside = self.log_likelihoods(peak + sign * steps) < level
                first = max(int(np.argmax(outside)), 1) if outside.any() else -1
                steps = np.linspace(steps[first - 1], steps[first], 65)
            return float(peak + sign * steps[32])

        return [
            (end(peak, -1), end(peak, 1)) for peak in self.peaks[self.log_likelihoods(self.peaks) >= level]
        ]

    def _expected(self, shifts: Floats, derivative: int = 0) -> tuple[Floats, Floats]:
        frame, (parts, terms) = self.frame, self.probe.shifted(shifts, derivative)
        design = frame.cells.design
        return (design.means @ frame.mean_map @ parts).T, (design.variances @ frame.variance_map @ terms).T


def _joined(ranges: list[tuple[float, float]], shift: float, period: float) -> list[tuple[float, float]]:
    """The union of ranges on a circle, in order of their distance from `shift`, which lies in one of them."""
    joined: list[list[float]] = []
    starts = sorted(
        ((low - shift) % period + shift + turn * period, high - low)
        for low, high in ranges
        for turn in (-2, -1, 0, 1)
    )
    for low, width in starts:
        if joined and low <= joined[-1][1] + 1e-12:
            joined[-1][1] = max(joined[-1][1], low + width)
        else:
            joined.append([low, low + width])
    if any(high - low >= period - 1e-9 for low, high in joined):
        return [(shift - period / 2, shift + period / 2)]
    own = [(low, high) for low, high in joined if low <= shift <= high]
    others = [(low, high) for low, high in joined if -period / 2 < (low + high) / 2 <= period / 2]
    return own + [(low, high) for low, high in others if (shift - low) % period > high - low]


def _width(ranges: list[tuple[float, float]], period: float) -> float:
    return sum(high - low for low, high in _joined(ranges, sum(ranges[0]) / 2, period))


def _information(probe: Probe, shift: float, record: Record) -> float:
    """Fisher's, of all the shots."""
    terms, (d_parts, d_terms), total = probe.shifted(shift)[1], probe.shifted(shift, 1), 0.0
    for axes in map(record.axes, record.pieces()):
        variance, d_variance = np.array([terms, d_terms]) @ harmonics(axes)
        total += np.sum((d_parts @ axes) ** 2 / variance + (d_variance / variance) ** 2 / 2)
    return float(total)

"""The Gaussian state behind a scan: its amplitude, covariance, squeezing and purity."""

import cmath
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf.arrays import Floats
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.homodyne import intervals, lobes
from slaen_sf.homodyne.analysis import Analysis, Rival, needed_analysis
from slaen_sf.homodyne.angles import TO_MATRIX, axes_of, checked_shots, harmonics, quadratures_of, turned
from slaen_sf.homodyne.findings import Findings
from slaen_sf.homodyne.frame import Record
from slaen_sf.robust import separation
from slaen_sf.robust.calibration import Calibration
from slaen_sf.robust.mixture import StateMoments

_DECIBELS = 10 / math.log(10)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StateEstimate(Findings):
    """What `estimate_state` found, in amplitude units. It also has the fields of `Findings`.

    Each value has a standard error of its own shape, under its name with `_stderr` added.

    Attributes:
        amplitude: the mean of x + ip. Its error holds those of the real and the imaginary part.
        covariance: of x and p, of shape (2, 2). The vacuum's is the identity over 4.
        squeezing_db: how far the least variance lies below the vacuum's. It is negative if that is above.
        antisqueezing_db: how far the largest variance lies above the vacuum's.
        angle: of the local oscillator for the least variance, in [0, pi). Its error is infinite if the state
            may be round.
        purity: Tr(rho^2) of the Gaussian state with this covariance.
        is_gaussian: False if the shots are not those of a Gaussian state. The amplitude and the covariance
            are then still the state's first two moments, but `purity` is not its purity.
        harmonics_covariance: of the error in the variance's constant, cos 2 angle and sin 2 angle terms.

    Examples:
        >>> shots = sl.LightSource(2j).measure(4000, np.linspace(0, 2 * np.pi, 4000), rng=0)
        >>> found = sl.estimate_state(shots.outcomes, shots.angles)
        >>> round(found.amplitude.imag, 1), found.is_gaussian
        (2.0, True)
    """

    amplitude: complex
    amplitude_stderr: complex
    covariance: Floats
    covariance_stderr: Floats
    squeezing_db: float
    squeezing_db_stderr: float
    antisqueezing_db: float
    antisqueezing_db_stderr: float
    angle: float
    angle_stderr: float
    purity: float
    purity_stderr: float
    is_gaussian: bool
    harmonics_covariance: Floats

    @property
    def squeezing_angle(self) -> float:
        """As `GaussianState` and `Sgate` take it: twice `angle`."""
        return 2 * self.angle

    def variance(self, angles: ArrayLike) -> tuple[Floats, Floats]:
        """The variance at each local-oscillator angle, and its standard error."""
        axes = axes_of(np.ravel(angles))
        terms = harmonics(axes)
        found = (
            np.sum(self.covariance @ axes * axes, 0),
            np.sqrt(np.sum(self.harmonics_covariance @ terms * terms, 0)),
        )
        return found[0].reshape(np.shape(angles)), found[1].reshape(np.shape(angles))

    def summary(self) -> dict[str, str]:
        """The result as lines of text."""
        angle = f"{self.angle:.4f} +- {self.angle_stderr:.2g} rad"
        return {
            "amplitude": f"{self.amplitude:.5g} +- ({self.amplitude_stderr:.2g})",
            "squeezing": f"{self.squeezing_db:.2f} +- {self.squeezing_db_stderr:.2f} dB",
            "anti-squeezing": f"{self.antisqueezing_db:.2f} +- {self.antisqueezing_db_stderr:.2f} dB",
            "quietest angle": angle
            if math.isfinite(self.angle_stderr)
            else "unknown: the state may be round",
            "purity": f"{self.purity:.3f} +- {self.purity_stderr:.3f}",
            "Gaussian": "yes, as far as the record shows" if self.is_gaussian else "no",
        } | super().summary()


def estimate_state(
    outcomes: ArrayLike,
    angles: ArrayLike | None,
    nan_policy: str = "raise",
    calibration: Calibration | None = None,
) -> StateEstimate:
    """Estimate the one-mode Gaussian state that most shots met, from three quadratures or more.

    Outliers, correlation, offset, rails and drift are treated as by `estimate_phase`. The state is the one at
    the detector: its loss and its electronic noise are not taken off.

    Args:
        outcomes: of shape (shots,), in amplitude units and in the order in which they were taken.
        angles: of the local oscillator in each shot, in radians.
        nan_policy: "raise", or "omit" to leave out shots with a NaN.
        calibration: the uncertainty of the detector's offset and gain, which then counts too.

    Examples:
        >>> source = sl.LightSource(sl.GaussianState(squeezing=0.69), outliers=4.0, epsilon=0.2)
        >>> shots = source.measure(20_000, np.linspace(0, 2 * np.pi, 20_000), rng=0)
        >>> found = sl.estimate_state(shots.outcomes, shots.angles)
        >>> print(f"{found.squeezing_db:.0f} dB, purity {found.purity:.1f}")
        6 dB, purity 1.0
    """
    outcomes, angles, valid = checked_shots(outcomes, angles, nan_policy, ("raise", "omit"))
    analysis = (
        None
        if quadratures_of(angles)
        else needed_analysis(Record(outcomes, angles, None), is_lobe=lobes.is_lobe)
    )
    if analysis is None or len(analysis.frame.variance_map) < 3:
        raise ValueError(
            "angles must take at least three values that are not pi apart, or the covariance is not fixed: "
            "scan the local oscillator, or use estimate_phase for the amplitude alone"
        )
    (values, errors), effective_shots, notes = _moments(analysis, calibration)
    terms, terms_errors = values[2:], errors[2:, 2:]
    fields = _ellipse(terms, terms_errors, calibration.angle_stderr if calibration else 0.0)
    fit = analysis.separation.loose
    is_gaussian = not (analysis.separation.has_lobes or fit.form.heavy[fit.main] or lobes.is_misshapen(fit))
    if not is_gaussian:
        notes.append(
            "this is not a Gaussian state, or has outliers too close to tell from it: the moments are those "
            "of the whole, and the purity is only that of a Gaussian state with them"
        )
    if math.isnan(fields["purity"]):
        notes.append("the angles are too sparse to fix the least variance")
    elif fields["purity"] > 1 + 4 * fields["purity_stderr"]:
        notes.append(
            "no state is this quiet: are the outcomes in amplitude units, with a vacuum variance of 1/4?"
        )
    return StateEstimate(
        **vars(analysis.findings(valid, effective_shots, notes)), **fields, amplitude=complex(*values[:2]),
        amplitude_stderr=complex(*intervals.errors_along(np.eye(2, 5), errors)), covariance=TO_MATRIX @ terms,
        covariance_stderr=intervals.errors_along(TO_MATRIX, terms_errors), is_gaussian=is_gaussian,
        harmonics_covariance=terms_errors,
    )  # fmt: skip


def _moments(analysis: Analysis, calibration: Calibration | None) -> tuple[StateMoments, float, list[str]]:
    """The amplitude's parts and the variance's harmonics, the effective shots, and any notes on them."""
    unmap = np.eye(5)
    unmap[2:, 2:] = np.linalg.inv(analysis.frame.variance_map)
    x, p, _, cos, sin = unmap @ analysis.loose.values
    # Errors are weighed along the amplitude, across it, and in the two extreme variances and their angle.
    directions, ellipse = np.zeros((5, 5)), turned(math.atan2(sin, cos))
    directions[:2, :2] = turned(cmath.phase(complex(x, p)))
    directions[2:, 2:] = [[1, *-ellipse[0]], [1, *ellipse[0]], [0, *ellipse[1]]]
    factors, _ = analysis.autocorrelation_time(directions @ unmap, loose=True)
    factors[2:] = factors[2:].max()  # few shots are near the quietest angle, too few to show their own
    phases = [1, 4]  # a wandering oscillator turns the amplitude and the ellipse
    per_radian = np.array([math.hypot(x, p), 2 * math.hypot(cos, sin)])
    of_wander, _ = analysis.autocorrelation_time(
        directions[phases] @ unmap, loose=True, per_radian=per_radian
    )
    factors[phases] = np.maximum(factors[phases], of_wander)
    stretch = intervals.stretching(directions, factors) @ unmap
    added = unmap @ analysis.calibration_covariance(calibration) @ unmap.T

    def physical(moments: StateMoments) -> StateMoments:
        return StateMoments(unmap @ moments.values, stretch @ moments.covariance @ stretch.T + added)

    own = physical(analysis.loose)
    rivals = [
        Rival(reason, physical(moments))
        for reason, moments in analysis.rivals(loose=True)
        if not analysis.separation.has_lobes or reason != separation.UNRESOLVED
    ]
    covariance, reasons = intervals.widened(own, rivals, directions)
    notes = [f"the errors are widened: {reason}" for reason in dict.fromkeys(reasons) if reason]
    return StateMoments(own.values, covariance), len(analysis.record.outcomes) / factors.max(), notes


def _ellipse(terms: Floats, errors: Floats, origin_stderr: float) -> dict[str, Any]:
    """The squeezing, anti-squeezing, angle and purity, with their errors. `origin_stderr` is among them."""
    noise, cos, sin = terms
    (along, across), swing = np.insert(turned(math.atan2(sin, cos)), 0, 0, 1), math.hypot(cos, sin)

    def stderr(slope: Floats) -> float:
        return math.sqrt(abs(slope @ errors @ slope))

    is_round = swing < 2 * stderr(along)
    scatter = stderr(across) ** 2 - (2 * swing * origin_stderr) ** 2
    swing = math.sqrt(max(swing**2 - scatter, 0))  # noise alone makes any circle an ellipse
    least, largest = (value if value > 0 else math.nan for value in (noise - swing, noise + swing))
    by_least, by_largest = (np.eye(3)[0] - along) / least, (np.eye(3)[0] + along) / largest
    purity = VACUUM_VARIANCE / math.sqrt(least * largest)
    return {
        "squeezing_db": _DECIBELS * math.log(VACUUM_VARIANCE / least),
        "squeezing_db_stderr": _DECIBELS * stderr(by_least),
        "antisqueezing_db": _DECIBELS * math.log(largest / VACUUM_VARIANCE),
        "antisqueezing_db_stderr": _DECIBELS * stderr(by_largest),
        "angle": math.atan2(-sin, -cos) / 2 % math.pi,
        "angle_stderr": math.inf if is_round or not swing else stderr(across) / (2 * swing),
        "purity": purity,
        "purity_stderr": purity * stderr(by_least + by_largest) / 2,
    }

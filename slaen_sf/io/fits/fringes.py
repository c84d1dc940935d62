"""The span of a piezo scan, from the fringes that bright light shows.

At the position u on the ramp, from 0 to 1, the mean outcome is

    offset + a cos(angle) + b sin(angle),    angle = c_1 u + c_2 u^2 + ...,

where the higher terms are the piezo's bend. The span is the sum of the terms c_k.
"""

import math
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.fits.level import TINY, madn, winsorised_long_run_variance

_MOST_POINTS = 4096
"""A longer record is fitted by the medians of this many stretches."""
_FEWEST_SHOTS = 30
_OVERSAMPLING = 16
"""The first guess of the span is a multiple of 2 pi over this, which is close enough for the fit."""
_CLIP = 4
"""For first guesses, outcomes count up to so many median deviations. A sinusoid reaches 1.4."""
_CAUCHY_SCALE = 2.4
"""In standard deviations. It gives Cauchy's loss an efficiency of 95% on normal noise."""
_RESCALINGS = 3
_MOST_EVALUATIONS = 30
"""The fit is repeated so often with the scale of its last residuals, and each time stops after so many."""
_MOST_BENDS = 3
_FIRST_BENDS = 0, -0.15, 0.15
"""The shares of c_1 from which c_2 is searched. Piezos bend by about that much, either way."""
_SIGMAS_FOR_A_BEND = 3
_SIGMAS_FOR_A_FRINGE = 7
"""The search over all spans finds amplitudes of up to about 5 standard errors in pure noise."""
_LEAST_SPAN = 1.5 * math.pi
_LARGEST_SPAN_ERROR = 0.5
"""With less of a fringe, or a larger error in radians, the span trades against offset and amplitude."""


class Scan(NamedTuple):
    """The angles of a piezo scan.

    Attributes:
        angles: shape (shots,), in radians from the start of the ramp.
        span: the angle from one end of the ramp to the other.
        span_stderr: its standard error.
        stderr: that of the angle of the average shot, which the phase inherits.
        is_bent: whether the angle is not linear in the ramp.
    """

    angles: Floats
    span: float
    span_stderr: float = 0.0
    stderr: float = 0.0
    is_bent: bool = False


class _FringeFit(NamedTuple):
    """The terms c_k, their covariance, the size of the residuals, and the amplitude in standard errors."""

    terms: Floats
    covariance: Floats
    noise: float
    significance: float


def fit_span(position: Floats, outcomes: Floats) -> Scan:
    """The scan whose fringes best fit the outcomes at these positions, with as many bends as they show."""
    u, y = _thinned(position, outcomes)
    fit = _fit(u, y, np.array([_strongest_span(u, y)]))
    for _ in range(_MOST_BENDS):
        bends = _FIRST_BENDS if len(fit.terms) == 1 else [0]
        bent = min((_with_bend(u, y, fit, bend) for bend in bends), key=lambda trial: trial.noise)
        if not abs(bent.terms[-1]) > _SIGMAS_FOR_A_BEND * math.sqrt(bent.covariance[-1, -1]):
            break
        fit = bent

    # A bend too slight to be seen still moves the start, so one more term is fitted.
    wider = _with_bend(u, y, fit, 0)
    span = wider.terms.sum()
    span_stderr = math.sqrt(wider.covariance.sum())
    if not (
        fit.significance > _SIGMAS_FOR_A_FRINGE and span_stderr < _LARGEST_SPAN_ERROR and span > _LEAST_SPAN
    ):
        raise ValueError(
            "the record shows no clear fringe to fit a span to: the light is too dim, or the scan too short "
            "or uneven. Give span as a number"
        )
    mean_powers = _powers(u, len(wider.terms)).mean(0)
    stderr = math.sqrt(mean_powers @ wider.covariance @ mean_powers)
    angles = np.polyval([*wider.terms[::-1], 0], position)
    return Scan(angles, span, span_stderr, stderr, is_bent=len(fit.terms) > 1)


def _thinned(position: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
    """At most `_MOST_POINTS` positions in order, and their outcomes in median deviations from the median."""
    order = np.argsort(position, kind="stable")
    order = order[np.isfinite(outcomes[order])]
    size = math.ceil(len(order) / _MOST_POINTS) or 1
    stretches = order[: len(order) // size * size].reshape(-1, size)
    if len(stretches) >= _FEWEST_SHOTS:
        y = np.median(outcomes[stretches], 1)
        y -= np.median(y)
        if spread := np.median(np.abs(y)):
            return position[stretches].mean(1), y / spread
    raise ValueError(
        f"a span can be fitted only to {_FEWEST_SHOTS} shots or more that vary, so give span as a number"
    )


def _strongest_span(u: Floats, y: Floats) -> float:
    """The peak of the periodogram, from half a fringe up to one for every two points."""
    clipped = y.clip(-_CLIP, _CLIP)
    binned = np.bincount(np.rint(u * _MOST_POINTS).astype(int), clipped - clipped.mean())
    spectrum = np.abs(np.fft.rfft(binned, _OVERSAMPLING * _MOST_POINTS))[: _OVERSAMPLING // 2 * len(y)]
    return max(int(spectrum.argmax()) * math.tau / _OVERSAMPLING, math.pi)


def _powers(u: Floats, count: int) -> Floats:
    return u[:, None] ** np.arange(1, count + 1)


def _with_bend(u: Floats, y: Floats, fit: _FringeFit, bend: float) -> _FringeFit:
    """The fit with one more term, which starts as the share `bend` of c_1, at the same span."""
    terms = np.append(fit.terms, bend * fit.terms[0])
    terms[0] -= terms[-1]
    return _fit(u, y, terms)


def _fit(u: Floats, y: Floats, terms: Floats) -> _FringeFit:
    """An M-estimate with Cauchy's loss, from these terms. The parameters are offset, a, b and c_k."""
    from scipy.optimize import least_squares

    powers = _powers(u, len(terms))

    def waves(terms: Floats) -> Floats:
        return np.column_stack([np.ones_like(u), np.cos(powers @ terms), np.sin(powers @ terms)])

    def residuals(parameters: Floats) -> Floats:
        return waves(parameters[3:]) @ parameters[:3] - y

    def jacobian(parameters: Floats) -> Floats:
        _, a, b = parameters[:3]
        linear = waves(parameters[3:])
        by_angle = b * linear[:, 1] - a * linear[:, 2]
        return np.hstack([linear, powers * by_angle[:, None]])

    parameters = np.concatenate([np.linalg.lstsq(waves(terms), y.clip(-_CLIP, _CLIP))[0], terms])
    for _ in range(_RESCALINGS):
        scale = _CAUCHY_SCALE * madn(residuals(parameters)) + TINY
        parameters = least_squares(
            residuals, parameters, jacobian, loss="cauchy", f_scale=scale, max_nfev=_MOST_EVALUATIONS
        ).x

    # Huber's sandwich covariance, since squeezed light is noisier at some angles than at others.
    left = residuals(parameters)
    slopes = jacobian(parameters)
    weights = 1 / (1 + (left / scale) ** 2)
    scores = left * weights
    bread = np.linalg.pinv(slopes.T * (2 * weights**2 - weights) @ slopes)
    autocorrelation_time = winsorised_long_run_variance(scores) / (np.mean(scores**2) or 1)
    covariance = bread @ (slopes.T * scores**2 @ slopes) @ bread * max(autocorrelation_time, 1)
    amplitude_stderr = math.sqrt(2 * winsorised_long_run_variance(left) / len(left)) + TINY
    significance = math.hypot(*parameters[1:3]) / amplitude_stderr
    return _FringeFit(parameters[3:], covariance[3:, 3:], madn(left), significance)

"""The angles of a piezo scan: where each shot stands on the ramp, and the span that the fringes show."""

import math
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.robust import correlation
from slaen_sf.robust.iteration import MAD_PER_SIGMA

_POINTS = 4096
"""A longer record is fitted by the medians of this many stretches."""
_LEAST_SPAN = 1.5 * math.pi


class Scan(NamedTuple):
    angles: Floats
    span: float
    span_stderr: float
    stderr: float
    """Of the angle of the average shot, which the phase inherits."""
    is_bent: bool = False


def along(ramp: Floats) -> tuple[Floats, float]:
    """Each shot's position, from 0 at the ramp's lowest value to 1 at its highest, and the error of that 0.

    The ramp's own noise would push its extremes apart, so it is smoothed first.
    """
    from scipy.signal import savgol_filter

    if len(ramp) < 10 or not np.ptp(ramp):
        raise ValueError("a ramp must have at least 10 rows, and must not be constant")
    count = np.linspace(-1, 1, len(ramp))
    smooth = ramp.mean() + count * (count @ ramp) / (count @ count)
    noise, error = np.diff(ramp, 2).std() / math.sqrt(6), 0.0
    if (ramp - smooth).std() > 1.2 * noise:  # not one straight sweep
        noise, lag = np.median(np.abs(np.diff(ramp, 2))) / MAD_PER_SIGMA / math.sqrt(6), 1 + len(ramp) // 200
        slope = np.median(np.abs(ramp[lag:] - ramp[:-lag])) / lag or np.ptp(ramp) / len(ramp)
        # A wider window leaves less noise, but rounds the turning points by a tenth of its length.
        window = int(np.clip((10 * noise / slope) ** (2 / 3), 5, min(135, len(ramp) - 1))) | 1
        smooth, error = savgol_filter(ramp, window, 2), 1.2 * noise / math.sqrt(window)
        if np.abs(smooth - ramp).max() > 6.5 * noise:  # it jumps back, or has no noise to take off
            smooth, error = ramp, 0.5 * noise
    return (smooth - smooth.min()) / np.ptp(smooth), error / np.ptp(smooth)


def fit_span(position: Floats, outcomes: Floats) -> Scan:
    """Fit offset + a cos(angle) + b sin(angle), with an angle that starts at 0 and may bend as piezos do."""
    order = np.argsort(position, kind="stable")
    order = order[np.isfinite(outcomes[order])]
    size = -(-len(order) // _POINTS) or 1
    stretches = order[: len(order) // size * size].reshape(-1, size)
    u, y = position[stretches].mean(1), np.median(outcomes[stretches], 1)
    if len(y) < 30 or not (spread := np.median(np.abs(y - np.median(y)))):
        raise ValueError("a span can be fitted only to 30 shots or more that vary, so give span as a number")
    y = (y - np.median(y)) / spread

    bins = np.bincount(np.rint(u * _POINTS).astype(int), y.clip(-4, 4) - y.clip(-4, 4).mean())
    spectrum = np.abs(np.fft.rfft(bins, 16 * _POINTS))[: 8 * len(y)]
    fit = _Fringes.fit(u, y, np.array([max(int(spectrum.argmax()), 8) * math.tau / 16]))
    for _ in range(3):  # terms in position ** 2 and beyond, while the record asks for them
        trials = [fit.bent(u, y, bend) for bend in (0, -0.15, 0.15)[: 1 + 2 * (len(fit.terms) == 1)]]
        bent = min(trials, key=lambda trial: trial.noise)
        if not abs(bent.terms[-1]) > 3 * math.sqrt(bent.covariance[-1, -1]):
            break
        fit = bent

    # A bend too slight to be seen still moves the start, so one more term is fitted.
    wider = fit.bent(u, y, 0)
    mean_powers = np.array([np.mean(u**k) for k in range(1, len(wider.terms) + 1)])
    span, span_stderr = wider.terms.sum(), math.sqrt(wider.covariance.sum())
    if not (fit.significance > 7 and span_stderr < 0.5 and span > _LEAST_SPAN):
        raise ValueError(
            "the record shows no clear fringe to fit a span to: the light is too dim, or the scan too short "
            "or uneven. Give span as a number"
        )
    stderr = math.sqrt(mean_powers @ wider.covariance @ mean_powers)
    return Scan(np.polyval([*wider.terms[::-1], 0], position), span, span_stderr, stderr, len(fit.terms) > 1)


def long_run_variance(residuals: Floats) -> float:
    """What the variance of independent points would be, for a mean as uncertain as that of these."""
    spread = np.median(np.abs(residuals)) / MAD_PER_SIGMA
    kept = residuals.clip(-4 * spread, 4 * spread)
    return float(np.mean(kept**2) * correlation.autocorrelation_time((kept - kept.mean())[None])[0, 0])


class _Fringes(NamedTuple):
    terms: Floats
    """The angle's coefficients of position, position ** 2 and so on."""
    covariance: Floats
    noise: float
    significance: float
    """The amplitude, in standard errors."""

    @classmethod
    def fit(cls, u: Floats, y: Floats, terms: Floats) -> _Fringes:
        from scipy.optimize import least_squares

        powers = u[:, None] ** np.arange(1, len(terms) + 1)

        def waves(terms: Floats) -> Floats:
            return np.column_stack([np.ones_like(u), np.cos(powers @ terms), np.sin(powers @ terms)])

        def residuals(p: Floats) -> Floats:
            return waves(p[3:]) @ p[:3] - y

        def slopes(p: Floats) -> Floats:
            linear = waves(p[3:])
            return np.hstack([linear, powers * (p[2] * linear[:, 1] - p[1] * linear[:, 2])[:, None]])

        p = np.concatenate([np.linalg.lstsq(waves(terms), y.clip(-4, 4))[0], terms])
        for _ in range(3):
            scale = 2.4 * np.median(np.abs(residuals(p))) / MAD_PER_SIGMA + 1e-9
            p = least_squares(residuals, p, slopes, loss="cauchy", f_scale=scale, max_nfev=30).x

        # The sandwich, since squeezed light is noisier at some angles than at others.
        r, jacobian = residuals(p), slopes(p)
        weights = 1 / (1 + (r / scale) ** 2)
        pull = r * weights
        bread = np.linalg.pinv(jacobian.T * (2 * weights**2 - weights) @ jacobian)
        inflation = long_run_variance(pull) / (np.mean(pull**2) or 1)
        covariance = bread @ (jacobian.T * pull**2 @ jacobian) @ bread * max(inflation, 1)
        error = math.sqrt(2 * long_run_variance(r) / len(r)) + 1e-12
        return cls(p[3:], covariance[3:, 3:], float(np.median(np.abs(r))), math.hypot(*p[1:3]) / error)

    def bent(self, u: Floats, y: Floats, bend: float) -> _Fringes:
        terms = np.append(self.terms, bend * self.terms[0])
        terms[0] -= terms[-1]
        return self.fit(u, y, terms)

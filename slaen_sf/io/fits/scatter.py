"""The noise on the points of a spectrum, told apart from its resonances and spurs.

An analyser's points scatter by the same number of dB at any level, and its resolution and video bandwidths
correlate neighbours. That correlation is the same for all traces at one setting, so it is measured on shot
noise, which has no resonances. It is modelled as a first-order autoregression along the sweep.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slaen_sf.arrays import Floats, Indices
from slaen_sf.io.fits.level import OUTLYING, TINY, madn, winsorised
from slaen_sf.robust.correlation import student_widening

_SPUR_WINDOWS = 21, 201
"""A running median passes over spurs with a tenth of the points, within these limits."""
_SPUR_SKIRT = 2
"""The points on each side of a spur that it still lifts, by less than the noise shows."""
_TREND_TIMES = 20
"""A trend that is taken over so many autocorrelation times leaves 89% of the noise's variance."""
_CENTRE_WEIGHT = 2.25
"""A running parabola over w points has this weight over w at its centre, and takes up that share of noise."""
_CORRECTIONS = 4
"""That share depends on the autocorrelation time, which has settled after so many rounds."""
_FAINT = 0.2
"""A correlation below this may as well come from ripple in the detector's response, which cancels."""
_NOISELESS = 0.01
"""Shot noise that scatters by less than this share of the trace is a fit or a constant."""
_THIRD_DIFFERENCE_VARIANCE = [-2, 12, -30, 20]
"""That of unit noise, as a polynomial in the correlation of the points between which it is taken."""
_LONGEST_LAG = 8
"""Differences are taken over at most this part of a trace, so that most of its points have one."""
_ROUGHNESS_ORDER = 5
"""Differences of this order cancel even a dip that is only a few points wide."""
_LEVEL_LAGS = 20
_QUIET_SHARE = 1 / 3
_FEWEST_QUIET = 60
"""Scatter is measured where a median over so many lags is lowest: that share of a trace, or 60 lags."""


class SweepCorrelation(NamedTuple):
    """How the noise of a sweep is correlated.

    Attributes:
        time: the integrated autocorrelation time, in points. It is 1 for independent ones.
        freedom: the degrees of freedom with which the noise is known.
        scatter_per_roughness: its standard deviation over the size of its differences between neighbours.
    """

    time: float
    freedom: float
    scatter_per_roughness: float

    @property
    def lag_1(self) -> float:
        """The correlation of neighbours, in an autoregression with this time."""
        return (self.time - 1) / (self.time + 1)

    def stderr(self, weights: Floats) -> float:
        """The standard error of sum(weights * z), for such noise z of variance 1.

        It is widened by Student's t, so that 1.96 of them make a 95% interval.
        """
        from scipy.signal import lfilter

        with_earlier = lfilter([1], [1, -self.lag_1], weights)
        variance = 2 * weights @ with_earlier - weights @ weights
        return student_widening(self.freedom) * math.sqrt(variance)

    def spread_of_mean(self, points: int | Indices) -> Floats:
        """The standard deviation of the mean of so many neighbouring points of such noise."""
        rho = self.lag_1
        end_effect = 2 * rho * (1 - rho**points) / (points * (1 - rho) ** 2)
        return np.sqrt((self.time - end_effect) / points)

    def draw(self, points: int, rng: np.random.Generator) -> Floats:
        """Such noise, of variance 1."""
        from scipy.signal import lfilter

        innovations = rng.normal(size=points)
        innovations[1:] *= math.sqrt(1 - self.lag_1**2)
        return lfilter([1], [1, -self.lag_1], innovations)

    def scatter_db(self, trace: Floats) -> float:
        """The standard deviation of a trace's points.

        Resonances inflate differences over the autocorrelation time. Differences between neighbours are
        proof against them, but only compare with those of shot noise, and come out too large if that was
        smoothed. So the smaller result counts.
        """
        by_comparison = self.scatter_per_roughness * _roughness(trace)
        return max(min(_scatter(trace, self.time), by_comparison), TINY)


def sweep_correlation(shot_noise: Floats, trace: Floats) -> SweepCorrelation:
    """The correlation of the noise on shot noise, or on the trace if shot noise has none. Both are in dB.

    The trend's window is doubled until it spans many autocorrelation times, so that it follows the detector's
    response as closely as the noise allows.
    """
    shot_scatter, trace_scatter = (_scatter(own, 1) for own in (shot_noise, trace))
    reference = shot_noise if shot_scatter > _NOISELESS * trace_scatter else trace
    series = reference[~spurs(reference)]
    window = 2 * _TREND_TIMES
    while True:
        time = _autocorrelation_time(winsorised(_residuals(series, window)), min(window, len(series)))
        if window >= min(_TREND_TIMES * time, len(series)):
            break
        window *= 2

    independent = len(series) / time
    quiet = min(independent, max(_QUIET_SHARE * independent, _FEWEST_QUIET))
    freedom = max(2, quiet / 2 - 2)  # neighbouring differences overlap, and so count half
    return SweepCorrelation(time, freedom, _scatter(reference, time) / max(_roughness(reference), TINY))


def spurs(trace: Floats) -> NDArray[np.bool_]:
    """The points of narrow peaks and dropouts on a trace in dB that is smooth at most of its points."""
    from scipy.ndimage import binary_dilation, median_filter

    window = int(np.clip(len(trace) // 10, *_SPUR_WINDOWS)) | 1
    median = median_filter(trace, window, mode="nearest")
    # On a steep slope the median is the trace itself, noise and all, so it is smoothed in turn.
    excess = trace - median + _residuals(median, window)
    excess -= median_filter(excess, window, mode="mirror")
    spread = max(madn(excess), _scatter(trace, 1))  # in a short trace, either may be small by chance
    is_spur = binary_dilation(np.abs(excess) > OUTLYING * spread, iterations=_SPUR_SKIRT)
    return is_spur if spread > TINY and is_spur.mean() < 1 / 2 else np.zeros(len(trace), bool)


def _residuals(trace: Floats, window: int) -> Floats:
    """What a running parabola over about so many points leaves."""
    from scipy.signal import savgol_filter

    return trace - savgol_filter(trace, min(window, len(trace) - 1) | 1, 2)


def _scatter(trace: Floats, time: float) -> float:
    """The standard deviation of points with this autocorrelation time, from third differences over it."""
    lag = max(1, min(round(time), len(trace) // _LONGEST_LAG))
    lag_1 = (time - 1) / (time + 1)
    return _size_of_differences(trace, 3, lag) / math.sqrt(np.polyval(_THIRD_DIFFERENCE_VARIANCE, lag_1**lag))


def _roughness(trace: Floats) -> float:
    return _size_of_differences(trace, _ROUGHNESS_ORDER, 1)


def _size_of_differences(trace: Floats, order: int, lag: int) -> float:
    """The root mean square of differences in the lowest part of a trace. Resonances may crowd the rest."""
    from scipy.ndimage import median_filter

    differences = trace
    for _ in range(order):
        differences = differences[lag:] - differences[:-lag]
    # A level that is taken over far more points than a difference does not select for its noise.
    window = min(_LEVEL_LAGS * lag, _SPUR_WINDOWS[1]) | 1
    levels = median_filter(trace, window, mode="mirror")[order * lag // 2 :][: len(differences)]
    count = max(round(_QUIET_SHARE * len(differences)), _FEWEST_QUIET * lag)
    quiet = differences[np.argsort(levels, kind="stable")[:count]]
    return math.sqrt(np.mean(winsorised(quiet) ** 2))


def _autocorrelation_time(residuals: Floats, window: int) -> float:
    """The sum of the correlations of `_residuals` at all lags, positive and negative.

    From the first lag at which the correlation is `_FAINT`, it is taken to decay exponentially. The trend has
    taken the share `_CENTRE_WEIGHT * time / window` of the variance out of every lag, which is added back.
    `robust.correlation` cannot serve here, since it looks at the slowest scales, which the trend has removed.
    """
    from scipy.signal import correlate

    products = correlate(residuals, residuals)[len(residuals) - 1 :]
    if products[0] < TINY**2:
        return 1.0
    time = 1.0
    for _ in range(_CORRECTIONS):
        lost = _CENTRE_WEIGHT * min(time / window, 1 / _TREND_TIMES)
        correlations = np.append(lost + (1 - lost) * products / products[0], 0)
        lags = int(np.argmax(correlations < _FAINT))
        faint = max(correlations[lags], 0)
        time = 2 * (correlations[:lags].sum() + faint / (1 - faint ** (1 / lags))) - 1
    return float(time)

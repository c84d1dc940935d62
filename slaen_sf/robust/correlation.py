"""The package's one estimate of correlation in time, and what that does to the error of a mean.

The mean of n correlated values has the variance `tau * variance / n`, where

    tau = 1 + 2 * (rho_1 + rho_2 + ...)

is the integrated autocorrelation time, and rho_k the correlation at lag k. So n / tau is the effective number
of independent values, and `tau * variance` is the long-run variance.

`long_run_variance` takes one series as it was measured. `autocorrelation_time` is the estimate behind it, for
many rows of scores at once, and `autocorrelation_time_in_pieces` is that for scores too long to hold.
`neighbour_time` counts only the correlation of neighbours, as behind a filter.
`slow_wander` extends the estimate to the slowest scales, which have too few values for an autoregression.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from slaen_sf import limits
from slaen_sf.arrays import Floats
from slaen_sf.jit import kernel

FEWEST = 32
"""A shorter series shows only strong correlation, so by default it counts as independent."""
_FEWEST_FOR_STRONG = 8
"""Below this length, not even a random walk stands out from white noise."""
_HIGHEST_ORDER = 4
"""Of the autoregression. It spans the step of 4 from one time scale to the next."""
_STRONG_LAG_1 = 0.3
"""With more correlation between neighbours, a slower part may hide that only a coarser scale shows."""
_CLEARLY_CORRELATED = 1.2
"""Beyond this autocorrelation time, the coarser scales are not offered the model of white noise."""
_SIGMAS_TO_FIND = 2.3
"""For a coarser scale to overrule a verdict of independence: 1% of false alarms at each scale."""
_SIGMAS_TO_RAISE = 1.0
"""For a coarser scale to raise a correlation that is beyond doubt already."""
_LEAST_SHARE_SEEN = 0.5
"""A series is taken to show at least this share of its variance. A random walk would show none."""
_SHARP_PHASE = 0.03
"""In radians. A common wander, of some 0.05 rad, can outweigh a smaller standard error, but not a larger."""
_EVIDENCE_IF_SHARP = 1.0
"""The Bayes factor from which such a phase is taken to wander. One steady record in eight reaches it. With
less, short records would cover better, but only by widening more steady ones."""
_EVIDENCE_IF_BROAD = 2.0
"""The same for any other phase. About 4% of steady records reach it."""
_UPPER_END = 0.975
"""The quantile at which a two-sided 95% interval ends."""
_SLOW_MODES = np.arange(1, 33)
"""The half periods per record of the cosines in which wander is looked for."""
_SLOW_BINS = 256
"""Scores are first summed into so many bins, which is 16 for each period of the fastest of those cosines."""
_WANDER_POWERS = np.geomspace(0.5, 128, 17)
"""From wander that hardly widens an error bar, to some that the autoregression cannot miss."""
_WANDER_CORNERS = np.geomspace(1, _SLOW_MODES[-1], 6)
_COSINES = np.sqrt(2) * np.cos(np.pi * np.outer((np.arange(_SLOW_BINS) + 0.5) / _SLOW_BINS, _SLOW_MODES))
_FAST: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


class LongRunVariance(NamedTuple):
    """How much a series scatters, as far as its mean is concerned.

    Attributes:
        variance: the long-run variance, which is `length` times the variance of the mean.
        autocorrelation_time: the integrated one, in steps of the series. It is 1 for independent values.
        freedom: the degrees of freedom of `variance`, for Student's t.
        length: the number of values.
    """

    variance: float
    autocorrelation_time: float
    freedom: float
    length: int

    @property
    def stderr(self) -> float:
        """The mean's standard error, widened by Student's t so that 1.96 of them make a 95% interval."""
        return float(student_widening(self.freedom) * np.sqrt(self.variance / self.length))


class Wander(NamedTuple):
    """What `slow_wander` found, for each row.

    Attributes:
        time: the posterior mean of the autocorrelation time, given that the row wanders.
        log_evidence: the logarithm of the Bayes factor for wander against none.
    """

    time: Floats
    log_evidence: Floats

    def time_if(self, least_evidence: Floats | float) -> Floats:
        """`time` where the Bayes factor exceeds this, and 1 elsewhere."""
        return np.where(self.log_evidence > np.log(least_evidence), self.time, 1)


def student_widening(freedom: float) -> float:
    """The factor on a standard error of so many degrees of freedom, for 1.96 of them to cover in 95%."""
    return float(special.stdtrit(freedom, _UPPER_END) / special.ndtri(_UPPER_END))


def long_run_variance(series: ArrayLike) -> LongRunVariance:
    """The long-run variance of a series of 2 values or more, in the order in which they were measured.

    A series must last about as long as its correlation to show it. At a lag-1 correlation of 0.95, for which
    tau is 39, `mean +- 1.96 stderr` covers in 76% with 16 values, 86% with 32, 91% with 64, 97% with 400.
    """
    values = np.asarray(series, float)
    if values.ndim != 1 or len(values) < 2:
        raise ValueError(f"a long-run variance needs a series of 2 values or more, got shape {values.shape}")
    length = len(values)
    centred = values - values.mean()
    size = np.abs(centred).max() or 1.0  # keeps fourth powers in range, whatever the unit
    [time], [freedom] = autocorrelation_time(centred[None] / size, _FEWEST_FOR_STRONG)
    # Squares around the series' own mean lack that mean's variance: they hold 1 - tau / n of the whole.
    share_seen = max(1 - time / length, _LEAST_SHARE_SEEN)
    variance = np.mean(centred**2) / share_seen
    return LongRunVariance(float(time * variance), float(time), float(freedom), length)


def autocorrelation_time_in_pieces(
    scores: Callable[[slice], Floats], n: int, per_radian: Floats | None = None
) -> Floats:
    """`autocorrelation_time` of rows of n scores, which `scores(columns)` makes on demand.

    Long rows are kept only as sums over a few neighbours, since the whole sum is the same. If the rows are
    the scores of phases, `per_radian` is how much a radian changes each sum, and `slow_wander` counts too.

    Returns:
        Shape (3, rows): the times, their degrees of freedom, and each row's centred sum of squares.
    """
    block = -(-n // limits.CHUNK)
    parts = []
    power = np.zeros(1)
    for blocks in limits.chunks(n // block, 8 * block):
        piece = scores(slice(blocks.start * block, blocks.stop * block))
        parts.append(piece if block == 1 else piece.reshape(len(piece), -1, block) @ np.ones(block))
        power = power + np.vecdot(piece, piece)
    sums = np.hstack(parts)
    mean = sums.mean(1)
    sums -= mean[:, None]
    power = power - mean**2 * n / block**2
    time, freedom = autocorrelation_time(sums)
    if per_radian is not None:
        least_evidence = evidence_of_wander(np.sqrt(np.abs(power)), per_radian)
        time = np.maximum(time, slow_wander(sums).time_if(least_evidence))
    if block > 1:
        time = np.fmax(time * np.vecdot(sums, sums) / np.maximum(power, np.finfo(float).tiny), 1)
    return np.array([time, freedom, power])


@kernel(**_FAST)
def neighbour_time(rows: Floats) -> float:
    """The longest (1 + |rho|) / (1 - |rho|) among `rows` (rows, n), for the correlation rho of neighbours.

    A negative rho counts too. It correlates squares just as much, and so it does values at settings that
    alternate from shot to shot.
    """
    n_rows, n = rows.shape
    both_signs = np.empty((2 * n_rows, n))
    for i in range(n_rows):
        mean = rows[i].mean()
        for j in range(n):
            both_signs[2 * i, j] = rows[i, j] - mean
            both_signs[2 * i + 1, j] = mean - rows[i, j] if j % 2 else rows[i, j] - mean
    return autocorrelation_time(both_signs, FEWEST, True)[0].max()


def evidence_of_wander(stderr: Floats, per_radian: Floats) -> Floats:
    """The Bayes factor from which a phase is taken to wander, given its standard error if it does not.

    That error is in any unit, of which `per_radian` make a radian.
    """
    return np.where(stderr < _SHARP_PHASE * per_radian, _EVIDENCE_IF_SHARP, _EVIDENCE_IF_BROAD)


def slow_wander(rows: Floats) -> Wander:
    """Whether each row of scores (rows, n) with mean 0 wanders on the scale of the record, and how much.

    A phase that wanders by less than one shot can resolve hardly correlates neighbours, yet it may dominate
    the error of their sum. It shows in the row's slowest cosine components. Those are taken on a clock that
    runs with the squared scores, since only informative shots feel the wander. In units of the level that
    fast correlation explains, component k then has the variance

        1 + power / (1 + (k / corner)^2),

    which is white noise and a Lorentzian. Whittle's likelihood weighs a grid of powers and corners.
    """
    n_rows, n = rows.shape
    squares = rows**2
    total = squares.sum(1, keepdims=True)
    if n < _SLOW_BINS or not np.isfinite(total).all():
        return Wander(np.ones(n_rows), np.full(n_rows, -np.inf))
    total[total == 0] = 1
    clock = (squares.cumsum(1) - squares / 2) / total
    bins = np.minimum(clock * _SLOW_BINS, _SLOW_BINS - 1).astype(np.intp)
    binned = np.array([np.bincount(own, row, _SLOW_BINS) for own, row in zip(bins, rows, strict=True)])
    fast_time, _ = autocorrelation_time(rows, lag_1_only=True)
    periodogram = (binned @ _COSINES) ** 2 / total / fast_time[:, None]

    powers = _WANDER_POWERS.repeat(len(_WANDER_CORNERS))
    corners = np.tile(_WANDER_CORNERS, len(_WANDER_POWERS))
    spectra = 1 + powers / (1 + (_SLOW_MODES[:, None] / corners) ** 2)
    prior = (1 + powers) ** -0.5  # a wander is the less likely, the more it widens the error bar
    log_ratios = (periodogram @ (1 - 1 / spectra) - np.log(spectra).sum(0)) / 2
    highest = log_ratios.max(1)
    posterior = prior / prior.sum() * np.exp(log_ratios - highest[:, None])
    log_evidence = highest + np.log(posterior.sum(1))
    time = fast_time * (posterior @ (1 + powers)) / posterior.sum(1)
    return Wander(np.minimum(time, n), log_evidence)


@kernel(**_FAST)
def autocorrelation_time(rows: Floats, fewest: int = FEWEST, lag_1_only: bool = False) -> Floats:
    """The integrated autocorrelation time of each row of `rows` (rows, n), whose means must be 0.

    It is an autoregressive estimate of the spectrum at frequency 0 (Berk, Ann. Statist. 2, 489, 1974). The
    autoregression is fitted to the row, then to its sums over 4, 16, 64 ... values in turn, so that a low
    order reaches any time scale. A coarser fit takes over while the finer one is strongly correlated, or if
    it finds significantly more. Rows shorter than `fewest` count as independent. With `lag_1_only`, the
    time is (1 + rho) / (1 - rho) for the correlation rho of neighbours, and nothing slower counts.

    Returns:
        Shape (2, rows): the times, which are from 1 to n, and their degrees of freedom.
    """
    n = rows.shape[1]
    highest_order = 1 if lag_1_only else _HIGHEST_ORDER
    out = np.empty((2, len(rows)))
    sums = np.empty(n // 4)
    for i in range(len(rows)):
        series = rows[i]
        block = 1
        time = 1.0
        freedom = n - 1.0
        row_variance = 0.0
        is_strong = False
        while len(series) >= (fewest if block == 1 else FEWEST):
            least_order = 1 if time > _CLEARLY_CORRELATED else 0
            variance, own_time, variance_of_log, lag_1 = _autoregression(series, least_order, highest_order)
            if not 0 < variance < np.inf:
                break
            if block == 1:
                row_variance = variance
            found = variance * own_time / (row_variance * block)
            sigmas = np.log(found / time) / np.sqrt(variance_of_log)
            if (
                (block == 1 and own_time > 1)
                or (is_strong and len(series) >= 2 * FEWEST)
                or sigmas > (_SIGMAS_TO_FIND if time == 1 else _SIGMAS_TO_RAISE)
            ):
                time = found
                freedom = 2 / variance_of_log
                is_strong = lag_1 > _STRONG_LAG_1
            blocks = 0 if lag_1_only else len(series) // 4
            for j in range(blocks):
                sums[j] = series[4 * j] + series[4 * j + 1] + series[4 * j + 2] + series[4 * j + 3]
            series = sums[:blocks]
            block *= 4
        # An uncertain time makes errors follow Student's t, whose variance is larger.
        out[0, i] = min(time * (1 + 2 / freedom), n) if time > 1 else 1.0
        out[1, i] = max(freedom, 2.0) if time > 1 else n - 1.0
    return out


@kernel(**_FAST)
def _autoregression(
    series: Floats, least_order: int, highest_order: int
) -> tuple[float, float, float, float]:
    """Fits x[t] = a_1 x[t - 1] + ... + a_p x[t - p] + noise, by the Levinson-Durbin recursion.

    The Bayesian information criterion chooses p. The autocorrelation time is then
    (variance of the noise / variance of x) / (1 - a_1 - ... - a_p)^2.

    Returns:
        The variance of x, its autocorrelation time, the variance of that time's logarithm, and the
        correlation at lag 1.
    """
    n = len(series)
    work = np.zeros((3, _HIGHEST_ORDER + 1))
    products, coefficients, previous = work[0], work[1], work[2]
    for lag in range(highest_order + 1):
        total = 0.0
        later = series[lag:]
        for j in range(n - lag):
            total += series[j] * later[j]
        products[lag] = total
    lag_1 = products[1] / products[0]

    # Where a few stretches hold most of the power, only they can show a correlation.
    squares = 0.0
    later = series[1:]
    for j in range(n - 1):
        squares += (series[j] * later[j]) ** 2
    useful_length = max(min(n, products[0] ** 2 * (1 + 2 * lag_1**2) / squares), _FEWEST_FOR_STRONG)

    unexplained = 1.0
    time = 1.0
    variance_of_log = 2 / useful_length
    best_criterion = np.inf if least_order else 0.0
    for order in range(1, highest_order + 1):
        partial = products[order] / products[0]
        for j in range(1, order):
            partial -= coefficients[j] * products[order - j] / products[0]
            previous[j] = coefficients[j]
        partial /= unexplained
        coefficients[order] = partial
        total = partial
        for j in range(1, order):
            coefficients[j] -= partial * previous[order - j]
            total += coefficients[j]
        unexplained *= 1 - partial**2
        criterion = useful_length * np.log(unexplained) + order * np.log(n)
        if criterion < best_criterion:
            best_criterion = criterion
            time = unexplained / (1 - total) ** 2
            variance_of_log = (2 + 4 * max(order, order - 1 + time)) / useful_length
    return products[0] / n, time, variance_of_log, lag_1

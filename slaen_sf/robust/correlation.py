"""What correlation in time does to the variance of a sum."""

from collections.abc import Callable
from typing import Any

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats
from slaen_sf.jit import kernel

FEWEST = 32
"""A shorter series cannot show its correlation, and counts as independent."""
_ORDER = 4
_FAST: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def inflation_in_pieces(scores: Callable[[slice], Floats], n: int) -> Floats:
    """`inflation` of rows of n scores that are made on demand, then their sums of squares. Shape (3, rows).

    Long rows are kept only as sums over a few neighbours, since the whole sum is the same.
    """
    size, parts, power = -(-n // limits.CHUNK), [], np.zeros(1)
    for blocks in limits.chunks(n // size, 8 * size):
        piece = scores(slice(blocks.start * size, blocks.stop * size))
        parts.append(piece if size == 1 else piece.reshape(len(piece), -1, size) @ np.ones(size))
        power = power + np.vecdot(piece, piece)
    sums = np.hstack(parts)
    mean = sums.mean(1)
    sums, power = sums - mean[:, None], power - mean**2 * n / size**2
    factor, freedom = inflation(sums)
    if size > 1:
        factor = np.fmax(factor * np.vecdot(sums, sums) / np.maximum(power, 1e-300), 1)
    return np.array([factor, freedom, power])


@kernel(**_FAST)
def inflation(rows: Floats) -> Floats:
    """For each row of scores with mean 0: the variance of their sum over that of independent ones.

    Returns that factor, which is at least 1, and its degrees of freedom: shape (2, rows).

    An autoregression is fitted to the scores, then to their sums over 4, 16, 64 ... in turn, so that a low
    order reaches any time scale. A coarser fit takes over while the finer one is strongly correlated, or if
    it finds significantly more.
    """
    n = rows.shape[1]
    out, sums = np.empty((2, len(rows))), np.empty(n // 4)
    for i in range(len(rows)):
        series, size, factor, freedom, plain, strong = rows[i], 1, 1.0, n - 1.0, 0.0, False
        while len(series) >= FEWEST:
            variance, gain, spread, lag_1 = _autoregression(series, 1 if factor > 1.2 else 0)
            if not 0 < variance < np.inf:
                break
            if size == 1:
                plain = variance
            found = variance * gain / (plain * size)
            excess = np.log(found / factor) / np.sqrt(spread)
            if (
                (size == 1 and gain > 1)
                or (strong and len(series) >= 2 * FEWEST)
                or excess > (2.3 if factor == 1 else 1.0)
            ):
                factor, freedom, strong = found, 2 / spread, lag_1 > 0.3
            blocks = len(series) // 4
            for j in range(blocks):
                sums[j] = series[4 * j] + series[4 * j + 1] + series[4 * j + 2] + series[4 * j + 3]
            series, size = sums[:blocks], 4 * size
        # An uncertain factor makes errors follow Student's t, whose variance is larger.
        out[0, i] = min(factor * (1 + 2 / freedom), n) if factor > 1 else 1.0
        out[1, i] = max(freedom, 2.0) if factor > 1 else n - 1.0
    return out


@kernel(**_FAST)
def _autoregression(series: Floats, least_order: int) -> tuple[float, float, float, float]:
    """The variance, the long-run variance over it, the variance of the latter's log, and lag-1 correlation.

    It is Levinson's recursion, with the order chosen by the Bayesian information criterion.
    """
    n, work = len(series), np.zeros((3, _ORDER + 1))
    products, weights, previous = work[0], work[1], work[2]
    for lag in range(_ORDER + 1):
        total, later = 0.0, series[lag:]
        for j in range(n - lag):
            total += series[j] * later[j]
        products[lag] = total
    # Where a few stretches hold most of the power, only they can show a correlation.
    squares, later, lag_1 = 0.0, series[1:], products[1] / products[0]
    for j in range(n - 1):
        squares += (series[j] * later[j]) ** 2
    useful = max(min(n, products[0] ** 2 * (1 + 2 * lag_1**2) / squares), 8.0)
    left, gain, spread = 1.0, 1.0, 2 / useful
    best = np.inf if least_order else 0.0
    for order in range(1, _ORDER + 1):
        partial = products[order] / products[0]
        for j in range(1, order):
            partial -= weights[j] * products[order - j] / products[0]
            previous[j] = weights[j]
        partial /= left
        weights[order], total = partial, partial
        for j in range(1, order):
            weights[j] -= partial * previous[order - j]
            total += weights[j]
        left *= 1 - partial**2
        score = useful * np.log(left) + order * np.log(n)
        if score < best:
            best, gain = score, left / (1 - total) ** 2
            spread = (2 + 4 * max(order, order - 1 + gain)) / useful
    return products[0] / n, gain, spread, lag_1

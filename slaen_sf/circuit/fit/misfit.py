"""Does a fitted model explain its shots? If so, any selection of its whitened residuals is standard normal.

The residuals are put into bins: all in one, by setting, by time, and along each known parameter. For each
binning, chi-square tests ask whether their means are 0, their variances 1, and the detectors uncorrelated.
Bonferroni's rule joins the tests. The fit has used up some freedom, so they err on the model's side.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from slaen_sf.arrays import Floats, Indices
from slaen_sf.circuit.fit.likelihood import Verdict
from slaen_sf.jit import kernel
from slaen_sf.robust import correlation

_FULL_BIN = 30
"""Shots in a bin, for its sums to be about normal."""
_FOR_POWERFUL_TESTS = 1000
"""Independent shots, to fill the bins of a known parameter twice over."""
_FOR_SHAPE_TEST = 300
"""Shots, for the test of the residuals' shape to be about normal itself."""
_SHAPE_OF_CUT = 0.004
"""How far the outlier cut alone can move that test's statistic."""
_TOO_MANY_OUTLIERS = 0.05
"""With a larger share of outliers, the model is said not to fit."""
_FEW_OUTLIERS = 3
"""So many are never too many, however short the record."""
_SPANS_IN_TIME = (4, 32)
"""A few long spans show a steady drift best, and many short ones a brief fault."""
_BINS_ALONG_KNOWN = 16
_SETTINGS_FOR_EDGES = 4096
"""So many settings are enough to place those bins."""
_MOST_FOR_ALL_PAIRS = 12
"""With more detectors than this, only neighbours are tested for correlation."""


class _Test(NamedTuple):
    p_value: float
    finding: str


class _VarianceFactors(NamedTuple):
    """How many times more a sum of `residuals`, or of their `products`, varies than for independent ones."""

    residuals: float
    products: float


def verdict(
    z: Floats, setting: Indices, known: Mapping[str, Floats], n_outliers: int, is_normal: bool
) -> Verdict:
    """All tests together.

    Args:
        z: the whitened residuals (shots, k) of the shots that were kept, in the order of time.
        setting: the number of each one's setting.
        known: each known parameter that varies, with a value for each setting.
        n_outliers: how many shots were left out.
        is_normal: whether the model claims normal outcomes. If not, their tails are taken as they are.
    """
    n, k = z.shape
    tail_factor = 1.0 if is_normal else _tail_factor(z)
    if n_outliers > max(_TOO_MANY_OUTLIERS * (n + n_outliers), _FEW_OUTLIERS):
        return Verdict(
            0.0, f"{n_outliers / (n + n_outliers):.0%} of the shots are outliers", True, tail_factor
        )
    left, right = np.triu_indices(k, 1) if k <= _MOST_FOR_ALL_PAIRS else (np.arange(k - 1), np.arange(1, k))
    terms = np.hstack([np.ones((n, 1)), z, z * z, z[:, left] * z[:, right]])
    by_setting = _binned(setting, terms, max(map(len, known.values()), default=1))

    time = _fast_correlation(z, setting, by_setting)
    # At a lag-1 correlation rho, the time is (1 + rho) / (1 - rho). Products are correlated by rho^2.
    factors = _VarianceFactors(time, tail_factor * (time + 1 / time) / 2)

    binnings = {"overall": terms.sum(0)[None], "from setting to setting": by_setting}
    for spans in _SPANS_IN_TIME:
        binnings[f"in time, over {spans} spans"] = _binned(np.arange(n) * spans // n, terms, spans)
    tests = [test for name, sums in binnings.items() for test in _tests([name], sums[None], k, factors)]
    if known:
        tests += _tests([f"along {name}" for name in known], _along(known, by_setting), k, factors)
    if is_normal and n >= _FOR_SHAPE_TEST:
        tests.append(_shape_test(z, factors))
    worst = min(tests, default=_Test(1.0, ""))
    p_value = min(1.0, float(worst.p_value) * max(len(tests), 1))
    return Verdict(p_value, worst.finding, n >= _FOR_POWERFUL_TESTS * time, tail_factor)


def _tail_factor(z: Floats) -> float:
    """How many times more the squares of these residuals scatter than those of normal ones."""
    return max(1.0, float(np.var(z**2) / np.mean(z**2) ** 2 / 2))


def _fast_correlation(z: Floats, setting: Indices, by_setting: Floats) -> float:
    """The longest autocorrelation time of any detector, from neighbours alone, as behind a filter.

    A slower correlation is a drift or a fault of the model, and so is an offset of a whole setting. Neither
    may excuse itself.
    """
    counts = by_setting[:, :1]
    offsets = by_setting[:, 1 : 1 + z.shape[1]] * (counts >= _FULL_BIN) / np.maximum(counts, 1)
    return correlation.neighbour_time(np.ascontiguousarray((z - offsets[setting]).T))


def _along(known: Mapping[str, Floats], by_setting: Floats) -> Floats:
    """The sums (known, bins, terms) in bins that hold equally many settings along each known parameter."""
    some = [values[:: 1 + len(values) // _SETTINGS_FOR_EDGES] for values in known.values()]
    edges = np.quantile(some, np.arange(1, _BINS_ALONG_KNOWN) / _BINS_ALONG_KNOWN, axis=1).T
    bins = [own.searchsorted(values) for own, values in zip(edges, known.values(), strict=True)]
    return np.array([_binned(own, by_setting, _BINS_ALONG_KNOWN) for own in bins])


@kernel
def _binned(bins: Indices, terms: Floats, count: int) -> Floats:
    """The rows of `terms`, summed into `count` bins."""
    sums = np.zeros((count, terms.shape[1]))
    for row in range(len(bins)):
        for column in range(terms.shape[1]):
            sums[bins[row], column] += terms[row, column]
    return sums


def _tests(names: list[str], sums: Floats, k: int, factors: _VarianceFactors) -> Iterator[_Test]:
    """Chi-square tests of each binning in `sums` (names, bins, terms)."""
    counts, residuals, squares, products = np.split(sums, [1, 1 + k, 1 + 2 * k], 2)
    is_full = counts >= _FULL_BIN
    n = np.maximum(counts, 1)
    # The cube root of a chi-square over its n degrees of freedom is nearly normal, with the variance 2 / 9n
    # and the mean 1 - 2 / 9n (Wilson and Hilferty, PNAS 17, 684, 1931).
    root_variance = 2 / (9 * n)
    sigmas = {
        "mean": residuals / np.sqrt(n * factors.residuals),
        "noise": (np.cbrt(squares / n) - 1 + root_variance) / np.sqrt(root_variance * factors.products),
        "correlation": products / np.sqrt((n + 3) * factors.products),  # 3 more for their heavy tails
    }
    for what, found in sigmas.items():
        freedom = is_full.sum((1, 2)) * found.shape[2]
        chi_square = np.sum(is_full * found**2, (1, 2))
        for i in np.flatnonzero(freedom):
            yield _Test(special.chdtrc(freedom[i], chi_square[i]), f"the {what} is off {names[i]}")


def _shape_test(z: Floats, factors: _VarianceFactors) -> _Test:
    """Geary's test: the mean size of a residual, over their rms, tells heavy tails and lobes from normal."""
    ratio = np.abs(z).mean() / np.sqrt(np.mean(z * z))
    statistic = abs(ratio - np.sqrt(2 / np.pi)) / np.sqrt(1 - 3 / np.pi)
    sigmas = max(statistic - _SHAPE_OF_CUT, 0) * np.sqrt(z.size / factors.products)
    return _Test(2 * special.ndtr(-sigmas), "the outcomes are not normally distributed")

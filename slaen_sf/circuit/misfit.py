"""Does a fitted model explain its shots? If so, any selection of the residuals is standard normal."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import special

from slaen_sf.arrays import Floats, Indices
from slaen_sf.circuit.likelihood import variance_after_cut
from slaen_sf.jit import kernel
from slaen_sf.robust import correlation

_LEAST = 30
"""Shots in a bin, for its sums to be about normal."""
_FOR_STRONG_TESTS = 1000
_TOO_MANY_OUTLIERS = 0.05


def worst_test(
    residuals: Floats, kept: np.ndarray, setting: Indices, known: Mapping[str, Floats], tails: float | None
) -> tuple[float, str]:
    """The p-value of all tests together, and what the worst one saw.

    `known` has a value for each setting. `tails` is that of `heaviness`, or None if residuals must be normal.
    """
    n, k = residuals.shape
    if (dropped := n - np.count_nonzero(kept)) > max(_TOO_MANY_OUTLIERS * n, 3):
        return 0.0, f"{dropped / n:.0%} of the shots are outliers"
    z, setting = residuals[kept] / np.sqrt(variance_after_cut(k)), setting[kept]
    left, right = np.triu_indices(k, 1) if k <= 12 else (np.arange(k - 1), np.arange(1, k))
    parts = np.hstack([np.ones((len(z), 1)), z, z * z, z[:, left] * z[:, right]])
    per_setting = _sums(setting, parts, max(map(len, known.values()), default=1))
    sums = {"overall": parts.sum(0)[None], "from setting to setting": per_setting}
    for count in 4, 32:
        sums[f"in time, over {count} spans"] = _sums(np.arange(len(z)) * count // len(z), parts, count)
    inflation = _inflation(z, setting, per_setting, tails or 1)
    tests = [test for how, bins in sums.items() for test in _tests([how], bins[None], k, inflation)]
    if known:
        some = [values[:: 1 + len(values) // 4096] for values in known.values()]
        edges = np.quantile(some, np.arange(1, 16) / 16, axis=1).T
        along = [
            _sums(at.searchsorted(values), per_setting, 16)
            for at, values in zip(edges, known.values(), strict=True)
        ]
        tests += _tests([f"along {name}" for name in known], np.array(along), k, inflation)
    if tails is None and len(z) >= 10 * _LEAST:
        # The mean size of a residual, at unit variance, tells heavy tails and lobes from a normal shape.
        shape = (np.abs(z).mean() / np.sqrt(np.mean(z * z)) - np.sqrt(2 / np.pi)) / np.sqrt(1 - 3 / np.pi)
        beyond_the_cut = max(abs(shape) - 0.004, 0) * np.sqrt(z.size / inflation[1])
        tests.append((2 * special.ndtr(-beyond_the_cut), "the outcomes are not normally distributed"))
    p, finding = min(tests, default=(1.0, ""))
    return min(1.0, float(p) * max(len(tests), 1)), finding


def heaviness(residuals: Floats) -> float:
    """How many times more the squares of these residuals scatter than those of normal ones."""
    return max(1.0, float(np.var(residuals**2) / np.mean(residuals**2) ** 2 / 2))


def can_judge(residuals: Floats) -> bool:
    """Whether there are enough independent ones for the tests to tell a lesser peak from the highest."""
    rho = np.abs(_lag_1(residuals - residuals.mean(0))).max()
    return bool(len(residuals) * (1 - rho) >= _FOR_STRONG_TESTS * (1 + rho))


def is_correlated(residuals: Floats) -> bool:
    """Whether any detector's residuals remember earlier ones, as they do behind a filter."""
    centred = residuals - residuals.mean(0)
    factors, freedom = correlation.autocorrelation_time(np.ascontiguousarray(centred.T))
    return bool(_lag_1(centred).any() or _is_beyond_chance(np.log(factors) ** 2 * freedom / 2).any())


def _is_beyond_chance(squares: Floats) -> np.ndarray:
    """Of one standard normal score for each detector."""
    return squares > 12 + 2 * np.log(len(squares))


def _lag_1(z: Floats) -> Floats:
    """Each column's correlation from shot to shot, or 0 where that may be chance."""
    found = (z[1:] * z[:-1]).sum(0) / ((z * z).sum(0) + 1e-300)
    return found * _is_beyond_chance(found**2 * len(z))


def _inflation(z: Floats, setting: Indices, per_setting: Floats, tails: float) -> tuple[float, float]:
    """Of the variance of a sum of residuals, and of their products.

    Only the correlation between neighbours counts. A slower one is a drift, or a fault of the model.
    """
    counts, sums = per_setting[:, :1], per_setting[:, 1 : 1 + z.shape[1]]
    rho = np.abs(_lag_1(z - (sums * (counts >= _LEAST) / np.maximum(counts, 1))[setting])).max()
    return (1 + rho) / (1 - rho), tails * (1 + rho**2) / (1 - rho**2)


@kernel
def _sums(bins: Indices, parts: Floats, count: int) -> Floats:
    sums = np.zeros((count, parts.shape[1]))
    for row in range(len(bins)):
        for column in range(parts.shape[1]):
            sums[bins[row], column] += parts[row, column]
    return sums


def _tests(
    names: list[str], sums: Floats, k: int, inflation: tuple[float, float]
) -> Iterator[tuple[float, str]]:
    """Chi-square tests of each binning in `sums` (names, bins, parts), with what each would mean.

    The fit has used up some freedom, so they err on the model's side.
    """
    n, first, second, mixed = np.split(sums, [1, 1 + k, 1 + 2 * k], 2)
    full, n = n >= _LEAST, np.maximum(n, 1)
    widths = (np.cbrt(second / n) - 1 + 2 / (9 * n)) * np.sqrt(4.5 * n / inflation[1])  # Wilson and Hilferty
    for what, scores in (
        ("mean", first / np.sqrt(n * inflation[0])),
        ("noise", widths),
        ("correlation", mixed / np.sqrt((n + 3) * inflation[1])),
    ):
        freedom, squares = full.sum((1, 2)) * scores.shape[2], np.sum(full * scores**2, (1, 2))
        for i in np.flatnonzero(freedom):
            yield special.chdtrc(freedom[i], squares[i]), f"the {what} is off {names[i]}"

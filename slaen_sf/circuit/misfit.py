"""Does a fitted model explain its shots? If so, any selection of the residuals is standard normal."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import sparse, special

from slaen_sf.arrays import Floats, Indices
from slaen_sf.circuit.likelihood import variance_after_cut

_LEAST = 30
"""Shots in a bin, for its sums to be about normal."""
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
    bins = {"overall": parts.sum(0)[None], "from setting to setting": per_setting}
    for count in 4, 32:
        bins[f"in time, over {count} spans"] = _sums(np.arange(len(z)) * count // len(z), parts, count)
    for name, values in known.items():
        edges = np.unique(np.quantile(values[:: 1 + len(values) // 4096], np.arange(1, 16) / 16))
        bins[f"along {name}"] = _sums(np.searchsorted(edges, values), per_setting, 16)
    tests = [
        (p, f"the {what} is off {how}")
        for how, sums in bins.items()
        for p, what in _tests(sums, k, tails or 1)
    ]
    if tails is None and len(z) >= 10 * _LEAST:
        # The mean size of a residual, at unit variance, tells heavy tails and lobes from a normal shape.
        shape = (np.abs(z).mean() / np.sqrt(np.mean(z * z)) - np.sqrt(2 / np.pi)) / np.sqrt(1 - 3 / np.pi)
        beyond_the_cut = max(abs(shape) - 0.004, 0) * np.sqrt(z.size)
        tests.append((2 * special.ndtr(-beyond_the_cut), "the outcomes are not normally distributed"))
    p, finding = min(tests, default=(1.0, ""))
    return min(1.0, float(p) * max(len(tests), 1)), finding


def heaviness(residuals: Floats) -> float:
    """How many times more the squares of these residuals scatter than those of normal ones."""
    return max(1.0, float(np.var(residuals**2) / np.mean(residuals**2) ** 2 / 2))


def _sums(bins: Indices, parts: Floats, count: int) -> Floats:
    each = np.arange(len(bins) + 1)
    return sparse.csc_array((np.ones(len(bins)), bins, each), shape=(count, len(bins))) @ parts


def _tests(sums: Floats, k: int, tails: float) -> Iterator[tuple[float, str]]:
    """Chi-square tests of the bins. The fit has used up some freedom, so they err on the model's side."""
    n, first, second, mixed = np.split(sums[sums[:, 0] >= _LEAST], [1, 1 + k, 1 + 2 * k], 1)
    widths = (np.cbrt(second / n) - 1 + 2 / (9 * n)) * np.sqrt(4.5 * n / tails)  # Wilson and Hilferty
    for what, scores in (
        ("mean", first / np.sqrt(n)),
        ("noise", widths),
        ("correlation", mixed / np.sqrt((n + 3) * tails)),
    ):
        if scores.size:
            yield special.chdtrc(scores.size, np.sum(scores**2)), what

"""Robust location of batches of samples."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks, limits
from slaen_sf.arrays import Array, Floats, Indices
from slaen_sf.display import html_summary
from slaen_sf.robust import iteration
from slaen_sf.robust.estimators import Adaptive, Estimator, Mean, Median, Reweighting, resolve

NAN_POLICIES = ("raise", "omit", "propagate")


class Location(NamedTuple):
    """Each field has the shape of the samples, less the axis."""

    value: Array
    scale: Array
    """The standard deviation of one sample, as the estimator sees it."""
    stderr: Array
    """Of `value`. It is infinite for a single sample."""
    iterations: Array
    converged: Array

    def _repr_html_(self) -> str:
        return html_summary("Location", self._asdict())


def location(
    samples: ArrayLike, estimator: Any = "adaptive", axis: int = -1, nan_policy: str = "raise"
) -> Location:
    """Estimate the centre of `samples` along `axis`.

    Args:
        estimator: a name in `ESTIMATORS`, an object such as `Huber(k=1.5)`, or a weight function.
        nan_policy: "raise", "omit" or "propagate", as in SciPy.

    >>> float(location([1.0] * 11 + [10.0]).value)
    1.0
    """
    estimator, samples = resolve(estimator), checks.floats("samples", samples)
    checks.one_of("nan_policy", nan_policy, NAN_POLICIES)
    batch = np.moveaxis(samples, axis, -1)
    if not (n := batch.shape[-1]):
        raise ValueError(f"samples is empty along axis {axis}: its shape is {samples.shape}")
    rows = batch.reshape(-1, n)
    found = np.full((5, len(rows)), np.nan)
    found[3:] = 0
    for block in limits.chunks(len(rows), n):
        ordered = np.array(rows[block], order="C")
        ordered.sort()
        if not np.isnan(ordered[:, -1]).any():
            found[:, block] = _solve(ordered, estimator)
            continue
        if nan_policy == "raise":
            where = np.argwhere(np.isnan(samples))[0].tolist()
            raise ValueError(f'samples has NaN at {where}: pass nan_policy="omit" to leave such values out')
        counts = n - np.isnan(ordered).sum(1)
        for count in np.unique(counts).tolist() if nan_policy == "omit" else [n]:
            if not count:
                raise ValueError("samples is empty once its NaN are omitted")
            found[:, block][:, counts == count] = _solve(ordered[counts == count, :count].copy(), estimator)
    fields = *found[:3], found[3].astype(np.intp), found[4].astype(bool)
    return Location(*(field.reshape(batch.shape[:-1])[()] for field in fields))


def _solve(rows: Floats, estimator: Estimator) -> tuple[Array, ...]:
    """The fields of `Location` for sorted rows, which are overwritten."""
    n, settled = rows.shape[1], (np.zeros(len(rows)), np.ones(len(rows)))
    unknown = np.full(len(rows), np.inf)
    if isinstance(estimator, Mean):
        with np.errstate(invalid="ignore"):
            mean, spread = rows.mean(1), rows.std(1, ddof=min(1, n - 1))
        return mean, spread, spread / np.sqrt(n) if n > 1 else unknown, settled[0], np.isfinite(mean)
    if np.isinf(rows[:, [0, -1]]).any() and (2 * np.isinf(rows).sum(1) >= n).any():
        raise ValueError("half of the samples or more are infinite, so they have no centre")
    start = iteration.median(rows)
    rows -= start[:, None]
    if isinstance(estimator, Median):
        scale = iteration.madn(rows)
        return start, scale, _median_stderr(rows) if n > 1 else unknown, *settled
    if isinstance(estimator, Adaptive):
        center, scale = iteration.shortest_half(rows)
        growing, _ = _reweight(iteration.GROWING, rows, center, scale, scale.copy())
        (estimator, widening), floor = iteration.finishing(n), scale
    else:
        center, growing, widening = np.zeros(len(rows)), 0, 1.0
        scale = (
            iteration.madn(rows)
            if isinstance(estimator.scale, str)
            else np.full(len(rows), float(estimator.scale))
        )
        floor = 1e-6 * scale
    iterations, converged = _reweight(estimator, rows, center, scale, floor)
    stderr = widening * _sandwich(estimator, rows, center, scale) if n > 1 else unknown
    return start + center, scale, stderr, growing + iterations, converged


def _reweight(
    estimator: Reweighting, rows: Floats, center: Floats, scale: Floats, floor: Floats
) -> tuple[Array, Array]:
    """Iterate on `center`, and on a joint `scale`, in place. A row whose scale is 0 stays where it is."""

    def step(active: Indices) -> Floats:
        old = scale[active]
        sums = estimator.sums(rows, active, center[active], old)
        moved = sums[1] / sums[0]
        center[active] += old * np.where(sums[0] > 0, moved, 0)
        if estimator.scale != "joint":
            return np.abs(moved)
        scale[active] = np.fmax(old * estimator.rescaling(sums, rows.shape[1]), floor[active])
        return np.abs(moved) + np.abs(scale[active] / old - 1)

    return iteration.iterate(estimator, step, np.flatnonzero(scale > 0), len(rows))


def _sandwich(estimator: Reweighting, rows: Floats, center: Floats, scale: Floats) -> Floats:
    """scale * sqrt(sum psi^2) / sum psi'."""
    n, spread = rows.shape[1], np.flatnonzero(scale > 0)
    center, s, h = center[spread], scale[spread], iteration.SLOPE_SPAN
    below, at, above = (estimator.sums(rows, spread, center + shift * s, s) for shift in (-h, 0, h))
    slope, stderr = (below[1] - above[1]) / (2 * h), np.zeros(len(rows))
    stderr[spread] = np.divide(
        s * np.sqrt(at[3] * n / (n - 1)), slope, out=np.full(len(s), np.inf), where=slope > 0
    )
    return stderr


def _median_stderr(rows: Floats) -> Floats:
    """From the order statistics two standard deviations of the median's rank to either side."""
    n = rows.shape[1]
    reach = min(round(np.sqrt(n)), (n - 1) // 2)
    ranks = n // 2 + reach - ((n - 1) // 2 - reach)
    stderr = (rows[:, n // 2 + reach] - rows[:, (n - 1) // 2 - reach]) / ranks * np.sqrt(n) / 2
    # The median of quantised samples is one of their levels, however many there are.
    return np.hypot(stderr, iteration.grid_steps(rows) / np.sqrt(12))

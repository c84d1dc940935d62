"""Every estimator but the mixture, on a batch of rows."""

from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices
from slaen_sf.robust import iteration
from slaen_sf.robust.estimators import Adaptive, Estimator, Mean, Median, Reweighting

_FEWEST_ROUNDED = 32
"""In fewer samples, the noise outweighs the bias of their quantisation."""


class Centres(NamedTuple):
    """One entry per row."""

    value: Floats
    scale: Floats
    stderr: Floats
    """For independent samples."""
    iterations: Array
    converged: Array


def solve(rows: Floats, estimator: Estimator) -> Centres:
    """The rows are sorted, and are overwritten."""
    n, settled = rows.shape[1], (np.zeros(len(rows)), np.ones(len(rows)))
    unknown = np.full(len(rows), np.inf)
    if isinstance(estimator, Mean):
        with np.errstate(invalid="ignore"):
            mean, spread = rows.mean(1), rows.std(1, ddof=min(1, n - 1))
        return Centres(mean, spread, spread / np.sqrt(n) if n > 1 else unknown, settled[0], np.isfinite(mean))
    if np.isinf(rows[:, [0, -1]]).any() and (2 * np.isinf(rows).sum(1) >= n).any():
        raise ValueError("half of the samples or more are infinite, so they have no centre")
    start = iteration.median(rows)
    rows -= start[:, None]
    if isinstance(estimator, Median):
        scale = iteration.madn(rows)
        return Centres(start, scale, _median_stderr(rows) if n > 1 else unknown, *settled)
    if isinstance(estimator, Adaptive):
        center, scale = iteration.shortest_half(rows)
        growing = iteration.grow(rows, center, scale)
        (estimator, widening), floor = iteration.finishing(n), scale
        rounding = _rounding_error(rows, center, scale) if n >= _FEWEST_ROUNDED else 0.0
    else:
        center, growing, widening, rounding = np.zeros(len(rows)), 0, 1.0, 0.0
        scale = (
            iteration.madn(rows)
            if isinstance(estimator.scale, str)
            else np.full(len(rows), float(estimator.scale))
        )
        floor = 1e-6 * scale
    iterations, converged = _reweight(estimator, rows, center, scale, floor)
    stderr = np.hypot(widening * _sandwich(estimator, rows, center, scale), rounding) if n > 1 else unknown
    return Centres(start + center, scale, stderr, growing + iterations, converged)


def scores(rows: Floats, estimator: Estimator, found: Centres, out: Floats) -> Floats:
    """Each sample's pull on its row's estimate, up to a factor, written into `out`."""
    if isinstance(estimator, Mean | Median):
        with np.errstate(invalid="ignore"):
            np.subtract(rows, found.value[:, None], out=out)
        if isinstance(estimator, Median):
            np.sign(out, out=out)
            out -= out.mean(1, keepdims=True)  # ties with the median leave the signs unbalanced
        return out
    final = iteration.finishing(rows.shape[1])[0] if isinstance(estimator, Adaptive) else estimator
    final.scores(rows, found.value, np.where(found.scale > 0, found.scale, 1.0), out)
    return out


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


def _rounding_error(rows: Floats, center: Floats, scale: Floats) -> Floats:
    """How far quantisation can move the centre of sorted rows, where too little noise smooths it out."""
    error = iteration.grid_steps(rows)
    if (coarse := error > 0).any():
        steps = (rows[coarse] - center[coarse, None]) / error[coarse, None]
        near = np.abs(steps) < 4 * (scale[coarse] / error[coarse])[:, None]
        noise = np.var(steps.clip(-1e9, 1e9), 1, where=near) - 1 / 9  # rounding adds 1/12 on average
        error[coarse] *= np.exp(-2 * np.pi**2 * noise.clip(0)) / np.pi  # the sawtooth's first harmonic
    return error


def _median_stderr(rows: Floats) -> Floats:
    """From the order statistics two standard deviations of the median's rank to either side."""
    n = rows.shape[1]
    reach = min(round(np.sqrt(n)), (n - 1) // 2)
    ranks = n // 2 + reach - ((n - 1) // 2 - reach)
    stderr = (rows[:, n // 2 + reach] - rows[:, (n - 1) // 2 - reach]) / ranks * np.sqrt(n) / 2
    # The median of quantised samples is one of their levels, however many there are.
    return np.hypot(stderr, iteration.grid_steps(rows) / np.sqrt(12))

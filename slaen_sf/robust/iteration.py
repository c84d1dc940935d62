"""The reweighting iteration, and what the estimators take from sorted data to start it."""

from collections.abc import Callable

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.jit import kernel
from slaen_sf.robust import weights
from slaen_sf.robust.estimators import Bisquare, Gamma, Reweighting

MAD_PER_SIGMA = 0.6744897501960817
SLOPE_SPAN = 0.1
"""The slope of psi is its difference over this many scales to either side."""
_GAMMA, _TOLERANCE, _MOST_STEPS = 0.5, 1e-3, 200
GROWING = Gamma(_GAMMA, scale="joint", tolerance=_TOLERANCE, max_iterations=_MOST_STEPS)
"""The adaptive estimator's first stage."""


def finishing(n: float) -> tuple[Bisquare, float]:
    """The adaptive estimator's last stage, and the factor on its standard error.

    Few samples make the scale uncertain. Both corrections for that were fitted on simulated normal data.
    """
    return Bisquare(4.68 * (1 + 4 / n)), 1 + 1.5 / n


def iterate(
    estimator: Reweighting, step: Callable[[Indices], Floats], active: Indices, rows: int
) -> tuple[Indices, np.ndarray]:
    """Repeat `step` on the rows that still move. It returns how far each did, in scales.

    Returns each row's iterations and whether it converged. A row whose weights all vanish moves by NaN.
    """
    iterations, converged = np.zeros(rows, np.intp), np.ones(rows, bool)
    for _ in range(estimator.max_iterations):
        if not len(active):
            break
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            moved = step(active)
        iterations[active] += 1
        converged[active] = moved <= estimator.tolerance
        active = active[moved > estimator.tolerance]
    return iterations, converged


@kernel
def median(rows: Floats) -> Floats:
    n = rows.shape[1]
    return rows[:, (n - 1) // 2] / 2 + rows[:, n // 2] / 2


@kernel
def madn(rows: Floats) -> Floats:
    """Of sorted rows whose medians are 0."""
    n, out = rows.shape[1], np.empty(len(rows))
    for i in range(len(rows)):
        out[i] = (_kth_distance(rows[i], (n - 1) // 2) + _kth_distance(rows[i], n // 2)) / (2 * MAD_PER_SIGMA)
    return out


@kernel
def _kth_distance(row: Floats, k: int) -> float:
    """The k + 1 values nearest to 0 lie side by side, so a bisection finds them."""
    low, high = 0, len(row) - k - 1
    while low < high:
        middle = (low + high) // 2
        if -row[middle] > row[middle + k + 1] or row[middle] == row[middle + k + 1] <= 0:
            low = middle + 1
        else:
            high = middle
    return max(abs(row[low]), abs(row[low + k]))


@kernel
def shortest_half(rows: Floats) -> tuple[Floats, Floats]:
    """The middle of each sorted row's shortest half, and a scale that is not above that of its main cluster.

    With 45% of outliers the half spans 3.4 standard deviations of that cluster.
    """
    n = rows.shape[1]
    span = n // 2
    center, scale = np.empty(len(rows)), np.empty(len(rows))
    for i in range(len(rows)):
        row, width = rows[i], np.inf
        for j in range(n - span):
            if row[j + span] - row[j] < width:
                width = row[j + span] - row[j]
        total, ties = 0.0, 0
        for j in range(n - span):
            if row[j + span] - row[j] <= width * (1 + 1e-9):
                total, ties = total + (row[j] + row[j + span]) / 2, ties + 1
        center[i], scale[i] = total / ties, max(width / 3.4 * (1 + 4 / n), 0.6 * grid_step(row))
    return center, scale


@kernel(error_model="numpy")
def grow(rows: Floats, center: Floats, scale: Floats) -> Indices:
    """`GROWING` on each sorted row, in place and never below the given scale. Returns the iterations.

    This is `iterate`, compiled for one estimator. Its many cheap steps would each cost far more in Python,
    and a short `estimate_phase` would take half as long again.
    """
    iterations = np.zeros(len(rows), np.intp)
    for i in range(len(rows)):
        floor, moved = scale[i], np.inf
        while floor > 0 and moved > _TOLERANCE and iterations[i] < _MOST_STEPS:
            w_sum, psi_sum, moment, _ = weights.row_sums(weights.GAMMA, _GAMMA, rows[i], center[i], scale[i])
            iterations[i] += 1
            if not w_sum > 0:
                break
            old, scale[i] = scale[i], max(scale[i] * np.sqrt((1 + _GAMMA) * moment / w_sum), floor)
            center[i] += old * psi_sum / w_sum
            moved = abs(psi_sum / w_sum) + abs(scale[i] / old - 1)
    return iterations


def main_cluster(samples: Floats) -> tuple[float, float, float]:
    """A rough centre and scale of the cluster that holds most samples, and their `grid_step`."""
    ordered = np.sort(samples)
    step, kept = grid_step(ordered), min(len(ordered), 200)
    quantiles = ordered[None, (2 * np.arange(kept) + 1) * len(ordered) // (2 * kept)]
    center, scale = shortest_half(quantiles)
    grow(quantiles, center, scale)
    return center[0], scale[0], step


@kernel
def grid_steps(rows: Floats) -> Floats:
    steps = np.empty(len(rows))
    for i in range(len(rows)):
        steps[i] = grid_step(rows[i])
    return steps


@kernel
def grid_step(row: Floats) -> float:
    """The step to which a sorted row is quantised, or 0. No scale may fall much below it.

    The median's value has to repeat. And its nearest neighbour has to occur three times, or the same gap
    twice: otherwise the neighbour is taken for an outlier.
    """
    step = np.inf
    for middle in range((len(row) - 1) // 2, len(row) // 2 + 1):
        low, high = _run(row, middle)
        if high - low < 2:
            continue
        below = row[middle] - row[low - 1] if low else np.inf
        above = row[high] - row[middle] if high < len(row) else np.inf
        gap, same_gaps = min(below, above), 0
        start, stop = _run(row, low - 1 if below < above else min(high, len(row) - 1))
        for i in range(max(low - 3, 0) + 1, min(high + 3, len(row))):
            same_gaps += abs(row[i] - row[i - 1] - gap) <= 1e-3 * gap
        if stop - start >= 3 or same_gaps >= 2:
            step = min(step, gap)
    return step if step < np.inf else 0.0


@kernel
def _run(row: Floats, i: int) -> tuple[int, int]:
    """The slice of the neighbours that equal `row[i]`."""
    start, stop = i, i + 1
    while start and row[start - 1] == row[i]:
        start -= 1
    while stop < len(row) and row[stop] == row[i]:
        stop += 1
    return start, stop

"""The likelihood of a mixture on binned samples, its first two derivatives, and its maximum.

In each group, a component has three local values: its log weight, its mean and its variance. They are linear
in the parameters: entry e adds `factors[group, e] * parameters[columns[e]]` to the local value `rows[e]`.
The weights need not add to 1, because the likelihood is Poisson's, whose maximum makes them.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slaen_sf.arrays import Floats, Indices
from slaen_sf.jit import kernel
from slaen_sf.robust.cells import Sides

_FAST: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}
_ROOT_TAU = math.sqrt(math.tau)
MAX_ITERATIONS = 60


class BinnedRecord(NamedTuple):
    rows: Indices
    columns: Indices
    factors: Floats
    heavy: NDArray[np.bool_]
    """Which components are Cauchy's, with the squared half width for a variance. The rest are normal."""
    starts: Indices
    counts: Floats
    mean: Floats
    variance: Floats
    side: Sides
    stray: Floats


class Slopes(NamedTuple):
    """What `evaluate` fills in. Local values are in the order (component, [log weight, mean, variance])."""

    gradient: Floats
    information: Floats
    """Minus the Hessian."""
    labelled: Floats
    """The information that there would be if each sample's component were known."""
    scores: Floats
    """Shape (cells, local values). That of a log weight is left as the component's chance."""
    curvature: Floats
    """Minus the Hessian of each group in its local values."""


def slopes_for(problem: BinnedRecord, size: int) -> Slopes:
    local, groups = 3 * len(problem.heavy), len(problem.factors)
    shapes: tuple[Any, ...] = (
        size,
        (size, size),
        (size, size),
        (len(problem.counts), local),
        (groups, local, local),
    )
    return Slopes(*(np.empty(shape) for shape in shapes))


@kernel(**_FAST)
def evaluate(problem: BinnedRecord, parameters: Floats, out: Slopes) -> float:
    """The log likelihood. One imagined sample per component, a scale away, keeps its variance from 0."""
    rows, columns, factors, heavy, starts, count, mean, variance, side, stray = problem
    gradient, information, labelled, scores, curvature = out
    components, size = len(heavy), 3 * len(heavy)
    work, terms = np.empty((3, size)), np.empty((components, 9))
    local, slope, known = work[0], work[1], work[2]
    gradient.fill(0.0)
    information.fill(0.0)
    labelled.fill(0.0)
    curvature.fill(0.0)
    total, everything = 0.0, count.sum()
    for g in range(len(factors)):
        work.fill(0.0)
        for e in range(len(rows)):
            local[rows[e]] += factors[g, e] * parameters[columns[e]]
        n = 0.0
        for c in range(starts[g], starts[g + 1]):
            n += count[c]
        imagined = 0.5 * n / everything
        for k in range(components):
            a, v = 3 * k, local[3 * k + 2]
            if not (v > 0 and local[a] < 5):
                return -np.inf
            weight = math.exp(local[a])
            terms[k, 6], terms[k, 7] = weight, 1 / v
            terms[k, 8] = weight / math.sqrt(v) / (math.pi if heavy[k] else _ROOT_TAU)
            total -= n * weight + imagined * (1 / v + math.log(v))
            slope[a], slope[a + 2] = -n * weight, imagined * (1 / v - 1) / v
            curvature[g, a, a], curvature[g, a + 2, a + 2] = n * weight, imagined * (2 / v - 1) / v**2
            n_k = n * weight + imagined
            known[a], known[a + 1], known[a + 2] = n_k, n_k / v, n_k / (2 * v * v)

        for c in range(np.uint32(starts[g]), np.uint32(starts[g + 1])):  # unsigned indices are quicker
            density = stray[c]
            for k in range(components):
                d, p = mean[c] - local[3 * k + 1], terms[k, 7]
                if side[c]:
                    f, m, v, mm, mv, vv = _beyond(heavy[k], side[c], d, p)
                    f *= terms[k, 6]
                else:
                    f, m, v, mm, mv, vv = _within(heavy[k], variance[c], d, p)
                    f *= terms[k, 8]
                terms[k, 0], terms[k, 1], terms[k, 2] = f, m, v
                terms[k, 3], terms[k, 4], terms[k, 5] = mm + m * m, mv + m * v, vv + v * v
                density += f
            total += count[c] * math.log(density)
            for k in range(components):
                a, chance = 3 * k, terms[k, 0] / density
                scores[c, a], scores[c, a + 1] = chance, chance * terms[k, 1]
                scores[c, a + 2] = chance * terms[k, 2]
                if not chance:
                    continue
                w = count[c] * chance
                m, v = w * terms[k, 1], w * terms[k, 2]
                slope[a], slope[a + 1], slope[a + 2] = slope[a] + w, slope[a + 1] + m, slope[a + 2] + v
                for j in range(a):
                    curvature[g, a, j] += w * scores[c, j]
                    curvature[g, a + 1, j] += m * scores[c, j]
                    curvature[g, a + 2, j] += v * scores[c, j]
                curvature[g, a, a] += w * (chance - 1)
                curvature[g, a + 1, a] += m * (chance - 1)
                curvature[g, a + 2, a] += v * (chance - 1)
                curvature[g, a + 1, a + 1] += m * chance * terms[k, 1] - w * terms[k, 3]
                curvature[g, a + 2, a + 1] += v * chance * terms[k, 1] - w * terms[k, 4]
                curvature[g, a + 2, a + 2] += v * chance * terms[k, 2] - w * terms[k, 5]

        for i in range(size):
            for j in range(i):
                curvature[g, j, i] = curvature[g, i, j]
        for e in range(len(rows)):
            gradient[columns[e]] += factors[g, e] * slope[rows[e]]
            for h in range(len(rows)):
                both = factors[g, e] * factors[g, h]
                information[columns[e], columns[h]] += both * curvature[g, rows[e], rows[h]]
                if rows[e] == rows[h]:
                    labelled[columns[e], columns[h]] += both * known[rows[e]]
    return total


@kernel(inline="always")
def _within(heavy: bool, spread: float, d: float, p: float) -> tuple[float, ...]:
    """The kernel of a density for a cell at distance d, with p = 1 / variance.

    Then the derivatives of its log by the mean m and the variance v: m, v, mm, mv and vv.
    """
    q = (d * d + spread) * p
    if heavy:
        f = 1 / (1 + q)
        w, bend = 2 * f, f * f
    else:
        f, w, bend = math.exp(-q / 2) if q < 120 else 0.0, 1.0, 0.0
    return (
        f, w * d * p, (w * q - 1) * p / 2,
        (4 * bend * d * d * p - w) * p, (2 * bend * q - w) * d * p * p, (bend * q * q - w * q + 0.5) * p * p,
    )  # fmt: skip


@kernel(**_FAST)
def _beyond(heavy: bool, side: int, d: float, p: float) -> tuple[float, ...]:
    """As `_within`, for the probability of lying beyond a rail."""
    by_mean = side * math.sqrt(p)
    z = -d * by_mean
    if heavy:
        f = math.atan2(1.0, -z) / math.pi
        first, log_slope = 1 / (math.pi * (1 + z * z) * f), -2 * z / (1 + z * z)
    elif z > -11:
        f = math.erfc(-z / math.sqrt(2)) / 2
        first, log_slope = math.exp(-z * z / 2) / (_ROOT_TAU * f), -z
    else:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    second, by_variance = first * (log_slope - first), -z * p / 2
    return (
        f, first * by_mean, first * by_variance, second * p, (second * by_variance - first * p / 2) * by_mean,
        second * by_variance**2 + 0.75 * first * z * p * p,
    )  # fmt: skip


@kernel(nogil=True, error_model="numpy")
def maximise(
    problem: BinnedRecord, parameters: Floats, out: Slopes, held: int, goal: float
) -> tuple[float, int]:
    """Move `parameters` but for number `held` to the maximum. Returns the log likelihood and the steps.

    Newton's steps are damped towards those of expectation-maximisation where they fail. The climb is given
    up once it is plainly too slow to reach `goal`.
    """
    size = len(parameters)
    value, damping, slow = evaluate(problem, parameters, out), 0.01, 0
    if not value > -np.inf:
        return -np.inf, 0
    gradient, information, labelled = out.gradient.copy(), out.information.copy(), out.labelled.copy()
    matrix, step, trial = np.empty((size, size)), np.empty(size), np.empty(size)
    steps, is_current = 0, True
    while steps < MAX_ITERATIONS and damping < 1e9 and slow < 3:
        for i in range(size):
            step[i] = 0.0 if i == held else gradient[i]
            for j in range(size):
                free = held != i and held != j
                matrix[i, j] = information[i, j] + damping * labelled[i, j] if free else 1.0 * (i == j)
        if not _solve(matrix, step):
            damping = max(4 * damping, 1e-4)
            continue
        promise = 0.0
        for i in range(size):
            trial[i], promise = parameters[i] + step[i], promise + step[i] * gradient[i] / 2
        steps += 1
        gain = evaluate(problem, trial, out) - value
        is_current = gain >= 0
        if is_current:
            value, slow = value + gain, slow + 1 if value + 30 * gain < goal and damping < 1 else 0
            for i in range(size):
                parameters[i], gradient[i] = trial[i], out.gradient[i]
                for j in range(size):
                    information[i, j], labelled[i, j] = out.information[i, j], out.labelled[i, j]
        if promise < 0.01 and damping < 1:
            break
        damping = damping / 8 if gain > promise / 2 else damping if is_current else max(6 * damping, 0.003)
    if not is_current:
        evaluate(problem, parameters, out)
    return value, steps


@kernel(error_model="numpy")
def _solve(matrix: Floats, vector: Floats) -> bool:
    """In place, by Cholesky's method. False if the matrix is not positive definite."""
    for i in range(len(vector)):
        for j in range(i + 1):
            for k in range(j):
                matrix[i, j] -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] /= matrix[j, j]
                vector[i] -= matrix[i, j] * vector[j]
        if not matrix[i, i] > 0:
            return False
        matrix[i, i] = math.sqrt(matrix[i, i])
        vector[i] /= matrix[i, i]
    for i in range(len(vector) - 1, -1, -1):
        for j in range(i + 1, len(vector)):
            vector[i] -= matrix[j, i] * vector[j]
        vector[i] /= matrix[i, i]
    return True

"""One mode's Fock amplitudes, given photons that are spread thinly over other modes.

The time doubles with every second of those photons, where that of a recurrence doubles with each.
"""

import math

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices

_LEVELS = 128
_MOST_CANCELLED = 1e4
"""The factor by which the terms of an amplitude may exceed their sum."""


def weights(pairs: np.ndarray, loops: np.ndarray, before: Indices, tail: float) -> Floats | None:
    """Relative chances of each count in the mode after those with the counts `before`.

    The state is exp(z.pairs.z / 2 + loops.z). None if the mode is too bright to leave out less than `tail`.
    """
    mode, photons = len(before), np.repeat(np.arange(len(before)), before)
    # The other photons act on this mode as a polynomial in its creation operator.
    polynomial = _loop_hafnian(pairs[np.ix_(photons, photons)], loops[photons], pairs[photons, mode])
    roots, raised = np.sqrt(np.arange(_LEVELS)), np.zeros((len(polynomial), _LEVELS), complex)
    alone = raised[0]
    alone[0] = 1
    with np.errstate(all="ignore"):
        for n in range(1, _LEVELS):
            paired = pairs[mode, mode] * roots[n - 1] * alone[n - 2]
            alone[n] = (loops[mode] * alone[n - 1] + paired) / roots[n]
        for power in range(1, len(raised)):
            raised[power, 1:] = roots[1:] * raised[power - 1, :-1]
        found, bound = np.abs(polynomial @ raised) ** 2, (np.abs(polynomial) @ np.abs(raised)) ** 2
        sound = found[-8:].sum() < tail * found.sum() and bound.sum() < _MOST_CANCELLED**2 * found.sum()
    return found if sound else None


def _loop_hafnian(matrix: np.ndarray, loops: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """With the loops `loops + z slopes`, as coefficients of z^0, z^1, ...

    Rows are paired off, and each pair gets a sign. A sum over the signs leaves only the terms of a Gaussian
    integral that have every pair once. The Walrus sums the same, but first compiles for a minute.
    """
    vectors = np.column_stack([loops, slopes])
    if len(matrix) % 2 or not len(matrix):
        extra = 2 - len(matrix) % 2  # rows that can only be loops, of weight 1
        matrix, vectors = np.pad(matrix, (0, extra)), np.vstack([vectors, *[[1, 0]] * extra])
    size, half = len(matrix), len(matrix) // 2
    partners, total = np.arange(size) ^ 1, np.zeros(size + 1, complex)
    for part in limits.chunks(2 ** (half - 1), 16 * size**2):
        signs = 1 - 2 * (np.arange(part.start, part.stop)[:, None] >> np.arange(half) & 1)
        doubled = signs.repeat(2, 1)[..., None]
        step, walked = doubled * matrix[partners], doubled * vectors[partners]
        exponent = np.zeros((half + 1, 3, len(signs)), complex)  # by the number of pairs, and the power of z
        for j, trace in enumerate(_traces(step, half), 1):
            paths, walked = j / 2 * (vectors.T @ walked), step @ walked
            exponent[j] = trace / 2 + paths[:, 0, 0], 2 * paths[:, 0, 1], paths[:, 1, 1]
        series = np.zeros((half + 1, size + 1, len(signs)), complex)
        series[0, 0] = 1
        for n in range(1, half + 1):  # the exponential's series, as `exponent` is its logarithm's derivative
            for power in range(3):
                terms = exponent[n:0:-1, power, None] * series[:n, : 2 * n - 1]
                series[n, power : power + 2 * n - 1] += terms.sum(0) / n
        total += series[half] @ signs.prod(1)
    return total / 2 ** (half - 1)


def _traces(matrices: np.ndarray, count: int) -> list[np.ndarray]:
    """Of the first powers of each matrix, from half as many products."""
    found, power = [np.einsum("sii->s", matrices)], matrices
    for _ in range(math.ceil((count - 1) / 2)):
        lower, power = power, power @ matrices
        found += np.einsum("sij,sji->s", lower, lower), np.einsum("sij,sji->s", lower, power)
    return found[:count]

"""The chances of one mode's count, given photons that are spread thinly over the modes before it.

They are those of `amplitudes`, which explains the Bargmann A and b. But the time here doubles with every
second of those photons, where that of the recurrence doubles with each. The loop hafnian is computed from
power traces (Bjorklund, Gupt and Quesada, arXiv:1805.12498), summed over signs as in Bulmer et al.,
Sci. Adv. 8, eabl9236 (2022). The Walrus sums the same, but first compiles for a minute.
"""

import math

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices

_COUNTS = 128
"""The counts that get a chance. A brighter mode is left to the recurrence."""
_LAST_COUNTS = 8
"""So many of the highest must be negligible together, as single ones can vanish by interference."""
_MOST_CANCELLED = 1e4
"""The factor by which the terms of an amplitude may exceed their sum."""
_COPIES = 16
"""The room that one choice of signs takes, in matrices of real numbers."""


def weights(a: np.ndarray, b: np.ndarray, before: Indices, tail: float) -> Floats | None:
    """Relative chances of the counts 0, 1, ... in the mode that follows those with the counts `before`.

    None if the mode is too bright to leave out less than `tail`, or if rounding would spoil them.
    """
    mode = len(before)
    photons = np.repeat(np.arange(mode), before)  # the mode of each
    # The other photons act on this mode as a polynomial in its creation operator.
    polynomial = _loop_hafnian(a[np.ix_(photons, photons)], b[photons], a[photons, mode])
    roots = np.sqrt(np.arange(_COUNTS))
    raised = np.zeros((len(polynomial), _COUNTS), complex)  # the mode's state, after each power of that
    alone = raised[0]
    alone[0] = 1
    with np.errstate(all="ignore"):
        for n in range(1, _COUNTS):
            paired = a[mode, mode] * roots[n - 1] * alone[n - 2]
            alone[n] = (b[mode] * alone[n - 1] + paired) / roots[n]
        for power in range(1, len(raised)):
            raised[power, 1:] = roots[1:] * raised[power - 1, :-1]
        found = np.abs(polynomial @ raised) ** 2
        without_cancelling = (np.abs(polynomial) @ np.abs(raised)) ** 2
        is_whole = found[-_LAST_COUNTS:].sum() < tail * found.sum()
        is_accurate = without_cancelling.sum() < _MOST_CANCELLED**2 * found.sum()
    return found if is_whole and is_accurate else None


def _loop_hafnian(matrix: np.ndarray, loops: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The loop hafnian of `matrix` with the loops `loops + z slopes`, as coefficients of z^0, z^1, ...

    The rows are paired off, and X swaps the two of each pair. With a sign for each of the h pairs, D, and the
    loops v, it is the mean over all signs of their product times the coefficient of t^h in

        exp(sum over j of t^j [tr((D X matrix)^j) / (2 j) + v . (D X matrix)^(j - 1) D X v / 2]).

    That mean leaves only the terms that have every pair once. The last sign can stay +1.
    """
    vectors = np.column_stack([loops, slopes])
    if len(matrix) % 2 or not len(matrix):
        extra = 2 - len(matrix) % 2  # rows that can only be loops, of weight 1
        matrix = np.pad(matrix, (0, extra))
        vectors = np.vstack([vectors, *[[1, 0]] * extra])
    size = len(matrix)
    n_pairs = size // 2
    partners = np.arange(size) ^ 1
    total = np.zeros(size + 1, complex)
    for part in limits.chunks(2 ** (n_pairs - 1), _COPIES * size**2):
        signs = 1 - 2 * (np.arange(part.start, part.stop)[:, None] >> np.arange(n_pairs) & 1)
        row_signs = signs.repeat(2, 1)[..., None]
        step = row_signs * matrix[partners]
        walked = row_signs * vectors[partners]
        # j times the exponent's term in t^j, for each power of z.
        exponent = np.zeros((n_pairs + 1, 3, len(signs)), complex)
        for j, trace in enumerate(_power_traces(step, n_pairs), 1):
            paths = j / 2 * (vectors.T @ walked)
            exponent[j] = trace / 2 + paths[:, 0, 0], 2 * paths[:, 0, 1], paths[:, 1, 1]
            walked = step @ walked
        # The exponential's series, term by term, from (e^f)' = f' e^f.
        series = np.zeros((n_pairs + 1, size + 1, len(signs)), complex)
        series[0, 0] = 1
        for n in range(1, n_pairs + 1):
            for power in range(3):
                terms = exponent[n:0:-1, power, None] * series[:n, : 2 * n - 1]
                series[n, power : power + 2 * n - 1] += terms.sum(0) / n
        total += series[n_pairs] @ signs.prod(1)
    return total / 2 ** (n_pairs - 1)


def _power_traces(matrices: np.ndarray, count: int) -> list[np.ndarray]:
    """tr(M), tr(M^2), ... of each matrix, from half as many products."""
    found = [np.einsum("sii->s", matrices)]
    power = matrices
    for _ in range(math.ceil((count - 1) / 2)):
        lower = power
        power = lower @ matrices
        found += np.einsum("sij,sji->s", lower, lower), np.einsum("sij,sji->s", lower, power)
    return found[:count]

"""The chances of one mode's count in a pure Gaussian state, given the counts of the modes before it.

Up to a factor, such a state is exp(a+ . A a+ / 2 + b . a+) on the vacuum. The symmetric matrix A and the
vector b are those of its Bargmann function: A makes pairs of photons, and b single ones. Its amplitude psi(k)
for the counts k is a multidimensional Hermite polynomial, or loop hafnian, over sqrt(k!). From psi(0), all
follow by the recurrence (Miatto and Quesada, Quantum 4, 366 (2020))

    k_i psi(k) = sqrt(k_i) [b_i psi(k - e_i) + sum over j of A_ij sqrt((k - e_i)_j) psi(k - e_i - e_j)],

where e_i is one photon in mode i. It holds for each i. One i alone is cheap, but amplifies rounding among
many photons. The sum of these equations over all i does not, and has the total photon number on its left.

A *slab* is psi for one count n of the mode that is drawn, and for every pattern of the earlier modes up to
their counts. It follows from the slabs for n - 1 and n - 2, and its last entry gives the chance of n.
"""

import math

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.jit import inlined, kernel

TAIL = 1e-13
"""Counts are followed until the last two slabs have less than this share of the chances so far."""
LARGEST_SLAB = 2**22
"""Three of them take 200 MB."""
MOST_SPREAD_PHOTONS = 60
"""That a hafnian is tried for. Its time doubles with every second one."""
LEFT_TO_HAFNIAN, TOO_BRIGHT = -1, -2
"""In place of a count."""

_MOST_COUNTS = 2**23
"""That are followed: enough for the long tail of a squeezed vacuum of `limits.MAX_PHOTONS`."""
_MOST_STEPS = 2**30
"""For one count. They take some ten seconds."""
_FEW = 24
"""Up to this many earlier photons, the recurrence along one mode is safe."""
_THINLY = 2
"""Up to this many photons in each lit mode, a hafnian takes fewer steps than the slabs."""
_FIRST_AMPLITUDE, _LARGEST_NORM, _RESCALING = 1e-100, 1e200, 1e-50
"""In bright light the amplitudes span more than a float can. So they start small, and when their squares
have grown large, they are all scaled down."""


@kernel(error_model="numpy")
def draw_counts(
    a: np.ndarray, b: np.ndarray, counts: Indices, mode: int, uniform: Floats, largest: int
) -> None:
    """Fills in `counts[:, mode]`, by inverting each shot's cumulative distribution at its `uniform` number.

    Args:
        a, b: the Bargmann A (shots or 1, modes, modes) and b (shots, modes). Later modes are ignored.
        counts: (shots, modes), with those of the earlier modes. It stops at a shot that is `TOO_BRIGHT`.
        largest: beyond a slab of this size, thinly spread photons are `LEFT_TO_HAFNIAN`.
    """
    # The earlier modes that have photons, the stride of each within a slab, and the pattern at hand.
    lit, strides, pattern = np.empty(mode, np.intp), np.empty(mode, np.intp), np.zeros(mode, np.intp)
    slabs = np.empty((3, 64), np.complex128)
    weights = np.empty(256)
    for shot in range(len(counts)):
        n_lit = earlier = 0
        size = 1
        for other in range(mode):
            if counts[shot, other]:
                lit[n_lit], strides[n_lit] = other, size
                n_lit += 1
                earlier += counts[shot, other]
                size = min(size * (counts[shot, other] + 1), LARGEST_SLAB + 1)
        if size > largest and earlier <= min(_THINLY * n_lit, MOST_SPREAD_PHOTONS):
            counts[shot, mode] = LEFT_TO_HAFNIAN
            continue
        if size > LARGEST_SLAB:
            counts[shot, mode] = TOO_BRIGHT
            return
        if size > slabs.shape[1]:
            slabs = np.empty((3, size), np.complex128)

        own_a, own_b, own_counts = a[min(shot, len(a) - 1)], b[shot], counts[shot]
        n = first = 0  # the weights before `first` have been scaled down to nothing
        total = 0.0
        previous_norm = np.inf
        while True:
            along_mode = n > 0 and earlier <= _FEW
            norm = _fill_slab(
                slabs, size, n, own_a, own_b, mode, own_counts, lit, n_lit, strides, pattern, along_mode
            )
            if n == _MOST_COUNTS or n * size > _MOST_STEPS or not norm < np.inf:
                counts[shot, mode] = TOO_BRIGHT
                return
            if n == len(weights):
                weights = np.concatenate((weights, weights))
            last = slabs[n % 3, size - 1]
            weights[n] = last.real**2 + last.imag**2
            total += weights[n]
            n += 1
            if norm + previous_norm <= TAIL * total:  # two slabs, as squeezed light skips the odd counts
                break
            if norm > _LARGEST_NORM:
                first = _scale_down(slabs, size, weights, first, n)
                norm *= _RESCALING**2
                total *= _RESCALING**2
            previous_norm = norm

        found = 0
        left_over = uniform[shot] * total - weights[0]
        while left_over >= 0 and found < n - 1:
            found += 1
            left_over -= weights[found]
        counts[shot, mode] = found


@inlined
def _fill_slab(
    slabs: np.ndarray,
    size: int,
    n: int,
    a: np.ndarray,
    b: np.ndarray,
    mode: int,
    counts: Indices,
    lit: Indices,
    n_lit: int,
    strides: Indices,
    k: Indices,
    along_mode: bool,
) -> float:
    """Computes slab n in `slabs[n % 3]`, and returns its squared norm. The pattern k starts and ends at zero.

    It uses the recurrence for i = `mode` if `along_mode`, and otherwise the sum over all i.
    """
    now, last, older = np.uint64(n % 3), np.uint64((n + 2) % 3), np.uint64((n + 1) % 3)
    root_n = math.sqrt(n)
    photons = n
    norm = 0.0
    for entry in range(size):
        value = 0j
        for i in range(n_lit):
            if not k[i]:
                continue
            below = entry - strides[i]  # the pattern k - e_i
            term = 0j
            if n:  # a pair in the modes i and `mode`. In the sum, both their equations have it.
                term = (1 if along_mode else 2) * root_n * a[lit[i], mode] * slabs[last, below]
            if not along_mode:  # a single photon in mode i, or a pair in the modes i and j
                term += b[lit[i]] * slabs[now, below]
                for j in range(i + 1):
                    if k[j] > (1 if i == j else 0):
                        ways = math.sqrt(k[j] - 1) if i == j else 2 * math.sqrt(k[j])
                        term += ways * a[lit[i], lit[j]] * slabs[now, below - strides[j]]
            value += math.sqrt(k[i]) * term
        if n:  # a single photon in `mode`
            value += root_n * b[mode] * slabs[last, entry]
        if n > 1:  # a pair in it
            value += root_n * math.sqrt(n - 1) * a[mode, mode] * slabs[older, entry]
        value = value * (1 / (n if along_mode else photons)) if photons else _FIRST_AMPLITUDE + 0j
        slabs[now, entry] = value
        norm += value.real**2 + value.imag**2
        for i in range(n_lit):  # on to the next pattern, as an odometer counts
            if k[i] < counts[lit[i]]:
                k[i] += 1
                photons += 1
                break
            photons -= k[i]
            k[i] = 0
    return norm


@inlined
def _scale_down(slabs: np.ndarray, size: int, weights: Floats, first: int, n: int) -> int:
    """Scales the slabs and the weights from `first` up to n. Returns the first weight that is not zero."""
    for slab in range(len(slabs)):
        for entry in range(size):
            slabs[slab, entry] *= _RESCALING
    for count in range(first, n):
        weights[count] *= _RESCALING**2
    while first < n and weights[first] == 0:
        first += 1
    return first

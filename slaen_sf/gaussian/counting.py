"""Photon counts and clicks of a Gaussian state, with no cutoff.

A mixed state is a pure one with a random displacement. The modes of that are counted one by one, each given
the counts before it and heterodyne outcomes for the modes after it, as in The Walrus's sampler. That one
drops every shot beyond its cutoffs. Here each distribution is followed until its tail is below `_TAIL`.
"""

import math

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaln
from thewalrus.decompositions import williamson
from thewalrus.loop_hafnian_batch import loop_hafnian_batch
from thewalrus.quantum import Amat

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian.clicks import click
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.gaussian.normals import standard_normal
from slaen_sf.jit import kernel

MOST_PHOTONS = 30
"""The mean number in modes that are entangled, unless they are so few that `MOST_PATTERNS` holds."""
MOST_PATTERNS = 2**16
"""The product of 1 + mean photons over all of those modes but the brightest."""

_HBAR = 2 * VACUUM_VARIANCE
_TAIL = 1e-13
_MOST_LEVELS = _LARGEST_SLAB = 2**22
_FEW = 24
"""Earlier photons, up to which the cheaper recurrence is safe."""
_BY_HAFNIAN, _TOO_BRIGHT = -1, -2


def count(
    means: Floats, covariance: Floats, clicks: np.ndarray, shots: int, rng: np.random.Generator
) -> Indices:
    """Counts (modes, shots), for means (2 modes, shots or 1) and a covariance in xxpp order.

    The modes that `clicks` marks have threshold detectors, which count to 1.
    """
    modes = len(clicks)
    spreads = np.sqrt(covariance.diagonal())
    linked = (np.abs(covariance) > 1e-13 * np.outer(spreads, spreads)).reshape(2, modes, 2, modes).any((0, 2))
    photons = ((means**2).mean(1) + spreads**2 - VACUUM_VARIANCE).reshape(2, modes).sum(0)
    n_groups, groups = connected_components(linked, directed=False)
    counts = np.empty((modes, shots), np.intp)
    for group in range(n_groups):
        members = np.flatnonzero(groups == group)
        members = members[np.argsort(photons[members])]  # the last mode's count is the cheapest
        rows = np.concatenate([members, members + modes])
        state = means[rows], covariance[np.ix_(rows, rows)]
        excess, axes = np.linalg.eigh(state[1] - VACUUM_VARIANCE * np.eye(len(rows)))
        if excess[0] > -1e-13 * (1 + excess[-1]):  # not squeezed, so a mixture of coherent states
            centres = state[0] + (axes * np.sqrt(excess.clip(0))) @ standard_normal((len(rows), shots), rng)
            counts[members] = rng.poisson(np.add(*np.split(centres**2, 2)))
        elif clicks[members].all() and photons[members].sum() > max(8, len(members) / 2):
            counts[members] = click(*state, shots, rng)
        else:
            counts[members] = _photons(*state, photons[members], shots, rng)
    counts[clicks] = counts[clicks] > 0
    return counts


def _photons(
    means: Floats, covariance: Floats, photons: Floats, shots: int, rng: np.random.Generator
) -> Indices:
    modes = len(photons)
    thermal, symplectic = williamson(covariance)
    pure = VACUUM_VARIANCE * symplectic @ symplectic.T
    excess = thermal.diagonal() - VACUUM_VARIANCE
    mixing = (symplectic * np.sqrt(excess.clip(0)))[:, excess > 1e-13]
    heterodyne = np.linalg.cholesky(pure + VACUUM_VARIANCE * np.eye(2 * modes))
    pairs = np.ascontiguousarray(Amat(pure, hbar=_HBAR)[:modes, :modes])
    if photons.sum() > MOST_PHOTONS and np.log1p(photons[:-1]).sum() > math.log(MOST_PATTERNS):
        raise _refusal(photons)
    counts = np.zeros((shots, modes), np.intp)
    for part in limits.chunks(shots, modes):
        size = part.stop - part.start
        centres = means[:, part] if means.shape[1] > 1 else means
        centres = centres + mixing @ standard_normal((mixing.shape[1], size), rng)
        alpha = _amplitudes(centres)
        beta = _amplitudes(centres + heterodyne @ standard_normal((2 * modes, size), rng))
        loops, found = np.ascontiguousarray(alpha.conj() + (beta - alpha) @ pairs), counts[part]
        for mode in range(modes):
            loops -= beta[:, mode, None] * pairs[mode]
            chances = rng.random(size)
            _count_next(pairs, loops, found, mode, chances)
            if (found[:, mode] == _TOO_BRIGHT).any():
                raise _refusal(photons)
            for shot in np.flatnonzero(found[:, mode] == _BY_HAFNIAN):
                found[shot, mode] = _by_hafnian(
                    pairs, loops[shot], found[shot, :mode], chances[shot], photons
                )
    return counts.T


def _amplitudes(xxpp: Floats) -> np.ndarray:
    x, p = np.split(xxpp.T, 2, axis=1)
    return x + 1j * p


def _refusal(photons: Floats) -> ValueError:
    return ValueError(
        f"{photons.sum():.3g} photons in {len(photons)} entangled modes are too many to count exactly, "
        "and a cutoff would bias the counts: use less light, or count fewer modes"
    )


def _by_hafnian(pairs: np.ndarray, loops: np.ndarray, before: Indices, chance: float, photons: Floats) -> int:
    """For photons that are spread over many modes, where a slab would be too large."""
    size = len(before) + 1
    for cutoff in 16, 32:  # further out, the hafnians lose their digits
        hafnians = loop_hafnian_batch(pairs[:size, :size], loops[:size], before, cutoff)
        weights = np.abs(hafnians * np.exp(-gammaln(np.arange(cutoff + 1) + 1) / 2)) ** 2
        if weights[-4:].sum() < math.sqrt(_TAIL) * weights.sum():
            return int(np.searchsorted(weights.cumsum(), chance * weights.sum()))
    raise _refusal(photons)


@kernel(error_model="numpy")
def _count_next(pairs: np.ndarray, loops: np.ndarray, counts: Indices, mode: int, chances: Floats) -> None:
    """Fills in `counts[:, mode]`.

    The amplitudes A of exp(z.pairs.z / 2 + loops.z) obey N A = (a+.pairs.a+ + loops.a+) A, where N counts all
    photons. The same holds for `mode`'s own share of both sides, which is cheaper but less stable.
    A *slab* holds A for one count of `mode`, and all counts of the earlier modes up to those that were found.
    """
    lit, strides, k = np.empty(mode, np.intp), np.empty(mode, np.intp), np.zeros(mode, np.intp)
    slabs, weights = np.empty((3, 64), np.complex128), np.empty(256)
    for shot in range(len(counts)):
        n_lit, size, earlier = 0, 1, 0
        for other in range(mode):
            if counts[shot, other]:
                lit[n_lit], strides[n_lit] = other, size
                n_lit, earlier = n_lit + 1, earlier + counts[shot, other]
                size = min(size * (counts[shot, other] + 1), 2**31)
        if size > _LARGEST_SLAB and earlier <= min(2 * n_lit, 2 * MOST_PHOTONS):
            counts[shot, mode] = _BY_HAFNIAN
            continue
        if size > _LARGEST_SLAB:
            counts[shot, mode] = _TOO_BRIGHT
            return
        if size > slabs.shape[1]:
            slabs = np.empty((3, size), np.complex128)
        n, total, before, now, last, older = 0, 0.0, np.inf, 0, 1, 2
        while True:
            norm, weight, photons, root_n = 0.0, 0.0, n, math.sqrt(n)
            for i in range(size):
                value, along_mode = 0j, n > 0 and earlier <= _FEW
                for a in range(n_lit):
                    if not k[a]:
                        continue
                    below, term = i - strides[a], 0j
                    if n:
                        term = (1 if along_mode else 2) * root_n * pairs[lit[a], mode] * slabs[last, below]
                    if not along_mode:
                        term += loops[shot, lit[a]] * slabs[now, below]
                        for b in range(a + 1):
                            if k[b] > (1 if a == b else 0):
                                ways = math.sqrt(k[b] - 1) if a == b else 2 * math.sqrt(k[b])
                                term += ways * pairs[lit[a], lit[b]] * slabs[now, below - strides[b]]
                    value += math.sqrt(k[a]) * term
                if n:
                    value += root_n * loops[shot, mode] * slabs[last, i]
                if n > 1:
                    value += root_n * math.sqrt(n - 1) * pairs[mode, mode] * slabs[older, i]
                value = value * (1 / (n if along_mode else photons)) if photons else 1e-100 + 0j
                slabs[now, i] = value
                weight = value.real**2 + value.imag**2
                norm += weight
                for a in range(n_lit):  # on to the next pattern
                    if k[a] < counts[shot, lit[a]]:
                        k[a], photons = k[a] + 1, photons + 1
                        break
                    k[a], photons = 0, photons - k[a]
            if n == _MOST_LEVELS or not norm < np.inf:
                counts[shot, mode] = _TOO_BRIGHT
                return
            if n == len(weights):
                weights = np.concatenate((weights, weights))
            weights[n], total, n = weight, total + weight, n + 1
            if norm + before <= _TAIL * total:
                break
            if norm > 1e200:
                for i in range(size):
                    slabs[now, i], slabs[last, i] = 1e-50 * slabs[now, i], 1e-50 * slabs[last, i]
                for i in range(n):
                    weights[i] *= 1e-100
                norm, total = 1e-100 * norm, 1e-100 * total
            before, now, last, older = norm, older, now, last
        found, left_over = 0, chances[shot] * total - weights[0]
        while left_over >= 0 and found < n - 1:
            found += 1
            left_over -= weights[found]
        counts[shot, mode] = found

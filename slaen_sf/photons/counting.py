"""Photon counts and clicks of a Gaussian state, with no cutoff.

A mixed state is a pure one with a random displacement. The modes of that are counted one by one, each given
the counts before it and heterodyne outcomes for the modes after it, as in The Walrus's sampler. That one
drops every shot beyond its cutoffs. Here each distribution is followed until its tail is below `_TAIL`.
"""

import math

import numpy as np
from scipy.sparse.csgraph import connected_components

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.gaussian.normals import standard_normal
from slaen_sf.jit import kernel
from slaen_sf.photons import hafnians
from slaen_sf.photons.clicks import click

MOST_PHOTONS = 30
"""The mean number in modes that are entangled, unless they are so few that `MOST_PATTERNS` holds."""
MOST_PATTERNS = 2**16
"""The product of 1 + mean photons over all of those modes but the brightest."""

_TAIL = 1e-13
_MOST_LEVELS = _LARGEST_SLAB = 2**22
_CHEAP_SLAB = 2**10
"""Beyond this size a hafnian is quicker, if the photons are spread thinly."""
_FEW = 24
"""Earlier photons, up to which the cheaper recurrence is safe."""
_BY_HAFNIAN, _TOO_BRIGHT = -1, -2


def count(
    means: Floats, covariances: Floats, clicks: np.ndarray, shots: int, rng: np.random.Generator
) -> Indices:
    """Counts (shots, modes), for means (shots or 1, 2 modes) and covariances (shots or 1, ...) in xxpp order.

    The modes that `clicks` marks have threshold detectors, which count to 1.
    """
    modes, spreads = len(clicks), np.sqrt(covariances.diagonal(0, 1, 2))
    correlated = np.abs(covariances) > 1e-13 * spreads[:, None] * spreads[..., None]
    linked = correlated.reshape(-1, 2, modes, 2, modes).any((0, 1, 3))
    photons = ((means**2).mean(0) + (spreads**2).mean(0) - VACUUM_VARIANCE).reshape(2, modes).sum(0)
    n_groups, groups = (1, np.zeros(modes)) if linked.all() else connected_components(linked, directed=False)
    counts = np.empty((shots, modes), np.intp)
    for group in range(n_groups):
        members = np.flatnonzero(groups == group)
        members = members[np.argsort(photons[members])]  # the last mode's count is the cheapest
        rows = np.concatenate([members, members + modes])
        mean, covariance = means[:, rows], covariances[:, rows[:, None], rows]
        excess, axes = np.linalg.eigh(covariance - VACUUM_VARIANCE * np.eye(len(rows)))
        if (excess[:, 0] > -1e-13 * (1 + excess[:, -1])).all():  # not squeezed: a mixture of coherent states
            centres = mean + _noise(axes * np.sqrt(excess.clip(0))[:, None], shots, rng)
            counts[:, members] = rng.poisson(np.add(*np.hsplit(centres**2, 2)))
        elif clicks[members].all() and photons[members].sum() > max(8, len(members) / 2):
            counts[:, members] = click(mean, covariance, shots, rng)
        else:
            counts[:, members] = _photons(mean, covariance, photons[members], shots, rng)
    counts[:, clicks] = counts[:, clicks] > 0
    return counts


def _photons(
    means: Floats, covariances: Floats, photons: Floats, shots: int, rng: np.random.Generator
) -> Indices:
    if photons.sum() > MOST_PHOTONS and np.log1p(photons[:-1]).sum() > math.log(MOST_PATTERNS):
        raise _refusal(photons)
    modes, state = len(photons), (means, *_purified(covariances))
    counts = np.zeros((shots, modes), np.intp)
    for part in limits.chunks(shots, modes):
        found = counts[part]
        mean, mixing, heterodyne, pairs = (array if len(array) == 1 else array[part] for array in state)
        centres = mean + _noise(mixing, len(found), rng)
        alpha, beta = _amplitudes(centres), _amplitudes(centres + _noise(heterodyne, len(found), rng))
        loops = alpha.conj() + _times(pairs, beta - alpha)
        for mode in range(modes):
            loops -= beta[:, mode, None] * pairs[:, mode]
            chances = rng.random(len(found))
            _count_next(pairs, loops, found, mode, chances, _CHEAP_SLAB)
            for shot in np.flatnonzero(found[:, mode] == _BY_HAFNIAN):
                own, one = pairs[shot % len(pairs)], slice(shot, shot + 1)
                if (weights := hafnians.weights(own, loops[shot], found[shot, :mode], _TAIL)) is None:
                    _count_next(own[None], loops[one], found[one], mode, chances[one], _LARGEST_SLAB)
                else:
                    found[shot, mode] = np.searchsorted(weights.cumsum(), chances[shot] * weights.sum())
            if (found[:, mode] < 0).any():
                raise _refusal(photons)
    return counts


def _purified(covariances: Floats) -> tuple[Floats, Floats, np.ndarray]:
    """Each state as a pure one with a random displacement, by Williamson's theorem.

    Returns factors of the covariances of that displacement and of the pure state's heterodyne outcomes, and
    the matrix `pairs` for which that state is exp(a+.pairs.a+ / 2) on the vacuum.
    """
    root = np.linalg.cholesky(covariances)
    x, p = np.split(root, 2, 1)
    turns, thermal, _ = np.linalg.svd(x.mT @ p - p.mT @ x)
    axes, pure = root @ turns, (VACUUM_VARIANCE / thermal[:, None]).clip(max=1)
    mixing = (axes * np.sqrt(1 - pure))[..., (pure < 1 - 1e-12).any((0, 1))]
    husimi = (axes * pure) @ axes.mT + VACUUM_VARIANCE * np.eye(root.shape[1])
    (xx, xp), (px, pp) = (np.split(half, 2, 2) for half in np.split(np.linalg.inv(husimi), 2, 1))
    return mixing, np.linalg.cholesky(husimi), (pp - xx + 1j * (xp + px)) / 4


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each shot's vector by its own matrix, or by the only one."""
    return vectors @ matrices[0].T if len(matrices) == 1 else np.einsum("sij,sj->si", matrices, vectors)


def _noise(factors: Floats, shots: int, rng: np.random.Generator) -> Floats:
    return _times(factors, standard_normal((shots, factors.shape[2]), rng))


def _amplitudes(xxpp: Floats) -> np.ndarray:
    x, p = np.hsplit(xxpp, 2)
    return np.ascontiguousarray(x + 1j * p)


def _refusal(photons: Floats) -> ValueError:
    return ValueError(
        f"{photons.sum():.3g} photons in {len(photons)} entangled modes are too many to count exactly, "
        "and a cutoff would bias the counts: use less light, or count fewer modes"
    )


@kernel(error_model="numpy")
def _count_next(
    all_pairs: np.ndarray, loops: np.ndarray, counts: Indices, mode: int, chances: Floats, largest: int
) -> None:
    """Fills in `counts[:, mode]`, but leaves thinly spread photons to a hafnian beyond the `largest` slab.

    The amplitudes A of exp(z.pairs.z / 2 + loops.z) obey N A = (a+.pairs.a+ + loops.a+) A, where N counts all
    photons. The same holds for `mode`'s own share of both sides, which is cheaper but less stable.
    A *slab* holds A for one count of `mode`, and all counts of the earlier modes up to those that were found.
    """
    lit, strides, k = np.empty(mode, np.intp), np.empty(mode, np.intp), np.zeros(mode, np.intp)
    slabs, weights = np.empty((3, 64), np.complex128), np.empty(256)
    for shot in range(len(counts)):
        pairs, n_lit, size, earlier = all_pairs[min(shot, len(all_pairs) - 1)], 0, 1, 0
        for other in range(mode):
            if counts[shot, other]:
                lit[n_lit], strides[n_lit] = other, size
                n_lit, earlier = n_lit + 1, earlier + counts[shot, other]
                size = min(size * (counts[shot, other] + 1), 2**31)
        if size > largest and earlier <= min(2 * n_lit, 2 * MOST_PHOTONS):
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

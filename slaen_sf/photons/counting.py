"""Draws photon counts and clicks of a Gaussian state, with no cutoff.

The method is the chain rule of Quesada et al., PRX Quantum 3, 010306 (2022):

1. A mixed state is a pure one with a random displacement, so each shot draws one.
2. It draws heterodyne outcomes for all modes, which are normal.
3. One mode after the other gives its heterodyne outcome up, and draws a count in its place, given the counts
   before it and the heterodyne outcomes after it. Those leave a pure state, so `amplitudes` has the chances.

Light that is not squeezed needs none of this, and bright light on threshold detectors goes to `clicks`.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import sampling
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.photons import amplitudes, hafnians
from slaen_sf.photons.clicks import click

_ROUNDING = 1e-13
"""A correlation or a squeezing below this, relative to the variances, is none."""
_PURE = 1e-12
"""A mode whose purity is this close to 1 gets no random displacement."""
_CHEAP_SLAB = 2**10
"""For more patterns of the earlier counts, a hafnian is quicker, if the photons are spread thinly."""
_FEW_PHOTONS, _FEW_PER_MODE = 8, 0.5
"""With more photons than both of these, clicks are quicker to draw than the counts behind them."""
_STEPS_PER_VALUE = 16
"""Sizes the calls of the recurrence, so that bright light heeds Ctrl-C within about a second."""


class _PureStates(NamedTuple):
    """Gaussian states, each as a pure one with a random displacement. Every field is (shots or 1, ...)."""

    mean: Floats
    displacement: Floats
    """A root of that displacement's covariance."""
    heterodyne: Floats
    """A root of the covariance of the pure state's heterodyne outcomes, that of its Husimi function."""
    bargmann_a: np.ndarray
    """The A for which that function is |exp(beta A beta / 2)|^2 exp(-|beta|^2), before any displacement.
    It and b are the complex conjugates of the ket's in `amplitudes`, which leaves the chances the same."""


def count(
    means: Floats, covariances: Floats, clicks: np.ndarray, shots: int, rng: np.random.Generator
) -> Indices:
    """Counts (shots, modes).

    Args:
        means: (shots or 1, 2 modes) in amplitude units, all x and then all p.
        covariances: (shots or 1, 2 modes, 2 modes).
        clicks: for each mode, whether it has a threshold detector, which counts to 1.
    """
    n_modes = len(clicks)
    deviations = np.sqrt(covariances.diagonal(0, 1, 2))
    squares = (means**2).mean(0) + (deviations**2).mean(0)
    photons = (squares - VACUUM_VARIANCE).reshape(2, n_modes).sum(0)
    counts = np.empty((shots, n_modes), np.intp)
    for modes in _independent_groups(covariances, deviations):
        modes = modes[np.argsort(photons[modes])]  # the last mode's count is the cheapest
        rows = np.concatenate([modes, modes + n_modes])
        mean = means[:, rows]
        covariance = covariances[:, rows[:, None], rows]
        excess, axes = np.linalg.eigh(covariance - VACUUM_VARIANCE * np.eye(len(rows)))
        if (excess[:, 0] > -_ROUNDING * (1 + excess[:, -1])).all():
            # Without squeezing it is a mixture of coherent states, whose counts are Poisson.
            x, p = np.hsplit(_normal(mean, axes * np.sqrt(excess.clip(0))[:, None], shots, rng), 2)
            counts[:, modes] = rng.poisson(x**2 + p**2)
        elif clicks[modes].all() and photons[modes].sum() > max(_FEW_PHOTONS, _FEW_PER_MODE * len(modes)):
            counts[:, modes] = click(mean, covariance, shots, rng)
        else:
            counts[:, modes] = _by_chain_rule(mean, covariance, photons[modes], shots, rng)
    counts[:, clicks] = counts[:, clicks] > 0
    return counts


def _independent_groups(covariances: Floats, deviations: Floats) -> list[Indices]:
    """The modes, in groups that have no correlation with each other."""
    n_modes = covariances.shape[1] // 2
    correlated = np.abs(covariances) > _ROUNDING * deviations[:, None] * deviations[..., None]
    linked = correlated.reshape(-1, 2, n_modes, 2, n_modes).any((0, 1, 3))
    if linked.all():
        return [np.arange(n_modes)]
    n_groups, group_of = connected_components(linked, directed=False)
    return [np.flatnonzero(group_of == group) for group in range(n_groups)]


def _by_chain_rule(
    means: Floats, covariances: Floats, photons: Floats, shots: int, rng: np.random.Generator
) -> Indices:
    """As `count`, for modes whose mean `photons` rise."""
    _enforce_limits(photons)
    states = _as_pure_states(means, covariances)
    counts = np.zeros((shots, len(photons)), np.intp)
    for part in limits.chunks(shots, len(photons)):
        found = counts[part]
        mean, displacement, heterodyne, a = (field if len(field) == 1 else field[part] for field in states)
        centre = _normal(mean, displacement, len(found), rng)
        alpha = _complex(centre)
        beta = _complex(_normal(centre, heterodyne, len(found), rng))
        # The displacement gives b = conj(alpha) - A alpha, and each mode's heterodyne outcome adds A beta.
        moved = beta - alpha
        b = alpha.conj() + (moved @ a[0].T if len(a) == 1 else np.einsum("sij,sj->si", a, moved))
        for mode in range(len(photons)):
            b -= beta[:, mode, None] * a[:, mode]
            _draw_mode(a, b, found, mode, rng.random(len(found)), photons[mode])
            if (found[:, mode] == amplitudes.TOO_BRIGHT).any():
                raise _too_many(photons)
    return counts


def _draw_mode(
    a: np.ndarray, b: np.ndarray, counts: Indices, mode: int, uniform: Floats, photons: float
) -> None:
    """As `amplitudes.draw_counts`, by the quicker of the recurrence and a hafnian for each shot."""
    for some in limits.chunks(len(counts), int(photons**2) // _STEPS_PER_VALUE):
        amplitudes.draw_counts(
            a if len(a) == 1 else a[some], b[some], counts[some], mode, uniform[some], _CHEAP_SLAB
        )
        if (counts[some, mode] == amplitudes.TOO_BRIGHT).any():
            return
    for shot in np.flatnonzero(counts[:, mode] == amplitudes.LEFT_TO_HAFNIAN):
        own_a = a[shot % len(a)]
        weights = hafnians.weights(own_a, b[shot], counts[shot, :mode], amplitudes.TAIL)
        if weights is None:
            one = slice(shot, shot + 1)
            amplitudes.draw_counts(
                own_a[None], b[one], counts[one], mode, uniform[one], amplitudes.LARGEST_SLAB
            )
        else:
            counts[shot, mode] = np.searchsorted(weights.cumsum(), uniform[shot] * weights.sum())


def _as_pure_states(means: Floats, covariances: Floats) -> _PureStates:
    """By Williamson's theorem, a covariance is S nu S^T. Its pure part has the vacuum's variance for nu."""
    root = np.linalg.cholesky(covariances)
    x, p = np.split(root, 2, 1)
    turns, nu, _ = np.linalg.svd(x.mT @ p - p.mT @ x)
    axes = root @ turns  # S sqrt(nu), up to a rotation within each mode
    purity = (VACUUM_VARIANCE / nu[:, None]).clip(max=1)
    displacement = (axes * np.sqrt(1 - purity))[..., (purity < 1 - _PURE).any((0, 1))]
    husimi = (axes * purity) @ axes.mT + VACUUM_VARIANCE * np.eye(root.shape[1])
    (xx, xp), (px, pp) = (np.split(half, 2, 2) for half in np.split(np.linalg.inv(husimi), 2, 1))
    return _PureStates(means, displacement, np.linalg.cholesky(husimi), (pp - xx + 1j * (xp + px)) / 4)


def _normal(mean: Floats, root: Floats, shots: int, rng: np.random.Generator) -> Floats:
    """One normal vector for each shot. Its mean and its root are the shot's own, or the only one."""
    return sampling.draw(np.broadcast_to(mean, (shots, mean.shape[1])), root, 1, rng)[:, 0]


def _complex(xxpp: Floats) -> np.ndarray:
    x, p = np.hsplit(xxpp, 2)
    return np.ascontiguousarray(x + 1j * p)


def _enforce_limits(photons: Floats) -> None:
    """A shot takes a step for every pattern up to its counts, which is about the product of 1 + photons."""
    limits.enforce(
        "the mean photon number of a squeezed mode that is counted",
        round(photons[-1]),
        limits.MAX_PHOTONS,
        "use less light, or a homodyne or threshold detector",
    )
    log_patterns = np.log1p(photons)
    if photons.sum() > amplitudes.MOST_SPREAD_PHOTONS / 2 and (
        log_patterns[:-1].sum() > math.log(limits.MAX_PATTERNS_BUT_BRIGHTEST)
        or log_patterns.sum() > math.log(limits.MAX_PATTERNS)
    ):
        raise _too_many(photons)


def _too_many(photons: Floats) -> ValueError:
    return ValueError(
        f"{photons.sum():.3g} photons in {len(photons)} entangled modes are too many to count exactly, "
        "and a cutoff would bias the counts: use less light, or count fewer modes"
    )

"""Fits of the amplitude in windows that slide along a record."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from slaen_sf import limits
from slaen_sf.arrays import Floats
from slaen_sf.homodyne.angles import unexplained
from slaen_sf.jit import kernel
from slaen_sf.robust import regression

_SHORTEST = 12
_RIDGE = 1e-3
"""In shots. It keeps a block that sees just one quadrature at its start in the other."""
_CANDIDATES = 16
_STRETCH = 10_000
"""A long record's blocks are chosen on four stretches of this many shots."""


class Track(NamedTuple):
    """One entry per shot."""

    phase: Floats
    modulus: Floats


class Smoothed(NamedTuple):
    """One entry per window."""

    centres: Floats
    phase: Floats
    modulus: Floats
    variance: Floats
    """Of the phase, for independent shots."""
    freedom: float
    """How many numbers the whole track has taken from the shots."""
    misfit: float
    """Its chi-squared, up to a constant."""

    def track(self, shots: int) -> Track:
        every = np.arange(shots)
        return Track(np.interp(every, self.centres, self.phase), np.interp(every, self.centres, self.modulus))


def rough_track(outcomes: Floats, axes: Floats, stiffness: float = 0.0) -> tuple[Track, int]:
    """A first track that outliers cannot pull, and the fewest shots that see both quadratures.

    Its blocks are long enough to leave the share `stiffness` of an offset `unexplained`.
    """
    n, size, shortest = len(outcomes), _SHORTEST, 0
    if n > 8 * _STRETCH:
        stretches = (slice(start, start + _STRETCH) for start in np.linspace(0, n - _STRETCH, 4).astype(int))
        trials = [_search(outcomes[shots], axes[:, shots], stiffness, size) for shots in stretches]
        if all(track for track, _, _ in trials):
            size, shortest = min(trial[1] for trial in trials), max(trial[2] for trial in trials)
    track, _, least = _search(outcomes, axes, stiffness, size, is_chosen=shortest > 0 and size < _STRETCH / 8)
    if track is None:
        raise ValueError(
            "there is no phase to track: the amplitude is consistent with zero"
            if least
            else "the angles must cover both quadratures again and again, by alternating or by scanning, "
            "or a change of phase cannot be told from a change of brightness"
        )
    return track, min(shortest or least, least)


def _search(
    outcomes: Floats, axes: Floats, stiffness: float, size: int, is_chosen: bool = False
) -> tuple[Track | None, int, int]:
    """Double the blocks' `size` while that pays, or only until they give a track if it `is_chosen`.

    Returns the track, the size of its blocks, and that of the shortest which see both quadratures, or 0.
    """
    n, rng = len(outcomes), np.random.default_rng(0)
    best, best_size, least_loss, shortest, noise = None, 0, np.inf, 0, 0.0
    while size <= n and not (best and is_chosen):
        blocks, size = n // size, 2 * size if 4 * size <= n or size == n else n
        if blocks < 2 and not shortest:
            break
        # Each row holds the shots of one block, or a random choice from a long one.
        starts, length = np.linspace(0, n, blocks, endpoint=False).astype(int), n // blocks
        shots = starts[:, None] + (
            np.arange(length) if length <= 200 else rng.choice(length, min(length, 2000), False)
        )
        cos, sin = axes.take(shots, 1)
        if np.quantile(np.hypot(np.mean(cos**2 - sin**2, 1), np.mean(2 * cos * sin, 1)), 0.9) > 0.9:
            continue
        if stiffness and np.median(unexplained(axes[:, shots[:50]])) < stiffness:
            continue
        shortest = shortest or length
        pieces = limits.chunks(blocks, _CANDIDATES * shots.shape[1])
        fits = np.hstack(
            [_block_fits(outcomes[shots[piece]], cos[piece], sin[piece], rng) for piece in pieces]
        )
        noise = noise or float(np.median(fits[2])) or 1e-300
        x, p = (ndimage.median_filter(part, 3, mode="nearest") for part in fits[:2])
        modulus, error = np.hypot(x, p), np.median(fits[2]) * np.sqrt(2 / shots.shape[1])
        if np.median(modulus) < 4 * error:
            continue  # too dim for such short blocks: the phase would slip by whole turns
        lit = modulus >= min(np.median(modulus) / 3, 6 * error)  # as it would where the beam was blocked
        centres = starts[lit] + (length - 1) / 2
        track = Track(
            _extended(centres, np.unwrap(np.arctan2(p, x)[lit]), n),
            np.interp(np.arange(n), centres, modulus[lit]),
        )
        residuals = outcomes - track.modulus * (np.cos(track.phase) * axes[0] + np.sin(track.phase) * axes[1])
        loss = np.mean((np.minimum(np.abs(residuals), 3 * noise) / noise) ** 2) + 3 / length
        if loss > least_loss - 0.03:
            break
        best, best_size, least_loss = track, length, loss
    return best, best_size, shortest


def _extended(centres: Floats, values: Floats, shots: int) -> Floats:
    """Interpolated, and continued in a straight line at both ends."""
    every = np.arange(shots)
    found = np.interp(every, centres, values)
    if len(centres) > 3:
        slopes = np.diff(values) / np.diff(centres)
        found += (
            np.minimum(every - centres[0], 0) * slopes[0] + np.maximum(every - centres[-1], 0) * slopes[-1]
        )
    return found


def _block_fits(outcomes: Floats, cos: Floats, sin: Floats, rng: np.random.Generator) -> Floats:
    """Each row's two quadratures and scale, from the curve through two shots that is closest to most."""
    outcomes, length = outcomes.clip(-1e100, 1e100), outcomes.shape[1]
    rows = np.arange(len(outcomes))[:, None]
    first, partners = rng.integers(length, size=_CANDIDATES), rng.integers(length, size=(4, _CANDIDATES))
    crossing = np.abs(cos[:, None, first] * sin[:, partners] - sin[:, None, first] * cos[:, partners])
    second = partners[crossing.argmax(1), np.arange(_CANDIDATES)]
    (y, c, s), (y2, c2, s2) = (
        [part[rows, shots] for part in (outcomes, cos, sin)] for shots in (first, second)
    )
    determinant = c * s2 - s * c2
    determinant[np.abs(determinant) < 1e-9] = 1e-9
    x, p = (y * s2 - y2 * s) / determinant, (y2 * c - y * c2) / determinant
    distances = np.abs(outcomes[:, None] - x[..., None] * cos[:, None] - p[..., None] * sin[:, None])
    # One quadrature alone may hold half of the shots, so the closest 60% are judged.
    closest = np.sort(distances)[..., : int(0.6 * length) + 1]
    best = closest.sum(2).argmin(1)[:, None]
    x, p, scale = x[rows, best], p[rows, best], closest[rows, best, -1] / 0.84 * (1 + 5 / length) + 1e-300

    def bisquare(residuals: Floats) -> Floats:
        return (1 - np.minimum(np.abs(residuals) / 4, scale) ** 2 / np.maximum(scale**2, 1e-300)) ** 2

    design = np.stack([cos, sin], 1)
    quadratures, _ = regression.reweighted(outcomes, design, np.hstack([x, p]), bisquare, 3, lambda _: _RIDGE)
    return np.vstack([quadratures.T, scale.T])


def smooth(
    information: Floats, responses: Floats, shortest: int, reach: float, centres: Floats | None = None
) -> Smoothed:
    """Fit a phase, its rate and a modulus to the shots within `reach` of each centre.

    Args:
        information: each shot's, on the phase, on both and on the modulus. Shape (3, shots).
        responses: that information times the phase and the modulus that the shot suggests. Shape (2, shots).
        shortest: the fewest shots that see both quadratures. A window at an end reaches further to have them.
    """
    n = information.shape[1]
    if centres is None:
        centres = np.unique(np.linspace(0, n - 1, max(int(2 * n / reach) + 2, min(n, 25))).round())
    reaches = np.maximum(1.5 * shortest - 2 * np.minimum(centres, n - 1 - centres), reach)
    sums = _local_sums(information, responses, reaches, centres)
    sums[:3] += 1e-9 * (sums[:3] + sums[:3].mean(1, keepdims=True)) + 1e-200
    (pp, rr, mm, pr, pm, rm), squared, (p, r, m) = np.split(sums, [6, 12])
    # The inverse's rows for the phase and the modulus, with the rate eliminated first.
    on_phase, on_modulus = pr / rr, rm / rr
    pp, pm, mm = pp - on_phase * pr, pm - on_phase * rm, mm - on_modulus * rm
    of_phase = 1 / (pp - pm * (pm / mm))
    of_both = -pm / mm * of_phase
    of_modulus, of_rate = (1 - pm * of_both) / mm, -on_phase * of_phase - on_modulus * of_both
    p, m = p - on_phase * r, m - on_modulus * r
    phase, modulus = of_phase * p + of_both * m, of_both * p + of_modulus * m
    variance = (
        of_phase * (of_phase * squared[0] + 2 * (of_rate * squared[3] + of_both * squared[4]))
        + of_rate * (of_rate * squared[1] + 2 * of_both * squared[5])
        + of_both * (of_both * squared[2])
    )
    fitted = np.array([phase, modulus, of_phase, 2 * of_both, of_modulus])
    return Smoothed(centres, phase, modulus, variance, *_judged(information, responses, centres, fitted))


@kernel(nogil=True, fastmath={"reassoc", "contract"})
def _local_sums(information: Floats, responses: Floats, reaches: Floats, centres: Floats) -> Floats:
    """The normal equations with parabolic weights, their matrix with those squared, and the right side.

    p, r and m stand for the phase, its rate and the modulus.
    """
    sums = np.empty((15, len(centres)))
    for j in range(len(centres)):
        centre, reach = centres[j], reaches[j]
        start, stop = max(int(centre - reach) + 1, 0), min(int(centre + reach) + 1, information.shape[1])
        pp = rr = mm = pr = pm = rm = pp2 = rr2 = mm2 = pr2 = pm2 = rm2 = p = r = m = 0.0
        for i in range(np.uint64(start), np.uint64(stop)):
            t = (i - centre) * (1 / reach)
            w = 1 - t * t
            phase, both, modulus = w * information[0, i], w * information[1, i], w * information[2, i]
            pp, rr, mm = pp + phase, rr + t * t * phase, mm + modulus
            pr, pm, rm = pr + t * phase, pm + both, rm + t * both
            pp2, rr2, mm2 = pp2 + w * phase, rr2 + w * t * t * phase, mm2 + w * modulus
            pr2, pm2, rm2 = pr2 + w * t * phase, pm2 + w * both, rm2 + w * t * both
            p, r, m = p + w * responses[0, i], r + w * t * responses[0, i], m + w * responses[1, i]
        for k, value in enumerate((pp, rr, mm, pr, pm, rm, pp2, rr2, mm2, pr2, pm2, rm2, p, r, m)):
            sums[k, j] = value
    return sums


@kernel(nogil=True, fastmath={"reassoc", "contract"})
def _judged(information: Floats, responses: Floats, centres: Floats, fitted: Floats) -> tuple[float, float]:
    """A track's freedom and misfit. `fitted` has its phase, its modulus, and the inverse of `information`."""
    freedom = misfit = 0.0
    for j in range(len(centres) - 1):
        left, right, step = fitted[:, j], fitted[:, j + 1], 1 / (centres[j + 1] - centres[j])
        for i in range(np.uint64(centres[j]), np.uint64(centres[j + 1] + (j == len(centres) - 2))):
            t = (i - centres[j]) * step
            phase, modulus = left[0] + t * (right[0] - left[0]), left[1] + t * (right[1] - left[1])
            misfit += phase * (
                information[0, i] * phase + 2 * (information[1, i] * modulus - responses[0, i])
            )
            misfit += modulus * (information[2, i] * modulus - 2 * responses[1, i])
            for k in range(3):
                freedom += information[k, i] * (left[2 + k] + t * (right[2 + k] - left[2 + k]))
    return freedom, misfit

"""Fits of the amplitude in windows that slide along a record."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from slaen_sf import limits
from slaen_sf.arrays import Floats
from slaen_sf.homodyne.angles import unexplained
from slaen_sf.jit import kernel

_SHORTEST = 12
_CANDIDATES = 16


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

    def track(self, shots: int) -> Track:
        every = np.arange(shots)
        return Track(np.interp(every, self.centres, self.phase), np.interp(every, self.centres, self.modulus))


def rough_track(outcomes: Floats, axes: Floats, stiffness: float = 0.0) -> tuple[Track, int]:
    """A first track that outliers cannot pull, and the fewest shots that see both quadratures.

    Its blocks are long enough to leave the share `stiffness` of an offset `unexplained`.
    """
    n, best, shortest, noise = len(outcomes), None, 0, 0.0
    rng, size = np.random.default_rng(0), _SHORTEST
    while size <= n:
        blocks, size = n // size, 2 * size if 4 * size <= n or size == n else n
        if blocks < 2 and not shortest:
            break
        # Each row holds the shots of one block, or a random choice from a long one.
        starts, length = np.linspace(0, n, blocks, endpoint=False).astype(int), n // blocks
        shots = starts[:, None] + (
            np.arange(length) if length <= 200 else rng.choice(length, min(length, 2000), False)
        )
        cos, sin = axes[:, shots]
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
        if np.median(np.hypot(x, p)) < 4 * np.median(fits[2]) * np.sqrt(2 / shots.shape[1]):
            continue  # too dim for such short blocks: the phase would slip by whole turns
        centres = starts + (length - 1) / 2
        track = Track(
            _extended(centres, np.unwrap(np.arctan2(p, x)), n),
            np.interp(np.arange(n), centres, np.hypot(x, p)),
        )
        residuals = outcomes - track.modulus * (np.cos(track.phase) * axes[0] + np.sin(track.phase) * axes[1])
        loss = np.mean(np.minimum(np.abs(residuals) / noise, 3) ** 2) + 3 / length
        if best is not None and loss > best[0] - 0.03:
            break
        best = loss, track
    if best is None:
        raise ValueError(
            "there is no phase to track: the amplitude is consistent with zero"
            if shortest
            else "the angles must cover both quadratures again and again, by alternating or by scanning, "
            "or a change of phase cannot be told from a change of brightness"
        )
    return best[1], shortest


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
    for _ in range(3):
        residuals = outcomes - x * cos - p * sin
        w = (1 - np.minimum(np.abs(residuals) / 4, scale) ** 2 / np.maximum(scale**2, 1e-300)) ** 2
        cc, cs, ss, cr, sr = (np.vecdot(w * a, b)[:, None] for a, b in (
            (cos, cos), (cos, sin), (sin, sin), (cos, residuals), (sin, residuals)
        ))  # fmt: skip
        cc, ss = cc + 1e-3, ss + 1e-3
        x, p = x + (ss * cr - cs * sr) / (cc * ss - cs**2), p + (cc * sr - cs * cr) / (cc * ss - cs**2)
    return np.array([x, p, scale])[..., 0]


def smooth(information: Floats, responses: Floats, reach: float, centres: Floats | None = None) -> Smoothed:
    """Fit a phase, its rate and a modulus to the shots within `reach` of each centre.

    Args:
        information: each shot's, on the phase, on both and on the modulus. Shape (3, shots).
        responses: that information times the phase and the modulus that the shot suggests. Shape (2, shots).
    """
    n = information.shape[1]
    if centres is None:
        centres = np.unique(np.linspace(0, n - 1, max(int(2 * n / reach) + 2, min(n, 25))).round())
    normal, squared, right = _local_sums(information, responses, reach, centres)
    inverse = np.linalg.inv(normal + 1e-9 * (normal + normal.mean(0)) * np.eye(3) + 1e-200 * np.eye(3))
    phase, _, modulus = np.matvec(inverse, right).T
    variance = np.vecdot(inverse[:, 0], np.matvec(squared, inverse[:, 0]))
    own = inverse[:, 0, 0], 2 * inverse[:, 0, 2], inverse[:, 2, 2]
    freedom = sum(
        np.interp(np.arange(n), centres, part) @ each for part, each in zip(own, information, strict=True)
    )
    return Smoothed(centres, phase, modulus, variance, float(freedom))


@kernel(nogil=True, fastmath={"reassoc", "contract"})
def _local_sums(information: Floats, responses: Floats, reach: float, centres: Floats) -> tuple[Floats, ...]:
    """The normal equations with parabolic weights, their matrix with those squared, and the right side."""
    matrices, right = np.empty((2, len(centres), 3, 3)), np.empty((len(centres), 3))
    for j, centre in enumerate(centres):
        start, stop = max(int(centre - reach) + 1, 0), min(int(centre + reach) + 1, information.shape[1])
        phase, both, modulus = (
            information[0, start:stop],
            information[1, start:stop],
            information[2, start:stop],
        )
        of_phase, of_modulus = responses[0, start:stop], responses[1, start:stop]
        for power in range(2):
            pp = pr = rr = pm = rm = mm = p = r = m = 0.0
            for i in range(stop - start):
                t = (start + i - centre) * (1 / reach)
                w = (1 - t * t) * (1 - power * t * t)
                pp, pr, rr = pp + w * phase[i], pr + w * t * phase[i], rr + w * t * t * phase[i]
                pm, rm, mm = pm + w * both[i], rm + w * t * both[i], mm + w * modulus[i]
                p, r, m = p + w * of_phase[i], r + w * t * of_phase[i], m + w * of_modulus[i]
            for k, value in enumerate((pp, pr, pm, pr, rr, rm, pm, rm, mm)):
                matrices[power, j, k // 3, k % 3] = value
            if not power:
                right[j, 0], right[j, 1], right[j, 2] = p, r, m
    return matrices[0], matrices[1], right

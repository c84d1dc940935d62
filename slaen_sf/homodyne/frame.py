"""A record as residuals from a rough fit, grouped by angle and binned for the mixture."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slaen_sf.arrays import Floats
from slaen_sf.homodyne import scan
from slaen_sf.homodyne.angles import Quadratures, axes_of, harmonics, turned
from slaen_sf.jit import kernel
from slaen_sf.robust import iteration, separation
from slaen_sf.robust.cells import Cells, Design, Sides, gather, railed


class Frame(NamedTuple):
    cells: Cells
    groups: NDArray[np.int32]
    """Each shot's."""
    gains: Floats
    """How each shot's residual follows its outcome: the sign of its folding, over its scale."""
    rough: Floats
    """The rough fit's mean coefficients, then 0 for each variance coefficient."""
    mean_map: Floats
    """From an amplitude's real and imaginary parts to the mean coefficients."""
    variance_map: Floats
    """From the harmonics of a state's variance to the variance coefficients."""

    def amplitude(self, coefficients: Floats) -> complex:
        """With one quadrature, only its part along that."""
        means = coefficients[: len(self.mean_map)]
        return complex(*(np.linalg.solve(self.mean_map, means) if len(means) > 1 else means @ self.mean_map))


class Record:
    """The shots in time order, with what does not change from one fit to the next."""

    def __init__(self, outcomes: Floats, angles: Floats, quadratures: Quadratures | None) -> None:
        self.outcomes, self.quadratures = outcomes, quadratures
        if 2 * np.count_nonzero(np.isinf(outcomes)) >= len(outcomes):
            raise ValueError("half of the outcomes or more are infinite, so they have no centre")
        self.sides: Sides
        if quadratures is None:
            self.axes, self.sides = axes_of(angles), railed(outcomes)
            self._steps = [iteration.grid_step(np.sort(self._off_rail(outcomes, slice(20_000))))]
            return
        self.axes = axes_of(quadratures.angles).take(quadratures.groups, 1) * quadratures.signs
        self._rows = [np.flatnonzero(quadratures.groups == g) for g in range(len(quadratures.angles))]
        self.sides, self._steps = np.empty(len(outcomes), np.int8), []
        for rows in self._rows:  # each quadrature may have a detector of its own
            self.sides[rows] = railed(outcomes[rows])
            self._steps.append(iteration.grid_step(np.sort(self._off_rail(outcomes, rows[:20_000]))))

    def frame(self, shift: Floats | float) -> Frame | None:
        """Of the outcomes less `shift`. None if they are too coarse or too alike for a mixture."""
        outcomes = self.outcomes - shift if np.any(shift) else self.outcomes
        if self.quadratures is None:
            return self._of_scan(outcomes)
        return self._of_quadratures(outcomes, self.quadratures)

    def gross_offset(self) -> float:
        """An offset so large that a rough fit without it would fail, or 0."""
        if self.quadratures is not None and self.quadratures.signs.min() > 0:
            return 0.0
        shots = np.random.default_rng(0).integers(len(self.outcomes), size=400)
        shots = shots[np.isfinite(self.outcomes[shots]) & (self.sides[shots] == 0)]
        outcomes, design = self.outcomes[shots], np.vstack([self.axes[:, shots], np.ones(len(shots))])
        if len(shots) < 20 or np.mean(_nearest(design[2], design[:2], 1)[1] ** 2) < 1e-3:
            return 0.0
        (_, without), (coefficients, left) = (_nearest(outcomes, design[:size], 5) for size in (2, 3))
        return coefficients[2] if np.mean(without - left) > 0.25 * np.median(left) else 0.0

    def _off_rail(self, values: Floats, rows: slice | np.ndarray) -> Floats:
        kept = values[rows][self.sides[rows] == 0]
        return kept if len(kept) else values[rows]

    def _of_quadratures(self, outcomes: Floats, quadratures: Quadratures) -> Frame | None:
        angles, groups, signs = quadratures
        folded = outcomes * signs
        centers, scales = np.transpose(
            [iteration.main_cluster(self._off_rail(folded, rows))[:2] for rows in self._rows]
        )
        sizes = [len(rows) for rows in self._rows]
        if min(sizes) < 20 or not all(map(_is_noisy, scales, self._steps, np.abs(centers))):
            return None
        design, per_shot = Design(np.diag(1 / scales), np.diag(scales**-2), scales**-2), (1 / scales)[groups]
        folded -= centers[groups]
        folded *= per_shot
        cells = gather(folded, groups, self.sides * signs, design, max(self._steps))
        axes = axes_of(angles)
        return Frame(
            cells, groups, per_shot * signs, np.append(centers, 0 * centers), axes.T, harmonics(axes).T
        )

    def _of_scan(self, outcomes: Floats) -> Frame | None:
        free = self.sides == 0 if self.sides.any() else slice(None)
        center, shape, floor = scan.main_curve(outcomes[free], self.axes[:, free])
        turn = turned(math.atan2(*self.axes[::-1, 0]))
        covariance = np.array([[shape[0] + shape[1], shape[2]], [shape[2], shape[0] - shape[1]]])
        values, vectors = np.linalg.eigh(turn @ covariance @ turn.T)
        values = np.maximum(values, max(floor, 1e-5 * values[1]))
        if not _is_noisy(math.sqrt(values[0]), self._steps[0], np.abs(center).max()):
            return None
        whitening = np.linalg.cholesky(vectors * values @ vectors.T).T @ turn
        sectors = min(round(32 * (len(outcomes) / 5000) ** 0.25), 128)
        residuals, groups, gains, sums = _sectors(outcomes, self.axes, center, whitening, sectors)
        occupied = sums[:, 0] > 0
        groups = (np.cumsum(occupied, dtype=np.int32) - np.int32(1))[groups]
        means = sums[occupied, 1:] / sums[occupied, :1]
        along, terms, uniform = means[:, :2], means[:, 2:], means[:, 2]
        if len(means) == 2:  # two angles with a little jitter: each sector gets coefficients of its own
            mean_map, basis = along / np.sqrt(uniform[:, None]), terms / uniform[:, None]
        else:
            _, sizes, basis = np.linalg.svd(terms, full_matrices=False)
            mean_map, basis = np.eye(2), basis[sizes > 1e-6 * sizes[0]]
        design = Design(along @ np.linalg.inv(mean_map), terms @ np.linalg.pinv(basis), uniform)
        cells = gather(residuals, groups, self.sides * np.sign(gains).astype(np.int8), design, self._steps[0])
        return Frame(
            cells, groups, gains, np.append(mean_map @ center, np.zeros(len(basis))), mean_map, basis
        )


def _is_noisy(scale: float, step: float, size: float) -> bool:
    return separation.is_smooth(scale, step) and scale > 1e-11 * size


def _nearest(outcomes: Floats, design: Floats, steps: int) -> tuple[Floats, Floats]:
    """From least squares towards least distances: the coefficients, and the distances."""
    weights = np.ones(len(outcomes))
    for _ in range(steps):
        weighted = design * weights
        coefficients = np.linalg.solve(
            weighted @ design.T + 1e-12 * weights.sum() * np.eye(len(design)), weighted @ outcomes
        )
        distances = np.abs(outcomes - coefficients @ design)
        weights = 1 / (distances + 0.02 * distances.sum() / len(distances) + 1e-100)
    return coefficients, distances


@kernel(nogil=True, error_model="numpy")
def _sectors(
    outcomes: Floats, axes: Floats, center: Floats, whitening: Floats, sectors: int
) -> tuple[Floats, NDArray[np.int32], Floats, Floats]:
    """Each shot's residual, sector and gain. Then each sector's shots, and sums of axes and harmonics.

    The angles are folded onto half a turn. The sectors are even where the state looks round, so that they are
    narrow near a squeezed quadrature.
    """
    n = len(outcomes)
    residuals, gains, low, high = np.empty(n), np.empty(n), 0.0, 0.0
    for i in range(n):
        x = whitening[0, 0] * axes[0, i] + whitening[0, 1] * axes[1, i]
        y = whitening[1, 0] * axes[0, i] + whitening[1, 1] * axes[1, i]
        sign = 1.0 if x + 1e-3 * y >= 0 else -1.0  # no round angle lies on the fold
        gains[i], residuals[i] = sign / math.sqrt(x * x + y * y), sign * y / (abs(x) + abs(y))
        low, high = min(low, residuals[i]), max(high, residuals[i])
    groups, sums = np.empty(n, np.int32), np.zeros((sectors, 6))
    for i in range(n):
        g = groups[i] = round((residuals[i] - low) / (high - low) * (sectors - 1))
        residuals[i] = (outcomes[i] - center[0] * axes[0, i] - center[1] * axes[1, i]) * gains[i]
        cos, sin = axes[0, i] * gains[i], axes[1, i] * gains[i]
        sums[g, 0] += 1
        sums[g, 1] += cos
        sums[g, 2] += sin
        sums[g, 3] += cos * cos + sin * sin
        sums[g, 4] += cos * cos - sin * sin
        sums[g, 5] += 2 * cos * sin
    return residuals, groups, gains, sums

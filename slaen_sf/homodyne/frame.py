"""A record as residuals from a rough fit, grouped by angle and binned for the mixture."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.homodyne import scan
from slaen_sf.homodyne.angles import TO_MATRIX, Quadratures, axes_of, harmonics, turned, unexplained
from slaen_sf.jit import kernel
from slaen_sf.robust import iteration, regression, separation
from slaen_sf.robust.cells import Cells, Design, Sides, gather, railed

_FEWEST_IN_GROUP = 8
_SOFTENING = 0.02
"""This share of the mean distance is added to each, or a shot on the curve would get all the weight."""
_RIDGE = 1e-12
"""As a share of all weight. It matters only where the angles leave a term open."""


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
        self.sides: Sides = railed(outcomes, is_noisy=True)
        self._axes = axes_of(angles if quadratures is None else quadratures.angles)
        self._steps = []
        for rows in self._rows():
            if quadratures is not None:  # each may have a detector of its own
                self.sides[rows] |= railed(outcomes[rows], is_noisy=True)
            self._steps.append(iteration.grid_step(np.sort(self._off_rail(outcomes, rows)[:20_000])))

    def pieces(self) -> list[slice]:
        return limits.chunks(len(self.outcomes), 8)

    def axes(self, shots: slice | Indices = slice(None)) -> Floats:
        """The `axes_of` these shots' angles."""
        if self.quadratures is None:
            return self._axes[:, shots]
        return self._axes.take(self.quadratures.groups[shots], 1) * self.quadratures.signs[shots]

    def frame(self, outcomes: Floats) -> Frame | None:
        """Of the outcomes, after any correction. None if they are too coarse or too alike for a mixture."""
        if self.quadratures is None:
            return self._of_scan(outcomes)
        return self._of_quadratures(outcomes, self.quadratures)

    def is_stuck(self) -> bool:
        """Whether nearly all the shots of one of two quadratures have one value, which no noise allows."""
        if self.quadratures is None:
            return False
        for rows, step in zip(self._rows(), self._steps, strict=True):
            signs = self.quadratures.signs[rows]
            low, high = np.quantile(self.outcomes[rows][signs == signs[0]], [0.3, 0.7], method="nearest")
            if len(signs) >= 4 and not step and low == high:
                return True
        return False

    def shows_offset(self) -> bool:
        """Whether the angles can tell an offset from an amplitude."""
        if self.quadratures is None:
            return bool(unexplained(self._axes) > 2e-3)
        signs = self.quadratures.signs
        return bool(signs.min() < 0) and any(np.ptp(signs[rows]) for rows in self._rows())

    def gross_offset(self) -> float:
        """An offset so large that a rough fit without it would fail, or 0."""
        shots = np.random.default_rng(0).integers(len(self.outcomes), size=400)
        shots = shots[np.isfinite(self.outcomes[shots]) & (self.sides[shots] == 0)]
        outcomes, design = self.outcomes[shots], np.vstack([self.axes(shots), np.ones(len(shots))])
        if len(shots) < 20 or np.mean(_l1_regression(design[2], design[:2], 0)[1] ** 2) < 1e-3:
            return 0.0
        (_, without), (coefficients, left) = (_l1_regression(outcomes, design[:size], 4) for size in (2, 3))
        return coefficients[2] if np.mean(without - left) > 0.25 * np.median(left) else 0.0

    def _rows(self) -> Iterator[slice | Indices]:
        """The shots of each quadrature in turn, or all those of a scan."""
        if self.quadratures is None:
            yield slice(None)
        else:
            yield from (np.flatnonzero(self.quadratures.groups == g) for g in range(self._axes.shape[1]))

    def _off_rail(self, values: Floats, rows: slice | Indices) -> Floats:
        at_rail = self.sides[rows] != 0
        return values[rows][~at_rail] if at_rail.any() and not at_rail.all() else values[rows]

    def _of_quadratures(self, outcomes: Floats, quadratures: Quadratures) -> Frame | None:
        _, groups, signs = quadratures
        folded = outcomes * signs
        centers, scales = np.transpose(
            [iteration.main_cluster(self._off_rail(folded, rows))[:2] for rows in self._rows()]
        )
        sizes = [np.count_nonzero(groups == g) for g in range(len(scales))]
        if min(sizes) < 2 * _FEWEST_IN_GROUP or not all(
            map(_is_noisy, scales, self._steps, np.abs(centers), strict=True)
        ):
            return None
        folded -= centers[groups]
        gains = (1 / scales)[groups]
        folded *= gains
        gains *= signs
        design = Design(np.diag(1 / scales), np.diag(scales**-2), scales**-2)
        cells = gather(folded, groups, self.sides * signs, design, max(self._steps))
        rough = np.append(centers, 0 * centers)
        return Frame(cells, groups, gains, rough, self._axes.T, harmonics(self._axes).T)

    def _of_scan(self, outcomes: Floats) -> Frame | None:
        free = self.sides == 0 if self.sides.any() else slice(None)
        axes = self._axes[:, free]
        center, shape, floor = scan.main_curve(outcomes[free], axes)
        turn = turned(math.atan2(*self._axes[::-1, 0]))
        covariance = (
            turn
            @ _plausible(shape, floor, axes[:, np.random.default_rng(0).integers(axes.shape[1], size=300)])
            @ turn.T
        )
        least = np.linalg.eigvalsh(covariance)[0]
        if not _is_noisy(math.sqrt(max(least, 0)), self._steps[0], np.abs(center).max()):
            return None
        whitening = np.linalg.cholesky(covariance).T @ turn
        sectors = min(round(32 * (len(outcomes) / 5000) ** 0.25), 128)
        residuals, groups, gains, sums = _sectors(outcomes, self._axes, center, whitening, sectors)
        joined = _joined(sums[:, 0])
        if not joined[-1]:
            return None
        sums, groups = np.add.reduceat(sums, np.searchsorted(joined, range(joined[-1] + 1))), joined[groups]
        means = sums[:, 1:] / sums[:, :1]
        along, terms, uniform = means[:, :2], means[:, 2:], means[:, 2]
        if len(means) == 2:  # two angles with a little jitter: each sector gets coefficients of its own
            mean_map, basis = along / np.sqrt(uniform[:, None]), terms / uniform[:, None]
        else:
            _, sizes, basis = np.linalg.svd(terms / uniform[:, None], full_matrices=False)
            mean_map, basis = np.eye(2), basis[sizes > 1e-3 * sizes[0]]
        design = Design(along @ np.linalg.inv(mean_map), terms @ np.linalg.pinv(basis), uniform)
        cells = gather(
            residuals, groups, np.where(gains < 0, -self.sides, self.sides), design, self._steps[0]
        )
        return Frame(
            cells, groups, gains, np.append(mean_map @ center, np.zeros(len(basis))), mean_map, basis
        )


def _plausible(shape: Floats, floor: float, axes: Floats) -> Floats:
    """A covariance matrix that has about the variances of `shape` at these axes.

    Angles that hardly differ from two values leave one harmonic open, which is then made the roundest.
    """
    terms, signature = harmonics(axes), np.array([1, -1, -1])
    variances = np.maximum(shape @ terms, floor)
    sizes, directions = np.linalg.eigh(terms @ terms.T)
    open_one = directions[:, 0]
    if sizes[0] < 0.02 * sizes[2] and open_one**2 @ signature < -0.05:
        shape = shape - open_one * (shape * open_one @ signature) / (open_one**2 @ signature)
    swing = math.hypot(*shape[1:])
    if shape[0] - swing < variances.min() / 10:  # no shot shows the variance that low
        least = variances.min()
        largest = max(shape[0] + swing if sizes[0] > 0.01 * sizes[2] else 0, variances.max())
        shape = np.append((largest + least) / 2, shape[1:] * (largest - least) / (2 * swing + 1e-300))
    return TO_MATRIX @ shape


def _joined(sizes: Floats) -> NDArray[np.int32]:
    """A group for each sector. Neighbours are joined until they have enough shots to show a variance."""
    groups, group, held = np.empty(len(sizes), np.int32), 0, 0.0
    for sector, (size, later) in enumerate(
        zip(sizes.tolist(), np.cumsum(sizes[::-1])[::-1].tolist(), strict=True)
    ):
        if size and held >= _FEWEST_IN_GROUP <= later:
            group, held = group + 1, 0.0
        groups[sector], held = group, held + size
    return groups


def _is_noisy(scale: float, step: float, size: float) -> bool:
    return separation.is_smooth(scale, step) and scale > 1e-11 * size


def _l1_regression(outcomes: Floats, design: Floats, steps: int) -> tuple[Floats, Floats]:
    """Least squares, then so many steps towards least distances: the coefficients, and the distances."""

    def inverse_distances(residuals: Floats) -> Floats:
        distances = np.abs(residuals)
        return 1 / (distances + _SOFTENING * distances.sum() / len(distances) + 1e-100)

    def ridge(weights: Floats) -> float:
        return _RIDGE * weights.sum()

    start, _ = regression.reweighted(outcomes, design, np.zeros(len(design)), np.ones_like, 1, ridge)
    coefficients, residuals = regression.reweighted(outcomes, design, start, inverse_distances, steps, ridge)
    return coefficients, np.abs(residuals)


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

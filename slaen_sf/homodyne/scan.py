"""The amplitude from outcomes at many angles: a robust regression on (cos, sin)."""

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.homodyne.angles import axes_of, harmonics
from slaen_sf.robust import iteration
from slaen_sf.robust.estimators import Adaptive, Estimator, Huber, Mean, Median, Reweighting, moment_sums
from slaen_sf.robust.locations import OUTLIER_SCALES
from slaen_sf.robust.weights import FAR

_SUBSET = 20_000
"""The start and the scale are found on this many shots. The estimate uses all."""
_CANDIDATES = 200
_SHOTS_FOR_SQUEEZING = 60
"""From this many shots, the adaptive estimator lets the variance depend on the angle."""
_NEARLY_MEDIAN = Huber(0.05, tolerance=1e-5)
_ROUGHLY_GROWING = copy.replace(iteration.GROWING, tolerance=0.05, efficiency=None)


class ScanFit(NamedTuple):
    quadratures: Floats
    covariance: Floats
    """For independent shots."""
    influence: Callable[[slice], Floats]
    """What each of these shots adds to the error of the quadratures. Shape (2, shots)."""
    outliers: NDArray[np.bool_]
    degrees_of_freedom: float
    iterations: int
    converged: bool


class _Regression:
    """outcome = quadratures . (cos, sin), with the variance `shape . (1, cos 2 angle, sin 2 angle)`."""

    def __init__(
        self, outcomes: Floats, axes: Floats, quadratures: Floats, shape: Floats, floor: float
    ) -> None:
        self.outcomes, self.axes = outcomes, axes
        self.quadratures, self.shape, self.floor = quadratures, shape, floor

    def pieces(self) -> Iterator[tuple[Floats, Floats, Floats]]:
        """In chunks: the axes (2, shots), the residuals in scales, and the scales."""
        for piece in limits.chunks(len(self.outcomes), 16):
            axes = self.axes[:, piece]
            variance = self.shape @ harmonics(axes) if self.shape[1:].any() else self.shape[:1]
            scale = np.sqrt(np.maximum(variance, self.floor))
            yield axes, ((self.outcomes[piece] - self.quadratures @ axes) / scale).clip(-FAR, FAR), scale

    def reweight(self, estimator: Reweighting, by_angle: bool = False) -> tuple[int, bool]:
        def step(_: Indices) -> Floats:
            normal, pull = np.zeros((2, 2)), np.zeros(2)
            for axes, u, scale in self.pieces():
                weighted = axes * (estimator.weights(u) / scale**2)
                normal, pull = normal + weighted @ axes.T, pull + weighted @ (u * scale)
            if not np.linalg.det(normal / np.trace(normal)) > 1e-14:
                return np.array([np.nan])
            shift = np.linalg.solve(normal, pull)
            self.quadratures = self.quadratures + shift
            moved = np.linalg.norm(shift) / np.mean(scale)
            return np.array(
                [moved + (self._rescale(estimator, by_angle) if estimator.scale == "joint" else 0)]
            )

        iterations, converged = iteration.iterate(estimator, step, np.arange(1), 1)
        return int(iterations[0]), bool(converged[0])

    def covariance(self, estimator: Reweighting, span: float) -> tuple[Floats, Callable[[slice], Floats]]:
        """And the shots' influence."""
        bread, meat, parts = np.zeros((2, 2)), np.zeros((2, 2)), []
        for axes, u, scale in self.pieces():
            below, psi, above = (estimator.weights(u + h) * (u + h) for h in (-span, 0, span))
            parts.append(psi / scale)
            bread += axes * ((above - below) / (2 * span) / scale**2) @ axes.T
            meat += axes * parts[-1] ** 2 @ axes.T
        if not np.linalg.eigvalsh(bread)[0] > 0:
            return np.full((2, 2), np.inf), lambda piece: 0 * self.axes[:, piece]
        inverse, pulls, n = np.linalg.inv(bread), np.concatenate(parts), len(self.outcomes)
        covariance = inverse @ meat @ inverse * n / max(n - 2, 1)
        return covariance, lambda piece: inverse @ self.axes[:, piece] * pulls[piece]

    def _rescale(self, estimator: Reweighting, by_angle: bool) -> float:
        axes, u, scale = map(np.hstack, zip(*self.pieces(), strict=True))
        terms = harmonics(axes)
        if by_angle:
            weights, target = (
                estimator.weights(u) / scale**4,
                (estimator.rescaling(np.ones(4), 1) * u * scale) ** 2,
            )
            self.shape = np.linalg.lstsq(terms * weights @ terms.T, terms @ (weights * target))[0]
            # No angle may look more certain than its share of the shots can show.
            variance = self.shape @ terms
            self.shape[0] += max(np.abs(variance).mean() * max(1e-4, 10 / len(u) ** 1.25) - variance.min(), 0)
        else:
            self.shape = np.array(
                [(scale.max() * estimator.rescaling(moment_sums(estimator, u), len(u))) ** 2, 0, 0]
            )
        return float(np.mean(np.abs(np.sqrt((self.shape @ terms).clip(self.floor)) / scale - 1)))


def fit_scan(outcomes: Floats, angles: Floats, estimator: Estimator) -> ScanFit:
    n, axes = len(outcomes), axes_of(angles)
    rough, iterations = _rough_fit(outcomes, axes, _SUBSET, _CANDIDATES), 0
    final, span, known, widening = estimator, iteration.SLOPE_SPAN, None, 1.0

    if isinstance(estimator, Adaptive):
        iterations, _ = rough.reweight(iteration.GROWING, by_angle=n >= _SHOTS_FOR_SQUEEZING)
        final, widening = iteration.finishing(n / 2)
    else:
        rough.reweight(_NEARLY_MEDIAN)
        if isinstance(estimator, Reweighting) and not isinstance(estimator.scale, str):
            known = estimator.scale
        madn = np.median(np.abs(outcomes - rough.quadratures @ axes)) / iteration.MAD_PER_SIGMA
        rough.floor *= 1e-12
        rough.shape = np.array([(known or madn) ** 2, 0, 0])
    if isinstance(final, Median):
        final, span = _NEARLY_MEDIAN, n**-0.2
    elif isinstance(final, Mean):
        final = Huber(FAR)
    assert isinstance(final, Reweighting)

    fit = _Regression(outcomes, axes, rough.quadratures, rough.shape, rough.floor)
    steps, converged = fit.reweight(final)
    outliers = np.concatenate([np.abs(u) > OUTLIER_SCALES for _, u, _ in fit.pieces()])
    covariance, influence = fit.covariance(final, span)
    return ScanFit(
        fit.quadratures, widening**2 * covariance, influence, outliers, n - 2, iterations + steps, converged
    )


def main_curve(outcomes: Floats, axes: Floats) -> tuple[Floats, Floats, float]:
    """Roughly, the state that most shots follow: its quadratures, its variance's harmonics, their floor."""
    rough = _rough_fit(outcomes, axes, 1200, 50)
    rough.reweight(_ROUGHLY_GROWING, by_angle=len(outcomes) >= _SHOTS_FOR_SQUEEZING)
    return rough.quadratures, rough.shape, rough.floor


def _rough_fit(outcomes: Floats, axes: Floats, most_shots: int, candidates: int) -> _Regression:
    """Of the curves through two random shots, the one that passes closest to half of all."""
    rng = np.random.default_rng(0)  # a fixed choice of shots, so that the estimate repeats
    subset = rng.choice(len(outcomes), min(len(outcomes), most_shots), replace=False)
    outcomes, axes = outcomes[subset], axes[:, subset]
    if 2 * np.isinf(outcomes).sum() >= len(subset):
        raise ValueError("half of the outcomes or more are infinite, so they have no centre")
    finite = np.flatnonzero(np.isfinite(outcomes))
    first = rng.choice(finite, candidates)
    partners = rng.choice(finite, (candidates, 8))
    crossing = np.abs(axes[0, first, None] * axes[1, partners] - axes[1, first, None] * axes[0, partners])
    pairs = np.column_stack([first, partners[np.arange(candidates), crossing.round(6).argmax(1)]])
    curves = (np.linalg.pinv(axes.T[pairs]) @ outcomes[pairs][..., None])[..., 0]

    # Squeezed light is quiet at some angles and loud at others, so two sectors are judged apart.
    near = np.abs(axes[:, 0] @ axes) > 0.7
    sectors = [near, ~near] if min(near.sum(), (~near).sum()) >= 6 else [near | True]
    size = np.median(np.abs(outcomes)) or 1.0
    least = max(0.6 * iteration.grid_step(np.sort(outcomes)), 1e-12 * size)
    scales = []
    for sector in sectors:
        judges = np.flatnonzero(sector)[: _SUBSET // 8]
        distances = np.abs(outcomes[judges] - curves @ axes[:, judges])
        half = min((len(judges) + 2 // len(sectors)) // 2, len(judges) - 1)
        scales.append(np.partition(distances, half)[:, half].clip(least, FAR) / 1.7 * (1 + 6 / len(judges)))
    best = np.argmin(np.log(scales).sum(0))
    along, across = (max(scale[best], least) ** 2 for scale in (scales[0], scales[-1]))
    if len(outcomes) < _SHOTS_FOR_SQUEEZING:
        along = across = max(along, across)
    shape = (along - across) / 2 * harmonics(axes[:, 0])
    shape[0] = (along + across) / 2
    floor = max(min(along, across) * min(1, _SHOTS_FOR_SQUEEZING / len(outcomes)), least**2)
    return _Regression(outcomes, axes, curves[best], shape, floor)

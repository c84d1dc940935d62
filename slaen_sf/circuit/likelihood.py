"""The maximum of a Gaussian likelihood, by Fisher scoring on the shots' sufficient statistics.

Shots that share a setting are summed up first, so a step costs one walk per setting, whatever their number.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse, special

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian.table import Moments

OUTLIER_CHANCE = 1e-4
"""A shot is left out if the model gives one as far off less often than this."""
_STEPS = 200
_SETTLED = 1e-4
"""A step that would gain less log-likelihood than this is about 1% of an error bar."""
_FAR = 4
_ENOUGH_TO_JUDGE = 8
"""From this many shots, a setting that disagrees as a whole is the model's fault, and no glitch."""


class Model(Protocol):
    """The outcomes' distribution at some of the settings, as a function of the unknowns."""

    bounds: tuple[Floats, Floats]

    def moments(self, unknowns: Floats, settings: slice) -> Moments: ...

    def jacobian(self, unknowns: Floats, settings: slice) -> tuple[Floats, Floats]:
        """Of the mean (settings, unknowns, k) and of the covariance (settings, unknowns, k, k)."""


class Point(NamedTuple):
    """The model at some values of the unknowns. `whiten @ (outcome - mean)` is standard normal."""

    unknowns: Floats
    mean: Floats
    whiten: Floats

    @classmethod
    def at(cls, model: Model, unknowns: Floats) -> Self:
        mean, covariance = model.moments(unknowns, slice(None))
        if covariance.shape[-1] == 1:
            whiten = 1 / np.sqrt(covariance)
        else:
            whiten = np.linalg.inv(np.linalg.cholesky(covariance))
        return cls(unknowns, mean, np.broadcast_to(whiten, (len(mean), *whiten.shape[1:])))

    def whitened_slopes(self, model: Model, settings: slice) -> tuple[Floats, Floats]:
        """`Model.jacobian` of the standard normal residuals."""
        (d_mean, d_covariance), whiten = model.jacobian(self.unknowns, settings), self.whiten[settings]
        a, k = d_mean.shape[1:]
        if k == 1:
            return d_mean * whiten, d_covariance * whiten[..., None] ** 2
        half = (d_covariance.reshape(-1, a * k, k) @ whiten.mT).reshape(-1, a, k, k)
        return d_mean @ whiten.mT, (half.mT.reshape(-1, a * k, k) @ whiten.mT).reshape(half.shape)


@dataclass(frozen=True, eq=False)
class Shots:
    """`outcomes` (n, k), and the number of each one's `setting`. Heavy tails need a wider `cut`."""

    outcomes: Floats
    setting: Indices
    cut: float = 1.0

    def residuals(self, point: Point) -> Floats:
        """Standard normal, if the model holds."""
        found = np.empty_like(self.outcomes)
        for rows in limits.chunks(len(found), found.shape[1] ** 2):
            at = self.setting[rows]
            found[rows] = np.einsum("nij,nj->ni", point.whiten[at], self.outcomes[rows] - point.mean[at])
        return found

    def distances(self, point: Point) -> Floats:
        """Chi-square with k degrees of freedom, if the model holds."""
        with np.errstate(over="ignore"):
            return (self.residuals(point) ** 2).sum(1)

    def typical_misfit(self, point: Point) -> float:
        """About 1 if the model holds, whatever a fifth of the shots do."""
        return self._typical(self.distances(point))

    def sound(self, point: Point) -> np.ndarray:
        """Which shots are no outliers. While the model is far off, the cut widens with the typical misfit."""
        k, distances = self.outcomes.shape[1], self.distances(point)
        overall = self._typical(distances)
        off = self._per_setting @ (distances > special.chdtri(k, 0.01))
        disagrees = (self._counts >= _ENOUGH_TO_JUDGE) & (off > self._counts / 4)
        widening = np.full(len(off), overall if overall > 1.2 else 1.0)
        if disagrees.any():
            chosen = disagrees[self.setting]
            ranked = distances[chosen][np.lexsort((distances[chosen], self.setting[chosen]))]
            medians = ranked[(counts := self._counts[disagrees]).cumsum() - (counts + 1) // 2]
            widening[disagrees] = np.maximum(widening[disagrees], medians / special.chdtri(k, 0.5))
        return distances <= self.cut * widening[self.setting] * special.chdtri(k, OUTLIER_CHANCE)

    def tally(self, kept: np.ndarray) -> Tally:
        k, counts = self.outcomes.shape[1], self._per_setting @ kept.astype(float)
        outcomes = np.where(kept[:, None], self.outcomes, 0)
        centre = self._per_setting @ outcomes / np.maximum(counts, 1)[:, None]
        if len(counts) == len(kept):
            return Tally(counts, centre, None)
        around = (outcomes - centre[self.setting]) * kept[:, None]
        return Tally(
            counts, centre, np.stack([self._per_setting @ (around * around[:, [j]]) for j in range(k)], 1)
        )

    def scores(self, model: Model, point: Point, kept: np.ndarray) -> Floats:
        """What each shot adds to the log-likelihood's gradient: (n, unknowns)."""
        (n, k), a, residuals = self.outcomes.shape, len(point.unknowns), self.residuals(point)
        found, width = np.zeros((n, a)), a * k * (k + 1)
        for settings in limits.chunks(len(self._counts), width):
            d_mean, d_covariance = point.whitened_slopes(model, settings)
            shots = np.flatnonzero(kept & (settings.start <= self.setting) & (self.setting < settings.stop))
            for rows in (shots[piece] for piece in limits.chunks(len(shots), width)):
                z, at = residuals[rows], self.setting[rows] - settings.start
                excess = z[:, None] * z[..., None] - variance_after_cut(k) * np.eye(k)
                found[rows] = (
                    np.matvec(d_mean[at], z) + np.einsum("naij,nij->na", d_covariance[at], excess) / 2
                )
        return found

    def _typical(self, distances: Floats) -> float:
        return np.quantile(distances, 0.8, method="lower") / special.chdtri(self.outcomes.shape[1], 0.2)

    @cached_property
    def _counts(self) -> Indices:
        return np.bincount(self.setting)

    @cached_property
    def _per_setting(self) -> sparse.csr_array:
        """Sums over each setting's shots."""
        return sparse.csr_array((np.ones(len(self.setting)), (self.setting, np.arange(len(self.setting)))))


class Tally(NamedTuple):
    """For each setting: its shots, their mean, and their squares around it (None if all are single)."""

    counts: Floats
    centre: Floats
    scatter: Floats | None

    def whitened(self, point: Point, rows: slice) -> tuple[Floats, Floats]:
        """The sums of the residuals, and of their outer products as they were before the cut."""
        whiten, counts = point.whiten[rows], self.counts[rows, None]
        residual = np.einsum("nij,nj->ni", whiten, self.centre[rows] - point.mean[rows])
        squares = (counts * residual)[:, :, None] * residual[:, None]
        if self.scatter is not None:
            squares += whiten @ self.scatter[rows] @ whiten.mT
        return counts * residual, squares

    def cost(self, point: Point) -> float:
        """Minus the log-likelihood, up to a constant."""
        squares, k = self.whitened(point, slice(None))[1], self.centre.shape[1]
        volume = np.log(point.whiten.diagonal(0, 1, 2)).sum(1)
        return float(np.einsum("nii->", squares) / 2 - variance_after_cut(k) * self.counts @ volume)

    def score(self, model: Model, point: Point) -> tuple[Floats, Floats]:
        """The log-likelihood's gradient, and the Fisher information."""
        a, k = len(point.unknowns), self.centre.shape[1]
        gradient, information = np.zeros(a), np.zeros((a, a))
        for rows in limits.chunks(len(self.counts), a * k * (k + 1)):
            d_mean, d_covariance = point.whitened_slopes(model, rows)
            (sums, squares), counts = self.whitened(point, rows), self.counts[rows]
            excess = squares - variance_after_cut(k) * counts[:, None, None] * np.eye(k)
            for slopes, seen, weight in (d_mean, sums, 1.0), (d_covariance, excess, 0.5):
                slopes = slopes.reshape(len(counts), a, -1).swapaxes(0, 1).reshape(a, -1)
                gradient += weight * slopes @ seen.ravel()
                slopes = slopes * np.sqrt(weight * counts).repeat(seen[0].size)
                information += slopes @ slopes.T
        return gradient, information


class Maximum(NamedTuple):
    point: Point
    information: Floats
    kept: np.ndarray
    converged: bool


def variance_after_cut(k: int) -> float:
    """Of standard normal residuals, once the outlier cut has taken their tails."""
    return special.chdtr(k + 2, special.chdtri(k, OUTLIER_CHANCE)) / (1 - OUTLIER_CHANCE)


def maximum(model: Model, shots: Shots, start: Floats) -> Maximum:
    """Climb from `start` by damped steps, and judge afresh after each which shots are outliers."""
    point, damping, (low, high) = Point.at(model, start), 1e-3, model.bounds
    kept, tally, near = np.zeros(0, bool), None, 0
    for _ in range(_STEPS):
        # A shot right at the cut may go in and out for ever, so the choice is frozen near the top.
        if tally is None or near < 3:
            sound = shots.sound(point)
            kept, tally = sound, tally if np.array_equal(sound, kept) else shots.tally(sound)
        assert tally is not None
        cost, (gradient, information) = tally.cost(point), tally.score(model, point)
        free = ~(((point.unknowns <= low) & (gradient < 0)) | ((point.unknowns >= high) & (gradient > 0)))
        promise = gradient @ _step(information, gradient, free, 1e-9) / 2
        if promise < _SETTLED:
            return Maximum(point, information, kept, True)
        near += int(promise < 0.5)
        while True:
            trial = tried(
                model, (point.unknowns + _step(information, gradient, free, damping)).clip(low, high)
            )
            if trial is not None and (gain := cost - tally.cost(trial)) > 0:
                break
            if (damping := 8 * damping) > 1e12:
                return Maximum(point, information, kept, True)
        moved = trial.unknowns - point.unknowns
        expected = gradient @ moved - moved @ information @ moved / 2
        point, damping = trial, max(damping * (0.1 if gain > expected / 2 else 3), 1e-9)
        if gain < _SETTLED and near >= 3:
            return Maximum(point, information, kept, True)
    return Maximum(point, information, kept, False)


def nearer(model: Model, shots: Shots, start: Floats) -> Floats:
    """`start`, or the best fit of the means alone if that is far closer.

    Where the means are far off, the whole likelihood would blow the noise up to cover them, and get lost.
    """
    first = Point.at(model, start)
    if (misfit := shots.typical_misfit(first)) < _FAR:
        return start
    found = maximum(_MeansAlone(model, start), shots, start).point
    return found.unknowns if shots.typical_misfit(found) < misfit / _FAR else start


class _MeansAlone:
    """A model whose noise stays as it is at `start`."""

    def __init__(self, model: Model, start: Floats) -> None:
        self._model, self._start, self.bounds = model, start, model.bounds

    def moments(self, unknowns: Floats, settings: slice) -> Moments:
        return Moments(
            self._model.moments(unknowns, settings).mean,
            self._model.moments(self._start, settings).covariance,
        )

    def jacobian(self, unknowns: Floats, settings: slice) -> tuple[Floats, Floats]:
        d_mean, d_covariance = self._model.jacobian(unknowns, settings)
        return d_mean, 0 * d_covariance


def scales(information: Floats) -> Floats:
    """For each unknown, what gives the information a unit diagonal, or 0 where that is mere rounding."""
    diagonal = information.diagonal()
    return np.where(diagonal > 1e-24 * max(diagonal.max(), 1), 1 / np.sqrt(diagonal + 1e-300), 0)


def _step(information: Floats, gradient: Floats, free: np.ndarray, damping: float) -> Floats:
    scale = scales(information) * free
    damped = scale[:, None] * information * scale + damping * np.eye(len(scale))
    return scale * np.linalg.solve(damped, scale * gradient)


def tried(model: Model, unknowns: Floats) -> Point | None:
    """None where a step has left the range in which the circuit makes sense."""
    try:
        with np.errstate(all="raise", under="ignore"):
            point = Point.at(model, unknowns)
    except ValueError, FloatingPointError:
        return None
    return (
        point
        if np.isfinite(point.mean).all()
        and np.all(np.abs(point.whiten) < 1e100)
        and point.whiten[:, 0, 0].all()
        else None
    )

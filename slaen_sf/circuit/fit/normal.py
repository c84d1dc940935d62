"""The likelihood of homodyne and heterodyne outcomes, which are normal at each setting.

With the whitened residual z = W (outcome - mean), where W covariance W^T = 1, a shot has

    log likelihood = -|z|^2 / 2 + log det W
    score_a        = m_a . z + tr(C_a (z z^T - 1)) / 2
    information_ab = m_a . m_b + tr(C_a C_b) / 2

Here m_a = W d(mean)/da and C_a = W d(covariance)/da W^T are the whitened slopes by the unknown a. Shots that
share a setting enter only through their number, mean and scatter, so those are summed up first.

Cutting outliers also cuts the normal tails. So the 1 in the score is really `variance_after_cut`, which
multiplies log det W too. That keeps the variance's estimate unbiased.
"""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse, special

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats, Indices, numeric
from slaen_sf.circuit.fit import misfit
from slaen_sf.circuit.fit.ascent import climb
from slaen_sf.circuit.fit.likelihood import Verdict
from slaen_sf.circuit.fit.model import CircuitModel, Settings
from slaen_sf.jit import kernel

OUTLIER_CHANCE = 1e-4
"""A shot is left out if the model gives one as far off less often than this."""
_CUT_OF_HEAVY_TAILS = 10.0
"""The factor on that cut of |z|^2, for a model that knows its outcomes not to be normal."""
_SPOILT_SHARE = 0.2
"""The typical misfit ignores this share of the shots, which is far more than a fit accepts as outliers."""
_POOR_MISFIT = 1.2
"""Beyond this typical misfit it is the prediction that is off, and the cut widens with it."""
_FAR_MISFIT = 4.0
"""Beyond this typical misfit, the means are fitted first."""
_ENOUGH_TO_JUDGE = 8
"""From this many shots, a setting that disagrees as a whole is the model's fault, and no glitch."""
_RARE = 0.01
"""A shot is rare if the model gives one as far off less often than this."""
_MOST_RARE_SHARE = 1 / 4
"""A setting with a larger share of rare shots disagrees as a whole."""
_LARGEST_WHITENING = 1e100
"""Beyond this, squares overflow."""


def checked_outcomes(outcomes: Any, k: int) -> Floats:
    outcomes = checks.finite("outcomes", numeric(outcomes))
    shaped = outcomes[:, None] if outcomes.ndim == 1 and k == 1 else outcomes
    if shaped.ndim != 2 or shaped.shape[1] != k or len(shaped) < 2:
        raise ValueError(f"outcomes must have shape (shots, {k}), with 2 shots or more, got {outcomes.shape}")
    return shaped


def variance_after_cut(k: int) -> float:
    """Of each of k standard normal residuals, once the outlier cut has taken their tails."""
    return special.chdtr(k + 2, special.chdtri(k, OUTLIER_CHANCE)) / (1 - OUTLIER_CHANCE)


class NormalPrediction(NamedTuple):
    """For each setting, the outcomes' `mean` (settings, k) and the lower triangular W (settings, k, k)."""

    values: Floats
    mean: Floats
    whitening: Floats

    @property
    def log_determinants(self) -> Floats:
        return np.log(self.whitening.diagonal(0, 1, 2)).sum(1)


@dataclass(frozen=True, eq=False)
class _Record:
    """The `outcomes` (shots, k), and the number of each one's `setting`."""

    outcomes: Floats
    setting: Indices

    @property
    def k(self) -> int:
        return self.outcomes.shape[1]

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.setting)

    @cached_property
    def summing(self) -> sparse.csc_array:
        """The matrix (settings, shots) that sums over each setting's shots."""
        n = len(self.setting)
        return sparse.csc_array((np.ones(n), self.setting, np.arange(n + 1)), (len(self.counts), n))

    def residuals(self, prediction: NormalPrediction) -> Floats:
        """Each shot's z. They are standard normal if the prediction holds."""
        found = np.empty_like(self.outcomes)
        for shots in limits.chunks(len(found), self.k**2):
            settings = self.setting[shots]
            errors = self.outcomes[shots] - prediction.mean.take(settings, 0)
            found[shots] = np.einsum("nij,nj->ni", prediction.whitening.take(settings, 0), errors)
        return found

    def distances(self, prediction: NormalPrediction) -> Floats:
        """Each shot's |z|^2. They follow chi-square with k degrees of freedom if the prediction holds."""
        with np.errstate(over="ignore"):
            return (self.residuals(prediction) ** 2).sum(1)

    def typical_misfit(self, distances: Floats) -> float:
        """A high quantile of the distances, over what it should be: about 1 if the prediction holds."""
        rank = int((1 - _SPOILT_SHARE) * (len(distances) - 1))
        return np.partition(distances, rank)[rank] / special.chdtri(self.k, _SPOILT_SHARE)

    def widening(self, distances: Floats) -> Floats:
        """For each setting, the factor by which the cut must widen because the prediction is still off."""
        overall = self.typical_misfit(distances)
        widening = np.full(len(self.counts), overall if overall > _POOR_MISFIT else 1.0)
        rare_shots = self.summing @ (distances > special.chdtri(self.k, _RARE))
        disagrees = (self.counts >= _ENOUGH_TO_JUDGE) & (rare_shots > _MOST_RARE_SHARE * self.counts)
        if disagrees.any():
            chosen = disagrees[self.setting]
            ranked = distances[chosen][np.lexsort((distances[chosen], self.setting[chosen]))]
            counts = self.counts[disagrees]
            medians = ranked[counts.cumsum() - (counts + 1) // 2]
            widening[disagrees] = np.maximum(widening[disagrees], medians / special.chdtri(self.k, 0.5))
        return widening


class _Sums(NamedTuple):
    """For each setting: the number of kept shots, their mean, and the sum of outer products around that.

    `scatter` is None if every setting has just one shot.
    """

    counts: Floats
    mean: Floats
    scatter: Floats | None

    @classmethod
    def of(cls, record: _Record, kept: np.ndarray) -> Self:
        counts = record.summing @ kept.astype(float)
        outcomes = np.where(kept[:, None], record.outcomes, 0)
        mean = record.summing @ outcomes / np.maximum(counts, 1)[:, None]
        if len(counts) == len(kept):
            return cls(counts, mean, None)
        around = (outcomes - mean[record.setting]) * kept[:, None]
        scatter = np.stack([record.summing @ (around * around[:, [j]]) for j in range(record.k)], 1)
        return cls(counts, mean, scatter)

    def whitened(self, prediction: NormalPrediction, settings: slice) -> tuple[Floats, Floats]:
        """The sums of z (settings, k) and of z z^T (settings, k, k)."""
        whitening = prediction.whitening[settings]
        mean_residual = np.einsum("nij,nj->ni", whitening, self.mean[settings] - prediction.mean[settings])
        sums = self.counts[settings, None] * mean_residual
        squares = sums[:, :, None] * mean_residual[:, None]
        if self.scatter is not None:
            squares += whitening @ self.scatter[settings] @ whitening.mT
        return sums, squares


@dataclass(frozen=True, eq=False)
class NormalLikelihood:
    """A `Likelihood`, whose methods are described there.

    Attributes:
        kept: for each shot, whether it counts.
        settings: those of the model's settings that the record has, or None for all.
        fixed_whitening: if given, the noise stays as this says, and only the means follow the unknowns.
    """

    model: CircuitModel
    record: _Record
    kept: np.ndarray
    settings: Indices | None = None
    fixed_whitening: Floats | None = None

    @classmethod
    def of(cls, model: CircuitModel, outcomes: Floats) -> Self:
        return cls(model, _Record(outcomes, model.setting), np.ones(len(outcomes), bool))

    @property
    def n_settings(self) -> int:
        return len(self.record.counts)

    @property
    def n_shots(self) -> int:
        return len(self.kept)

    @property
    def n_readings(self) -> int:
        return int(self.kept.sum()) * self.record.k

    @property
    def outliers(self) -> Indices:
        return np.flatnonzero(~self.kept)

    def predict(self, values: Floats) -> NormalPrediction | None:
        try:
            with np.errstate(all="raise", under="ignore"):
                mean, covariance = self.model.moments(values, self._in_model(slice(None)))
                whitening = _whitening(covariance) if self.fixed_whitening is None else self.fixed_whitening
        except ValueError, FloatingPointError:
            return None
        is_sound = np.abs(whitening).max() < _LARGEST_WHITENING and whitening.diagonal(0, 1, 2).all()
        if not (is_sound and np.isfinite(mean).all()):
            return None
        return NormalPrediction(values, mean, np.broadcast_to(whitening, (len(mean), *whitening.shape[1:])))

    def log_likelihood(self, prediction: NormalPrediction) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            _, squares = self._sums.whitened(prediction, slice(None))
            volume = self._cut_variance * self._sums.counts @ prediction.log_determinants
            return float(volume - np.einsum("nii->", squares) / 2)

    def capped_log_likelihood(self, prediction: NormalPrediction) -> float:
        distances = np.minimum(self.record.distances(prediction), self._cut)
        return float(self.record.counts @ prediction.log_determinants - distances.sum() / 2)

    def score(self, prediction: NormalPrediction) -> tuple[Floats, Floats]:
        unknowns = len(prediction.values)
        gradient = np.zeros(unknowns)
        information = np.zeros((unknowns, unknowns))
        for settings in self._chunks(unknowns):
            d_mean, d_covariance = self._whitened_slopes(prediction, settings)
            sums, squares = self._sums.whitened(prediction, settings)
            counts = self._sums.counts[settings]
            excess = squares - self._cut_variance * counts[:, None, None] * np.eye(self.record.k)
            for slopes, seen, weight in (d_mean, sums, 1.0), (d_covariance, excess, 0.5):
                by_unknown = slopes.swapaxes(0, 1).reshape(unknowns, -1)
                gradient += weight * (by_unknown @ seen.ravel())
                weighted = by_unknown * np.sqrt(weight * counts).repeat(seen[0].size)
                information += weighted @ weighted.T
        return gradient, information

    def scores_in_time(self, prediction: NormalPrediction, blocks: int) -> Floats:
        residuals = np.ascontiguousarray(self.record.residuals(prediction))
        setting = np.where(self.kept, self.record.setting, -1)
        scores = np.zeros((blocks, len(prediction.values)))
        for settings in self._chunks(len(prediction.values)):
            d_mean, d_covariance = map(np.ascontiguousarray, self._whitened_slopes(prediction, settings))
            _add_scores(scores, residuals, setting - settings.start, d_mean, d_covariance, self._cut_variance)
        return scores

    def without_outliers(self, prediction: NormalPrediction) -> NormalLikelihood:
        distances = self.record.distances(prediction)
        kept = distances <= self._cut * self.record.widening(distances)[self.record.setting]
        return self if np.array_equal(kept, self.kept) else copy.replace(self, kept=kept)

    def at_settings(self, settings: Indices) -> NormalLikelihood:
        renumbered = np.full(self.n_settings, -1)
        renumbered[settings] = np.arange(len(settings))
        setting = renumbered[self.record.setting]
        shots = setting >= 0
        record = _Record(self.record.outcomes[shots], setting[shots])
        return copy.replace(self, record=record, kept=self.kept[shots], settings=self._in_model(settings))

    def better_start(self, values: Floats) -> Floats:
        """`values`, or the best fit of the means alone if that is far closer.

        Where the means are far off, the whole likelihood would blow the noise up to cover them, and get lost.
        """
        first = self.predict(values)
        if first is None:
            return values
        misfit_before = self.record.typical_misfit(self.record.distances(first))
        if misfit_before < _FAR_MISFIT:
            return values
        means_alone = copy.replace(self, fixed_whitening=first.whitening)
        peak = climb(means_alone, values, self.model.scale.unit, self.model.bounds, finds_outliers=True)
        if peak is None or self.predict(peak.values) is None:
            return values
        misfit_after = self.record.typical_misfit(self.record.distances(peak.prediction))
        return peak.values if misfit_after < misfit_before / _FAR_MISFIT else values

    def verdict(self, prediction: NormalPrediction) -> Verdict:
        residuals = self.record.residuals(prediction)[self.kept] / np.sqrt(self._cut_variance)
        setting = self.record.setting[self.kept]
        return misfit.verdict(residuals, setting, self.model.varying, len(self.outliers), self.model.normal)

    @cached_property
    def _sums(self) -> _Sums:
        return _Sums.of(self.record, self.kept)

    @cached_property
    def _cut(self) -> float:
        """The greatest |z|^2 of a shot that is no outlier."""
        return special.chdtri(self.record.k, OUTLIER_CHANCE) * (
            1 if self.model.normal else _CUT_OF_HEAVY_TAILS
        )

    @cached_property
    def _cut_variance(self) -> float:
        return variance_after_cut(self.record.k)

    def _in_model(self, settings: Settings) -> Settings:
        return settings if self.settings is None else self.settings[settings]

    def _chunks(self, unknowns: int) -> list[slice]:
        """As many settings at a time as keep their slopes small in memory."""
        return limits.chunks(self.n_settings, unknowns * self.record.k * (self.record.k + 1))

    def _whitened_slopes(self, prediction: NormalPrediction, settings: slice) -> tuple[Floats, Floats]:
        """m (settings, unknowns, k) and C (settings, unknowns, k, k)."""
        d_mean, d_covariance = self.model.jacobian(prediction.values, self._in_model(settings))
        if self.fixed_whitening is not None:
            d_covariance = np.zeros_like(d_covariance)
        whitening = prediction.whitening[settings]
        unknowns, k = d_mean.shape[1:]
        if k == 1:
            return d_mean * whitening, d_covariance * whitening[..., None] ** 2
        # With the unknowns stacked, each side of W d(covariance) W^T is one product per setting.
        stacked = (-1, unknowns * k, k)
        one_side = (d_covariance.reshape(stacked) @ whitening.mT).reshape(d_covariance.shape)
        both_sides = (one_side.mT.reshape(stacked) @ whitening.mT).reshape(d_covariance.shape)
        return d_mean @ whitening.mT, both_sides


def _whitening(covariance: Floats) -> Floats:
    if covariance.shape[-1] == 1:
        return 1 / np.sqrt(covariance)
    return np.linalg.inv(np.linalg.cholesky(covariance))


@kernel(fastmath={"reassoc", "contract"})
def _add_scores(
    scores: Floats, z: Floats, setting: Indices, d_mean: Floats, d_covariance: Floats, variance: float
) -> None:
    """Adds the score of each shot whose `setting` the slopes have to its block of `scores`.

    The score is linear in z and z z^T, so those are summed for as long as setting and block stay the same.
    """
    n, k = z.shape
    blocks, unknowns = scores.shape
    sums = np.zeros(k)
    excess = np.zeros((k, k))
    for shot in range(n):
        at = setting[shot]
        if not 0 <= at < len(d_mean):
            continue
        for i in range(k):
            sums[i] += z[shot, i]
            excess[i, i] -= variance
            for j in range(k):
                excess[i, j] += z[shot, i] * z[shot, j]
        block = shot * blocks // n
        if shot + 1 < n and setting[shot + 1] == at and (shot + 1) * blocks // n == block:
            continue
        for unknown in range(unknowns):
            total = 0.0
            for i in range(k):
                total += d_mean[at, unknown, i] * sums[i]
                for j in range(k):
                    total += d_covariance[at, unknown, i, j] * excess[i, j] / 2
            scores[block, unknown] += total
        sums.fill(0.0)
        excess.fill(0.0)

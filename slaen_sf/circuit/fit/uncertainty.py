"""How well a peak fixes the unknowns: their covariance, what correlation adds, and profile intervals."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from slaen_sf.arrays import Floats
from slaen_sf.circuit.fit.ascent import Peak, climb
from slaen_sf.circuit.fit.model import CircuitModel
from slaen_sf.circuit.fit.scales import Scale
from slaen_sf.robust import correlation

_NO_INFORMATION = 1e-24
"""An unknown's information per squared unit, as a share of the largest, below which it is rounding."""
_FLAT = 1e-10
"""An eigenvalue of the information, scaled to a unit diagonal, below which it is rounding."""
_NO_PART = 1e-4
"""An unknown's share in a flat direction, below which it is rounding."""
_ASIDE = 1e-2
"""In units: far enough from a turning point for the information to show, and too near for other changes."""
_MOST_BLOCKS = 4096
"""Scores are summed over this many spans of time. Their scatter then shows a faster correlation to 2%."""
_SIGMAS_OF_EXCESS = 3.0
"""By so many standard errors, scores must scatter more than the model says before that is believed."""
_EVIDENCE_OF_OTHER_DRIFT = 4.0
"""The Bayes factor from which an unknown that is no angle is taken to wander. Phases do so more often."""
_EVIDENCE_BEYOND_DOUBT = 20.0
"""The Bayes factor of one unknown from which the bench is known to wander, so that all are taken to."""
_PROFILE_ACCURACY = 0.005
"""Of an interval's end, as a share of its distance from the peak."""
_PROFILE_STEPS = 40
"""Enough to double the distance out to `_ENDLESS`, and then to bisect it."""
_SECANT_SHARES = (1 / 8, 1 - 1 / 64)
"""A secant's step is kept within these shares of the bracket, so that the bracket always shrinks."""
_ENDLESS = 1e4
"""In units. A profile that has not fallen by here never will."""


class Curvature(NamedTuple):
    """What the Fisher information at a peak says.

    Attributes:
        covariance: its inverse, in all directions but the flat ones.
        flat: (directions, unknowns), the steps that change no outcome, each with as few unknowns as may be.
    """

    covariance: Floats
    flat: Floats

    @property
    def is_fixed(self) -> np.ndarray:
        return ~self.flat.any(0)


def curvature(model: CircuitModel, peak: Peak) -> Curvature:
    """At a turning point the information vanishes although the unknown is fixed. It is then taken nearby."""
    unit = model.scale.unit
    at_peak = _inverse(peak.information, unit)
    if not len(at_peak.flat):
        return at_peak
    for sign in 1, -1:
        aside = peak.values + sign * _ASIDE * unit * ~at_peak.is_fixed
        prediction = peak.likelihood.predict(aside.clip(*model.bounds))
        if prediction is not None:
            nearby = _inverse(peak.likelihood.score(prediction)[1], unit)
            if len(nearby.flat) < len(at_peak.flat):
                return nearby
    return at_peak


def _inverse(information: Floats, unit: Floats) -> Curvature:
    per_unit = information.diagonal() * unit**2
    is_informed = per_unit > _NO_INFORMATION * max(per_unit.max(), 1)
    size = unit / np.sqrt(np.where(is_informed, per_unit, 1))
    strengths, axes = np.linalg.eigh(information * np.outer(size * is_informed, size * is_informed))
    is_firm = strengths > _FLAT
    firm = axes[:, is_firm] * (size * is_informed)[:, None]
    flat = axes[:, ~is_firm].T
    if len(flat):
        # Gauss-Jordan elimination, on the unknowns that a pivoted QR decomposition picks.
        pivots = np.sort(linalg.qr(flat, pivoting=True)[2][: len(flat)])
        flat = np.linalg.solve(flat[:, pivots], flat)
        flat = np.where(np.abs(flat) > _NO_PART, flat, 0) * size
        flat /= flat[np.arange(len(flat)), (flat != 0).argmax(1), None]
    return Curvature(firm / strengths[is_firm] @ firm.T, flat)


class Excess(NamedTuple):
    """For each unknown, the `factor` on its variance by the information, and that factor's `freedom`."""

    factor: Floats
    freedom: Floats


def excess_variance(model: CircuitModel, peak: Peak, covariance: Floats) -> Excess:
    """The sandwich estimate, for shots that are correlated in time or scatter more than the model says.

    An estimate's error is the sum of every shot's influence, covariance @ score. So its variance is the
    long-run variance of the influences, times their number. The scores include those of the outcomes'
    variance, and so a wandering phase shows even where every mean is 0.
    """
    blocks = min(peak.likelihood.n_shots, _MOST_BLOCKS)
    variances = covariance.diagonal()
    in_stderrs = covariance / np.sqrt(np.where(variances > 0, variances, 1))[:, None]
    influence = in_stderrs @ peak.likelihood.scores_in_time(peak.prediction, blocks).T
    influence -= influence.mean(1, keepdims=True)
    time, freedom = correlation.autocorrelation_time(influence)
    squared_sigmas = np.log(time) ** 2 * freedom / 2
    if model.has_few_unknowns:
        time = np.maximum(time, _time_of_wander(influence, np.sqrt(variances), model.scale))
    elif squared_sigmas.max() < _SIGMAS_OF_EXCESS**2 + 2 * np.log(len(time)):
        time = np.ones(len(time))  # among many unknowns, some look correlated by chance
    scatter = np.sum(influence**2, 1)  # 1, if the model holds
    scatter_stderr = np.sqrt(blocks) * np.std(influence**2, 1)
    is_excessive = (time > 1) | (scatter > 1 + _SIGMAS_OF_EXCESS * scatter_stderr)
    return Excess(
        np.where(is_excessive, np.maximum(time * scatter, 1), 1), np.where(time > 1, freedom, np.inf)
    )


def _time_of_wander(influence: Floats, stderr: Floats, scale: Scale) -> Floats:
    """Each unknown's autocorrelation time from a slow wander, or 1 if there is no sign of any."""
    wander = correlation.slow_wander(influence)
    if wander.log_evidence.max() > np.log(_EVIDENCE_BEYOND_DOUBT):
        return wander.time
    of_angles = correlation.evidence_of_wander(stderr, scale.radian)
    return wander.time_if(np.where(scale.is_angle, of_angles, _EVIDENCE_OF_OTHER_DRIFT))


class _ProfilePoint(NamedTuple):
    """At this `distance` from the peak: the `root` of twice the profile's fall, and all `values`."""

    distance: float
    root: float
    values: Floats


class Profile(NamedTuple):
    """The profile log likelihood of each unknown: the most that the others can reach while it is held."""

    model: CircuitModel
    peak: Peak
    covariance: Floats
    """By the Fisher information alone."""
    excess: Excess

    def sigmas(self, unknown: int, confidence: float) -> float:
        """Half of an interval on a parabola, in standard errors: the quantile of Student's t."""
        return float(special.stdtrit(self.excess.freedom[unknown], (1 + confidence) / 2))

    def interval(self, unknown: int, confidence: float) -> tuple[float, float]:
        """The values around the peak that a likelihood-ratio test does not reject (Wilks's theorem).

        At its ends, 2 (log likelihood of the peak - profile) = excess factor * t^2 * N / (N - p). The last
        factor is Bartlett's correction, to first order, for fitting p unknowns to only N readings.
        """
        readings = self.peak.likelihood.n_readings
        bartlett = readings / max(readings - len(self.peak.values), 1)
        root = self.sigmas(unknown, confidence) * math.sqrt(self.excess.factor[unknown] * bartlett)
        low = self._end(unknown, root, -1)
        high = self._end(unknown, root, 1)
        # The circuit's domain often ends at the origin, as with 0 photons. A search stops just short of it.
        origin = float(self.model.scale.origin[unknown])
        slack = _PROFILE_ACCURACY * min(high - low, self.model.scale.unit[unknown])
        return (origin if 0 < low - origin < slack else low), (origin if 0 < origin - high < slack else high)

    def _end(self, unknown: int, root: float, side: int) -> float:
        """Where, on one side, the root of twice the profile's fall reaches `root`.

        On a parabola that root is linear in the distance, so secants find the end in a step or two.
        """
        scale = self.model.scale
        centre = float(self.peak.values[unknown])
        bound = float(self.model.bounds[side > 0][unknown])
        to_bound = abs(bound - centre)
        variance = self.covariance[unknown, unknown]
        on_parabola = root * math.sqrt(variance)
        # Within 2 pi, an angle has come round. A frequency has not.
        if scale.is_angle[unknown] and not scale.is_swept[unknown]:
            reach = 2 * np.pi * scale.radian[unknown]
        else:
            reach = _ENDLESS * max(scale.unit[unknown], on_parabola)
        farthest = min(to_bound, reach)
        if not farthest:
            return bound

        inside = _ProfilePoint(0.0, 0.0, self.peak.values)
        outside = _ProfilePoint(math.inf, math.inf, self.peak.values)
        trend = side * self.covariance[unknown] / variance  # how the others follow on a parabola
        first_distance = min(on_parabola, scale.unit[unknown] / 2, farthest)
        distance = first_distance
        for _ in range(_PROFILE_STEPS):
            followed = inside.values + (distance - inside.distance) * trend
            found, values = self._root_at(unknown, centre + side * distance, [followed, inside.values])
            if abs(found - root) < _PROFILE_ACCURACY * root:
                return centre + side * distance * root / found if distance < to_bound else bound
            if found >= root:
                outside = _ProfilePoint(distance, found, values)
            elif distance >= farthest:
                return bound
            else:
                trend = (values - inside.values) / (distance - inside.distance)
                inside = _ProfilePoint(distance, found, values)

            bracket = outside.distance - inside.distance
            if bracket == math.inf:  # on along the secant, to twice the distance at most
                distance = min(distance * root / max(found, root / 2), farthest)
            elif bracket < _PROFILE_ACCURACY * max(inside.distance, _PROFILE_ACCURACY * first_distance):
                break
            elif outside.root == math.inf:  # outside the circuit's domain
                distance = inside.distance + bracket / 2
            else:
                share = (root - inside.root) / (outside.root - inside.root)
                distance = inside.distance + bracket * float(np.clip(share, *_SECANT_SHARES))
        return centre + side * inside.distance

    def _root_at(self, unknown: int, value: float, starts: list[Floats]) -> tuple[float, Floats]:
        """The root of twice the profile's fall at `value`, and all values there, from the best start."""
        likelihood = self.peak.likelihood
        low, high = (bound.copy() for bound in self.model.bounds)
        low[unknown] = high[unknown] = np.clip(value, low[unknown], high[unknown])
        predictions = [likelihood.predict(start.clip(low, high)) for start in starts]
        best = max(filter(None, predictions), key=likelihood.log_likelihood, default=None)
        held = None if best is None else climb(likelihood, best.values, self.model.scale.unit, (low, high))
        if held is None:
            return math.inf, self.peak.values
        return math.sqrt(2 * max(self.peak.log_likelihood - held.log_likelihood, 0)), held.values

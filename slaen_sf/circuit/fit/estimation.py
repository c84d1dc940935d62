"""A whole fit: climb from the start, search further if that peak is in doubt, and give error bars.

The search costs as much as dozens of climbs. A peak that is sharp and passes powerful tests can have equals,
but hardly a better. For such a peak the search waits until someone asks for the alternatives.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.circuit.fit import scans, search
from slaen_sf.circuit.fit.ascent import Peak, highest
from slaen_sf.circuit.fit.likelihood import FALSE_ALARMS, SUSPICIOUS, Likelihood, Verdict
from slaen_sf.circuit.fit.model import CircuitModel
from slaen_sf.circuit.fit.result import Fit
from slaen_sf.circuit.fit.uncertainty import Excess, Profile, curvature, excess_variance

_LOOSE = 0.3
"""In units. An unknown with a larger standard error acts so weakly that the tests may miss a wrong value."""
_SHARP = 0.1
"""In units. Within a smaller standard error, the likelihood is near enough to a parabola."""
_STEADY_INFORMATION = 2.0
"""A broader peak counts as a parabola if its information changes by less than this factor per stderr."""
_SEEN_BY_TESTS = 10.0
"""A wrong frequency leaves its signal in the noise, whose sum is known to about the root of the shots. So
the tests notice it only if the information per squared radian is this many times that root."""
_RULED_OUT = 5.4
"""In log likelihood. The true peak falls this far below any one other in at most 1 record of 2,000."""
_CROWD = 12
"""With so many rivals, which is nearly all that a search refines, there are likely more."""
_USUAL_CONFIDENCE = 0.95


def estimate(model: CircuitModel, likelihood: Likelihood[Any]) -> Fit:
    """The maximum-likelihood fit of the model's unknowns."""
    first = _Assessment(model, search.first_peak(model, likelihood))
    if not first.is_in_doubt():
        return first.as_fit()
    found = _searched(first, is_far=False)
    if found.is_wrong and model.scale.frequencies:
        found = _searched(found, is_far=True)
    return found.as_fit()


def _searched(known: _Assessment, is_far: bool) -> _Assessment:
    """The best peak of a search that goes on from a known one."""
    model = known.model
    scanned = scans.scanned_peaks(model, known.peak, is_far)
    # A wrong peak leaves its signal in the residuals, so its dispersion is far too large for a better one.
    top = highest([known.peak, *scanned])
    dispersion = known.dispersion if top is known.peak else _Assessment(model, top).dispersion
    best, *rivals = search.high_peaks(model, [known.peak], scanned, dispersion, is_thorough=known.is_wrong)
    return _Assessment(model, best, _Rivals(rivals, scanned))


class _Rivals(NamedTuple):
    """What a search found beside the best peak: the next highest, `refined`, and all that were `scanned`."""

    refined: list[Peak]
    scanned: list[Peak]


class _Assessment:
    """The tests and the error bars of one peak. It is the `result.Evidence` behind a `Fit`.

    Attributes:
        rivals: None if no search has run yet.
        dispersion: the largest factor by which an unknown's variance exceeds that by the information.
    """

    def __init__(self, model: CircuitModel, peak: Peak, rivals: _Rivals | None = None) -> None:
        self.model = model
        self.peak = peak
        self.rivals = rivals
        self.verdict: Verdict = peak.likelihood.verdict(peak.prediction)
        if not peak.converged:
            self.verdict = self.verdict._replace(p_value=0.0, finding="the search did not settle")
        self.is_wrong = self.verdict.p_value < FALSE_ALARMS
        self.curvature = curvature(model, peak)
        factor, freedom = excess_variance(model, peak, self.curvature.covariance)
        excess = Excess(np.maximum(factor, self.verdict.tail_factor), freedom)
        self.profile = Profile(model, peak, self.curvature.covariance, excess)
        self.dispersion = float(excess.factor.max())
        self.stderr = np.sqrt(self.curvature.covariance.diagonal() * excess.factor)

    def is_in_doubt(self) -> bool:
        """Whether another peak may be clearly higher."""
        if self.is_wrong or not self.verdict.is_powerful or scans.has_comb(self.model, self.peak.values):
            return True
        scale = self.model.scale
        faint = 1 / np.sqrt(_SEEN_BY_TESTS * np.sqrt(self.peak.likelihood.n_shots))
        if np.any(scale.is_swept & (self.stderr > faint * scale.unit)):
            return True
        if not self.model.has_few_unknowns:
            return False
        is_loose = ~self.curvature.is_fixed | (self.stderr > _LOOSE * scale.unit_at(self.peak.values))
        return self.verdict.p_value < SUSPICIOUS or bool(is_loose.any())

    def _is_no_parabola(self) -> np.ndarray:
        """For each unknown, whether its information changes too much within its error bar."""
        unit = self.model.scale.unit_at(self.peak.values)
        is_broad = self.curvature.is_fixed & (self.stderr > _SHARP * unit)
        if not is_broad.any():
            return is_broad
        likelihood = self.peak.likelihood
        informations = [self.peak.information.diagonal()]
        for sign in 1, -1:
            aside = self.peak.values + sign * is_broad * np.minimum(self.stderr, unit)
            prediction = likelihood.predict(aside.clip(*self.model.bounds))
            if prediction is None:
                return is_broad
            informations.append(likelihood.score(prediction)[1].diagonal())
        changes = np.max(informations, 0) > _STEADY_INFORMATION**2 * np.min(informations, 0)
        return is_broad & changes

    def as_fit(self, is_alternative: bool = False) -> Fit:
        """An alternative has no alternatives of its own."""
        names = self.model.names
        likelihood = self.peak.likelihood
        covariance = self._covariance()
        stderr = np.where(self.curvature.is_fixed, np.sqrt(covariance.diagonal()), np.inf)
        outliers = likelihood.outliers
        flat = [dict(zip(names, steps, strict=True)) for steps in self.curvature.flat.tolist()]
        n_kept = likelihood.n_shots - len(outliers)
        return Fit(
            values=dict(zip(names, (self.peak.values + 0).tolist(), strict=True)),  # + 0 turns -0 into 0
            stderr=dict(zip(names, stderr.tolist(), strict=True)),
            covariance=covariance,
            undetermined=[{name: step for name, step in steps.items() if step} for steps in flat],
            outliers=outliers,
            effective_shots=n_kept * self.verdict.tail_factor / self.dispersion,
            p_value=self.verdict.p_value,
            misfit=self.verdict.finding if self.is_wrong else None,
            log_likelihood=likelihood.capped_log_likelihood(self.peak.prediction),
            _evidence=self,
            _is_alternative=is_alternative,
        )

    def _covariance(self) -> Floats:
        """The inverse information, stretched to each unknown's error bar.

        Where the likelihood is no parabola, or has too many peaks to list, that bar is such that 1.96 of them
        reach the further end of the 95% interval.
        """
        stderr = self.stderr.copy()
        by_interval = self._crowd.any(0)
        if self.model.has_few_unknowns:
            by_interval |= self._is_no_parabola()
        for unknown in np.flatnonzero(by_interval).tolist():
            ends = np.array(self.interval(self.model.names[unknown], _USUAL_CONFIDENCE))
            reach = np.abs(ends - self.peak.values[unknown]).max()
            if np.isfinite(reach):
                stderr[unknown] = reach / self.profile.sigmas(unknown, _USUAL_CONFIDENCE)
        plain = np.sqrt(self.curvature.covariance.diagonal())
        stretch = stderr / np.where(plain > 0, plain, 1)
        return self.curvature.covariance * np.outer(stretch, stretch)

    def interval(self, name: str, confidence: float) -> tuple[float, float]:
        unknown = self.model.names.index(name)
        ends = np.array(self.profile.interval(unknown, confidence))
        if self._crowd[:, unknown].any():
            ends = np.clip(ends + self._crowd[:, unknown], *(bound[unknown] for bound in self.model.bounds))
        return float(ends[0]), float(ends[1])

    def alternatives(self) -> list[Fit]:
        model = self.model
        known = [self.peak, *(self.rivals.refined if self.rivals else [])]
        scanned = [] if self.rivals else scans.scanned_peaks(model, self.peak, is_far=False)
        peaks = search.high_peaks(model, known, scanned, self.dispersion, is_thorough=True)
        same = search.neighbourhood(model, self.peak)
        return [
            _Assessment(model, other).as_fit(is_alternative=True)
            for other in self._not_ruled_out(peaks)
            if other.converged and other.values not in same
        ]

    def _not_ruled_out(self, peaks: list[Peak]) -> list[Peak]:
        level_of = self.peak.likelihood.capped_log_likelihood
        least = level_of(self.peak.prediction) - _RULED_OUT * self.dispersion
        return [peak for peak in peaks if level_of(peak.prediction) > least]

    @cached_property
    def _crowd(self) -> Floats:
        """How far below and above this peak (2, unknowns) its rivals lie, if they are too many to list.

        So it is with a long comb, or with a tone that does not stand out from the noise. Otherwise it is 0.
        Mirror images that turn the other way are left out, or every such range would reach across 0.
        """
        offsets = [np.zeros_like(self.peak.values)]
        if self.rivals and len(self._not_ruled_out(self.rivals.refined)) >= _CROWD:
            scale = self.model.scale
            for rival in self._not_ruled_out(self.rivals.scanned):
                has_other_sign = (rival.values - scale.origin) * (self.peak.values - scale.origin) < 0
                if not has_other_sign[scale.frequencies].any():
                    offsets.append(rival.values - self.peak.values)
        return np.array([np.min(offsets, 0), np.max(offsets, 0)])

"""A whole fit: climb from the start, search further if that peak is in doubt, and give error bars.

The search costs as much as dozens of climbs. A peak that is sharp and passes powerful tests can have equals,
but hardly a better. For such a peak the search waits until someone asks for the alternatives.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.circuit.fit import search
from slaen_sf.circuit.fit.ascent import Peak
from slaen_sf.circuit.fit.likelihood import Likelihood, Verdict
from slaen_sf.circuit.fit.model import CircuitModel
from slaen_sf.circuit.fit.result import Fit
from slaen_sf.circuit.fit.uncertainty import Excess, Profile, curvature, excess_variance

_FALSE_ALARMS = 1e-4
"""Below this p-value, the model is said not to fit."""
_SUSPICIOUS = 0.02
"""Below this p-value, a better peak is looked for."""
_LOOSE = 0.3
"""In units. An unknown with a larger standard error acts so weakly that the tests may miss a wrong value."""
_SHARP = 0.1
"""In units. Within a smaller standard error, the likelihood is near enough to a parabola."""
_STEADY_INFORMATION = 2.0
"""So it is too if the information changes by less than this factor within one standard error."""
_SEEN_BY_TESTS = 10.0
"""A wrong frequency leaves its signal in the noise, whose sum is known to about the root of the shots. So
the tests notice it only if the information per squared radian is this many times that root."""
_RULED_OUT = 5.4
"""In log likelihood. The true peak falls this far below any one other in at most 1 record of 2,000."""
_USUAL_CONFIDENCE = 0.95


def estimate(model: CircuitModel, likelihood: Likelihood[Any]) -> Fit:
    """The maximum-likelihood fit of the model's unknowns."""
    first = _Assessment(model, search.first_peak(model, likelihood))
    if not first.is_in_doubt():
        return first.as_fit()
    is_wrong = first.verdict.p_value < _FALSE_ALARMS
    best, *rivals = search.high_peaks(model, [first.peak], first.dispersion, scans=True, is_thorough=is_wrong)
    return _Assessment(model, best).as_fit(rivals)


class _Assessment:
    """The tests and the error bars of one peak."""

    def __init__(self, model: CircuitModel, peak: Peak) -> None:
        self.model = model
        self.peak = peak
        self.verdict: Verdict = peak.likelihood.verdict(peak.prediction)
        if not peak.converged:
            self.verdict = self.verdict._replace(p_value=0.0, finding="the search did not settle")
        self.curvature = curvature(model, peak)
        factor, freedom = excess_variance(peak, self.curvature.covariance, model.scale.is_angle)
        excess = Excess(np.maximum(factor, self.verdict.dispersion), freedom)
        self.profile = Profile(model, peak, self.curvature.covariance, excess)
        self.dispersion = float(excess.factor.max())
        self.stderr = np.sqrt(self.curvature.covariance.diagonal() * excess.factor)

    def is_in_doubt(self) -> bool:
        """Whether another peak may be clearly higher."""
        if self.verdict.p_value < _FALSE_ALARMS or not self.verdict.is_powerful:
            return True
        scale = self.model.scale
        faint = 1 / np.sqrt(_SEEN_BY_TESTS * np.sqrt(self.peak.likelihood.n_shots))
        if np.any(scale.is_swept & (self.stderr > faint * scale.unit)):
            return True
        if len(self.stderr) > search.FEW_UNKNOWNS:
            return False
        is_loose = ~self.curvature.is_fixed | (self.stderr > _LOOSE * scale.unit_at(self.peak.values))
        return self.verdict.p_value < _SUSPICIOUS or bool(is_loose.any())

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

    def as_fit(self, rivals: list[Peak] | None = None, is_alternative: bool = False) -> Fit:
        """`rivals` are the other high peaks, if a search has run. An alternative has none of its own."""
        names = self.model.names
        likelihood = self.peak.likelihood
        covariance = self._covariance()
        stderr = np.where(self.curvature.is_fixed, np.sqrt(covariance.diagonal()), np.inf)
        outliers = likelihood.outliers
        flat = [dict(zip(names, steps, strict=True)) for steps in self.curvature.flat.tolist()]
        return Fit(
            values=dict(zip(names, (self.peak.values + 0).tolist(), strict=True)),  # + 0 turns -0 into 0
            stderr=dict(zip(names, stderr.tolist(), strict=True)),
            covariance=covariance,
            undetermined=[{name: step for name, step in steps.items() if step} for steps in flat],
            outliers=outliers,
            effective_shots=(likelihood.n_shots - len(outliers)) * self.verdict.dispersion / self.dispersion,
            p_value=self.verdict.p_value,
            misfit=self.verdict.finding if self.verdict.p_value < _FALSE_ALARMS else None,
            log_likelihood=likelihood.capped_log_likelihood(self.peak.prediction),
            _evidence=_Evidence(self, rivals, is_alternative),
        )

    def _covariance(self) -> Floats:
        """The inverse information, stretched to each unknown's error bar.

        Where the likelihood is no parabola, that bar is such that 1.96 of them reach the further end of the
        profile's 95% interval.
        """
        stderr = self.stderr.copy()
        if len(stderr) <= search.FEW_UNKNOWNS:
            for unknown in np.flatnonzero(self._is_no_parabola()).tolist():
                ends = np.array(self.profile.interval(unknown, _USUAL_CONFIDENCE))
                reach = np.abs(ends - self.peak.values[unknown]).max()
                if np.isfinite(reach):
                    stderr[unknown] = reach / self.profile.sigmas(unknown, _USUAL_CONFIDENCE)
        plain = np.sqrt(self.curvature.covariance.diagonal())
        stretch = stderr / np.where(plain > 0, plain, 1)
        return self.curvature.covariance * np.outer(stretch, stretch)


@dataclass(frozen=True, eq=False)
class _Evidence:
    """A `result.Evidence`. Its fields are as in `_Assessment.as_fit`."""

    own: _Assessment
    rivals: list[Peak] | None
    is_alternative: bool

    def interval(self, name: str, confidence: float) -> tuple[float, float]:
        low, high = self.own.profile.interval(self.own.model.names.index(name), confidence)
        return float(low), float(high)

    def alternatives(self) -> list[Fit]:
        if self.is_alternative:
            return []
        model = self.own.model
        peak = self.own.peak
        dispersion = self.own.dispersion
        known = [peak, *(self.rivals or [])]
        peaks = search.high_peaks(model, known, dispersion, scans=self.rivals is None, is_thorough=True)
        same = search.neighbourhood(model, peak)
        level_of = peak.likelihood.capped_log_likelihood
        least = level_of(peak.prediction) - _RULED_OUT * dispersion
        return [
            _Assessment(model, other).as_fit(is_alternative=True)
            for other in peaks
            if other.converged and level_of(other.prediction) > least and other.values not in same
        ]

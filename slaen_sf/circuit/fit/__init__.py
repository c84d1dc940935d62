"""Finds a circuit's unknown parameters from recorded shots, by maximum likelihood.

Two modules know what is fitted:

    model        `CircuitModel`: all that the fit asks of a circuit. `scales` is its helper.
    normal       the likelihood of normal outcomes. `misfit` has its tests of the residuals.

The others work with any `likelihood.Likelihood`:

    ascent       climbs to the nearest peak
    search       looks for the other peaks, from random starts and from what `scans` finds along a frequency
    images       tells a new peak from another name for the same state
    uncertainty  standard errors under correlation in time, and profile intervals
    estimation   puts these together, into a `result.Fit`
"""

from slaen_sf.arrays import Floats
from slaen_sf.circuit.fit.estimation import estimate
from slaen_sf.circuit.fit.model import CircuitModel
from slaen_sf.circuit.fit.normal import NormalLikelihood, checked_outcomes
from slaen_sf.circuit.fit.result import Fit, warn_of_misfit, warn_of_undetermined

__all__ = ["CircuitModel", "Fit", "checked_outcomes", "fit", "warn_of_misfit", "warn_of_undetermined"]


def fit(model: CircuitModel, outcomes: Floats) -> Fit:
    """The most likely unknowns of `model`, given homodyne or heterodyne `outcomes` (shots, k)."""
    model.moments(model.start, slice(None))  # refuses a start that is out of range
    return estimate(model, NormalLikelihood.of(model, outcomes))

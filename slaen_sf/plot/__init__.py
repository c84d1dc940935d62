"""Plots. Each draws on the Matplotlib axes `ax`, or makes new ones, and returns them.

The dict `COLOURS` has the colour of each probe, trainer and estimator, for plots of your own.

Examples:
    >>> sl.plot.COLOURS["entangled"]
    '#0072B2'
"""

from slaen_sf.plot.budget import error_budget
from slaen_sf.plot.circuit import circuit
from slaen_sf.plot.learning import (
    decision_boundary,
    error_against_photons,
    training_curves,
)
from slaen_sf.plot.light import estimator_curves, histogram, phase_space
from slaen_sf.plot.records import phase_track, variance_against_angle
from slaen_sf.plot.style import COLOURS, figure, save
from slaen_sf.plot.traces import noise_trace
from slaen_sf.plot.trainers import trainer_comparison, trainer_costs

__all__ = [
    "COLOURS", "circuit", "decision_boundary", "error_against_photons", "error_budget", "estimator_curves",
    "figure", "histogram", "noise_trace", "phase_space", "phase_track", "save", "trainer_comparison",
    "trainer_costs", "training_curves", "variance_against_angle",
]  # fmt: skip

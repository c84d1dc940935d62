"""Estimators of a centre that withstand outliers, after Mototake and Suzuki.

`location` and `estimate_phase` take one as an object, or by its name in the dict `ESTIMATORS`.

Examples:
    >>> list(sl.robust.ESTIMATORS)
    ['adaptive', 'mean', 'median', 'huber', 'bisquare', 'gamma']
"""

from slaen_sf.robust.calibration import Calibration
from slaen_sf.robust.estimators import ESTIMATORS, Adaptive, Bisquare, Gamma, Huber, Mean, Median, MEstimator
from slaen_sf.robust.locations import Cluster, Location, location

__all__ = [
    "ESTIMATORS", "Adaptive", "Bisquare", "Calibration", "Cluster", "Gamma", "Huber", "Location",
    "MEstimator", "Mean", "Median", "location",
]  # fmt: skip

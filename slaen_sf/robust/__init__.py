"""M-estimators of location and phase, after Mototake and Suzuki."""

from slaen_sf.robust.calibration import Calibration
from slaen_sf.robust.estimators import ESTIMATORS, Adaptive, Bisquare, Gamma, Huber, Mean, Median, MEstimator
from slaen_sf.robust.locations import Cluster, Location, location

__all__ = [
    "ESTIMATORS", "Adaptive", "Bisquare", "Calibration", "Cluster", "Gamma", "Huber", "Location",
    "MEstimator", "Mean", "Median", "location",
]  # fmt: skip

from .probes import (
    compare_on_hyperplanes,
    compare_pca,
    compare_probes,
    error_against_photons,
    readout_curve,
    rival_networks,
)
from .problems import CircuitProblem, ModelProblem
from .robustness import SCENARIOS, breakdown_curve, breakdown_points, epsilon_curve, error_against_shots
from .trainers import compare_trainers, cost_to_target

__all__ = [
    "SCENARIOS",
    "CircuitProblem",
    "ModelProblem",
    "breakdown_curve",
    "breakdown_points",
    "compare_on_hyperplanes",
    "compare_pca",
    "compare_probes",
    "compare_trainers",
    "cost_to_target",
    "epsilon_curve",
    "error_against_photons",
    "error_against_shots",
    "readout_curve",
    "rival_networks",
]

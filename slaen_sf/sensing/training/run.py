"""The record of one model's training, in shots and settings."""

from dataclasses import dataclass, field
from typing import NamedTuple

from slaen_sf.arrays import Floats
from slaen_sf.optimize import costs


class Checkpoint(NamedTuple):
    step: int
    shots: int
    settings: int
    cost: float
    """The trainer's own estimate, since the last checkpoint."""
    weights: Floats
    """One row for a hyperplane, and one per component."""
    intercept: float


@dataclass
class Run(costs.Run):
    shots: int = 0
    settings: int = 0
    weights: Floats | None = None
    intercept: float = 0.0
    memory: dict[str, Floats] = field(default_factory=dict)

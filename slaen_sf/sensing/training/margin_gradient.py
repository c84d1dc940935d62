"""The SVM's gradient from shots, one row of weights at a time.

An outcome is linear in the weights, so a sample's gradient is its full reading times the slope of its loss.
One shot along w gives that slope, and the sample is read in full with that chance. So most shots go to the
few samples inside the margin, and the gradient stays unbiased. The hinge is rounded to the logistic loss,
whose curvature follows from the same readings.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from slaen_sf.arrays import Floats, Indices
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.statistics import in_proportion, pooled

_PRIOR_READINGS = 2
"""Per parameter."""
_KEEP = 0.95
"""Of the curvature's sums in each step, as the samples inside the margin change."""


@dataclass
class MarginGradient:
    """Inputs are standardised by the `center` and `spread` in the run's memory, and end with a 1."""

    meter: Meter
    signs: Floats
    penalty: float
    draw: Callable[[tuple[int, ...], np.random.Generator], Indices]

    def begin(self, samples: Indices, readings: Floats, weights: Floats) -> Floats:
        """The first theta, from the survey's readings. Some are taken again, to find each input's noise."""
        memory, again = self.meter.run.memory, np.s_[:: max(len(samples) // 40, 4)]
        squares = (self.meter.read_inputs(samples[again]) - readings[again]) ** 2 / 2 / memory["spread"] ** 2
        memory["noise"] = np.minimum(pooled(squares.mean(0), len(squares)), 1)
        inputs, trust = self._standardised(samples, readings)
        shares = trust * weights / weights.sum()
        memory["products"], memory["read"] = (
            len(samples) * (inputs.T * shares) @ inputs,
            np.array(1.0 * len(samples)),
        )
        memory["yield"] = np.array(0.5)
        return np.linalg.solve(self._curvature(), shares @ inputs)

    def newton_step(self, theta: Floats, readings: int, rng: np.random.Generator) -> tuple[Floats, float]:
        """From about this many full readings. Also returns the hinge cost that the screening saw."""
        meter, memory = self.meter, self.meter.run.memory
        share, weights = float(memory["yield"]), theta[:-1] / memory["spread"]
        affordable = meter.estimates_left / (1 + share * meter.n_inputs)
        count = math.ceil(min(readings / share, affordable))
        samples = self.draw((count,), rng)
        scores = meter.measure(weights[None], samples)[:, 0] - weights @ memory["center"]
        sound = abs(scores) <= memory["reach"] * np.linalg.norm(theta[:-1])
        margins = self.signs[samples] * (scores + theta[-1])
        slopes = special.expit(-margins) * sound + 1e-12
        memory["yield"] = np.array((slopes.sum() + 1) / (count + 1 / share))
        cost = np.mean(np.maximum(1 - margins, 0) * sound) + self.penalty * theta[:-1] @ theta[:-1]
        chosen = samples[
            in_proportion(slopes, min(math.ceil(slopes.sum()), meter.estimates_left // meter.n_inputs), rng)
        ]
        if not len(chosen):
            return 0 * theta, cost
        inputs, trust = self._standardised(chosen, meter.read_inputs(chosen))
        memory["products"] = memory["products"] * _KEEP + (inputs.T * trust) @ inputs
        memory["read"] = memory["read"] * _KEEP + len(chosen)
        # A shot's noise grows with the weights, and costs as much as the loss curves.
        ridge = (
            np.append(slopes @ (1 - slopes) * memory["noise"] + 2 * self.penalty * count, 0) / slopes.sum()
        )
        gradient = ridge * theta - trust @ inputs / len(chosen)
        curvature = self._curvature() / 2 + np.diag(
            np.append(np.full(len(weights), 2 * self.penalty / share), 0)
        )
        return -np.linalg.solve(curvature, gradient) * min(slopes.sum() / readings, 1), cost

    def _standardised(self, samples: Indices, readings: Floats) -> tuple[Floats, Floats]:
        """The inputs times their labels, and weights that take glitches out."""
        memory = self.meter.run.memory
        inputs = np.column_stack([(readings - memory["center"]) / memory["spread"], np.ones(len(samples))])
        return inputs * self.signs[samples, None], np.maximum(abs(inputs).max(1) / memory["reach"], 1) ** -4.0

    def _curvature(self) -> Floats:
        """The mean product of the inputs that were read. Until there are many, it leans on the identity."""
        memory = self.meter.run.memory
        prior = _PRIOR_READINGS * len(memory["products"])
        return (memory["products"] + prior * np.eye(len(memory["products"]))) / (memory["read"] + prior)

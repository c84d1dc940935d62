"""A hyperplane's Newton step from shots, one row of weights at a time.

The hinge is rounded to the logistic loss. For standardised inputs z that end with a 1, a sample's loss is
log(1 + exp(-y theta.z)), and its gradient is

    -p y z, with the slope p = 1 / (1 + exp(y theta.z))

One shot along theta gives p, and the sample is then read in full with the chance p. So most shots go to the
few samples inside the margin, and the gradient stays unbiased. The curvature follows from the same readings.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from slaen_sf.arrays import Floats, Indices
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import MarginSums, Standardisation
from slaen_sf.sensing.training.statistics import in_proportion, pooled

_PRIOR_READINGS = 2
"""Per parameter: the weight of the identity in the curvature."""
_FADING = 0.95
"""What each step keeps of the curvature's sums, as the samples inside the margin change."""
_MOST_READ_AGAIN, _LEAST_STRIDE = 40, 4
"""About 40 of the pilot's samples, and a quarter at most, are read again to find the noise."""
_GLITCH_POWER = 4.0
"""A reading's weight falls by this power beyond the glitch distance, faster than its z z^T grows."""
_LEAST_SLOPE = 1e-12
"""Leaves some sample to be chosen where none is inside the margin."""


@dataclass
class MarginGradient:
    """Keeps its sums in the meter's run. The other arguments are those of its `Hyperplane`."""

    meter: Meter
    units: Standardisation
    signs: Floats
    penalty: float
    draw: Callable[[tuple[int, ...], np.random.Generator], Indices]

    def begin(self, samples: Indices, readings: Floats, weights: Floats) -> Floats:
        """The first theta, which fits the labels of the pilot's readings by least squares."""
        again = np.s_[:: max(len(samples) // _MOST_READ_AGAIN, _LEAST_STRIDE)]
        squares = (self.meter.read_inputs(samples[again]) - readings[again]) ** 2 / 2 / self.units.spread**2
        inputs, trust = self._signed_inputs(samples, readings)
        shares = trust * weights / weights.sum()
        sums = MarginSums(
            noise=np.minimum(pooled(squares.mean(0), len(squares)), 1),
            products=len(samples) * (inputs.T * shares) @ inputs,
            count=float(len(samples)),
            share_inside=0.5,
        )
        self.meter.run.margin_sums = sums
        return np.linalg.solve(_mean_product(sums), shares @ inputs)

    def newton_step(self, theta: Floats, readings: int, rng: np.random.Generator) -> tuple[Floats, float]:
        """The step from about this many full readings, and the hinge cost that the screening saw."""
        meter = self.meter
        sums = meter.run.margin_sums
        assert sums is not None
        share = sums.share_inside
        affordable = meter.estimates_left / (1 + share * meter.n_inputs)
        count = math.ceil(min(readings / share, affordable))
        samples = self.draw((count,), rng)
        slopes, cost = self._screen(theta, samples)
        total_slope = slopes.sum()
        sums.share_inside = float((total_slope + 1) / (count + 1 / share))

        n_chosen = min(math.ceil(total_slope), meter.estimates_left // meter.n_inputs)
        chosen = samples[in_proportion(slopes, n_chosen, rng)]
        if not n_chosen:
            return 0 * theta, cost
        inputs, trust = self._signed_inputs(chosen, meter.read_inputs(chosen))
        sums.products = sums.products * _FADING + (inputs.T * trust) @ inputs
        sums.count = sums.count * _FADING + n_chosen

        # A shot's noise grows with the weights, and costs as much as the loss curves, which is p (1 - p).
        by_noise = slopes @ (1 - slopes) * sums.noise
        ridge = np.append(by_noise + 2 * self.penalty * count, 0) / total_slope
        gradient = ridge * theta - trust @ inputs / n_chosen
        by_penalty = np.append(np.full(meter.n_inputs, 2 * self.penalty / share), 0)
        curvature = _mean_product(sums) / 2 + np.diag(by_penalty)
        return -np.linalg.solve(curvature, gradient) * min(total_slope / readings, 1), cost

    def _screen(self, theta: Floats, samples: Indices) -> tuple[Floats, float]:
        """Each sample's slope p from one shot along theta, and the hinge cost of them all."""
        weights = theta[:-1] / self.units.spread
        scores = self.meter.measure(weights[None], samples)[:, 0] - weights @ self.units.center
        is_sound = abs(scores) <= self._glitch_distance * np.linalg.norm(theta[:-1])
        margins = self.signs[samples] * (scores + theta[-1])
        slopes = special.expit(-margins) * is_sound + _LEAST_SLOPE
        hinge = np.mean(np.maximum(1 - margins, 0) * is_sound)
        return slopes, hinge + self.penalty * theta[:-1] @ theta[:-1]

    def _signed_inputs(self, samples: Indices, readings: Floats) -> tuple[Floats, Floats]:
        """y z for each sample, and a weight for each that takes glitches out."""
        inputs = np.column_stack([(readings - self.units.center) / self.units.spread, np.ones(len(samples))])
        excess = np.maximum(abs(inputs).max(1) / self._glitch_distance, 1)
        return inputs * self.signs[samples, None], excess**-_GLITCH_POWER

    @property
    def _glitch_distance(self) -> float:
        return self.units.glitch_distance or math.inf


def _mean_product(sums: MarginSums) -> Floats:
    """The mean of z z^T over the samples that were read. Until there are many, it leans on the identity."""
    size = len(sums.products)
    prior = _PRIOR_READINGS * size
    return (sums.products + prior * np.eye(size)) / (sums.count + prior)

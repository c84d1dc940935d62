"""The cost of a support-vector machine (Zhuang and Zhang, Phys. Rev. X 9, 041023, 2019).

For n samples with labels y = +-1, and one shot's estimate f_w of w.x, it is

    mean(max(0, 1 - y (f_w + b))) + regularization / n * |w * spread|^2

That is the paper's cost over n, with each weight in units of its input's spread.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import linalg

from slaen_sf.arrays import Array, Floats, Indices, tensorflow
from slaen_sf.jit import kernel
from slaen_sf.robust import glitches
from slaen_sf.sensing.training.margin_gradient import MarginGradient
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import Standardisation
from slaen_sf.sensing.training.simulation import NormalMixture
from slaen_sf.sensing.training.statistics import normal_curves, pooled, whitener
from slaen_sf.sensing.training.tasks import LEAST_READINGS, Task, random_direction

_FAR = 6.0
"""Spreads beyond the classes' centres, from which a score is taken for a glitch."""
_PROBATION = 12
"""Sound readings after a glitch for which its sample stays out: its cell may just have had little weight."""
_CONSTANT = 1e-12
"""An input that varies by less than this share of its centre is constant, but for rounding."""
_LEAST_CLASS_SHARE = 0.25
"""Of the pilot's samples, so that a rare class is not taken for glitches."""

_PILOT_DIVISOR, _MOST_PILOT, _MOST_PILOT_PER_INPUT = 16, 400, 20
"""SPSA's pilot takes 1/16 of the spare shots, for at most 400 samples or 20 per input."""
_NOISE_DIVISOR, _MOST_FOR_NOISE = 200, 100
"""It then reads a sample twice for every 200 spare shots, and 100 at most, to find the noise."""
_GRADIENT_PILOT_DIVISOR, _MOST_GRADIENT_PILOT = 25, 200
"""The pilot of a measured gradient takes 1/25 of them, for at most 200 samples."""
_LONGEST_THETA, _THETA_TIMES_NOISE = 35, 4.5
"""The best theta is no longer than 35, nor than 4.5 over a shot's noise in spreads, on the paper's task."""


class Hyperplane(Task):
    """theta holds w and then b, for inputs of mean 0 and spread 1, so that offsets and units do not matter.

    Args:
        signs: the label y of each sample.
        sample_weight: a weight of k counts as k copies of the sample.

    Attributes:
        penalty: regularization / n.
    """

    reads = 1

    def __init__(
        self, meter: Meter, signs: Floats, regularization: float, sample_weight: Floats | None = None
    ) -> None:
        super().__init__(meter)
        self.n_parameters += 1
        self.signs = signs
        self.sample_weight = np.ones(len(signs)) if sample_weight is None else sample_weight
        self.regularization = regularization
        self.penalty = regularization / self.sample_weight.sum()
        self._cumulative_weight = np.cumsum(self.sample_weight) if np.ptp(self.sample_weight) else None

    @property
    def units(self) -> Standardisation:
        """Those of theta, which every trainer measures first."""
        assert self.run.standardisation is not None
        return self.run.standardisation

    def weights(self, theta: Floats) -> Floats:
        return theta[:-1] / self.units.spread

    def publish(self, theta: Floats) -> None:
        self.run.weights, self.run.intercept = _unstandardised(theta, self.units.center, self.units.spread)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Indices:
        edges = self._cumulative_weight
        if edges is None:
            return super().draw(shape, rng)
        return np.searchsorted(edges, rng.random(shape) * edges[-1], side="right")

    # For SPSA

    @property
    def least_to_prepare(self) -> int:
        return LEAST_READINGS * self.meter.n_inputs * self.meter.repeats

    def prepare(self, spare: int, rng: np.random.Generator) -> tuple[Floats, float]:
        meter = self.meter
        spare //= meter.repeats
        most = max(_MOST_PILOT, _MOST_PILOT_PER_INPUT * meter.n_inputs)
        _, readings, weights = self._pilot(min(spare // _PILOT_DIVISOR // meter.n_inputs, most), rng)
        whitening = whitener((readings - self.units.center) / self.units.spread, weights)
        if whitening is not None:
            self.units.whitening = linalg.block_diag(whitening, 1)
        start = self._random_start(rng)
        theta = self.tangent(start, start)

        samples = self.draw((LEAST_READINGS + min(spare // _NOISE_DIVISOR, _MOST_FOR_NOISE),), rng)
        first, second = np.split(meter.measure(self.weights(theta)[None], np.tile(samples, 2)), 2)
        noise = math.sqrt(np.mean((first - second) ** 2) / 2) / float(np.linalg.norm(start))
        # The best theta is short when shots are noisy, and when there are too few to find a long one.
        uncertainty = math.sqrt(len(theta) / meter.estimates_left)
        return theta, 1 / max(1 / _LONGEST_THETA, noise / _THETA_TIMES_NOISE, uncertainty)

    def tangent(self, shift: Floats, theta: Floats) -> Floats:
        """Where sensors are correlated, their differences need wider shifts than their sums."""
        whitening = self.units.whitening
        return shift if whitening is None else whitening @ shift

    def measure(self, theta: Floats, samples: Indices) -> float:
        units = self.units
        weights, intercept = _unstandardised(theta, units.center, units.spread)
        outcomes = self.meter.measure(weights, samples)
        if units.probation is None:
            units.probation = np.zeros(len(self.signs))
        distance = units.glitch_distance or math.inf
        return _hinge(
            outcomes, intercept, self.signs, samples, theta, self.penalty, distance, units.probation
        )

    # For MeasuredGradient

    def prepare_gradient(self, spare: int, rng: np.random.Generator) -> Floats:
        further = min(spare // self.price_of_gradient // _GRADIENT_PILOT_DIVISOR, _MOST_GRADIENT_PILOT)
        samples, readings, weights = self._pilot(further, rng)
        return self._margin_gradient().begin(samples, readings, weights)

    def newton_step(self, theta: Floats, readings: int, rng: np.random.Generator) -> tuple[Floats, float]:
        return self._margin_gradient().newton_step(theta, readings, rng)

    def _margin_gradient(self) -> MarginGradient:
        return MarginGradient(self.meter, self.units, self.signs, self.penalty, self.draw)

    # For Gradient

    @staticmethod
    def exact_cost(theta: Array, mixture: Callable[[Array], NormalMixture], *constants: Array) -> Array:
        """For a normal shortfall 1 - y (f_w + b) of mean m and width s, with z = m / s, the hinge averages

        m * Phi(z) + s * phi(z), where Phi is the normal distribution function and phi its density.
        """
        tf = tensorflow()
        center, spread, signs, shares, penalty = constants
        weights = theta[:-1] / spread
        chances, mean, variance = mixture(weights)
        sigma = tf.sqrt(variance)
        shortfall = 1 - signs * (mean + theta[-1] - tf.reduce_sum(weights * center))
        z = tf.stop_gradient(shortfall / sigma)  # the derivatives through z cancel
        distribution, density = normal_curves(z)
        hinge = shortfall * distribution + sigma * density
        return tf.reduce_sum(hinge * shares * chances[:, None]) + penalty * tf.reduce_sum(theta[:-1] ** 2)

    def _prepare_exact(
        self, signals: Floats, noise: Floats, rng: np.random.Generator
    ) -> tuple[Floats, tuple[Floats, ...]]:
        counted = self.sample_weight > 0
        shares = self.sample_weight / self.sample_weight.sum()
        shares[counted] *= glitches.trust(signals[counted], self.signs[counted])
        if self.run.iterate is None:
            center, variances = glitches.centre_and_variance(signals, shares)
            self.run.standardisation = Standardisation(center, np.sqrt(variances + noise))
        constants = self.units.center, self.units.spread, self.signs, shares, np.array(self.penalty)
        return self._random_start(rng), constants

    # Shared

    def _pilot(self, further: int, rng: np.random.Generator) -> tuple[Indices, Floats, Floats]:
        """Find the units of theta, by reading the fewest samples in full and this many more.

        Returns:
            The samples, their readings (samples, inputs), and the weight that each deserves.
        """
        count = LEAST_READINGS + further
        samples = self._of_both_classes(count, rng)
        signs = self.signs[samples]
        readings = self.meter.read_inputs(samples)
        weights = self.sample_weight[samples] * glitches.trust(readings, signs)
        for sign in np.unique(signs):  # each class gets its share of the whole
            weights[signs == sign] *= (
                self.sample_weight[self.signs == sign].sum() / weights[signs == sign].sum()
            )

        center, variances = glitches.centre_and_variance(readings, weights)
        varies = variances > (_CONSTANT * center) ** 2
        spread = np.sqrt(pooled(variances * varies, count - 1))
        spread[spread == 0] = 1
        class_centers = [np.average(readings[signs == s], 0, weights[signs == s]) for s in np.unique(signs)]
        farthest_class = np.linalg.norm((class_centers - center) / spread, axis=1).max()
        self.run.standardisation = Standardisation(center, spread, float(_FAR + farthest_class))
        return samples, readings, weights

    def _random_start(self, rng: np.random.Generator) -> Floats:
        return np.append(random_direction(self.meter.n_inputs, rng) / 2, 0)

    def _of_both_classes(self, count: int, rng: np.random.Generator) -> Indices:
        """Random samples, of which even a rare class has its least share."""
        counted = self.sample_weight > 0
        positive = np.flatnonzero(counted & (self.signs == 1))
        negative = np.flatnonzero(counted & (self.signs == -1))
        share = len(positive) / (len(positive) + len(negative))
        if 0 < share < 1:
            share = min(max(share, _LEAST_CLASS_SHARE), 1 - _LEAST_CLASS_SHARE)
        n_positive = round(count * share)
        drawn = [
            np.resize(rng.choice(members, min(size, len(members)), replace=False), size)
            for members, size in ((positive, n_positive), (negative, count - n_positive))
        ]
        return np.concatenate(drawn)


@kernel
def _unstandardised(theta: Floats, center: Floats, spread: Floats) -> tuple[Floats, float]:
    """The weights (1, inputs) and the intercept that act on the inputs as they are measured."""
    weights = np.empty((1, len(center)))
    intercept = theta[-1]
    for m in range(len(center)):
        weights[0, m] = theta[m] / spread[m]
        intercept -= weights[0, m] * center[m]
    return weights, intercept


@kernel
def _hinge(
    outcomes: Floats,
    intercept: float,
    signs: Floats,
    samples: Indices,
    theta: Floats,
    penalty: float,
    glitch_distance: float,
    probation: Floats,
) -> float:
    """The cost of a batch's outcomes (samples, 1). Glitches add nothing, and `probation` is updated."""
    squared_length = 0.0
    for m in range(len(theta) - 1):
        squared_length += theta[m] ** 2
    total = 0.0
    for i, sample in enumerate(samples):
        score = outcomes[i, 0] + intercept
        if (score - theta[-1]) ** 2 > glitch_distance**2 * squared_length:
            probation[sample] = _PROBATION
        elif probation[sample]:
            probation[sample] -= 1
        else:
            total += max(0.0, 1 - signs[sample] * score)
    return total / len(samples) + penalty * squared_length

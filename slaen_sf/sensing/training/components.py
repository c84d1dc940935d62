"""The cost of a principal component (Zhuang and Zhang, Phys. Rev. X 9, 041023, 2019).

It is minus the variance of the signal t.x over the samples, for a unit vector t that is orthogonal to the
earlier components. Each sample is read twice, and the variance is the covariance of the two readings. That
leaves out the measurement noise, which would otherwise draw the component to the noisiest sensor.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices, tensorflow
from slaen_sf.jit import kernel
from slaen_sf.robust import glitches
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import ComponentSizes, ModelRun
from slaen_sf.sensing.training.simulation import NormalMixture
from slaen_sf.sensing.training.statistics import in_proportion
from slaen_sf.sensing.training.tasks import LEAST_SCREENING, Task, random_direction

_TRAVEL = 3.0
"""How far theta may have to go: about half a great circle."""
_SCREENING_PER_SHOT, _LEAST_PER_READING = 0.3, 4
"""Shots along theta for each shot of a full reading, and the fewest for each full reading."""
_FADING = 0.7
"""What each step keeps of the running length of the gradient."""
_FENCE = 1 / math.sqrt(glitches.SHARE)
"""In rms deviations. Values beyond it that are more common than a glitch push it outwards."""
_REMEMBERED = 500
"""Samples from earlier batches in the running mean squared deviation."""
_PADDED_TO = 16
"""On tensors the earlier components are padded with zeros, so that one compiled loop serves this many."""


class Components(Task):
    """theta is the unit vector t.

    Args:
        earlier: the runs of the components to which this one is orthogonal.
        count: how many components this run finds, for a trainer that finds several at once.
    """

    reads = 2

    def __init__(self, meter: Meter, earlier: Sequence[ModelRun], count: int = 1) -> None:
        super().__init__(meter)
        self.earlier = earlier
        self.count = count

    @cached_property
    def found(self) -> Floats:
        """The earlier components as rows. They are final by the time that this one's training begins."""
        rows = [run.weights for run in self.earlier if run.weights is not None]
        return np.concatenate([np.zeros((0, self.meter.n_inputs)), *rows])

    def constrain(self, theta: Floats) -> Floats:
        theta = self._orthogonal(theta)
        return theta / math.sqrt(theta.dot(theta))

    def tangent(self, shift: Floats, theta: Floats) -> Floats:
        return self._orthogonal(shift) - shift.dot(theta) * theta

    def weights(self, theta: Floats) -> Floats:
        return self.constrain(theta)

    def publish(self, theta: Floats) -> None:
        self.run.weights = self.constrain(theta)[None]

    # For SPSA

    def prepare(self, spare: int, rng: np.random.Generator) -> tuple[Floats, float]:
        return self._random_start(rng), _TRAVEL

    def measure(self, theta: Floats, samples: Indices) -> float:
        outcomes = self.meter.measure(theta[None], np.concatenate((samples, samples)))
        sizes = self._sizes()
        if sizes.scatter is None:
            sizes.scatter = np.zeros(2)
        return -_covariance_of_halves(outcomes, sizes.scatter)

    # For MeasuredGradient

    def prepare_gradient(self, spare: int, rng: np.random.Generator) -> Floats:
        return self._random_start(rng)

    def newton_step(self, theta: Floats, readings: int, rng: np.random.Generator) -> tuple[Floats, float]:
        """A step of the power method, t <- C t, where C t = mean(x (t.x)) for centred samples x.

        The scores t.x are measured first. Samples are then read in full in proportion to their scores, as
        many of either sign, so that the unknown mean of x cancels.
        """
        meter = self.meter
        affordable = meter.estimates_left // (meter.n_inputs + LEAST_SCREENING)
        of_each_sign = min(math.ceil(readings / 2), affordable // 2)
        shots = meter.estimates_left - 2 * of_each_sign * meter.n_inputs
        if of_each_sign:
            per_reading = max(_SCREENING_PER_SHOT * meter.n_inputs, _LEAST_PER_READING)
            shots = min(int(2 * of_each_sign * per_reading), shots)
        samples, scores, variance = self._scores(theta, max(3 * of_each_sign, 2), shots, rng)
        if not of_each_sign or not scores.min() < 0 < scores.max():
            return 0 * theta, -variance

        chosen = [in_proportion(np.maximum(sign * scores, 0), of_each_sign, rng) for sign in (1, -1)]
        inputs = meter.read_inputs(samples[np.concatenate(chosen)])
        trust = glitches.trust(inputs)
        high = np.average(inputs[:of_each_sign], 0, trust[:of_each_sign])
        low = np.average(inputs[of_each_sign:], 0, trust[of_each_sign:])
        gradient = self._orthogonal(high - low) * abs(scores).mean()

        sizes = self._sizes()
        length = float(np.linalg.norm(gradient))
        known = length if sizes.gradient_length is None else sizes.gradient_length
        sizes.gradient_length = _FADING * known + (1 - _FADING) * length
        share_read = min(2 * of_each_sign / readings, 1)
        return self.tangent(gradient, theta) / (sizes.gradient_length or 1) * share_read, -variance

    def _scores(
        self, theta: Floats, count: int, shots: int, rng: np.random.Generator
    ) -> tuple[Indices, Floats, float]:
        """Random samples, their centred scores with glitches at 0, and the variance of their signal."""
        samples = self.draw((count,), rng)
        repeats = shots // count
        outcomes = self.meter.measure(theta[None], np.tile(samples, repeats)).reshape(repeats, count)
        trust = glitches.trust(outcomes.T)
        scores = outcomes.mean(0) - np.average(outcomes.mean(0), weights=trust)
        noise = outcomes.var(0, ddof=1) / repeats
        variance = trust @ (scores**2 - noise) / max(trust.sum() - 1, 1)
        return samples, trust * scores, float(variance)

    # For Gradient

    @staticmethod
    def exact_cost(theta: Array, mixture: Callable[[Array], NormalMixture], *constants: Array) -> Array:
        tf = tensorflow()
        found, shares = constants
        theta -= tf.linalg.matvec(found, tf.linalg.matvec(found, theta), transpose_a=True)
        chances, means, _ = mixture(theta / tf.norm(theta))
        signal = tf.reduce_sum(means * chances[:, None], 0)
        return -tf.reduce_sum(shares * (signal - tf.reduce_sum(shares * signal)) ** 2)

    def _prepare_exact(
        self, signals: Floats, noise: Floats, rng: np.random.Generator
    ) -> tuple[Floats, tuple[Floats, ...]]:
        trust = glitches.trust(signals)
        padded = np.pad(self.found, [(0, _PADDED_TO - len(self.found) % _PADDED_TO), (0, 0)])
        return self._random_start(rng), (padded, trust / trust.sum())

    # Shared

    def _random_start(self, rng: np.random.Generator) -> Floats:
        return self.constrain(random_direction(self.meter.n_inputs, rng))

    def _orthogonal(self, vector: Floats) -> Floats:
        return vector - (self.found @ vector) @ self.found if len(self.found) else vector

    def _sizes(self) -> ComponentSizes:
        if self.run.component_sizes is None:
            self.run.component_sizes = ComponentSizes()
        return self.run.component_sizes


@kernel
def _covariance_of_halves(outcomes: Floats, scatter: Floats) -> float:
    """The covariance between two readings of n samples, given as outcomes (2 n, 1), without glitches.

    `scatter` is that of `ComponentSizes`, and is updated. A glitch lies far outside it.
    """
    n = len(outcomes) // 2
    first = outcomes[:n, 0]
    second = outcomes[n:, 0]
    squares = (first + second - np.median(first + second)) ** 2
    if not scatter[0]:
        scatter[0] = 4 * np.median(squares)
    fence = _FENCE**2 * scatter[0]
    scatter[1] = min(scatter[1] + n, _REMEMBERED + n)
    scatter[0] += (np.minimum(squares, fence).sum() - n * scatter[0]) / scatter[1]

    is_sound = squares <= 2 * fence
    kept = is_sound.sum()
    if kept < 2:
        return 0.0
    first_mean = (first * is_sound).sum() / kept
    second_mean = (second * is_sound).sum() / kept
    return ((first - first_mean) * (second - second_mean) * is_sound).sum() / (kept - 1)

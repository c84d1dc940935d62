"""The SVM's cost."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import linalg

from slaen_sf.arrays import Array, Floats, Indices, tensorflow
from slaen_sf.jit import kernel
from slaen_sf.robust import glitches
from slaen_sf.sensing.training.margin_gradient import MarginGradient
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.simulation import Mixture
from slaen_sf.sensing.training.statistics import normal_curves, pooled, whitener
from slaen_sf.sensing.training.tasks import LEAST_READINGS, Task, random_direction

_FAR = 6.0
"""Spreads beyond the classes' centres, from which a score is taken for a glitch."""
_PROBATION = 12
"""Sound readings after a glitch for which its sample stays out: its cell may just have had little weight."""


class Hyperplane(Task):
    """The paper's SVM cost over n: mean(max(0, 1 - y (f_w + b))) + regularization |w * spread|^2 / n.

    theta holds w and b for sensors of mean 0 and spread 1, so that offsets and units do not matter.
    A `sample_weight` of k counts as k copies of the sample.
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
        self._edges = np.cumsum(self.sample_weight) if np.ptp(self.sample_weight) else None

    @property
    def least_to_prepare(self) -> int:
        return LEAST_READINGS * self.meter.n_inputs * self.meter.repeats

    def prepare(self, spare: int, rng: np.random.Generator) -> tuple[Floats, float]:
        meter, spare = self.meter, spare // self.meter.repeats
        _, readings, weights = self._survey(
            LEAST_READINGS + min(spare // 16 // meter.n_inputs, max(400, 20 * meter.n_inputs)), rng
        )
        memory = self.run.memory
        if (whitening := whitener((readings - memory["center"]) / memory["spread"], weights)) is not None:
            memory["whitening"] = linalg.block_diag(whitening, 1)
        start, samples = self._start(rng), self.draw((LEAST_READINGS + min(spare // 200, 100),), rng)
        theta = self.tangent(start, start)
        # The best theta is short when shots are noisy, and when there are too few to find a long one.
        first, second = np.split(meter.measure(self.weights(theta)[None], np.tile(samples, 2)), 2)
        noise = math.sqrt(np.mean((first - second) ** 2) / 2) / float(np.linalg.norm(start))
        return theta, 1 / max(1 / 35, noise / 4.5, math.sqrt(len(theta) / meter.estimates_left))

    def tangent(self, shift: Floats, theta: Floats) -> Floats:
        """Where sensors are correlated, their differences need wider shifts than their sums."""
        whitening = self.run.memory.get("whitening")
        return shift if whitening is None else whitening @ shift

    def prepare_gradient(self, spare: int, rng: np.random.Generator) -> Floats:
        count = LEAST_READINGS + min(spare // self.price_of_gradient // 25, 200)
        return self._gradient.begin(*self._survey(count, rng))

    def newton_step(self, theta: Floats, readings: int, rng: np.random.Generator) -> tuple[Floats, float]:
        return self._gradient.newton_step(theta, readings, rng)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Indices:
        if self._edges is None:
            return super().draw(shape, rng)
        return np.searchsorted(self._edges, rng.random(shape) * self._edges[-1], side="right")

    def measure(self, theta: Floats, samples: Indices) -> float:
        memory = self.run.memory
        weights, intercept = _unstandardised(theta, memory["center"], memory["spread"])
        outcomes = self.meter.measure(weights, samples)
        return _hinge(outcomes, intercept, self.signs, samples, theta, self.penalty, *self.glitch_guard)

    @cached_property
    def glitch_guard(self) -> tuple[float, Floats]:
        """How many spreads out a sound score may lie, and the readings that each sample has to sit out."""
        memory = self.run.memory
        return float(memory.get("reach", np.inf)), memory.setdefault("doubts", np.zeros(len(self.signs)))

    def weights(self, theta: Floats) -> Floats:
        return theta[:-1] / self.run.memory["spread"]

    def publish(self, theta: Floats) -> None:
        memory = self.run.memory
        self.run.weights, self.run.intercept = _unstandardised(theta, memory["center"], memory["spread"])

    @staticmethod
    def exact_cost(theta: Array, mixture: Callable[[Array], Mixture], *constants: Array) -> Array:
        tf, (center, spread, signs, shares, penalty) = tensorflow(), constants
        weights = theta[:-1] / spread
        chances, mean, variance = mixture(weights)
        sigma, shortfall = tf.sqrt(variance), 1 - signs * (mean + theta[-1] - tf.reduce_sum(weights * center))
        z = tf.stop_gradient(shortfall / sigma)  # the terms through z cancel
        chance, density = normal_curves(z)
        hinge = shortfall * chance + sigma * density
        return tf.reduce_sum(hinge * shares * chances[:, None]) + penalty * tf.reduce_sum(theta[:-1] ** 2)

    def _prepare_exact(
        self, signals: Floats, noise: Floats, rng: np.random.Generator
    ) -> tuple[Floats, tuple[Floats, ...]]:
        memory, counted = self.run.memory, self.sample_weight > 0
        shares = self.sample_weight / self.sample_weight.sum()
        shares[counted] *= glitches.trust(signals[counted], self.signs[counted])
        if self.run.iterate is None:
            memory["center"], variances = glitches.centre_and_variance(signals, shares)
            memory["spread"] = np.sqrt(variances + noise)
        return self._start(rng), (
            memory["center"],
            memory["spread"],
            self.signs,
            shares,
            np.array(self.penalty),
        )

    def _survey(self, count: int, rng: np.random.Generator) -> tuple[Indices, Floats, Floats]:
        """Find each input's centre and spread. Returns the samples, their readings and their weights."""
        samples = self._of_both_classes(count, rng)
        readings, signs = self.meter.read_inputs(samples), self.signs[samples]
        weights = self.sample_weight[samples] * glitches.trust(readings, signs)
        classes = [signs == sign for sign in np.unique(signs)]
        for members in classes:  # each class gets its share of the whole
            weights[members] *= (
                self.sample_weight[self.signs == signs[members][0]].sum() / weights[members].sum()
            )
        centers, variances = glitches.centre_and_variance(readings, weights)
        spreads = np.sqrt(pooled(variances * (variances > (1e-12 * centers) ** 2), count - 1))
        spreads[spreads == 0] = 1
        gaps = [np.average(readings[members], 0, weights[members]) - centers for members in classes]
        reach = np.array(_FAR + np.linalg.norm(gaps / spreads, axis=1).max())
        self.run.memory |= {"center": centers, "spread": spreads, "reach": reach}
        return samples, readings, weights

    @property
    def _gradient(self) -> MarginGradient:
        return MarginGradient(self.meter, self.signs, self.penalty, self.draw)

    def _start(self, rng: np.random.Generator) -> Floats:
        return np.append(random_direction(self.meter.n_inputs, rng) / 2, 0)

    def _of_both_classes(self, count: int, rng: np.random.Generator) -> Indices:
        """Random samples, of which even a rare class has a quarter."""
        positive, negative = (np.flatnonzero((self.signs == s) & (self.sample_weight > 0)) for s in (1, -1))
        share = np.clip(len(positive) / (len(positive) + len(negative)), 0.25, 0.75)
        some = round(count * share) if len(positive) and len(negative) else count * bool(len(positive))
        drawn = (
            np.resize(rng.choice(members, min(size, len(members)), replace=False), size)
            for members, size in ((positive, some), (negative, count - some))
        )
        return np.concatenate(list(drawn))


@kernel
def _unstandardised(theta: Floats, center: Floats, spread: Floats) -> tuple[Floats, float]:
    weights, intercept = np.empty((1, len(center))), theta[-1]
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
    reach: float,
    doubts: Floats,
) -> float:
    squared, cost = 0.0, 0.0
    for m in range(len(theta) - 1):
        squared += theta[m] ** 2
    for i, sample in enumerate(samples):
        score = outcomes[i, 0] + intercept
        if (score - theta[-1]) ** 2 > reach**2 * squared:
            doubts[sample] = _PROBATION
        elif doubts[sample]:
            doubts[sample] -= 1
        else:
            cost += max(0.0, 1 - signs[sample] * score)
    return cost / len(samples) + penalty * squared

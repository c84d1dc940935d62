"""The cost of a principal component."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices, tensorflow
from slaen_sf.jit import kernel
from slaen_sf.robust import glitches
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import Run
from slaen_sf.sensing.training.simulation import Mixture
from slaen_sf.sensing.training.statistics import in_proportion
from slaen_sf.sensing.training.tasks import Task, random_direction

_SCREENING = 0.3
"""Shots along theta for each shot of a full reading."""
_FENCE = 1 / math.sqrt(glitches.SHARE)
"""In rms deviations. Values beyond it that are more common than a glitch push it outwards."""


class Components(Task):
    """Minus the variance of the signal along theta, a unit vector orthogonal to the `earlier` runs' weights.

    Each sample is read twice, and the variance is the covariance of the two readings. That leaves out the
    measurement noise, which would otherwise draw the component to the noisiest sensor.
    """

    reads = 2

    def __init__(self, meter: Meter, earlier: Sequence[Run], count: int = 1) -> None:
        super().__init__(meter)
        self.earlier = earlier
        self.count = count
        self._found: Floats | None = None

    @property
    def found(self) -> Floats:
        """The earlier components, which are final by the time that this one's training asks for them."""
        if self._found is None:
            rows = [run.weights for run in self.earlier if run.weights is not None]
            self._found = np.concatenate([np.zeros((0, self.meter.n_inputs)), *rows])
        return self._found

    @property
    def least_to_prepare(self) -> int:
        return 0

    def prepare(self, spare: int, rng: np.random.Generator) -> tuple[Floats, float]:
        return self.constrain(random_direction(self.meter.n_inputs, rng)), 3.0

    def measure(self, theta: Floats, samples: Indices) -> float:
        outcomes = self.meter.measure(theta[None], np.concatenate((samples, samples)))
        if "scatter" not in self.run.memory:
            self.run.memory["scatter"] = np.zeros(2)
        return -_covariance_of_halves(outcomes, self.run.memory["scatter"])

    def prepare_gradient(self, spare: int, rng: np.random.Generator) -> Floats:
        return self.prepare(spare, rng)[0]

    def newton_step(self, theta: Floats, readings: int, rng: np.random.Generator) -> tuple[Floats, float]:
        """A step of the power method: the gradient is each sample's full reading times its score along theta.

        So the scores are measured first, and samples are then read in full in proportion to them.
        """
        meter, memory = self.meter, self.run.memory
        half = min(math.ceil(readings / 2), meter.estimates_left // (meter.n_inputs + 3) // 2)
        spare = meter.estimates_left - 2 * half * meter.n_inputs
        shots = min(int(2 * half * max(_SCREENING * meter.n_inputs, 4)), spare) if half else spare
        samples, scores, variance = self._scores(theta, max(3 * half, 2), shots, rng)
        if not half or not scores.min() < 0 < scores.max():
            return 0 * theta, -variance
        chosen = [in_proportion(np.maximum(sign * scores, 0), half, rng) for sign in (1, -1)]
        inputs = meter.read_inputs(samples[np.concatenate(chosen)])
        high, low = map(
            np.average, np.split(inputs, 2), (0, 0), np.split(glitches.trust(inputs), 2), strict=True
        )
        pull = self._orthogonal(high - low) * abs(scores).mean()
        length = np.linalg.norm(pull)
        memory["pull"] = np.array(0.7 * memory.get("pull", length) + 0.3 * length)
        return self.tangent(pull, theta) / (memory["pull"] or 1) * min(2 * half / readings, 1), -variance

    def constrain(self, theta: Floats) -> Floats:
        theta = self._orthogonal(theta)
        return theta / math.sqrt(theta.dot(theta))

    def tangent(self, shift: Floats, theta: Floats) -> Floats:
        return self._orthogonal(shift) - shift.dot(theta) * theta

    def weights(self, theta: Floats) -> Floats:
        return self.constrain(theta)

    def publish(self, theta: Floats) -> None:
        self.run.weights = self.constrain(theta)[None]

    @staticmethod
    def exact_cost(theta: Array, mixture: Callable[[Array], Mixture], *constants: Array) -> Array:
        tf, (found, shares) = tensorflow(), constants
        theta -= tf.linalg.matvec(found, tf.linalg.matvec(found, theta), transpose_a=True)
        chances, means, _ = mixture(theta / tf.norm(theta))
        mean = tf.reduce_sum(means * chances[:, None], 0)
        return -tf.reduce_sum(shares * (mean - tf.reduce_sum(shares * mean)) ** 2)

    def _prepare_exact(
        self, signals: Floats, noise: Floats, rng: np.random.Generator
    ) -> tuple[Floats, tuple[Floats, ...]]:
        trust = glitches.trust(signals)
        padded = np.pad(self.found, [(0, 16 - len(self.found) % 16), (0, 0)])  # so that one graph serves many
        return self.prepare(0, rng)[0], (padded, trust / trust.sum())

    def _scores(
        self, theta: Floats, count: int, shots: int, rng: np.random.Generator
    ) -> tuple[Indices, Floats, float]:
        """Random samples, their centred scores with glitches at 0, and the variance of their signal."""
        samples, repeats = self.draw((count,), rng), shots // count
        outcomes = self.meter.measure(theta[None], np.tile(samples, repeats)).reshape(repeats, count)
        trust = glitches.trust(outcomes.T)
        scores = outcomes.mean(0) - np.average(outcomes.mean(0), weights=trust)
        variance = trust @ (scores**2 - outcomes.var(0, ddof=1) / repeats) / max(trust.sum() - 1, 1)
        return samples, trust * scores, float(variance)

    def _orthogonal(self, vector: Floats) -> Floats:
        return vector - (self.found @ vector) @ self.found if len(self.found) else vector


@kernel
def _covariance_of_halves(outcomes: Floats, scatter: Floats) -> float:
    """Without glitches. `scatter` is updated: the running mean square deviation, and how many it has seen."""
    n = len(outcomes) // 2
    first, second = outcomes[:n, 0], outcomes[n:, 0]
    squares = (first + second - np.median(first + second)) ** 2
    if not scatter[0]:
        scatter[0] = 4 * np.median(squares)
    fence = _FENCE**2 * scatter[0]
    scatter[1] = min(scatter[1] + n, 500 + n)
    scatter[0] += (np.minimum(squares, fence).sum() - n * scatter[0]) / scatter[1]
    sound = squares <= 2 * fence
    kept = sound.sum()
    if kept < 2:
        return 0.0
    return (
        (first - (first * sound).sum() / kept) * (second - (second * sound).sum() / kept) * sound
    ).sum() / (kept - 1)

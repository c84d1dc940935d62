"""A hyperplane from full readings, most of them spent on the samples near it.

Each round fits the plane to all readings so far. It may then *screen* samples, by one shot along the weights
each, and it reads in full those that bear most on the fit. Margins are y (w.x + b) / |theta|, in which unit
all samples have a spread of about 1.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import optimize, special
from threadpoolctl import ThreadpoolController

from slaen_sf.arrays import Floats, Indices
from slaen_sf.jit import kernel
from slaen_sf.optimize.costs import Iterate
from slaen_sf.robust import glitches
from slaen_sf.sensing.training.hyperplane import Hyperplane
from slaen_sf.sensing.training.readings import Readings
from slaen_sf.sensing.training.run import Screening, Standardisation
from slaen_sf.sensing.training.statistics import in_proportion
from slaen_sf.sensing.training.tasks import LEAST_READINGS

_THREADS = ThreadpoolController()
_PILOT_SHARE = 0.07
"""Of the budget, for random samples."""
_GROWTH, _LAST_ROUND = 0.16, 1.5
"""Each round spends 0.16 of all that came before. The last takes all that is left, up to 1.5 times that."""
_SCREENING_SHARE = 0.45
"""Of a round's shots."""
_SCREENING_PAYS = 4
"""From this many shots per full reading, it pays to screen samples."""
_PRIOR_MARGIN, _PRIOR_VARIANCE = 0.8, 0.5
"""Of a sample that has not been measured: about those of the size of a unit normal."""
_PROBIT = math.pi / 8
"""Normal noise of variance v widens a logistic curve by about sqrt(1 + v pi / 8) (MacKay, Neural Comput. 4,
720, 1992)."""
_NEED_POWER = 1.5
"""A sample's share of the readings goes as this power of the cost's curvature there."""
_LEAST_CURVATURE = 1e-12
"""Leaves some sample to be read where none is near the plane."""
_LOG_LEVELS = -100, 100
"""These bracket any level to which the readings are topped up."""


def find_hyperplane(task: Hyperplane, readings: Readings, rng: np.random.Generator) -> Iterator[float]:
    """Publish the plane after each round, and yield the cost of its fit."""
    meter = task.meter
    if task.run.iterate is None:
        _pilot(task, readings, rng)
        yield _fit(task, readings)
    while readings.left:
        size = math.ceil(_GROWTH * task.run.shots / meter.repeats / readings.price)
        if readings.left < _LAST_ROUND * size:
            size = readings.left
        if readings.price >= _SCREENING_PAYS:
            given_up = min(int(_SCREENING_SHARE * size), meter.n_samples // readings.price)
            if given_up:
                _Beliefs(task, readings).screen(given_up * readings.price)
            size -= given_up
        readings.read(_Beliefs(task, readings).most_instructive(size, rng))
        yield _fit(task, readings)


def _pilot(task: Hyperplane, readings: Readings, rng: np.random.Generator) -> None:
    """Read a random few of each class, and take the inputs' centres and spreads from them."""
    meter = task.meter
    shuffled = rng.permutation(np.flatnonzero(task.sample_weight))
    place_in_class = np.full(meter.n_samples, np.inf)
    for sign in (-1, 1):
        members = shuffled[task.signs[shuffled] == sign]
        place_in_class[members] = np.arange(len(members)) / len(members)
    size = min(readings.left, max(LEAST_READINGS, int(readings.left * _PILOT_SHARE)), len(shuffled))
    readings.read(np.argsort(place_in_class, kind="stable")[:size])

    read, means, counts = readings.means()
    weights = task.sample_weight[read] * glitches.trust(means, task.signs[read])
    center, variances = glitches.centre_and_variance(means, weights)
    spread = np.sqrt(np.maximum(variances, readings.noise / counts.mean()))
    task.run.standardisation = Standardisation(center, spread)

    shot_noise = readings.noise
    if meter.network.probe == "entangled":  # a prediction has all the photons in its one row
        shot_noise = np.concatenate(
            [meter.noise(np.eye(1, meter.n_inputs, m)) for m in range(meter.n_inputs)]
        )
    task.run.screening = Screening(np.zeros(meter.n_samples), np.zeros(meter.n_samples), shot_noise)


def _fit(task: Hyperplane, readings: Readings) -> float:
    """Minimise `_smooth_hinge` over all readings, publish the plane, and return its cost per sample."""
    run = task.run
    units = task.units
    assert run.screening is not None
    read, means, counts = readings.means()
    inputs = np.column_stack([(means - units.center) / units.spread, np.ones(len(read))])
    inputs *= task.signs[read, None]
    weights = task.sample_weight[read] * glitches.trust(means, task.signs[read])
    reading_noise = _PROBIT * np.append(readings.noise / units.spread**2, 0)
    shot_noise = _PROBIT * np.append(run.screening.shot_noise / units.spread**2, 0)
    ridge = np.append(np.full(means.shape[1], task.regularization), 0)

    old = np.zeros(task.n_parameters) if run.iterate is None else run.iterate.theta
    constants = inputs, weights, counts, reading_noise, shot_noise, ridge
    with _THREADS.limit(limits=1):  # NumPy's and SciPy's thread pools get in each other's way here
        result = optimize.minimize(_smooth_hinge, old, constants, "L-BFGS-B", jac=True)

    # What was screened along the old plane says less about the new one.
    drift = np.sum((result.x / _length(result.x) - old / _length(old)) ** 2)
    run.screening.precisions /= 1 + drift * run.screening.precisions
    task.publish(result.x)
    run.iterate = Iterate(result.x)
    run.step += 1
    return result.fun / task.sample_weight.sum()


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _smooth_hinge(
    theta: Floats,
    inputs: Floats,
    weights: Floats,
    counts: Floats,
    reading_noise: Floats,
    shot_noise: Floats,
    ridge: Floats,
) -> tuple[float, Floats]:
    """A logistic loss that is widened by the noise of a prediction and of each reading, and its gradient:

        sqrt(S) * sum_i(weight_i * log(1 + exp(-z_i))) + sum(ridge * theta^2)
        z_i = inputs_i . theta / sqrt(S + R / count_i)

    with S = 1 + sum(shot_noise * theta^2) and R = sum(reading_noise * theta^2). `inputs` (samples,
    parameters) are standardised, end with a 1, and are multiplied by their labels.
    """
    of_shot = 1.0
    of_reading = 0.0
    penalty = 0.0
    for m in range(len(theta)):
        of_shot += shot_noise[m] * theta[m] ** 2
        of_reading += reading_noise[m] * theta[m] ** 2
        penalty += ridge[m] * theta[m] ** 2

    loss = 0.0
    gradient = np.zeros(len(theta))
    by_shot = 0.0  # these two are -2 times the loss's derivatives by S and by R
    by_reading = 0.0
    for i in range(len(inputs)):
        sharpness = 1 / math.sqrt(of_shot + of_reading / counts[i])
        z = 0.0
        for m in range(len(theta)):
            z += inputs[i, m] * theta[m] * sharpness
        odds = math.exp(-abs(z))
        loss += weights[i] * (math.log1p(odds) + max(-z, 0))
        slope = -weights[i] * sharpness * (odds if z > 0 else 1) / (1 + odds)
        by_shot += slope * z * sharpness
        by_reading += slope * z * sharpness / counts[i]
        for m in range(len(theta)):
            gradient[m] += slope * inputs[i, m]

    width = math.sqrt(of_shot)
    for m in range(len(theta)):
        through_noise = theta[m] * (shot_noise[m] * by_shot + reading_noise[m] * by_reading)
        gradient[m] = width * (gradient[m] - through_noise)
        gradient[m] += theta[m] * (loss * shot_noise[m] / width + 2 * ridge[m])
    return width * loss + penalty, gradient


class _Beliefs:
    """A normal belief about each sample's margin under the present plane.

    The prior, the screening and the full readings each count by their inverse variance.
    """

    def __init__(self, task: Hyperplane, readings: Readings) -> None:
        run = task.run
        assert run.iterate is not None
        assert run.weights is not None
        assert run.screening is not None
        self._task = task
        self._readings = readings
        self._screening = run.screening
        self._weights = run.weights
        self._length = _length(run.iterate.theta)

        precisions = 1 / _PRIOR_VARIANCE + run.screening.precisions
        totals = _PRIOR_MARGIN / _PRIOR_VARIANCE + run.screening.precisions * run.screening.margins
        read, means, counts = readings.means()
        gained = counts * self._length**2 / (run.weights[0] ** 2 @ readings.noise)
        precisions[read] += gained
        totals[read] += gained * task.signs[read] * (means @ run.weights[0] + run.intercept) / self._length
        self._margins = totals / precisions
        self._variances = 1 / precisions
        self._shot_variance = task.meter.noise(run.weights)[0] / self._length**2

    def screen(self, count: int) -> None:
        """Take one shot along the weights on each of the samples where that removes most doubt."""
        task = self._task
        screening = self._screening
        noise = self._shot_variance
        worth = self._curvatures(self._variances) * self._variances**2 / (self._variances + noise)
        samples = np.argsort(-worth, kind="stable")[:count]  # otherwise the processor's type would break ties
        scores = task.meter.measure(self._weights, samples)[:, 0] + task.run.intercept
        screening.precisions[samples] += 1 / noise
        surprise = task.signs[samples] * scores / self._length - screening.margins[samples]
        screening.margins[samples] += surprise / noise / screening.precisions[samples]

    def most_instructive(self, count: int, rng: np.random.Generator) -> Indices:
        """Samples to read in full: each is topped up towards a level set by its need, and at most doubled."""
        readings = self._readings
        need = self._curvatures(self._variances + self._shot_variance) ** _NEED_POWER
        worth_of_prior = np.mean(readings.noise / self._task.units.spread**2)
        have = readings.counts + worth_of_prior
        most = 1 + readings.counts + count / np.count_nonzero(need)

        def extra(log_level: float) -> Floats:
            return np.minimum(np.maximum(math.exp(log_level) * need - have, 0), most)

        log_level = optimize.brentq(lambda level: extra(level).sum() - count, *_LOG_LEVELS)
        return in_proportion(extra(log_level), count, rng)

    def _curvatures(self, variances: Floats) -> Floats:
        """The logistic loss's curvature p (1 - p) at each sample, if its margin has this variance."""
        length = self._length
        wrong = special.expit(-length * self._margins / np.sqrt(1 + _PROBIT * length**2 * variances))
        weights = self._task.sample_weight
        return (wrong * (1 - wrong) + _LEAST_CURVATURE) * weights / weights.mean()


def _length(theta: Floats) -> float:
    """Of the standardised weights, or 1 if they vanish."""
    return float(np.linalg.norm(theta[:-1])) or 1.0

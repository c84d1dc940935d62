"""A hyperplane from full readings, most of them spent on the samples near it.

Margins are y (w.x + b) / |theta|, in which unit all samples have a spread of about 1.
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
from slaen_sf.sensing.training.statistics import in_proportion

_THREADS = ThreadpoolController()
_PILOT_SHARE = 0.07
_GROWTH = 0.16
"""Each round spends this share of all that came before."""
_SCREENING_SHARE = 0.45
_SCREENING_PAYS = 4
"""From this many shots per full reading, it pays to screen samples with one shot along w."""
_PRIOR_MARGIN, _PRIOR_VARIANCE = 0.8, 0.5
_PROBIT = math.pi / 8
"""Normal noise of variance v widens a logistic curve by about sqrt(1 + _PROBIT v)."""


def find_hyperplane(task: Hyperplane, readings: Readings, rng: np.random.Generator) -> Iterator[float]:
    run, meter = task.run, task.meter
    if run.iterate is None:
        _pilot(task, readings, rng)
        yield _fit(task, readings)
    while readings.left:
        size = math.ceil(_GROWTH * run.shots / meter.repeats / readings.cost)
        if readings.left < 1.5 * size:
            size = readings.left
        if readings.cost >= _SCREENING_PAYS:
            screened = min(int(_SCREENING_SHARE * size), meter.n_samples // readings.cost)
            _screen(task, readings, screened * readings.cost)
            size -= screened
        readings.read(_most_instructive(task, readings, size, rng))
        yield _fit(task, readings)


def _pilot(task: Hyperplane, readings: Readings, rng: np.random.Generator) -> None:
    """Read a random few of each class, and take the inputs' centres and spreads from them."""
    n, memory = len(task.signs), task.run.memory
    order, place = rng.permutation(np.flatnonzero(task.sample_weight)), np.full(n, np.inf)
    for sign in (-1, 1):
        members = order[task.signs[order] == sign]
        place[members] = np.arange(len(members)) / len(members)
    size = min(readings.left, max(4, int(readings.left * _PILOT_SHARE)), len(order))
    readings.read(np.argsort(place, kind="stable")[:size])
    read, means, counts = readings.means()
    weights = task.sample_weight[read] * glitches.trust(means, task.signs[read])
    memory["center"], variances = glitches.centre_and_variance(means, weights)
    memory["spread"] = np.sqrt(np.maximum(variances, readings.noise / counts.mean()))
    memory["screened"], memory["screening_precision"] = np.zeros((2, n))
    memory["shot_noise"] = readings.noise
    if task.meter.network.probe == "entangled":  # a prediction has all the photons in its one row
        inputs = task.meter.n_inputs
        memory["shot_noise"] = np.concatenate([task.meter.noise(np.eye(1, inputs, m)) for m in range(inputs)])


def _fit(task: Hyperplane, readings: Readings) -> float:
    """Minimise a smooth hinge that allows for the noise of each reading, and of a prediction's shot."""
    memory = task.run.memory
    read, means, counts = readings.means()
    inputs = np.column_stack([(means - memory["center"]) / memory["spread"], np.ones(len(read))])
    inputs *= task.signs[read, None]
    reading, shot = (
        _PROBIT * np.append(v / memory["spread"] ** 2, 0) for v in (readings.noise, memory["shot_noise"])
    )
    ridge = np.append(np.full(means.shape[1], task.regularization), 0)
    weights = task.sample_weight[read] * glitches.trust(means, task.signs[read])
    constants = inputs, weights, counts, reading, shot, ridge
    old = np.zeros(task.n_parameters) if task.run.iterate is None else task.run.iterate.theta
    with _THREADS.limit(limits=1):  # NumPy's and SciPy's thread pools get in each other's way here
        result = optimize.minimize(_cost, old, constants, "L-BFGS-B", jac=True)
    # What was screened along the old plane says less about the new one.
    drift = np.sum((result.x / _length(result.x) - old / _length(old)) ** 2)
    memory["screening_precision"] /= 1 + drift * memory["screening_precision"]
    task.publish(result.x)
    task.run.iterate = Iterate(result.x)
    task.run.step += 1
    return result.fun / task.sample_weight.sum()


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _cost(
    theta: Floats,
    inputs: Floats,
    weights: Floats,
    counts: Floats,
    reading: Floats,
    shot: Floats,
    ridge: Floats,
) -> tuple[float, Floats]:
    """And its gradient. `reading` and `shot` are the noise of each input, which widens the hinge."""
    of_shot, of_reading, penalty, gradient = 1.0, 0.0, 0.0, np.zeros(len(theta))
    for m in range(len(theta)):
        of_shot += shot[m] * theta[m] ** 2
        of_reading += reading[m] * theta[m] ** 2
        penalty += ridge[m] * theta[m] ** 2
    height, loss, by_shot, by_reading = math.sqrt(of_shot), 0.0, 0.0, 0.0
    for i in range(len(inputs)):
        sharpness, z = 1 / math.sqrt(of_shot + of_reading / counts[i]), 0.0
        for m in range(len(theta)):
            z += inputs[i, m] * theta[m] * sharpness
        odds = math.exp(-abs(z))
        loss += weights[i] * (math.log1p(odds) + max(-z, 0))
        slope = -weights[i] * sharpness * (odds if z > 0 else 1) / (1 + odds)
        by_shot += slope * z * sharpness
        by_reading += slope * z * sharpness / counts[i]
        for m in range(len(theta)):
            gradient[m] += slope * inputs[i, m]
    for m in range(len(theta)):
        gradient[m] = height * (gradient[m] - theta[m] * (shot[m] * by_shot + reading[m] * by_reading))
        gradient[m] += theta[m] * (loss * shot[m] / height + 2 * ridge[m])
    return height * loss + penalty, gradient


def _margins(task: Hyperplane, readings: Readings) -> tuple[Floats, Floats, float]:
    """Each sample's margin, the variance of that belief, and the variance of one shot along w."""
    memory, weights, length = task.run.memory, _weights(task), _length(_theta(task))
    precision = 1 / _PRIOR_VARIANCE + memory["screening_precision"]
    total = _PRIOR_MARGIN / _PRIOR_VARIANCE + memory["screening_precision"] * memory["screened"]
    read, means, counts = readings.means()
    gained = counts * length**2 / (weights[0] ** 2 @ readings.noise)
    precision[read] += gained
    total[read] += gained * task.signs[read] * (means @ weights[0] + task.run.intercept) / length
    return total / precision, 1 / precision, task.meter.noise(weights)[0] / length**2


def _nearness(task: Hyperplane, margins: Floats, variances: Floats) -> Floats:
    """The curvature of the cost at each sample."""
    length = _length(_theta(task))
    wrong = special.expit(-length * margins / np.sqrt(1 + _PROBIT * length**2 * variances))
    return (wrong * (1 - wrong) + 1e-12) * task.sample_weight / task.sample_weight.mean()


def _screen(task: Hyperplane, readings: Readings, size: int) -> None:
    if not size:
        return
    memory = task.run.memory
    margins, variances, noise = _margins(task, readings)
    worth = _nearness(task, margins, variances) * variances**2 / (variances + noise)
    samples = np.argsort(-worth, kind="stable")[:size]  # otherwise the processor's type would break ties
    scores = task.meter.measure(_weights(task), samples)[:, 0] + task.run.intercept
    memory["screening_precision"][samples] += 1 / noise
    surprise = task.signs[samples] * scores / _length(_theta(task)) - memory["screened"][samples]
    memory["screened"][samples] += surprise / noise / memory["screening_precision"][samples]


def _most_instructive(task: Hyperplane, readings: Readings, size: int, rng: np.random.Generator) -> Indices:
    """Top up each sample's readings towards a level set by its nearness, at most doubling them."""
    margins, variances, noise = _margins(task, readings)
    need = _nearness(task, margins, variances + noise) ** 1.5
    have = readings.counts + np.mean(readings.noise / task.run.memory["spread"] ** 2)  # the prior counts too
    most = 1 + readings.counts + size / np.count_nonzero(need)

    def extra(log_level: float) -> Floats:
        return np.minimum(np.maximum(math.exp(log_level) * need - have, 0), most)

    level = optimize.brentq(lambda level: extra(level).sum() - size, -100, 100)
    return in_proportion(extra(level), size, rng)


def _weights(task: Hyperplane) -> Floats:
    assert task.run.weights is not None
    return task.run.weights


def _theta(task: Hyperplane) -> Floats:
    assert task.run.iterate is not None
    return task.run.iterate.theta


def _length(theta: Floats) -> float:
    return float(np.linalg.norm(theta[:-1])) or 1.0

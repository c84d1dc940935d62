"""The SPSA of noisyopt and of qiskit-algorithms, as trainers. With `a` and `c` left out, each is as it comes.

On a model they get our standardised parameters, our batch size, and the same batch for both sides of a step.
"""

import itertools
from dataclasses import dataclass

import noisyopt
import numpy as np
from qiskit_algorithms import optimizers
from qiskit_algorithms.optimizers.spsa import powerseries
from qiskit_algorithms.utils import algorithm_globals

from slaen_sf.optimize.costs import SampledCost
from slaen_sf.optimize.spsa import SPSA, batch_size
from slaen_sf.optimize.trainer import Trainer

QISKITS_CALIBRATION = 50


@dataclass(repr=False, kw_only=True)
class Peer(Trainer):
    a: float | None = None
    c: float | None = None

    def least_budget(self, cost):
        return SPSA().least_budget(cost) + (self.overhead + 2) * cost.price(4)

    def improve(self, cost, rng):
        if isinstance(cost, SampledCost):
            start, _ = cost.prepare(cost.left - self.least_budget(cost), rng)
            batch = batch_size(cost)
            evaluations = cost.left // cost.price(batch)
            batches = (samples for _ in itertools.count() for samples in [cost.draw((batch,), rng)] * 2)

            def function(theta):
                return cost.measure(cost.constrain(theta), next(batches))

        else:
            start, function, evaluations = cost.theta, cost, cost.left
        cost.run.step = (evaluations - self.overhead) // 2
        theta, cost.run.gains = self.descend(function, start, cost.run.step, int(rng.integers(2**32)))
        cost.publish(theta)
        yield 0.0


class Noisyopt(Peer):
    overhead = 1

    def descend(self, function, start, steps, seed):
        np.random.seed(seed)  # noqa: NPY002
        gains = {"a": self.a or 1.0, "c": self.c or 1.0}
        return noisyopt.minimizeSPSA(function, start.copy(), niter=steps, paired=False, **gains).x, gains


class Qiskit(Peer):
    """With given gains it skips its calibration, and gets the stability constant that Spall advises."""

    @property
    def overhead(self):
        return 1 if self.a else 1 + QISKITS_CALIBRATION

    def descend(self, function, start, steps, seed):
        algorithm_globals.random_seed = seed
        if self.a:
            rate, shift = (
                (lambda: powerseries(self.a, 0.602, steps / 10)),
                (lambda: powerseries(self.c, 0.101)),
            )
        else:
            rate, shift = optimizers.SPSA.calibrate(function, start)
        spsa = optimizers.SPSA(maxiter=steps, learning_rate=rate, perturbation=shift)
        return spsa.minimize(function, start).x, {"a": self.a or next(rate()), "c": next(shift())}

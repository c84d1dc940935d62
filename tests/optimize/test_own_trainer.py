"""A user's trainer needs only `least_budget` and `improve`, and then serves every cost."""

import numpy as np

import slaen_sf as sl
from slaen_sf.optimize.trainer import Trainer

BATCH = 32


class RandomSearch(Trainer):
    def least_budget(self, cost):
        return cost.least_to_prepare + 2 * cost.price(BATCH)

    def improve(self, cost, rng):
        theta, _ = cost.prepare(cost.left - self.least_budget(cost), rng)
        while cost.left >= 2 * cost.price(BATCH):
            trial = cost.constrain(theta + 0.1 * rng.standard_normal(len(theta)))
            samples = cost.draw((BATCH,), rng)
            here, there = cost.measure(theta, samples), cost.measure(trial, samples)
            if there < here:
                theta = trial
            cost.run.step += 1
            cost.publish(theta)
            yield min(here, there)


def test_it_minimises_a_function_in_any_unit():
    found = sl.minimize(
        lambda v: 1 - np.cos(v / 1e-6 - 0.7), 0.0, RandomSearch(), evaluations=400, random_state=0
    )
    assert found.cost < 1e-3
    assert found.evaluations <= 400


def test_it_trains_both_models(rng):
    X, y, _ = sl.datasets.hyperplane(3, 400, rng=0)
    svm = sl.SensorSVM(trainer=RandomSearch(), shots=20_000, random_state=0).fit(X, y)
    assert svm.error_probability(X, y) < 0.1
    assert svm.shots_used_ <= 20_000
    pca = sl.SensorPCA(trainer=RandomSearch(), random_state=0).fit(rng.normal(size=(500, 3)) * [0.2, 1, 0.2])
    assert pca.components_[0, 1] > 0.95

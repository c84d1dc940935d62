"""What a model is to learn, as a cost that can be measured in shots, or computed from the simulation."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices
from slaen_sf.optimize.costs import SampledCost, TensorCost, Truncation
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import ModelCheckpoint, ModelRun
from slaen_sf.sensing.training.simulation import NormalMixture, Simulation

LEAST_READINGS = 4
"""Samples that must be read in full, to give each input a centre and a spread."""
LEAST_SCREENING = 3
"""Estimates along the present weights that go with each full reading of a measured gradient."""


class Task(SampledCost):
    """The cost of one hyperplane or component, which reaches the samples only through a `Meter`.

    Attributes:
        reads: the estimates of each sample in one measurement of the cost.
    """

    run: ModelRun
    unit: ClassVar = "shots"
    reads: ClassVar[int]

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.run = meter.run
        self.n_parameters = meter.n_inputs

    @property
    def spent(self) -> int:
        return self.run.shots

    def price(self, batch_size: int) -> int:
        return batch_size * self.reads * self.meter.repeats

    @property
    def price_of_gradient(self) -> int:
        return (self.meter.n_inputs + LEAST_SCREENING) * self.meter.repeats

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Indices:
        return rng.integers(self.meter.n_samples, size=shape)

    def record(self, estimate: float) -> None:
        run = self.run
        if run.weights is not None:
            run.history.append(
                ModelCheckpoint(run.step, run.shots, run.settings, estimate, run.weights, run.intercept)
            )

    def on_tensors(self, truncation: Truncation | None, rng: np.random.Generator) -> TensorCost:
        simulation = Simulation(self.meter, truncation)
        signals, noise = simulation.signals()
        start, own_constants = self._prepare_exact(signals, noise, rng)
        if self.run.iterate is not None:
            start = self.run.iterate.theta
        identity = simulation.key()
        return TensorCost(
            function=partial(_exact_cost, self.exact_cost, simulation.mixture()),
            start=start,
            constants=(*simulation.constants(self.weights(start)), *own_constants),
            key=None if identity is None else (self.exact_cost, identity),
            compiles=truncation is None,
        )

    @abstractmethod
    def weights(self, theta: Floats) -> Floats:
        """The weights on the meter's inputs that theta stands for."""

    @abstractmethod
    def _prepare_exact(
        self, signals: Floats, noise: Floats, rng: np.random.Generator
    ) -> tuple[Floats, tuple[Floats, ...]]:
        """The first theta and the constants of `exact_cost`, given `Simulation.signals`."""

    @staticmethod
    @abstractmethod
    def exact_cost(theta: Array, mixture: Callable[[Array], NormalMixture], *constants: Array) -> Array:
        """The expectation of `measure` over all samples, on tensors. `mixture` takes a row of weights."""


def random_direction(size: int, rng: np.random.Generator) -> Floats:
    direction = rng.standard_normal(size)
    return direction / np.linalg.norm(direction)


def _exact_cost(
    cost: Callable[..., Array],
    mixture: Callable[..., NormalMixture],
    theta: Array,
    data: Array,
    basis: Array,
    table: Array,
    *own_constants: Array,
) -> Array:
    """Deals out the constants of a `TensorCost`: the simulation's come first, and then the task's."""
    return cost(theta, lambda weights: mixture(weights, data, basis, table), *own_constants)

"""What a model is to learn, as a cost that can be measured in shots, or computed from the simulation."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices
from slaen_sf.optimize.costs import SampledCost, TensorCost, Truncation
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import Checkpoint, Run
from slaen_sf.sensing.training.simulation import Mixture, Simulation

LEAST_READINGS = 4


class Task(SampledCost):
    run: Run
    unit: ClassVar = "shots"
    reads: ClassVar[int]
    """Estimates per sample in one measurement of the cost."""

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
        return (self.meter.n_inputs + 3) * self.meter.repeats

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Indices:
        return rng.integers(self.meter.n_samples, size=shape)

    def record(self, estimate: float) -> None:
        run = self.run
        if run.weights is not None:
            run.history.append(
                Checkpoint(run.step, run.shots, run.settings, estimate, run.weights, run.intercept)
            )

    def on_tensors(self, truncation: Truncation | None, rng: np.random.Generator) -> TensorCost:
        simulation = Simulation(self.meter, truncation)
        start, constants = self._prepare_exact(*simulation.signals(), rng)
        start = start if self.run.iterate is None else self.run.iterate.theta
        function = partial(_exact_cost, self.exact_cost, simulation.mixture())
        constants = *simulation.constants(self.weights(start)), *constants
        key = None if (identity := simulation.key()) is None else (self.exact_cost, identity)
        return TensorCost(function, start, constants, key=key, compiles=truncation is None)

    @abstractmethod
    def weights(self, theta: Floats) -> Floats:
        """Those on the meter's inputs."""

    @abstractmethod
    def _prepare_exact(
        self, signals: Floats, noise: Floats, rng: np.random.Generator
    ) -> tuple[Floats, tuple[Floats, ...]]:
        """The first theta and the constants of `exact_cost`, given `Simulation.signals`."""

    @staticmethod
    @abstractmethod
    def exact_cost(theta: Array, mixture: Callable[[Array], Mixture], *constants: Array) -> Array:
        """The expectation of `measure` over all samples, on tensors."""


def random_direction(size: int, rng: np.random.Generator) -> Floats:
    direction = rng.standard_normal(size)
    return direction / np.linalg.norm(direction)


def _exact_cost(
    cost: Callable[..., Array], mixture: Callable[..., Mixture], theta: Array, *constants: Array
) -> Array:
    return cost(theta, lambda weights: mixture(weights, *constants[:3]), *constants[3:])

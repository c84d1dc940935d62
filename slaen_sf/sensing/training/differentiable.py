"""The inside of a simulated instrument, as moments that TensorFlow can differentiate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from slaen_sf.arrays import Array, Floats, tensorflow
from slaen_sf.backends.fock_moments import bytes_needed, fock_moments
from slaen_sf.backends.truncation import fock_demands
from slaen_sf.sensing.network.layout import Layout
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.training.bench import Bench

MomentsOf = Callable[[Array, Array], tuple[Array, Array]]
"""From the sensors' weights and the data to the estimates' means and variances."""


@dataclass(frozen=True, eq=False)
class Simulation:
    network: SensorNetwork
    data: Floats
    """Transduced already."""
    basis: Floats
    """The components that wrap the channel. No rows, if there are none."""
    repeats: int

    @classmethod
    def of(cls, bench: Bench) -> Self:
        instrument = bench.simulation()
        basis = np.zeros((0, instrument.n_sensors)) if bench.basis is None else bench.basis
        return cls(instrument.network.direct().replace(backend=None), instrument.data, basis, bench.repeats)

    def identity(self) -> tuple[Any, ...]:
        """Equal for simulations whose moments are the same function."""
        values = self.network.get_params().values()
        return (
            type(self.network),
            self.repeats,
            *(tuple(v) if isinstance(v, np.ndarray) else repr(v) for v in values),
        )

    def mean(self, weights: Floats) -> Floats:
        return self._moments(weights)[0]

    def survey(self) -> tuple[Floats, Floats]:
        """What SPSA's survey would find with endless shots."""
        inputs = len(self.basis) or self.data.shape[1]
        moments = (self._moments(np.eye(1, inputs, m)[0]) for m in range(inputs))
        centers, variances = np.transpose(
            [(mean.mean(), mean.var() + noise.mean()) for mean, noise in moments]
        )
        return centers.copy(), np.sqrt(variances)

    def _moments(self, weights: Floats) -> tuple[Floats, Floats]:
        return exact_moments(self)(weights @ self.basis if len(self.basis) else weights, self.data)


def exact_moments(simulation: Simulation) -> MomentsOf:
    network, repeats = simulation.network, simulation.repeats

    def moments(weights: Array, data: Array) -> tuple[Array, Array]:
        mean, variance = network.moments(weights, data)
        return mean, variance / repeats

    return moments


def truncated_moments(simulation: Simulation, tolerance: float, max_memory_gb: float) -> MomentsOf:
    """The moments from Fock space. The cutoff rises whenever one is too far from the exact value."""
    network, (n_samples, n_sensors) = simulation.network, simulation.data.shape
    if network.phase_noise or network.outlier_rate or network.thermal_photons:
        raise ValueError(
            'method="fock" has no phase noise, outlier states or thermal loss: use method="gaussian"'
        )
    # The brightest case: the largest sample, with the probe along it.
    largest = simulation.data[np.argmax(np.linalg.norm(simulation.data, axis=1))]
    program = network.program(largest if largest.any() else np.ones(n_sensors), largest)
    layout = Layout(network, 1, n_sensors, xp=tensorflow())

    def affordable(cutoff: int) -> int:
        if (needed := bytes_needed(program, cutoff, n_samples)) > max_memory_gb * 10**9:
            size = f"{needed / 10**9:.3g}" if needed < 10**100 else "over 1e90"
            raise ValueError(
                f"tolerance={tolerance} needs a cutoff of {cutoff} on {program.num_subsystems} modes, "
                f"and so {size} GB for {n_samples} samples, over max_memory_gb={max_memory_gb}: "
                'use method="gaussian", or less light'
            )
        return cutoff

    cutoff = affordable(fock_demands(program, tolerance).cutoff)

    def moments(weights: Array, data: Array) -> tuple[Array, Array]:
        nonlocal cutoff
        dials, gain = layout.tune(weights[None])
        exact_mean, exact_variance = network.moments(weights.numpy(), simulation.data)
        while True:
            mean, variance = fock_moments(program, dials, data, gain[0], cutoff)
            errors = (
                abs(mean.numpy() - exact_mean) / np.sqrt(exact_variance),
                abs(variance.numpy() / exact_variance - 1),
            )
            if np.max(errors) <= tolerance:
                return mean, variance / simulation.repeats
            cutoff = affordable(cutoff + 1)

    return moments

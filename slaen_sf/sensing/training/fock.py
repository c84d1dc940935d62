"""A network's moments from Fock space, for `Gradient(method="fock")`."""

import numpy as np

from slaen_sf.arrays import Array, Floats, tensorflow
from slaen_sf.backends.fock_moments import bytes_needed, quiet_casts
from slaen_sf.backends.truncation import fock_demands
from slaen_sf.optimize.costs import Truncation
from slaen_sf.sensing.network.sensor_network import SensorNetwork


def truncated_moments(network: SensorNetwork, samples: Floats, truncation: Truncation) -> Array:
    """As `network.moments`, on eager tensors. The cutoff rises if one strays from the exact value."""
    tf, (tolerance, max_memory_gb), (n_samples, n_sensors) = tensorflow(), truncation, samples.shape
    if network.phase_noise or network.outlier_rate or network.thermal_photons:
        raise ValueError(
            'method="fock" has no phase noise, outlier states or thermal loss: use method="gaussian"'
        )
    # The brightest case: the largest sample, with the probe along it.
    largest = samples[np.argmax(np.linalg.norm(samples, axis=1))]
    program = network.program(largest if largest.any() else np.ones(n_sensors), largest)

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
        exact_mean, exact_variance = network.moments(weights.numpy(), samples)
        while True:
            mean, variance = network.fock_moments(weights, data, cutoff)
            errors = (
                abs(mean.numpy() - exact_mean) / np.sqrt(exact_variance),
                abs(variance.numpy() / exact_variance - 1),
            )
            if np.max(errors) <= tolerance:
                return mean, variance
            cutoff = affordable(cutoff + 1)

    def quiet(weights: Array, data: Array) -> tuple[Array, Array]:
        @tf.custom_gradient
        def of_weights(weights: Array) -> Array:
            with quiet_casts(), tf.GradientTape() as tape:
                tape.watch(weights)
                found = moments(weights, data)

            def gradient(*upstream: Array) -> Array:
                with quiet_casts():
                    return tape.gradient(found, weights, upstream)

            return found, gradient

        return of_weights(weights)

    return quiet

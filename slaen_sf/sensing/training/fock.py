"""A network's moments from Fock space, for `Gradient(method="fock")`."""

import numpy as np

from slaen_sf.arrays import Array, Floats, as_tensor, join, tensorflow
from slaen_sf.backends.fock_moments import bytes_needed, fock_moments, quiet_casts
from slaen_sf.backends.portable import program_of
from slaen_sf.backends.truncation import fock_demands
from slaen_sf.optimize.costs import Truncation
from slaen_sf.sensing.network import pipeline
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.splitters import pairs, tensor_angles_for
from slaen_sf.sensing.network.variants import is_heavy_tailed

import strawberryfields as sf
from strawberryfields import ops


def truncated_moments(network: SensorNetwork, samples: Floats, truncation: Truncation) -> Array:
    """As `network.moments`, on eager tensors. The cutoff rises if one strays from the exact value."""
    tf = tensorflow()
    tolerance, max_memory_gb = truncation
    n_samples, n_sensors = samples.shape
    if is_heavy_tailed(network) or network.thermal_photons:
        raise ValueError(
            'method="fock" has no phase noise, outlier states or thermal loss: use method="gaussian"'
        )
    # The brightest case: the largest sample, with the probe along it.
    largest = samples[np.argmax(np.linalg.norm(samples, axis=1))]
    program = network.program(largest if largest.any() else np.ones(n_sensors), largest)

    def affordable(cutoff: int) -> int:
        needed = bytes_needed(program, cutoff, n_samples)
        if needed > max_memory_gb * 10**9:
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
            mean, variance = _moments_at(cutoff, network, weights, data)
            errors = (
                abs(mean.numpy() - exact_mean) / np.sqrt(exact_variance),
                abs(variance.numpy() / exact_variance - 1),
            )
            if np.max(errors) <= tolerance:
                return mean, variance
            cutoff = affordable(cutoff + 1)

    def quiet(weights: Array, data: Array) -> tuple[Array, Array]:
        """`moments`, without TensorFlow's warnings about complex casts, also in its gradient."""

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


def _moments_at(cutoff: int, network: SensorNetwork, w: Array, data: Array) -> tuple[Array, Array]:
    """Each sample's mean and variance, from its own Program in Fock space with this cutoff."""
    tf = tensorflow()
    tuned = pipeline.tune_tensor(network, w[None])
    shares_probe = "probe" in dict(tuned.circuit.sizes)
    found = []
    for x in as_tensor(data):
        program = tuned.circuit.circuit.program(join([tuned.values[: -len(x)], x]))
        gain = tuned.gain[0]
        if shares_probe and len(gain) > 1:
            program, gain = _summed_by_splitters(program, gain)
        found.append(fock_moments(program, gain, cutoff))
    return tf.stack([mean for mean, _ in found]), tf.stack([variance for _, variance in found])


def _summed_by_splitters(program: sf.Program, gain: Array) -> tuple[sf.Program, Array]:
    """Fock space gives the moments of one detector at a time, so correlated ones are merged into one."""
    angles, phases, length = tensor_angles_for(gain[None], as_tensor(np.ones(len(gain) - 1)), tree=False)
    commands = [
        (c.op, [ref.ind for ref in c.reg]) for c in program.circuit if not isinstance(c.op, ops.Measurement)
    ]
    commands += [(ops.BSgate(-angles[low]), [low, high]) for low, high in pairs(0, len(gain), False)]
    merged = program_of(program.init_num_subsystems, [*commands, (ops.MeasureHomodyne(0.0), [0])])
    return merged, length[0] * tensorflow().cos(phases)

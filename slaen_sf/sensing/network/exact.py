"""The exact distribution of a network's estimates: a mixture over its emissions and its jitter."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from slaen_sf.arrays import Array, Floats, as_tensor, in_graph, is_tensor, tensorflow
from slaen_sf.sensing.network import frozen, pipeline
from slaen_sf.sensing.network.compiled import CompiledNetwork
from slaen_sf.sensing.network.sensor_circuit import SensorCircuit
from slaen_sf.sensing.network.tuned import TunedNetwork

if TYPE_CHECKING:
    from slaen_sf.sensing.network.sensor_network import SensorNetwork

_SOBOL_POINTS = 1024
"""For the average over several random angles."""
_ANGLE_NODES = np.linspace(-8, 8, 401)
_FARTHEST_ANGLE = 10
"""The average over one random angle runs out to this many times its rms, at angles that go as the sinh of the
nodes. So they crowd around 0, where the variance of strongly squeezed light changes fastest."""


def moments(network: SensorNetwork, weights: Floats, data: Floats) -> tuple[Floats, Floats]:
    """The mean and variance (n, k) of the estimates, for weights (k, sensors) and transduced data."""
    emissions = pipeline.emissions(network, weights)
    return _of_mixture([(chance, *tuned.mean_and_variance(data)) for chance, tuned in emissions])


def tensor_moments(network: SensorNetwork, weights: Array, data: Array) -> tuple[Array, Array]:
    """As `moments`, for one row of weights, on tensors. The later stages run in one graph, which is kept."""
    misfires = is_tensor(network.outlier_rate) or bool(network.outlier_rate)
    rows, sensors = weights.shape
    topology, tensors = pipeline.read_tensors(network, rows, sensors, misfires)
    topologies = [topology._replace(misfiring=False), topology] if misfires else [topology]
    circuits = tuple((each, pipeline.changed_circuit(network, each, tensors)) for each in topologies)
    graph = in_graph(_moments_in_graph, circuits, tuple(tensors))
    return graph(*tensors.values(), as_tensor(network.outlier_rate), weights, data)


def sign_errors(network: SensorNetwork, w: Floats, data: Floats, signs: Array, intercept: float) -> Floats:
    """For each transduced sample, the chance that one estimate plus `intercept` lacks its sign, +1 or -1."""
    errors = np.zeros(len(data))
    for chance, tuned in pipeline.emissions(network, w[None]):
        for share, mean, variance in _normal_parts(tuned, data):
            errors += chance * share * special.ndtr(-signs * (mean + intercept) / np.sqrt(variance))
    return errors


def _moments_in_graph(
    circuits: tuple[tuple[frozen.Topology, SensorCircuit | None], ...],
    names: tuple[str, ...],
    *tensors: Array,
) -> tuple[Array, Array]:
    """`tensors` are the numbers that `names` lists, the outlier rate, the weights and the data."""
    *numbers, rate, weights, data = tensors
    parts = []
    gain = None  # the sound source's serves the misfiring one too
    for (topology, circuit), chance in zip(circuits, (1 - rate, rate), strict=False):
        compiled = CompiledNetwork(topology, dict(zip(names, numbers, strict=True)), tensorflow())
        tuned = compiled.tune(weights, circuit or compiled.circuit, gain)
        gain = tuned.gain
        parts.append((chance, *tuned.mean_and_variance(data)))
    return _of_mixture(parts)


def _of_mixture(parts: list[tuple[Array, Array, Array]]) -> tuple[Array, Array]:
    """The mean and variance of a mixture, from each part's chance, mean and variance."""
    if len(parts) == 1:
        _, mean, variance = parts[0]
        return mean, variance
    mean = sum(chance * own_mean for chance, own_mean, _ in parts)
    return mean, sum(chance * (variance + (own_mean - mean) ** 2) for chance, own_mean, variance in parts)


def _normal_parts(tuned: TunedNetwork, data: Floats) -> Iterator[tuple[float, Floats, Floats]]:
    """One estimate as a mixture of normals, one for each setting of the jittering angles.

    It yields each part's weight, and its mean and variance for each sample.
    """
    [gain] = tuned.gain
    shared, own = (0.0 if rms is None else rms for rms in tuned.jitter)
    if np.size(own) > 1:
        from scipy.stats import qmc

        sobol = qmc.Sobol(min(1 + len(gain), qmc.Sobol.MAXDIM), seed=0)
        normals = special.ndtri(sobol.random(_SOBOL_POINTS))
        for angles in shared * normals[:, :1] + own * normals[:, 1:]:
            turned = np.concatenate([gain * np.cos(angles), gain * np.sin(angles)])
            mean, covariance = tuned.observe(data, turned[None])
            yield 1 / _SOBOL_POINTS, mean[:, 0], covariance[:, 0, 0]
    elif rms := np.hypot(shared, own).item():
        mean, covariance = tuned.observe(data, np.kron(np.eye(2), gain))  # of x and p
        angles = _FARTHEST_ANGLE * rms * np.sinh(_ANGLE_NODES) / np.sinh(_ANGLE_NODES[-1])
        density = np.cosh(_ANGLE_NODES) * np.exp(-((angles / rms) ** 2) / 2)
        for angle, weight in zip(angles, density / density.sum(), strict=True):
            direction = np.array([np.cos(angle), np.sin(angle)])
            yield weight, mean @ direction, covariance @ direction @ direction
    else:
        mean, covariance = tuned.observe(data, gain[None])
        yield 1.0, mean[:, 0], covariance[:, 0, 0]

"""The inside of a simulated instrument: the distribution of its estimates, in a form that has a gradient."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from slaen_sf.arrays import Array, Floats, tensorflow
from slaen_sf.optimize.costs import Truncation
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.training.meter import Meter

type Mixture = tuple[Array, Array, Array]
"""Each sample's estimate as a mixture of normals: chances (parts,), means and variances (parts, samples)."""
type Moments = Callable[[Array, Array], tuple[Array, Array]]

_QUANTILES = np.array([0.002, 0.01, 0.03, 0.1, 0.3, 0.7, 0.9, 0.97, 0.99, 0.998])
_DRAWS, _KNOTS = 3000, 25


class Simulation:
    """What `meter` would measure with endless shots."""

    def __init__(self, meter: Meter, truncation: Truncation | None) -> None:
        instrument = meter.simulation()
        network = instrument.network.numeric().direct().replace(backend=None)
        self._meter, self._data, self._rate = meter, instrument.data, float(network.outlier_rate)
        self._sources: list[SensorNetwork] = [network.replace(outlier_rate=0)]
        if self._rate:
            self._sources.append(network.replace(outlier_rate=1))
        self._moments: list[Moments] = [source.moments for source in self._sources]
        if truncation:
            from slaen_sf.sensing.training.fock import truncated_moments

            self._moments = [truncated_moments(network, self._data, truncation)]

    def key(self) -> Hashable | None:
        """Equal for simulations whose `mixture` is the same function."""
        fingerprints = [source.fingerprint() for source in self._sources]
        return None if None in fingerprints else (*fingerprints, self._rate, self._meter.repeats)

    def signals(self) -> tuple[Floats, Floats]:
        """The mean reading of each input of each sample (samples, inputs), and each input's noise."""
        inputs = self._meter.n_inputs
        moments = [self._on_arrays(self._sources[0], np.eye(1, inputs, m)[0]) for m in range(inputs)]
        noise = np.array([np.median(variance) for _, variance in moments]) / self._meter.repeats
        return np.transpose([mean for mean, _ in moments]), noise

    def constants(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The arguments of `mixture`, for use around these weights."""
        basis = np.zeros((0, self._data.shape[1])) if self._meter.basis is None else self._meter.basis
        return self._data, basis, self._combined(weights)

    def mixture(self) -> Callable[[Array, Array, Array, Array], Mixture]:
        """A function of the weights and the `constants`. It holds no data, so other fits can share it."""
        return _Mixer(self._moments, self._rate, self._meter.repeats)

    def _on_arrays(self, source: SensorNetwork, weights: Floats) -> tuple[Floats, Floats]:
        basis = self._meter.basis
        return source.moments(weights if basis is None else weights @ basis, self._data)

    def _combined(self, weights: Floats) -> Floats:
        """What a robust estimator makes of the repeats, by simulation: (3, knots, parts).

        In units of a sound shot's noise, that depends on how far off the outliers are. For each knot of that
        distance, the table has the knot, and the mean and variance of each quantile range of the estimates.
        """
        repeats, combine = self._meter.repeats, self._meter.combine
        if repeats == 1 or combine is None:
            return np.zeros((3, 0, 0))
        moments = [self._on_arrays(source, weights) for source in self._sources]
        (mean, variance), (off_mean, off_variance) = moments[0], moments[-1]
        farthest = np.arcsinh(10 + 4 * np.median(abs(off_mean - mean) / np.sqrt(variance)))
        knots = np.sinh(np.linspace(-farthest, farthest, _KNOTS)) if self._rate else np.zeros(1)
        rng = np.random.default_rng(0)  # a table of integrals, the same in every fit
        noise, faulty = rng.standard_normal((_DRAWS, repeats)), rng.random((_DRAWS, repeats)) < self._rate
        noise[faulty] *= np.sqrt(np.median(off_variance / variance))
        estimates = np.sort(combine(noise + knots[:, None, None] * faulty))
        parts = np.split(estimates, (_QUANTILES * _DRAWS).round().astype(int), axis=1)
        return np.transpose([(knots, part.mean(1), part.var(1)) for part in parts], (1, 2, 0))


@dataclass(frozen=True)
class _Mixer:
    moments: list[Moments]
    rate: float
    repeats: int

    def __call__(self, weights: Array, data: Array, basis: Array, table: Array) -> Mixture:
        tf = tensorflow()
        weights = tf.linalg.matvec(basis, weights, transpose_a=True) if basis.shape[0] else weights
        sources = [moments(weights, data) for moments in self.moments]
        (mean, variance), (off_mean, off_variance) = sources[0], sources[-1]
        if table.shape[1]:
            knots, sigma = table[0], tf.sqrt(variance)
            passed = (tf.reduce_mean((off_mean - mean) / sigma) - knots[:-1]) / (knots[1:] - knots[:-1])
            ramps = tf.clip_by_value(passed, 0, 1) * (table[1:, 1:] - table[1:, :-1])
            shifts, widths = tf.unstack((table[1:, 0] + tf.reduce_sum(ramps, 1))[:, :, None])
            return np.diff(_QUANTILES, prepend=0, append=1), mean + shifts * sigma, widths * variance
        if not self.rate:
            return np.ones(1), mean[None], variance[None] / self.repeats
        chances = stats.binom.pmf(np.arange(self.repeats + 1), self.repeats, self.rate)
        faulty = np.flatnonzero(chances > 1e-12)
        share = faulty[:, None] / self.repeats
        variances = (variance + share * (off_variance - variance)) / self.repeats
        return chances[faulty], mean + share * (off_mean - mean), variances

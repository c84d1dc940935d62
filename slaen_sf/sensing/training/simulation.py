"""The inside of a simulated instrument: the distribution of its estimates, in a form that has a gradient."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from slaen_sf.arrays import Array, Floats, tensorflow
from slaen_sf.optimize.costs import Truncation
from slaen_sf.sensing.network.frozen import freeze
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.subclasses import changes_circuit
from slaen_sf.sensing.network.variants import behind_transducer, without_tensors
from slaen_sf.sensing.training.meter import Meter

type NormalMixture = tuple[Array, Array, Array]
"""Each sample's estimate as a mixture of normals: chances (parts,), means and variances (parts, samples)."""
type MomentsFunction = Callable[[Array, Array], tuple[Array, Array]]
"""From weights and samples to the mean and the variance of each sample's outcome."""

_QUANTILES = np.array([0.002, 0.01, 0.03, 0.1, 0.3, 0.7, 0.9, 0.97, 0.99, 0.998])
"""Cut a robust estimator's distribution into parts that are each about normal, the finest in its tails."""
_DRAWS, _KNOTS = 3000, 25
"""Simulated estimates at each of so many distances of the outliers."""
_NEGLIGIBLE_CHANCE = 1e-12
"""Numbers of outliers among the repeats that are rarer than this are left out."""


class Simulation:
    """What `meter` would measure with endless shots.

    A shot comes from one of two *sources*: the sound network, or with the chance `outlier_rate` a misfire.
    """

    def __init__(self, meter: Meter, truncation: Truncation | None) -> None:
        instrument = meter.simulation()
        network = behind_transducer(without_tensors(instrument.network)).replace(backend=None)
        self._meter = meter
        self._data = instrument.data
        self._rate = float(network.outlier_rate)
        self._sources: list[SensorNetwork] = [network.replace(outlier_rate=0)]
        if self._rate:
            self._sources.append(network.replace(outlier_rate=1))
        self._moments: list[MomentsFunction] = [source.moments for source in self._sources]
        if truncation:
            from slaen_sf.sensing.training.fock import truncated_moments

            self._moments = [truncated_moments(network, self._data, truncation)]

    def key(self) -> Hashable | None:
        """Equal for simulations whose `mixture` is the same function."""
        sound = self._sources[0]  # it has no tensors, and its data are transduced
        if type(sound) is not SensorNetwork or changes_circuit(sound):
            return None
        return (freeze(sound, 1, 1), sound.outlier_state, self._rate, self._meter.repeats)

    def signals(self) -> tuple[Floats, Floats]:
        """The mean reading of each input of each sample (samples, inputs), and each input's noise."""
        inputs = self._meter.n_inputs
        moments = [self._on_arrays(self._sources[0], np.eye(1, inputs, m)[0]) for m in range(inputs)]
        noise = np.array([np.median(variance) for _, variance in moments]) / self._meter.repeats
        return np.transpose([mean for mean, _ in moments]), noise

    def constants(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The further arguments of `mixture` around these weights: the samples, the basis and a table."""
        basis = np.zeros((0, self._data.shape[1])) if self._meter.basis is None else self._meter.basis
        return self._data, basis, self._combined(weights)

    def mixture(self) -> Callable[[Array, Array, Array, Array], NormalMixture]:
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
        repeats = self._meter.repeats
        combine = self._meter.combine
        if repeats == 1 or combine is None:
            return np.zeros((3, 0, 0))
        moments = [self._on_arrays(source, weights) for source in self._sources]
        mean, variance = moments[0]
        off_mean, off_variance = moments[-1]
        farthest = np.arcsinh(10 + 4 * np.median(abs(off_mean - mean) / np.sqrt(variance)))
        knots = np.sinh(np.linspace(-farthest, farthest, _KNOTS)) if self._rate else np.zeros(1)
        rng = np.random.default_rng(0)  # a table of integrals, the same in every fit
        noise = rng.standard_normal((_DRAWS, repeats))
        faulty = rng.random((_DRAWS, repeats)) < self._rate
        noise[faulty] *= np.sqrt(np.median(off_variance / variance))
        estimates = np.sort(combine(noise + knots[:, None, None] * faulty))
        parts = np.split(estimates, (_QUANTILES * _DRAWS).round().astype(int), axis=1)
        return np.transpose([(knots, part.mean(1), part.var(1)) for part in parts], (1, 2, 0))


@dataclass(frozen=True)
class _Mixer:
    """Mixes the moments of the sound source and, if `rate` is not 0, those of the misfiring one."""

    moments: list[MomentsFunction]
    rate: float
    repeats: int

    def __call__(self, weights: Array, data: Array, basis: Array, table: Array) -> NormalMixture:
        if basis.shape[0]:
            weights = tensorflow().linalg.matvec(basis, weights, transpose_a=True)
        sources = [moments(weights, data) for moments in self.moments]
        mean, variance = sources[0]
        off_mean, off_variance = sources[-1]
        if table.shape[1]:
            return _from_table(table, mean, variance, off_mean)
        if not self.rate:
            return np.ones(1), mean[None], variance[None] / self.repeats

        # The mean of the repeats is normal for each number of misfires, and that number is binomial.
        chances = stats.binom.pmf(np.arange(self.repeats + 1), self.repeats, self.rate)
        misfires = np.flatnonzero(chances > _NEGLIGIBLE_CHANCE)
        share = misfires[:, None] / self.repeats
        variances = (variance + share * (off_variance - variance)) / self.repeats
        return chances[misfires], mean + share * (off_mean - mean), variances


def _from_table(table: Array, mean: Array, variance: Array, off_mean: Array) -> NormalMixture:
    """The mixture of `Simulation._combined`, interpolated linearly at the outliers' mean distance."""
    tf = tensorflow()
    knots = table[0]
    sigma = tf.sqrt(variance)
    distance = tf.reduce_mean((off_mean - mean) / sigma)
    passed = tf.clip_by_value((distance - knots[:-1]) / (knots[1:] - knots[:-1]), 0, 1)
    interpolated = table[1:, 0] + tf.reduce_sum(passed * (table[1:, 1:] - table[1:, :-1]), 1)
    shifts, variance_ratios = tf.unstack(interpolated[:, :, None])
    return np.diff(_QUANTILES, prepend=0, append=1), mean + shifts * sigma, variance_ratios * variance

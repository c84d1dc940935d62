"""The third stage: a network whose dials are set, and the exact moments of its estimates."""

from typing import NamedTuple

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats, join, namespace
from slaen_sf.gaussian import jitter
from slaen_sf.gaussian.table import Moments
from slaen_sf.sensing.network.sensor_circuit import SensorCircuit
from slaen_sf.sensing.network.setting import Setting


class Jitter(NamedTuple):
    """The rms angles of the local oscillators from shot to shot. Each is None if it is plainly zero.

    Attributes:
        shared: of the one that serves all detectors.
        own: (detectors,), of each detector on top of that.
    """

    shared: Array
    own: Array


class TunedNetwork(NamedTuple):
    """A network that is set to k rows of weights. Its methods take transduced data (n, sensors).

    Attributes:
        values: of the circuit's parameters, at zero signal.
        gain: (k, detectors). The estimates of w.x are `gain @ outcomes`.
    """

    circuit: SensorCircuit
    values: Array
    gain: Array
    jitter: Jitter

    def observe(self, data: Array, gain: Array) -> Moments:
        """The moments of `gain @ outcomes`, without jitter. One twice as wide reads every x, then every p."""
        return self.circuit.moments(self.values, data, gain)

    def quadrature_moments(self, data: Array) -> Moments:
        """The moments of the k estimates, averaged over each detector's own jitter but not the shared one.

        If there is a shared jitter, they are followed by those of the same k sums of the p quadratures.
        """
        shared, own = self.jitter
        if shared is None and own is None:
            return self.observe(data, self.gain)
        unread = 0 * self.gain
        gain = join([self.gain, unread], 1)
        if shared is not None:
            gain = join([gain, join([unread, self.gain], 1)])
        return self.observe(data, gain) if own is None else self._with_own_jitter(data, gain)

    def mean_and_variance(self, data: Array) -> tuple[Array, Array]:
        """Of each estimate, (n, k), averaged over all jitter."""
        xp = namespace(data)
        mean, covariance = self.quadrature_moments(data)
        variance = covariance.diagonal(0, 1, 2) if xp is np else xp.linalg.diag_part(covariance)
        if self.jitter.shared is None:
            return mean, variance + xp.zeros_like(mean)
        k = self.gain.shape[0]
        x, p = mean[:, :k], mean[:, k:]
        angle_variance = self.jitter.shared**2
        averages = jitter.of_one_angle(xp, angle_variance)
        jittered_variance = averages.covariance(variance[:, :k], variance[:, k:], x**2, p**2)
        return jitter.mean_cosine(xp, angle_variance) * x, jittered_variance

    def slopes(self) -> Floats:
        """Of the estimates' means by the sensed values, at zero signal: (sensors, k)."""
        angle_variance = sum(rms**2 for rms in self.jitter if rms is not None)
        return self.circuit.slopes(self.values, self.gain * jitter.mean_cosine(np, angle_variance))

    def turned_to(self, setting: Setting) -> TunedNetwork:
        """This network with every dial, and the gain, as a setting of the caller's has them."""
        values = self.values.copy()
        dials = self.circuit.dials(values)
        wanted = setting.dials()
        if not wanted["trim"].any():  # a setting without trims suits a network with them, and the reverse
            wanted["trim"] = np.zeros(np.size(dials.get("trim", ())))
        for name, value in (wanted | {"gain": np.ravel(setting.gain)}).items():
            size = np.size(self.gain if name == "gain" else dials.get(name, ()))
            if checks.finite(f"the setting's {name}", value).shape != (size,):
                raise ValueError(
                    f"this network needs {size} values for {name}, and the setting has {value.size}"
                )
        for name in dials.keys() & wanted.keys():
            dials[name][:] = wanted[name]
        return self._replace(values=values, gain=np.reshape(setting.gain, self.gain.shape).astype(float))

    def _with_own_jitter(self, data: Array, gain: Array) -> Moments:
        """The moments after a gain on every x and then every p, if each detector's angle jitters on its own.

        On average, a random turn of one detector's light shrinks it. It also adds noise, which is independent
        of all else and so depends only on that light's own second moments <x^2>, <p^2> and <xp>.
        """
        xp = namespace(data)
        angle_variance = self.jitter.own**2
        contrast = jitter.mean_cosine(xp, angle_variance)
        mean, covariance = self.observe(data, gain * join([contrast, contrast]))

        n_sums, detectors = gain.shape[0], angle_variance.shape[0]
        on_x, on_p = gain[:, :detectors], gain[:, detectors:]
        # For each pair of sums, and each detector:
        both_on_x = on_x[:, None] * on_x
        both_on_p = on_p[:, None] * on_p
        one_on_each = on_x[:, None] * on_p + on_p[:, None] * on_x
        _, cosines, sines = jitter.of_one_angle(xp, angle_variance)
        x, p = 0, 1
        noise_per_moment = {
            (x, x): cosines * both_on_x + sines * both_on_p,
            (p, p): cosines * both_on_p + sines * both_on_x,
            (x, p): (cosines - sines) * one_on_each,
        }
        light = self.circuit.marginals(self.values, data)
        for (i, j), noise in noise_per_moment.items():
            noise = xp.transpose(xp.reshape(noise, (n_sums * n_sums, detectors)))
            # In two products, as one covariance may serve all samples.
            added = light.covariance[:, i, j] @ noise + (light.mean[:, i] * light.mean[:, j]) @ noise
            covariance = covariance + xp.reshape(added, (-1, n_sums, n_sums))
        return Moments(mean, covariance)

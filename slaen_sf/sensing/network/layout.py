"""Turns weights into the dials of a circuit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import register_jitable

from slaen_sf import limits
from slaen_sf.arrays import Array, Floats, as_tensor, tensorflow
from slaen_sf.circuits.chains import chain, chains
from slaen_sf.display import html_summary
from slaen_sf.jit import kernel
from slaen_sf.sensing.network.apparatus import Apparatus

_TINY = 1e-100


@dataclass(frozen=True, eq=False)
class Setting:
    """What to dial in on the bench. `docs/backends.md` shows where each number goes."""

    squeezing: Floats
    """r of each squeezer."""
    angles: Floats
    """B is `BSgate(-angles[m])` on modes (m, m + 1), from the last pair to the first."""
    probe_angles: Floats
    """B+ is `BSgate(probe_angles[m])` on modes (m, m + 1), from the first pair to the last."""
    phases: Floats
    """A phase shift of 0 or pi before each detector."""
    probe_phases: Floats
    """A phase shift of 0 or pi after each squeezer."""
    gain: Floats | float
    """The estimate is `gain` times the outcome in amplitude units, summed over the detectors."""

    def _repr_html_(self) -> str:
        return html_summary("Setting", {name: np.round(value, 4) for name, value in vars(self).items()})


class Layout:
    """The circuit of a network for `rows` rows of weights on `sensors` sensors.

    With as many rows as sensors, an entangled probe is one squeezer per sensor, as beam splitters do nothing
    to equally squeezed modes. It is then laid out like the separable one.
    """

    def __init__(self, network: Apparatus, rows: int, sensors: int, xp: Any = np) -> None:
        limits.enforce("the number of sensors", sensors, limits.MAX_SENSORS, "use fewer sensors")
        limits.enforce(
            "the number of weights", rows * sensors, limits.MAX_WEIGHTS, "read fewer rows per shot"
        )
        self.xp = xp
        self.entangled = network.probe == "entangled" and (rows < sensors or rows == 1)
        self.optimal = network.probe == "separable" and network.allocation == "optimal"
        self.photons = as_tensor(network.photons) if xp is not np else network.photons
        self.before = self._per_sensor("transmissivity_before", network.transmissivity_before, sensors)
        after = self._per_sensor("transmissivity", network.transmissivity, sensors)
        # The gain undoes what loss, and the local oscillator's jitter, take from the signal.
        self.readout_scale = math.exp(network.phase_noise**2 / 2) / xp.sqrt(after)
        self.probe_scale = xp.sqrt(self.before * after)
        self.uniform = xp is np and np.ptp(self.probe_scale) == 0

        self.fixed: dict[str, Array] = {}
        """The dials that do not depend on the weights."""
        if network.probe != "vacuum" and not self.optimal:
            squeezers = rows if self.entangled else sensors
            self.fixed["squeezing"] = xp.asinh(xp.sqrt(self.photons / squeezers)) * np.ones(squeezers)
        if xp is not np or (self.before < 1).any():
            self.fixed["before"] = self.before
        if network.thermal_photons:
            self.fixed["bath"] = xp.atan2(
                xp.sqrt(1 - after if xp is np else _off_zero(1 - after)), xp.sqrt(after)
            )
        elif xp is not np or (after < 1).any():
            self.fixed["after"] = after

    def tune(self, weights: Array) -> tuple[dict[str, Array], Array]:
        """The dials that follow `weights` (rows, sensors), and the gain (rows, detectors)."""
        readout = weights * self.readout_scale
        if self.entangled:
            find = chains if self.xp is np else _tensor_chain
            angles, phases, gain = probe = find(readout)
            if not self.uniform:
                probe = find(readout * self.probe_scale)
            return {"readout": angles, "phases": phases, "probe": probe[0], "probe_phases": probe[1]}, gain
        if not self.optimal:
            return {}, readout
        if self.xp is np:
            squeezing = _allocate((weights**2).sum(0) * self.before, self.photons)
        else:
            squeezing = optimal_squeezing(self.xp, _off_zero(weights[0]) ** 2 * self.before, self.photons)
        return {"squeezing": squeezing}, readout

    def tune_nested(self, w: Floats, components: Floats) -> dict[str, Floats]:
        """The dials of B(w) wrapped around B(T), where T is `components`."""
        dials = {}
        for stage, phase, scale in ("readout", "phases", 1), ("probe", "probe_phases", self.probe_scale):
            dials[stage], phases, gain = chains(components * self.readout_scale * scale)
            dials[f"inner_{stage}"], dials[phase], _ = chains((w @ gain * np.cos(phases))[None])
        return dials

    def _per_sensor(self, name: str, value: Array, sensors: int) -> Array:
        value = np.asarray(value) if self.xp is np else as_tensor(value)
        if tuple(value.shape) not in ((), (sensors,)):
            raise ValueError(
                f"{name} must be one number or one per sensor ({sensors}), got shape {value.shape}"
            )
        if self.xp is not np:  # a variable can be trained out of its range: then give NaN, not negative noise
            value += self.xp.where(value > 1, as_tensor(np.nan), as_tensor(0))
        return value * np.ones(sensors)


@register_jitable
def optimal_squeezing(xp: Any, importance: Array, photons: Array) -> Array:
    """The r that minimise sum(importance e^(-2r)) with `photons` in all: e^(4r) = 1 + c importance.

    c comes from a fixed number of Newton steps on log-log axes, so that gradients pass through.
    """
    share = importance / xp.cumsum(importance)[-1]
    photons = photons + _TINY
    c = xp.exp(2 * xp.asinh(xp.sqrt(photons))) * 4 * xp.sqrt(photons * (1 + photons))
    for _ in range(8):
        r = _quarter_log1p(xp, c * share)
        total = xp.cumsum(xp.sinh(r) ** 2)[-1]
        slope = xp.cumsum(xp.sinh(2 * r) * c * share / (1 + c * share))[-1] / (4 * total)
        c = c * (photons / total) ** (1 / slope)
    return _quarter_log1p(xp, c * share)


@register_jitable
def _quarter_log1p(xp: Any, x: Array) -> Array:
    # NumPy and TensorFlow share no name for log1p.
    return xp.asinh(x / (2 * xp.sqrt(1 + x))) / 2


@kernel
def _allocate(importance: Floats, photons: float) -> Floats:
    return optimal_squeezing(np, importance, photons)


def _off_zero(value: Array) -> Array:
    """Move a tensor off 0, where the chain rule meets 0 x infinity. The limit then comes out exactly.

    Adding a constant would not do: graph optimisers fold it into its neighbours, where it rounds away.
    """
    return value + _TINY * tensorflow().cast(value == 0, "float64")


def _tensor_chain(weights: Array) -> tuple[Array, Array, Array]:
    """As `chains`, for one row."""
    tf = tensorflow()
    angles, length = chain(tf, _off_zero(weights[0]))
    return angles, (1 - tf.sign(length))[None] * (np.pi / 2), tf.abs(length)[None, None]

"""Turns weights into the dials of a circuit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from slaen_sf.arrays import Array, Floats, as_tensor, join, tensorflow
from slaen_sf.display import html_summary
from slaen_sf.jit import kernel
from slaen_sf.sensing.network.chains import chain, chains
from slaen_sf.sensing.network.extras import Extras
from slaen_sf.sensing.network.transducers import OpticalTransducer
from slaen_sf.sensing.network.wiring import Wiring, wire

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


class Design(NamedTuple):
    """What gates a network has, for `rows` rows of weights on `sensors` sensors."""

    rows: int
    sensors: int
    probe: str
    allocation: str
    transducer: type[OpticalTransducer] | None
    extras: Extras = ()
    hbar: float = 2.0
    """The unit of the extra gates."""

    @property
    def entangled(self) -> bool:
        """With as many rows as sensors, an entangled probe is one squeezer per sensor, as beam splitters do
        nothing to equally squeezed modes. It is then laid out like the separable one."""
        return self.probe == "entangled" and (self.rows < self.sensors or self.rows == 1)

    @property
    def detectors(self) -> int:
        return self.rows if self.entangled else self.sensors


NEUTRAL = {"transmissivity": 1.0, "transmissivity_before": 1.0, "thermal_photons": 0.0, "phase_noise": 0.0}
"""At these values, a parameter is left out of a layout's numbers, and its gates out of the circuit."""


class Layout:
    """A design's Circuit, and its values for any weights. `numbers` are all arrays, or all tensors."""

    def __init__(self, design: Design, numbers: Mapping[str, Array], xp: Any = np) -> None:
        self.design, self.xp = design, xp
        self.jitters = "phase_noise" in numbers
        self.photons = numbers["photons"]
        given = {name: self._cast(numbers.get(name, value)) for name, value in NEUTRAL.items()}
        self._before, after = (
            self._per_sensor(name, given[name]) for name in ("transmissivity_before", "transmissivity")
        )
        # The gain undoes what loss, and the local oscillator's jitter, take from the signal.
        unjittered = xp.exp(given["phase_noise"] ** 2 / 2)
        self._readout_scale, self._probe_scale = unjittered / xp.sqrt(after), xp.sqrt(self._before * after)
        self._uniform = not (len(given["transmissivity"].shape) or len(given["transmissivity_before"].shape))
        self._optimal = design.probe == "separable" and design.allocation == "optimal"

        own, slope = design.transducer.dials(xp, numbers) if design.transducer else ({}, 1.0)
        self.slope = slope * unjittered
        """The estimate's mean per unit of w.x, before the jitter has taken its share."""
        self.fixed = {
            name: value for name, value in numbers.items() if name.startswith(("source_", "extra"))
        } | own
        """The dials that do not depend on the weights."""
        if design.probe != "vacuum" and not self._optimal:
            self.fixed["squeezing"] = xp.asinh(xp.sqrt(self.photons / design.detectors)) * np.ones(
                design.detectors
            )
        if "transmissivity_before" in numbers:
            self.fixed["before"] = self._before
        if "transmissivity" in numbers:
            self.fixed["after"] = after
            if "thermal_photons" in numbers:
                self.fixed["thermal_photons"] = numbers["thermal_photons"]
        self.fixed["data"] = self._cast(np.zeros(design.sensors))
        self._rest = join([xp.reshape(value, [-1]) for value in self.fixed.values()])
        self.misfires = "outlier" in numbers

    @cached_property
    def wiring(self) -> Wiring:
        if self.design.entangled:
            rows, sensors = self.design[:2]
            splitters = rows * (2 * sensors - rows - 1) // 2
            return self.wired(
                {"readout": splitters, "phases": rows, "probe": splitters, "probe_phases": rows}
            )
        return self.wired({"squeezing": self.design.sensors} if self._optimal else {})

    def wired(self, tuned: Mapping[str, int]) -> Wiring:
        """With dials of these sizes before the fixed ones."""
        fixed = (
            (name, value.shape[0] if len(getattr(value, "shape", ())) else None)
            for name, value in self.fixed.items()
        )
        return wire(
            (*tuned.items(), *fixed),
            self.misfires,
            self.design.transducer,
            self.design.extras,
            self.design.hbar,
        )

    def values(self, dials: Mapping[str, Array]) -> Array:
        """Of all the circuit's parameters, at zero signal, given the dials that follow the weights."""
        parts = [*dials.values(), self._rest]
        return np.concatenate(parts) if self.xp is np else join(parts)

    def tune(self, weights: Array) -> tuple[dict[str, Array], Array]:
        """The dials that follow `weights` (rows, sensors), and the gain (rows, detectors)."""
        readout = weights * self._readout_scale
        if self.design.entangled:
            find = chains if self.xp is np else _tensor_chain
            angles, phases, gain = probe = find(readout)
            if not self._uniform:
                probe = find(readout * self._probe_scale)
            return {"readout": angles, "phases": phases, "probe": probe[0], "probe_phases": probe[1]}, gain
        if not self._optimal:
            return {}, readout
        if self.xp is np:
            squeezing = _allocate((weights**2).sum(0) * self._before, self.photons)
        else:
            squeezing = optimal_squeezing(self.xp, _off_zero(weights[0]) ** 2 * self._before, self.photons)
        return {"squeezing": squeezing}, readout

    def tune_nested(self, w: Floats, components: Floats) -> dict[str, Floats]:
        """The dials of B(w) wrapped around B(T), where T is `components`."""
        dials = {}
        for stage, phase, scale in ("readout", "phases", 1), ("probe", "probe_phases", self._probe_scale):
            dials[stage], phases, gain = chains(components * self._readout_scale * scale)
            dials[f"inner_{stage}"], dials[phase], _ = chains((w @ gain * np.cos(phases))[None])
        return dials

    def _cast(self, value: Array) -> Array:
        return np.asarray(value) if self.xp is np else as_tensor(value)

    def _per_sensor(self, name: str, value: Array) -> Array:
        sensors = self.design.sensors
        if tuple(value.shape) not in ((), (sensors,)):
            raise ValueError(
                f"{name} must be one number or one per sensor ({sensors}), got shape {value.shape}"
            )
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

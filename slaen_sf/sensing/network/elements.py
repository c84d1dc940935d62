"""A network's parameters, spread over its elements: each sensor, splitter and detector."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Array, as_tensor
from slaen_sf.sensing.network.extras import Extras
from slaen_sf.sensing.network.transducers import OpticalTransducer, PhaseShift


class Design(NamedTuple):
    """What gates a network has, for `rows` rows of weights on `sensors` sensors."""

    rows: int
    sensors: int
    probe: str
    allocation: str
    transducer: type[OpticalTransducer] | None
    readout: str
    splitters: str
    trimmed: bool
    """Whether each path has a phase shifter."""
    extras: Extras = ()
    hbar: float = 2.0
    """The unit of the extra gates."""

    @property
    def entangled(self) -> bool:
        """With as many rows as sensors, an entangled probe is one squeezer per sensor, as beam splitters do
        nothing to equally squeezed modes. It is then laid out like the separable one."""
        return self.probe == "entangled" and (self.rows < self.sensors or self.rows == 1)

    @property
    def combined(self) -> bool:
        """Whether beam splitters gather the light after the sensors."""
        return self.entangled and self.readout == "combined"

    @property
    def sources(self) -> int:
        return self.rows if self.entangled else self.sensors

    @property
    def detectors(self) -> int:
        return self.rows if self.combined else self.sensors


NEUTRAL = {"transmissivity": 1.0, "transmissivity_before": 1.0, "thermal_photons": 0.0, "phase_noise": 0.0}
"""At these values, a parameter is left out of a layout's numbers, and its gates out of the circuit."""
ASSUMED = "assumed_"
"""Marks the numbers of the faults that the settings correct."""
_ALWAYS_KNOWN = ("probe_loss", "readout_loss", "efficiency", "dark_noise", "jitter")


class Elements:
    """All that does not depend on the weights. `numbers` are all arrays, or all tensors.

    Attributes:
        fixed: those dials, by name.
        jitters: whether the local oscillator that all detectors share does.
        own_jitter: the rms angle of each detector's own, or None.
        slope: the estimate's mean per unit of w.x, before the shared jitter has taken its part.
    """

    def __init__(self, design: Design, numbers: Mapping[str, Array], xp: Any = np) -> None:
        self.design, self.xp, self._numbers = design, xp, numbers
        self.jitters, self.misfires = "phase_noise" in numbers, "outlier" in numbers
        self.own_jitter = self._on_detectors(numbers["jitter"]) if "jitter" in numbers else None
        self._known = {name: numbers[name] for name in _ALWAYS_KNOWN if name in numbers} | {
            name.removeprefix(ASSUMED): value for name, value in numbers.items() if name.startswith(ASSUMED)
        }
        self._given = given = {name: self._cast(numbers.get(name, value)) for name, value in NEUTRAL.items()}
        self.phase_noise = given["phase_noise"]
        self._before, self._after = (
            self._per_sensor(name, given[name]) for name in ("transmissivity_before", "transmissivity")
        )
        self._tree = design.splitters == "tree"
        self._entangled, self._combined = design.entangled, design.combined
        self._optimal = design.probe == "separable" and design.allocation == "optimal"
        self._carried = design.transducer is not None and issubclass(design.transducer, PhaseShift)

        # The gain undoes what loss, and the local oscillators' jitter, take from the signal.
        unjittered = xp.exp(given["phase_noise"] ** 2 / 2)
        self._readout_scale = unjittered / xp.sqrt(self._after)
        self._probe_scale = xp.sqrt(self._before * self._after)
        self._probe_steps = xp.sqrt(1 - self._on_splitters(self._known.get("probe_loss", 0.0)))
        self._readout_steps = 1 / xp.sqrt(1 - self._on_splitters(self._known.get("readout_loss", 0.0)))
        self._seen = self._on_detectors(
            self._known.get("efficiency", 1.0) / (1 + self._cast(self._known.get("dark_noise", 0.0)))
        )
        self.steady = xp.exp(-(self._on_detectors(self._known.get("jitter", 0.0)) ** 2) / 2)
        """The share of the signal that each detector's own jitter is taken to leave."""
        self._detector_gain = 1 / (xp.sqrt(self._seen) * self.steady) if self._known else None
        uneven = len(given["transmissivity"].shape) or len(given["transmissivity_before"].shape)
        self._uniform = not (uneven or self._known)

        own, slope = design.transducer.dials(xp, numbers) if design.transducer else ({}, 1.0)
        self.slope = slope * unjittered
        self.fixed = self._light() | own | self._faults() | {"data": self._cast(np.zeros(design.sensors))}

    def _light(self) -> dict[str, Array]:
        numbers, sources = self._numbers, self.design.sources
        dials = {name: value for name, value in numbers.items() if name.startswith(("source_", "extra"))}
        if self.design.probe != "vacuum" and not (self._optimal or self._carried):
            dials["squeezing"] = self.xp.asinh(self.xp.sqrt(numbers["photons"] / sources)) * np.ones(sources)
        if "transmissivity_before" in numbers:
            dials["before"] = self._before
        if "transmissivity" in numbers:
            dials["after"] = self._after
            if "thermal_photons" in numbers:
                dials["thermal_photons"] = numbers["thermal_photons"]
        return dials

    def _faults(self) -> dict[str, Array]:
        if not self.design.trimmed:
            return {}
        numbers, known, paths = self._numbers, self._known, np.ones(self.design.sensors)
        at_splitters = (f"{side}_{kind}" for side in self._sides for kind in ("error", "loss"))
        dials = {name: self._on_splitters(numbers[name]) for name in at_splitters if name in numbers}
        if "path_phase" in numbers:
            dials["path_phase"] = numbers["path_phase"] * paths
        if "drift" in numbers:
            dials["drifted"] = numbers["drift"] * numbers["elapsed"] * paths
        drifted = known["drift"] * known["elapsed"] if "drift" in known else 0.0
        dials["trim"] = 0 - (self._cast(known.get("path_phase", 0.0)) + drifted) * paths
        if "efficiency" in numbers:
            dials["efficiency"] = self._on_detectors(numbers["efficiency"])
        if "dark_noise" in numbers:
            dials["light_share"] = 1 / (1 + self._on_detectors(numbers["dark_noise"]))
        return dials

    @property
    def _sides(self) -> tuple[str, ...]:
        return ("probe", "readout")[: self._entangled + self._combined]

    def _cast(self, value: Array) -> Array:
        return np.asarray(value) if self.xp is np else as_tensor(value)

    def _on_splitters(self, value: Array) -> Array:
        return self._cast(value) * np.ones(self.design.sensors - 1)

    def _on_detectors(self, value: Array) -> Array:
        return (self._cast(value) * np.ones(self.design.sensors))[: self.design.detectors]

    def _per_sensor(self, name: str, value: Array) -> Array:
        sensors = self.design.sensors
        if tuple(value.shape) not in ((), (sensors,)):
            raise ValueError(
                f"{name} must be one number or one per sensor ({sensors}), got shape {value.shape}"
            )
        return value * np.ones(sensors)

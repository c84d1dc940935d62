"""Turns weights into the dials of a circuit."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats, as_tensor, join, take
from slaen_sf.sensing.network import allocation
from slaen_sf.sensing.network.chains import (
    TINY,
    aim,
    chains,
    fault_of_each,
    off_zero,
    path_products,
    tensor_chains,
)
from slaen_sf.sensing.network.extras import Extras
from slaen_sf.sensing.network.transducers import OpticalTransducer, PhaseShift
from slaen_sf.sensing.network.wiring import Wiring, wire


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


class Layout:
    """A design's Circuit, and its values for any weights. `numbers` are all arrays, or all tensors.

    Attributes:
        fixed: the dials that do not depend on the weights.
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
        self._in_one_call = xp is np and self._entangled and not self._carried
        self._find = chains if xp is np else tensor_chains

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
        self._rest = join([xp.reshape(value, [-1]) for value in self.fixed.values()])

    @cached_property
    def wiring(self) -> Wiring:
        return self.wired(self._tuned_sizes)

    @cached_property
    def _tuned_sizes(self) -> dict[str, int]:
        design = self.design
        splitters = design.rows * (2 * design.sensors - design.rows - 1) // 2
        sizes = {"carriers": design.sensors} if self._carried else {}
        if design.probe != "vacuum" and "squeezing" not in self.fixed:
            sizes["squeezing"] = design.sources
        if self._combined:
            sizes |= {"readout": splitters, "phases": design.rows}
        return sizes | ({"probe": splitters, "probe_phases": design.rows} if self._entangled else {})

    def wired(self, tuned: Mapping[str, int]) -> Wiring:
        """With dials of these sizes before the fixed ones."""
        design = self.design
        fixed = (
            (name, value.shape[0] if len(getattr(value, "shape", ())) else None)
            for name, value in self.fixed.items()
        )
        sizes = *tuned.items(), *fixed
        return wire(sizes, self.misfires, self._tree, design.transducer, design.extras, design.hbar)

    def values(self, dials: Mapping[str, Array]) -> Array:
        """Of all the circuit's parameters, at zero signal, given the dials that follow the weights."""
        parts = [*dials.values(), self._rest]
        return np.concatenate(parts) if self.xp is np else join(parts)

    def dials(self, values: Floats) -> dict[str, Floats]:
        """The inverse of `values`: views of all the dials, by name."""
        sizes = self._tuned_sizes | {name: np.size(value) for name, value in self.fixed.items()}
        return dict(zip(sizes, np.split(values, np.cumsum(list(sizes.values()))[:-1]), strict=True))

    def aim(self, weights: Array) -> tuple[Array, Array]:
        """The `values` for these weights, and the gain."""
        if not self._in_one_call:
            dials, gain = self.tune(weights)
            return self.values(dials), gain
        blank, scales, shape = self._for_one_call
        aim(
            weights,
            scales,
            self._tree,
            self._combined,
            self._uniform,
            values := blank.copy(),
            gain := np.empty(shape),
        )
        return values, gain

    @cached_property
    def _for_one_call(self) -> tuple[Floats, Floats, tuple[int, int]]:
        design, errors = self.design, self._angle_errors
        blank = self.values(
            {name: np.zeros(size) - errors.get(name, 0) for name, size in self._tuned_sizes.items()}
        )
        detectors = 1.0 if self._detector_gain is None else self._detector_gain
        scales = self._readout_scale, self._readout_steps, self._probe_scale, self._probe_steps, detectors
        return (
            blank,
            np.array([np.resize(row, design.sensors) for row in scales]),
            (design.rows, design.detectors),
        )

    def tune(self, weights: Array) -> tuple[dict[str, Array], Array]:
        """The dials that follow `weights` (rows, sensors), and the gain (rows, detectors)."""
        dials = {}
        if self._carried:
            dials = self._carriers(weights)
            weights = weights / (dials["carriers"] * self.xp.sqrt(self._before))
        elif self._optimal:
            dials = {"squeezing": self._optimal_squeezing(weights)}
        gain = readout = weights * self._readout_scale
        if self._combined:
            dials["readout"], dials["phases"], gain = found = self._find(
                readout, self._readout_steps, self._tree
            )
        if self._entangled:
            if not (self._combined and self._uniform):
                found = self._find(readout * self._probe_scale, self._probe_steps, self._tree)
            dials["probe"], dials["probe_phases"], _ = found
        if self._detector_gain is None:
            return dials, gain
        for name, error in self._angle_errors.items():
            dials[name] = dials[name] - error
        return dials, gain * self._detector_gain

    @property
    def nests(self) -> bool:
        """Whether B(w) around B(T) measures just as one B for the composed weights does."""
        return self._combined and not (self._tree or self._carried or self.design.trimmed)

    def tune_nested(self, w: Floats, components: Floats) -> dict[str, Floats]:
        """The dials of B(w) wrapped around B(T), where T is `components`."""
        dials, steps = {}, self._probe_steps
        for stage, phase, scale in ("readout", "phases", 1), ("probe", "probe_phases", self._probe_scale):
            dials[stage], phases, gain = chains(components * self._readout_scale * scale, steps, False)
            dials[f"inner_{stage}"], dials[phase], _ = chains((w @ gain * np.cos(phases))[None], steps, False)
        return dials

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

    @cached_property
    def _angle_errors(self) -> dict[str, Array]:
        return {
            side: take(self._on_splitters(self._known[f"{side}_error"]), fault_of_each(*self.design[:2]))
            for side in self._sides
            if f"{side}_error" in self._known
        }

    def _optimal_squeezing(self, weights: Array) -> Array:
        photons = self._numbers["photons"]
        if self.xp is np:
            return allocation.optimal_squeezing_of_arrays((weights**2).sum(0) * self._before, photons)
        return allocation.optimal_squeezing(self.xp, off_zero(weights[0]) ** 2 * self._before, photons)

    def _carriers(self, weights: Array) -> dict[str, Array]:
        """The carriers and the squeezing of a phase sensor."""
        xp, design, photons = self.xp, self.design, self._numbers["photons"]
        share = self._cast(0.0)[()] if design.probe == "vacuum" else self._numbers.get("squeezed_share")
        if xp is np:
            size = np.sqrt((weights**2).sum(0))
            size = size / size.max() + TINY
            shared, own = allocation.shared_beams_of_arrays, allocation.own_beams_of_arrays
        else:
            size = xp.abs(off_zero(weights[0]))
            shared, own = partial(allocation.shared_beams, xp), partial(allocation.own_beams, xp)
        if self._optimal:
            r, carriers = own(size, self._phase_noise, photons, share)
            return {"carriers": carriers, "squeezing": r}
        r, carriers = shared(
            size, self._phase_noise, photons, design.sources, share, 1 if self._uniform else 4
        )
        return {"carriers": carriers} | (
            {} if design.probe == "vacuum" else {"squeezing": r * np.ones(design.sources)}
        )

    @cached_property
    def _phase_noise(self) -> allocation.PhaseNoise:
        """As one row of weights meets it."""
        xp, given, before, after = self.xp, self._given, self._before, self._after
        onward, own, squeezed = self._seen, self._on_detectors(self._known.get("jitter", 0.0)), 1.0
        if self._combined:
            onward, own = onward[0] / path_products(self._readout_steps**2, self._tree), own[0]
        if self._entangled:
            squeezed = path_products(self._probe_steps**2, self._tree)
        flat = (1 + 2 * given["thermal_photons"] * (1 - after) * onward) / (
            before * after * onward
        ) - squeezed
        jitter = given["phase_noise"] ** 2 + own**2 + 0 * flat
        return allocation.PhaseNoise(
            flat * xp.exp(jitter), squeezed * xp.cosh(jitter), squeezed * xp.sinh(jitter)
        )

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

"""The dials that follow the weights, and the gain that makes the detectors' outcomes an estimate of w.x.

With the transmissivities eta_before and eta on each side of the sensors, the best estimate reads out along

    u = w / sqrt(eta),    and spreads the probe along    v = u sqrt(eta_before eta).

B(u) gathers u.a / |u| on one detector, so the gain is |u|. Without B, the gain on each detector is u itself.
Known losses in splitters and detectors, and the signal that jitter takes, are made up for in the same way.
"""

from collections.abc import Mapping
from functools import cached_property, partial

import numpy as np
from numba.extending import register_jitable

from slaen_sf.arrays import Array, Floats, join, take
from slaen_sf.gaussian import jitter
from slaen_sf.jit import kernel
from slaen_sf.sensing.network import allocation, splitters
from slaen_sf.sensing.network.per_element import Numbers

_ROUNDS_FOR_UNEVEN_LOSS = 4
"""Of `allocation.shared_beams`."""


class Tuner:
    """Finds the dials for any weights (rows, sensors), on arrays or on tensors as `numbers` are.

    Attributes:
        sizes: of the dials that follow the weights, by name, in the order of the Circuit's parameters.
        detector_contrast: the share of the signal that each detector's own jitter is assumed to leave.
        shared_contrast: the same for the local oscillator that all detectors share.
    """

    def __init__(self, numbers: Numbers, fixed_values: Array) -> None:
        """`fixed_values` are those of the Circuit's other parameters, which come after the tuned dials."""
        xp = numbers.xp
        self._fixed_values = fixed_values
        self._numbers = numbers
        self._topology = numbers.topology
        self._xp = xp
        self.sizes = self._dial_sizes()

        self._before = numbers.transmissivities("transmissivity_before")
        self._after = numbers.transmissivities("transmissivity")
        self.shared_contrast = jitter.mean_cosine(xp, numbers.actual("phase_noise") ** 2)
        self._readout_scale = 1 / (self.shared_contrast * xp.sqrt(self._after))
        self._probe_scale = xp.sqrt(self._before * self._after)

        # The factor by which each splitter changes a weight that passes it.
        self._probe_per_splitter = xp.sqrt(1 - numbers.on_splitters(numbers.assumed("probe_loss")))
        self._readout_per_splitter = 1 / xp.sqrt(1 - numbers.on_splitters(numbers.assumed("readout_loss")))

        # Outcomes are in units of the measured vacuum noise, so dark noise acts as a loss.
        detected = numbers.assumed("efficiency") / (1 + numbers.assumed("dark_noise"))
        self._detected = numbers.on_detectors(detected)
        self._detector_jitter = numbers.on_detectors(numbers.assumed("jitter"))
        self.detector_contrast = jitter.mean_cosine(xp, self._detector_jitter**2)
        self._detector_gain = 1 / (xp.sqrt(self._detected) * self.detector_contrast)

        losses = numbers.actual("transmissivity"), numbers.actual("transmissivity_before")
        self._is_even = not (numbers.known or any(len(loss.shape) for loss in losses))
        """Whether all paths are alike, so that the probe is spread just as the readout is gathered."""
        self._is_one_kernel = xp is np and self._topology.spreads_probe and not self._topology.senses_phase

    def tune(self, weights: Array) -> tuple[Array, Array]:
        """The values of all the Circuit's parameters at zero signal, and the gain (rows, detectors)."""
        if self._is_one_kernel:
            offsets, scales, tree, gathers = self._for_kernel
            values = offsets.copy()
            gain = np.empty((len(weights), len(self._detector_gain)))
            _tune_splitters(np.ascontiguousarray(weights), scales, tree, gathers, self._is_even, values, gain)
            return values, gain

        topology = self._topology
        angles_for = splitters.angles_for if self._xp is np else splitters.tensor_angles_for
        dials = {}
        if topology.senses_phase:
            dials = self._carriers_and_squeezing(weights)
            weights = weights / (dials["carriers"] * self._xp.sqrt(self._before))
        elif topology.allocates_photons:
            dials = {"squeezing": self._optimal_squeezing(weights)}

        readout = weights * self._readout_scale
        gain = readout
        if topology.gathers_light:
            angles, phases, gain = angles_for(readout, self._readout_per_splitter, topology.is_tree)
            dials |= {"readout": angles, "phases": phases}
        if topology.spreads_probe:
            if not (topology.gathers_light and self._is_even):
                probe = readout * self._probe_scale
                angles, phases, _ = angles_for(probe, self._probe_per_splitter, topology.is_tree)
            dials |= {"probe": angles, "probe_phases": phases}

        for side, errors in self._assumed_angle_errors.items():
            dials[side] = dials[side] - errors
        return self.values(dials), gain * self._detector_gain

    def values(self, tuned_dials: Mapping[str, Array]) -> Array:
        """Those of all the Circuit's parameters, from the dials that follow the weights."""
        parts = [*tuned_dials.values(), self._fixed_values]
        return np.concatenate(parts) if self._xp is np else join(parts)

    @property
    def can_nest(self) -> bool:
        """Whether B(w) around B(T) measures just as one B for the composed weights does."""
        topology = self._topology
        return topology.gathers_light and not (
            topology.is_tree or topology.senses_phase or topology.has_trims
        )

    def tune_nested(self, w: Floats, components: Floats) -> dict[str, Floats]:
        """The dials of B(w) wrapped around B(T), where T is `components`."""
        lossless = self._probe_per_splitter
        readout = components * self._readout_scale
        dials = {}
        for side, phase_dial, rows in (
            ("readout", "phases", readout),
            ("probe", "probe_phases", readout * self._probe_scale),
        ):
            dials[side], signs, gain = splitters.angles_for(rows, lossless, False)
            on_outputs = w @ gain * np.cos(signs)
            dials[f"inner_{side}"], dials[phase_dial], _ = splitters.angles_for(
                on_outputs[None], lossless, False
            )
        return dials

    def _dial_sizes(self) -> dict[str, int]:
        topology = self._topology
        n_splitters = splitters.count(topology.rows, topology.sensors)
        sizes = {}
        if topology.senses_phase:
            sizes["carriers"] = topology.sensors
        if topology.probe != "vacuum" and (topology.senses_phase or topology.allocates_photons):
            sizes["squeezing"] = topology.sources
        if topology.gathers_light:
            sizes |= {"readout": n_splitters, "phases": topology.rows}
        if topology.spreads_probe:
            sizes |= {"probe": n_splitters, "probe_phases": topology.rows}
        return sizes

    @cached_property
    def _assumed_angle_errors(self) -> dict[str, Array]:
        """For each side that has them, the error to take off each of its angles."""
        numbers, topology = self._numbers, self._topology
        return {
            side: take(
                numbers.on_splitters(numbers.assumed(f"{side}_error")),
                splitters.fault_indices(topology.rows, topology.sensors),
            )
            for side in topology.sides
            if f"{side}_error" in numbers.known
        }

    @cached_property
    def _for_kernel(self) -> tuple[Floats, Floats, bool, bool]:
        """What `_tune_splitters` needs that does not depend on the weights."""
        errors = self._assumed_angle_errors
        offsets = self.values(
            {name: np.zeros(size) - errors.get(name, 0) for name, size in self.sizes.items()}
        )
        rows = (
            self._readout_scale,
            self._readout_per_splitter,
            self._probe_scale,
            self._probe_per_splitter,
            self._detector_gain,
        )
        scales = np.array([np.resize(row, self._topology.sensors) for row in rows])
        return offsets, scales, self._topology.is_tree, self._topology.gathers_light

    def _optimal_squeezing(self, weights: Array) -> Array:
        photons = self._numbers.given["photons"]
        if self._xp is np:
            return allocation.optimal_squeezing_of_arrays((weights**2).sum(0) * self._before, photons)
        importance = splitters.off_zero(weights[0]) ** 2 * self._before
        return allocation.optimal_squeezing(self._xp, importance, photons)

    def _carriers_and_squeezing(self, weights: Array) -> dict[str, Array]:
        """How a phase sensor divides its photons."""
        xp, topology = self._xp, self._topology
        photons = self._numbers.given["photons"]
        is_coherent = topology.probe == "vacuum"
        share = self._numbers.array(0.0)[()] if is_coherent else self._numbers.given.get("squeezed_share")
        if xp is np:
            size = np.sqrt((weights**2).sum(0))
            size = size / size.max() + splitters.TINY
            shared_beams = allocation.shared_beams_of_arrays
            own_beams = allocation.own_beams_of_arrays
        else:
            size = xp.abs(splitters.off_zero(weights[0]))
            shared_beams = partial(allocation.shared_beams, xp)
            own_beams = partial(allocation.own_beams, xp)
        if topology.allocates_photons:
            r, carriers = own_beams(size, self._phase_sensor_noise, photons, share)
            return {"carriers": carriers, "squeezing": r}
        rounds = 1 if self._is_even else _ROUNDS_FOR_UNEVEN_LOSS
        r, carriers = shared_beams(size, self._phase_sensor_noise, photons, topology.sources, share, rounds)
        if is_coherent:
            return {"carriers": carriers}
        return {"carriers": carriers, "squeezing": r * np.ones(topology.sources)}

    @cached_property
    def _phase_sensor_noise(self) -> allocation.SensorNoise:
        """Each sensor's noise in units of the vacuum's, referred to the carrier that is sent to it."""
        numbers, topology = self._numbers, self._topology
        to_detector = self._detected
        detector_jitter = self._detector_jitter
        if topology.gathers_light:
            to_detector = to_detector[0] / splitters.path_products(
                self._readout_per_splitter**2, topology.is_tree
            )
            detector_jitter = detector_jitter[0]
        from_squeezer = 1.0
        if topology.spreads_probe:
            from_squeezer = splitters.path_products(self._probe_per_splitter**2, topology.is_tree)

        thermal = 2 * numbers.actual("thermal_photons") * (1 - self._after) * to_detector
        unsqueezed = (1 + thermal) / (self._before * self._after * to_detector) - from_squeezer
        angle_variance = numbers.on_paths(numbers.actual("phase_noise") ** 2 + detector_jitter**2)
        averages = jitter.of_one_angle(self._xp, angle_variance)
        return allocation.SensorNoise(
            flat=unsqueezed / averages.contrast,
            squeezed=from_squeezer * (1 + averages.cosines / averages.contrast),
            antisqueezed=from_squeezer * averages.sines / averages.contrast,
        )


@kernel
def _tune_splitters(
    weights: Floats, scales: Floats, tree: bool, gathers: bool, is_even: bool, values: Floats, gain: Floats
) -> None:
    """`Tuner.tune` for an entangled probe in one call: on a few sensors, calls are most of a shot's time.

    It adds the angles and phases to the start of `values`, and fills `gain`.
    """
    readout_scale, readout_per_splitter, probe_scale, probe_per_splitter, detector_gain = scales
    readout = weights * readout_scale
    angles, phases, own_gain = np.zeros(0), np.zeros(0), readout
    if gathers:
        angles, phases, own_gain = splitters.angles_for(readout, readout_per_splitter, tree)
    filled = _add_at(values, 0, angles, phases)
    if not (gathers and is_even):
        angles, phases, _ = splitters.angles_for(readout * probe_scale, probe_per_splitter, tree)
    _add_at(values, filled, angles, phases)
    for row, detector in np.ndindex(gain.shape):
        gain[row, detector] = own_gain[row, detector] * detector_gain[detector]


@register_jitable
def _add_at(values: Floats, start: int, angles: Floats, phases: Floats) -> int:
    """Add the angles and then the phases to `values` from `start` on. Returns where they end."""
    for dial in angles, phases:
        for entry in range(len(dial)):
            values[start + entry] += dial[entry]
        start += len(dial)
    return start

"""Turns weights into the dials of a circuit."""

from collections.abc import Mapping
from functools import cached_property, partial
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np

from slaen_sf.arrays import Array, Floats, join, take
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
from slaen_sf.sensing.network.elements import ASSUMED, Design, Elements
from slaen_sf.sensing.network.imperfections import FAULTS, PHASES_AND_ANGLES
from slaen_sf.sensing.network.wiring import Wiring, wire


class Layout(Elements):
    """A design's Circuit, and its values for any weights."""

    def __init__(self, design: Design, numbers: Mapping[str, Array], xp: Any = np) -> None:
        super().__init__(design, numbers, xp)
        self._in_one_call = xp is np and self._entangled and not self._carried
        self._find = chains if xp is np else tensor_chains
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

    @cached_property
    def as_drawn(self) -> Layout:
        """The same gates without errors in angles and phases, of which a calibration must know nothing."""
        errors = {dial for name in PHASES_AND_ANGLES for dial in FAULTS[name].dials}
        zeros = {
            name: 0 * value for name, value in self._numbers.items() if name.removeprefix(ASSUMED) in errors
        }
        return Layout(self.design, {**self._numbers, **zeros}, self.xp) if zeros else self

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
        return {name: values[place] for name, place in self._places.items()}

    @cached_property
    def _places(self) -> dict[str, slice]:
        sizes = self._tuned_sizes | {name: np.size(value) for name, value in self.fixed.items()}
        return dict(zip(sizes, starmap(slice, pairwise(accumulate(sizes.values(), initial=0))), strict=True))

    def aim(self, weights: Array) -> tuple[Array, Array]:
        """The `values` for these weights, and the gain."""
        if not self._in_one_call:
            dials, gain = self.tune(weights)
            return self.values(dials), gain
        blank, scales, shape = self._for_one_call
        values, gain = blank.copy(), np.empty(shape)
        aim(np.ascontiguousarray(weights), scales, self._tree, self._combined, self._uniform, values, gain)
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
            found = self._find(readout, self._readout_steps, self._tree)
            dials["readout"], dials["phases"], gain = found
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
        rounds = 1 if self._uniform else 4
        r, carriers = shared(size, self._phase_noise, photons, design.sources, share, rounds)
        squeezing = {} if design.probe == "vacuum" else {"squeezing": r * np.ones(design.sources)}
        return {"carriers": carriers} | squeezing

    @cached_property
    def _phase_noise(self) -> allocation.PhaseNoise:
        """As one row of weights meets it."""
        xp, given, before, after = self.xp, self._given, self._before, self._after
        onward, own, squeezed = self._seen, self._on_detectors(self._known.get("jitter", 0.0)), 1.0
        if self._combined:
            onward, own = onward[0] / path_products(self._readout_steps**2, self._tree), own[0]
        if self._entangled:
            squeezed = path_products(self._probe_steps**2, self._tree)
        heat = 2 * given["thermal_photons"] * (1 - after) * onward
        flat = (1 + heat) / (before * after * onward) - squeezed
        jitter = given["phase_noise"] ** 2 + own**2 + 0 * flat
        return allocation.PhaseNoise(
            flat * xp.exp(jitter), squeezed * xp.cosh(jitter), squeezed * xp.sinh(jitter)
        )

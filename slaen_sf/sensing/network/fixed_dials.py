"""The dials that do not depend on the weights. `sensor_circuit.build` says what each one does."""

import numpy as np

from slaen_sf.arrays import Array
from slaen_sf.sensing.network.per_element import Numbers


def fixed_dials(numbers: Numbers) -> dict[str, Array]:
    """Their values by name, in the order of the Circuit's parameters. The last is `data`, at zero signal."""
    topology = numbers.topology
    dials = _sources(numbers) | _losses(numbers)
    if topology.transducer:
        dials |= topology.transducer.dials(numbers.xp, numbers.given)[0]
    if topology.has_trims:
        dials |= _faults(numbers)
    return dials | {"data": numbers.array(np.zeros(topology.sensors))}


def _sources(numbers: Numbers) -> dict[str, Array]:
    """The outlier state, the arguments of added gates, and the squeezing if all sources have the same."""
    topology, xp = numbers.topology, numbers.xp
    prefixes = ("source_", "extra") if topology.misfiring else ("extra",)
    dials = {name: value for name, value in numbers.given.items() if name.startswith(prefixes)}
    if topology.probe != "vacuum" and not (topology.allocates_photons or topology.senses_phase):
        photons_each = numbers.given["photons"] / topology.sources
        dials["squeezing"] = xp.asinh(xp.sqrt(photons_each)) * np.ones(topology.sources)
    return dials


def _losses(numbers: Numbers) -> dict[str, Array]:
    dials = {}
    if "transmissivity_before" in numbers.given:
        dials["before"] = numbers.transmissivities("transmissivity_before")
    if "transmissivity" in numbers.given:
        dials["after"] = numbers.transmissivities("transmissivity")
        if "thermal_photons" in numbers.given:
            dials["thermal_photons"] = numbers.given["thermal_photons"]
    return dials


def _faults(numbers: Numbers) -> dict[str, Array]:
    """Each fault that the bench has, and the trims that undo the path phases that are assumed."""
    dials = {}
    for side in numbers.topology.sides:
        for name in f"{side}_error", f"{side}_loss":
            if name in numbers.given:
                dials[name] = numbers.on_splitters(numbers.actual(name))
    if "path_phase" in numbers.given:
        dials["path_phase"] = numbers.on_paths(numbers.actual("path_phase"))
    if "drift" in numbers.given:
        dials["drifted"] = numbers.on_paths(numbers.actual("drift") * numbers.actual("elapsed"))
    assumed_phase = numbers.assumed("path_phase") + numbers.assumed("drift") * numbers.assumed("elapsed")
    dials["trim"] = 0 - numbers.on_paths(assumed_phase)  # a plain minus would show as -0.0
    if "efficiency" in numbers.given:
        dials["efficiency"] = numbers.on_detectors(numbers.actual("efficiency"))
    if "dark_noise" in numbers.given:
        dials["light_share"] = 1 / (1 + numbers.on_detectors(numbers.actual("dark_noise")))
    return dials

"""The sensor network's Program: squeezers, B+, loss, sensors, loss, B, homodyne."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from slaen_sf.arrays import Array, Indices
from slaen_sf.circuit.builder import Builder, Sizes
from slaen_sf.circuit.circuit import Circuit, in_linear_time
from slaen_sf.gaussian.table import Batch
from slaen_sf.sensing.network import chains, extras
from slaen_sf.sensing.network.transducers import OpticalTransducer

from strawberryfields import ops


@dataclass(frozen=True, eq=False)
class Wiring:
    """A Circuit whose last parameters are what the sensors sense."""

    circuit: Circuit
    columns: Indices
    linear: bool

    @classmethod
    def of(cls, circuit: Circuit, sensors: int) -> Self:
        return cls(
            circuit, *circuit.detectors.unconditioned.columns(range(len(circuit.parameters))[-sensors:])
        )

    def batch(self, values: Array, data: Array) -> Batch:
        return Batch(values, self.columns, data, self.linear)


@lru_cache(maxsize=32)
def wire(
    sizes: Sizes,
    misfires: bool,
    tree: bool,
    transducer: type[OpticalTransducer] | None,
    added: extras.Extras,
    hbar: float,
) -> Wiring:
    """The circuit for one sample. A stage is present if its dial is.

    `squeezing`       r of each squeezer, on the first modes. If they misfire, the `source_` dials replace it.
    `probe`           angles of B+, preceded by one of `probe_phases` on each squeezer
    `carriers`        the coherent amplitude that joins the probe of each phase sensor
    `before`          transmissivities before the sensors
    `data`            what the sensors sense
    `after`           transmissivities after the sensors, to a bath of `thermal_photons`
    `path_phase`, `drifted`, `trim`   phase shifts on each path: its own, its drift, and their correction
    `readout`         angles of B, followed by one of `phases` on each detected mode
    `inner_probe`, `inner_readout`   a B(w) on the first `len(inner_readout) + 1` modes, wrapped around B(T)
    `probe_error`, `probe_loss`, `readout_error`, `readout_loss`   the faults of each splitter
    `efficiency`, `light_share`      of each detector. Dark noise acts as a loss, since outcomes are in units
                      of the measured vacuum noise, of which light makes up this share.

    Without `readout`, every sensor has its own detector. Added gates may be in the units of `hbar`.
    """
    size = dict(sizes)
    m = size["data"] or 0
    sources, detectors = size.get("probe_phases") or m, size.get("phases") or m
    nested = "inner_readout" in size
    rows = (size["inner_readout"] or 0) + 1 if nested else sources
    with in_linear_time():
        circuit = Builder(m, sizes)
        if misfires:
            circuit.prepare(range(sources))
        else:
            circuit.on_each(ops.Sgate, "squeezing")
        extras.append(circuit, added, "after_sources")
        circuit.on_each(ops.Rgate, "probe_phases")
        if nested:
            chains.spread(circuit, "inner_probe", 1, rows)
        if "probe" in size:
            chains.spread(circuit, "probe", rows, m, tree)
        circuit.on_each(lambda amplitude: ops.Dgate(-amplitude, math.pi / 2), "carriers")
        circuit.on_each(ops.LossChannel, "before")
        extras.append(circuit, added, "before_sensors")
        if transducer:
            transducer.sense(circuit)
        else:
            circuit.on_each(ops.Dgate, "data")
        if "thermal_photons" in size:
            circuit.on_each(
                lambda kept: ops.ThermalLossChannel(kept, circuit.dials["thermal_photons"]), "after"
            )
        else:
            circuit.on_each(ops.LossChannel, "after")
        extras.append(circuit, added, "after_sensors")
        for dial in "path_phase", "drifted", "trim":
            circuit.on_each(ops.Rgate, dial)
        if "readout" in size:
            chains.gather(circuit, "readout", rows, m, tree)
        if nested:
            chains.gather(circuit, "inner_readout", 1, rows)
        circuit.on_each(ops.Rgate, "phases")
        extras.append(circuit, added, "before_detectors")
        for dial in "efficiency", "light_share":
            circuit.on_each(ops.LossChannel, dial)
        for mode in reversed(range(detectors)):  # so that mode 0's detector is always the last command
            circuit.add(ops.MeasureHomodyne(0.0), mode)
        return Wiring.of(Circuit(circuit.program("sensor_network")), m)

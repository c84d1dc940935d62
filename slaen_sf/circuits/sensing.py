"""The sensor network's Program: squeezers, B+, loss, sensors, loss, B, homodyne."""

from collections.abc import Callable, Mapping, Sequence

from slaen_sf.arrays import Floats
from slaen_sf.circuits import chains
from slaen_sf.circuits.builder import Builder
from slaen_sf.circuits.states import GaussianState
from slaen_sf.gaussian.tape import DATA

import strawberryfields as sf
from strawberryfields import ops


def displacements(circuit: Builder, n_sensors: int) -> None:
    for sensor in range(n_sensors):
        circuit.dial(ops.Dgate, DATA, sensor, sensor)


def sensing_program(
    dials: Mapping[str, Floats],
    sense: Callable[[Builder, int], None] = displacements,
    thermal_photons: float = 0.0,
    source: GaussianState | None = None,
) -> sf.Program:
    """The circuit for one sample. A stage is present if its dial is.

    `squeezing`       r of each squeezer, on the first modes
    `probe`           angles of B+, preceded by one of `probe_phases` on each squeezer
    `before`          transmissivities before the sensors
    `data`            what the sensors sense; `sense` appends their gates
    `after`           transmissivities after the sensors
    `bath`            instead of `after`: angles of beam splitters to thermal ancillas
    `readout`         angles of B, followed by one of `phases` on each detected mode
    `inner_probe`, `inner_readout`   a B(w) on the first `len(inner_readout) + 1` modes, wrapped around B(T)

    Without `readout`, every sensor has its own detector. `source` replaces the light from each squeezer.
    """
    m = len(dials[DATA])
    circuit = Builder(m, dials)
    detectors = len(dials["phases"]) if "readout" in dials else m
    nested = "inner_readout" in dials
    rows = len(dials["inner_readout"]) + 1 if nested else detectors

    if source is not None:
        source.prepare(circuit, range(detectors))
    else:
        _on_each(circuit, ops.Sgate, "squeezing")
    _on_each(circuit, ops.Rgate, "probe_phases")
    if nested:
        chains.spread(circuit, "inner_probe", 1, rows)
    if "probe" in dials:
        chains.spread(circuit, "probe", rows, m)
    _on_each(circuit, ops.LossChannel, "before")
    sense(circuit, m)
    _on_each(circuit, ops.LossChannel, "after")
    if "bath" in dials:
        _thermal_loss(circuit, circuit.ancillas(m), thermal_photons)
    if "readout" in dials:
        chains.gather(circuit, "readout", rows, m)
    if nested:
        chains.gather(circuit, "inner_readout", 1, rows)
    _on_each(circuit, ops.Rgate, "phases")
    for mode in range(detectors):
        circuit.add(ops.MeasureHomodyne(0.0), mode)
    return circuit.program("sensor_network")


def _on_each(circuit: Builder, gate: type, dial: str) -> None:
    for mode in range(len(circuit.dials.get(dial, ()))):
        circuit.dial(gate, dial, mode, mode)


def _thermal_loss(circuit: Builder, baths: Sequence[int], photons: float) -> None:
    # Not ThermalLossChannel: the stock gaussian backend adds its noise to every mode.
    for bath in baths:
        circuit.add(ops.Thermal(photons), bath)
    for sensor, bath in enumerate(baths):
        circuit.dial(ops.BSgate, "bath", sensor, sensor, bath)

"""One-mode Gaussian states, and the Program that measures one."""

import cmath
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Complex

import numpy as np

from slaen_sf import checks
from slaen_sf.circuits.builder import Builder
from slaen_sf.gaussian.tape import DATA

import strawberryfields as sf
from strawberryfields import ops


@dataclass(frozen=True)
class GaussianState:
    """A thermal state, squeezed by r = `squeezing` as by `Sgate(r, squeezing_angle)`, then displaced.

    With `amplitude` alone it is a coherent state.
    """

    amplitude: complex = 0
    squeezing: float = 0.0
    squeezing_angle: float = 0.0
    thermal_photons: float = 0.0

    def __post_init__(self) -> None:
        if not (isinstance(self.amplitude, Complex) and cmath.isfinite(self.amplitude)):
            raise ValueError(f"amplitude must be a finite complex number, got {checks.shown(self.amplitude)}")
        checks.non_negative("squeezing", self.squeezing)
        checks.number("squeezing_angle", self.squeezing_angle)
        checks.non_negative("thermal_photons", self.thermal_photons)

    def prepare(self, circuit: Builder, modes: Sequence[int]) -> None:
        """Append the gates that turn the vacuum on each of `modes` into this state."""
        for wanted, gate in (
            (self.thermal_photons, ops.Thermal(float(self.thermal_photons))),
            (self.squeezing, ops.Sgate(float(self.squeezing), float(self.squeezing_angle))),
            (self.amplitude, ops.Dgate(*cmath.polar(self.amplitude))),
        ):
            for mode in modes if wanted else ():
                circuit.add(gate, mode)

    def program(self, angle: float = 0.0, shift: complex | None = None) -> sf.Program:
        """Prepare the state, displace it further by `shift`, and measure the quadrature at `angle`."""
        circuit = Builder(1, {} if shift is None else {DATA: np.array([shift.real, shift.imag])})
        self.prepare(circuit, [0])
        if shift is not None:
            circuit.dial(ops.Dgate, DATA, 0, 0)
            circuit.dial(lambda r: ops.Dgate(r, np.pi / 2), DATA, 1, 0)
        circuit.add(ops.MeasureHomodyne(float(angle)), 0)
        return circuit.program("light_source")

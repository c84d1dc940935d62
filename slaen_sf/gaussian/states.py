"""One-mode Gaussian states."""

import cmath
from dataclasses import dataclass
from numbers import Complex

from slaen_sf import checks
from slaen_sf.arrays import Array, is_tensor, tensorflow


@dataclass(frozen=True)
class GaussianState:
    """A thermal state, squeezed and then displaced. With `amplitude` alone it is a coherent state.

    Args:
        amplitude: the mean x + i p, in amplitude units.
        squeezing: r, as in `Sgate(r, squeezing_angle)`. The narrow variance is e^(-2r) of the wide state's.
        squeezing_angle: twice the angle of the squeezed quadrature, in radians.
        thermal_photons: before the squeezing.

    Examples:
        >>> sl.GaussianState(3 + 1j, squeezing=0.5).dials()
        {'source_squeezing': 0.5, 'source_x': 3.0, 'source_p': 1.0}
    """

    amplitude: complex = 0
    squeezing: float = 0.0
    squeezing_angle: float = 0.0
    thermal_photons: float = 0.0

    def __post_init__(self) -> None:
        if not (
            is_tensor(self.amplitude)
            or (isinstance(self.amplitude, Complex) and cmath.isfinite(self.amplitude))
        ):
            raise ValueError(f"amplitude must be a finite complex number, got {checks.shown(self.amplitude)}")
        checks.or_tensor(checks.non_negative)("squeezing", self.squeezing)
        checks.or_tensor(checks.number)("squeezing_angle", self.squeezing_angle)
        checks.or_tensor(checks.non_negative)("thermal_photons", self.thermal_photons)

    def dials(self) -> dict[str, Array]:
        """The parameters that a circuit needs to prepare it: those that are not plain zeros."""
        if is_tensor(self.amplitude):
            x, p = tensorflow().math.real(self.amplitude), tensorflow().math.imag(self.amplitude)
        else:
            x, p = self.amplitude.real, self.amplitude.imag
        parts = {
            "thermal_photons": self.thermal_photons,
            "squeezing": self.squeezing,
            "squeezing_angle": self.squeezing_angle,
            "x": x,
            "p": p,
        }
        return {
            f"source_{name}": value if is_tensor(value) else float(value)
            for name, value in parts.items()
            if is_tensor(value) or value
        }

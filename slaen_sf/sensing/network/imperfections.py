"""The faults of a real bench. Each is a gate in the network's circuit, but for the jitter of each shot."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Seed, as_tensor, is_tensor, numeric
from slaen_sf.display import html_summary

MOST_JITTER = 1.5
"""In radians rms. Past this, hardly any signal is left."""
_LEAST_EFFICIENCY = 1e-6
_MOST_LOSS = 0.999
_MOST_DARK_NOISE = 1e6
"""These keep the gain that makes up for a fault finite."""


class Fault(NamedTuple):
    """One kind of fault: its ideal value, its range and its unit.

    Attributes:
        dials: its names among a network's numbers. A splitter's fault has one for each side of the sensors.
    """

    ideal: float
    low: float
    high: float
    unit: str
    dials: tuple[str, ...]

    def shape(self, sensors: int) -> tuple[int, ...]:
        """Of its values at every splitter on both sides, or on every path."""
        return (2, sensors - 1) if len(self.dials) == 2 else (sensors,)


FAULTS = {
    "splitter_errors": Fault(0.0, -np.inf, np.inf, "rad", ("probe_error", "readout_error")),
    "insertion_loss": Fault(0.0, 0.0, _MOST_LOSS, "of the light", ("probe_loss", "readout_loss")),
    "path_phases": Fault(0.0, -np.inf, np.inf, "rad", ("path_phase",)),
    "drift": Fault(0.0, -np.inf, np.inf, "rad per unit of time", ("drift",)),
    "detector_efficiency": Fault(1.0, _LEAST_EFFICIENCY, 1.0, "of the light", ("efficiency",)),
    "dark_noise": Fault(0.0, 0.0, _MOST_DARK_NOISE, "of the vacuum's variance", ("dark_noise",)),
    "jitter": Fault(0.0, 0.0, MOST_JITTER, "rad rms", ("jitter",)),
}
PHASES_AND_ANGLES = ("splitter_errors", "path_phases", "drift")
"""The faults that settings can undo, and of which they know nothing unless they are told."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Imperfections:
    """How a bench of M sensors differs from its drawing. Any value may be a tensor.

    A splitter's fault is one number, M - 1 numbers, or `(2, M - 1)`: the splitters that spread the probe,
    then those that gather the readout. The others are one number, or one for each of the M paths. A network
    with fewer detectors than sensors has the first ones.

    A network's settings allow for the losses, the dark noise and the jitter, unless it is `corrected_for`
    other values. They know nothing of the errors in angles and phases, which bias its estimates, until it is
    `corrected_for` them.

    Args:
        splitter_errors: added to each splitter's angle, in radians.
        insertion_loss: the share of the light that is lost in each splitter.
        path_phases: a phase shift after each sensor, in radians.
        drift: how fast each path's phase moves, in radians per unit of time.
        elapsed: the time since the phases were `path_phases`, in that unit.
        detector_efficiency: of each homodyne, mode matching included.
        dark_noise: each detector's electronic noise, over the vacuum's variance: 20 dB below it is 0.01.
        jitter: the rms of each detector's own local-oscillator angle from shot to shot, in radians.

    Examples:
        >>> faults = sl.Imperfections(insertion_loss=0.01).scattered(6, rng=0, splitter_errors=0.05)
        >>> faults.splitter_errors.shape, faults.insertion_loss
        ((2, 5), 0.01)
    """

    splitter_errors: Any = 0.0
    insertion_loss: Any = 0.0
    path_phases: Any = 0.0
    drift: Any = 0.0
    elapsed: Any = 1.0
    detector_efficiency: Any = 1.0
    dark_noise: Any = 0.0
    jitter: Any = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check = checks.non_negative if name == "elapsed" else _checked
            vars(self)[name] = checks.or_tensor(check)(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # copies of arrays would be writable

    def replace(self, **changes: Any) -> Imperfections:
        """A copy with some values changed."""
        return copy.replace(self, **changes)

    def scattered(self, n_sensors: int, rng: Seed = None, **rms: float) -> Imperfections:
        """A bench drawn at random: each named fault scatters normally around its value, by that rms.

        Draws are cut off at the fault's range. One fault's draw does not depend on which others are named.
        """
        n_sensors = checks.count("n_sensors", n_sensors)
        streams = dict(zip(FAULTS, np.random.default_rng(rng).spawn(len(FAULTS)), strict=True))
        changes = {}
        for name, spread in rms.items():
            fault = FAULTS[checks.one_of("a fault to scatter", name, FAULTS)]
            drawn = streams[name].normal(0, checks.non_negative(name, spread), fault.shape(n_sensors))
            changes[name] = (self.each(name, n_sensors) + drawn).clip(fault.low, fault.high)
        return self.replace(**changes)

    def each(self, name: str, sensors: int) -> Array:
        """A fault's present value at every splitter `(2, sensors - 1)`, or on every path `(sensors,)`."""
        value = numeric(getattr(self, name))
        _check_shape(name, np.shape(value), sensors)
        return np.broadcast_to(value, FAULTS[name].shape(sensors))

    def present(self) -> dict[str, Any]:
        """The faults that are not plainly ideal. An array counts, whatever it holds."""
        values = {name: getattr(self, name) for name in FAULTS}
        return {name: value for name, value in values.items() if not _is_plainly_ideal(name, value)}

    def numbers(self, sensors: int, prefix: str = "") -> dict[str, Array]:
        """The `present` faults, by their names among a network's numbers, with `prefix` in front."""
        numbers = {}
        for name, value in self.present().items():
            value = as_tensor(value) if is_tensor(value) else value
            shape = tuple(getattr(value, "shape", ()))
            _check_shape(name, shape, sensors)
            for side, dial in enumerate(FAULTS[name].dials):
                numbers[prefix + dial] = value[side] if len(shape) == 2 else value
        if prefix + "drift" in numbers:
            numbers[prefix + "elapsed"] = self.elapsed
        return numbers

    def _shown(self) -> dict[str, Any]:
        shown = self.present() | ({"elapsed": self.elapsed} if numeric(self.elapsed) != 1 else {})
        return {name: value.tolist() if type(value) is np.ndarray else value for name, value in shown.items()}

    def __repr__(self) -> str:
        return f"Imperfections({', '.join(f'{name}={value!r}' for name, value in self._shown().items())})"

    def _repr_html_(self) -> str:
        rows = {name: np.round(numeric(value), 4).tolist() for name, value in self._shown().items()}
        return html_summary("Imperfections", rows)


def _is_plainly_ideal(name: str, value: Any) -> bool:
    return type(value) is float and value == FAULTS[name].ideal


def _checked(name: str, value: Any) -> Any:
    fault = FAULTS[name]
    if _is_plainly_ideal(name, value):
        return value
    array = checks.finite(name, value).copy()
    if not np.all((fault.low <= array) & (array <= fault.high)):
        raise ValueError(
            f"{name} must be from {fault.low:g} to {fault.high:g} {fault.unit}, and not in dB or percent, "
            f"got {checks.shown(value)}"
        )
    array.flags.writeable = False
    return array if array.ndim else float(array)


def _check_shape(name: str, shape: tuple[int, ...], sensors: int) -> None:
    full = FAULTS[name].shape(sensors)
    if shape not in ((), (1,), full[-1:], full):
        allowed = " or ".join(map(str, dict.fromkeys([full[-1:], full])))
        raise ValueError(
            f"{name} must be one number, or have the shape {allowed} for {sensors} sensors, got {shape}"
        )

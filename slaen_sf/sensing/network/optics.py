"""Reads a network's parameters as they are now. Nothing is kept on the network, so nothing goes stale."""

import copy
import dataclasses
from functools import lru_cache
from typing import Any, Self

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Array, is_tensor, numeric
from slaen_sf.gaussian.states import GaussianState
from slaen_sf.sensing.network.apparatus import Apparatus
from slaen_sf.sensing.network.elements import ASSUMED, NEUTRAL, Design
from slaen_sf.sensing.network.extras import Gates, lifted
from slaen_sf.sensing.network.imperfections import Imperfections
from slaen_sf.sensing.network.layout import Layout
from slaen_sf.sensing.network.rescale import Rescale
from slaen_sf.sensing.network.transducers import MachZehnder, OpticalTransducer, PhaseShift, RFPhotonic

import strawberryfields as sf

PLACES = ("after_sources", "before_sensors", "after_sensors", "before_detectors")

type Frozen = tuple[Design, tuple[tuple[str, float | bytes], ...]]

_KEPT = 64
_PLAIN = {int, bool, float, complex, np.float64, str, type(None)}
_FROZEN = {Imperfections, GaussianState, MachZehnder, PhaseShift, RFPhotonic, Rescale}
_BY_IDENTITY: dict[tuple[Any, ...], tuple[Layout, list[Any]]] = {}
"""Each entry keeps its parameters alive, so that no other objects can get their ids."""


class Optics(Apparatus):
    def after_sources(self, modes: range) -> Gates:
        """Override this to add gates right after the squeezers, which are on `modes`.

        Return pairs of a Gaussian operation and its mode or modes. Arguments may be tensors. The gain is then
        calibrated on the circuit as it is, so that estimates stay unbiased while the detectors still see w.x.
        """
        return ()

    def before_sensors(self, modes: range) -> Gates:
        """As `after_sources`, just before the sensors."""
        return ()

    def after_sensors(self, modes: range) -> Gates:
        """As `after_sources`, after the sensors and their loss."""
        return ()

    def before_detectors(self, modes: range) -> Gates:
        """As `after_sources`, just before the homodyne detectors."""
        return ()

    @property
    def adds_gates(self) -> bool:
        kind = type(self)
        return not (
            kind.after_sources is Optics.after_sources
            and kind.before_sensors is Optics.before_sensors
            and kind.after_sensors is Optics.after_sensors
            and kind.before_detectors is Optics.before_detectors
        )

    def described(
        self, rows: int, sensors: int, *, misfiring: bool = False
    ) -> tuple[Design, dict[str, Array]]:
        """What gates there are, and their continuous parameters, which may be tensors."""
        numbers = {"photons": self.photons}
        for name, neutral in NEUTRAL.items():
            if type(value := getattr(self, name)) is not float or value != neutral:
                numbers[name] = value
        optical = None
        if self.transducer is not None and isinstance(self.transducer, OpticalTransducer):
            optical = type(self.transducer)
            numbers |= self.transducer.numbers()
        if misfiring:
            if self.outlier_state is None:
                raise ValueError(f"outlier_rate={self.outlier_rate} needs an outlier_state, got None")
            numbers |= {"outlier": 1.0} | self.outlier_state.dials()
        if self.imperfections is not None:
            numbers |= self.imperfections.numbers(sensors)
        if self.corrected_for is not None:
            numbers |= self.corrected_for.numbers(sensors, ASSUMED)
        design = Design(
            rows, sensors, self.probe, self.allocation, optical, self.readout, self.splitters, self.imperfect
        )
        if not self.adds_gates:
            return design, numbers
        modes = range(design.sources), range(sensors), range(sensors), range(design.detectors)
        extras, arguments = lifted(
            {place: getattr(self, place)(at) for place, at in zip(PLACES, modes, strict=True)}, sensors
        )
        return design._replace(extras=extras, hbar=sf.hbar), numbers | (
            {"extra": arguments} if arguments else {}
        )

    def frozen(self, rows: int, sensors: int, *, misfiring: bool = False) -> Frozen:
        """The same as immutable data, with the values that tensors have now."""
        design, numbers = self.described(rows, sensors, misfiring=misfiring)
        return design, tuple(
            [
                (name, value if type(value) is float else self._freeze(name, value))
                for name, value in numbers.items()
            ]
        )

    def layout(self, rows: int, sensors: int, misfiring: bool = False) -> Layout:
        """A stock network whose parameters are all immutable is looked up by their ids, which is quicker."""
        parameters = vars(self).values()
        if known := _BY_IDENTITY.get(key := (rows, sensors, misfiring, type(self), *map(id, parameters))):
            return known[0]
        found = _layout(self.frozen(rows, sensors, misfiring=misfiring))
        if type(self).__module__.startswith(__package__) and all(map(_is_immutable, parameters)):
            if len(_BY_IDENTITY) >= _KEPT:
                _BY_IDENTITY.clear()
            _BY_IDENTITY[key] = found, list(parameters)
        return found

    def now(self, name: str) -> Any:
        """A parameter as a number or an array. A variable may have been trained out of its range."""
        value = getattr(self, name)
        return value if type(value) is float or not is_tensor(value) else self._checked(name, numeric(value))

    def numeric(self) -> Self:
        """A copy in which each tensor is replaced by the value that it has now."""
        return self.replace(
            **{
                name: _without_tensors(value)
                for name, value in self.get_params().items()
                if _holds_tensor(value)
            }
        )

    @property
    def imperfect(self) -> bool:
        """Whether it has faults, or settings that correct some."""
        return self.imperfections is not None or self.corrected_for is not None

    @property
    def heavy_tailed(self) -> bool:
        """Whether jitter or outlier states make the outcomes a mixture of normals."""
        own_jitter = self.imperfections is not None and np.any(numeric(self.imperfections.jitter))
        return bool(own_jitter or self.now("phase_noise") or self.now("outlier_rate"))

    def steadied(self) -> Self:
        """A copy without jitter and outlier states."""
        faults, assumed = (
            part and part.replace(jitter=0) for part in (self.imperfections, self.corrected_for)
        )
        return self.replace(outlier_rate=0, phase_noise=0, imperfections=faults, corrected_for=assumed)

    def has_tensors(self, rows: int, sensors: int) -> bool:
        if any(map(_holds_tensor, self.get_params().values())):
            return True
        return self.adds_gates and is_tensor(self.described(rows, sensors)[1].get("extra"))

    @property
    def transducer_has_tensors(self) -> bool:
        return _holds_tensor(self.transducer)

    def _freeze(self, name: str, value: Array) -> float | bytes:
        array = np.asarray(self.now(name) if name in self._checks else numeric(value), float)
        return array.tobytes() if array.ndim else float(array)


@lru_cache(maxsize=_KEPT)
def _layout(frozen: Frozen) -> Layout:
    design, numbers = frozen
    limits.enforce("the number of sensors", design.sensors, limits.MAX_SENSORS, "use fewer sensors")
    limits.enforce(
        "the number of weights", design.rows * design.sensors, limits.MAX_WEIGHTS, "read fewer rows per shot"
    )
    return Layout(design, {name: np.frombuffer(v) if isinstance(v, bytes) else v for name, v in numbers})


def _is_immutable(value: Any) -> bool:
    if type(value) in _FROZEN or type(value) is tuple:
        return all(map(_is_immutable, value if type(value) is tuple else vars(value).values()))
    return not value.flags.writeable if type(value) is np.ndarray else type(value) in _PLAIN


def _holds_tensor(value: Any) -> bool:
    """Also in a field of a transducer or a state."""
    if value is None or type(value) in (float, str):
        return False
    return is_tensor(value) or (dataclasses.is_dataclass(value) and any(map(is_tensor, vars(value).values())))


def _without_tensors(value: Any) -> Any:
    if is_tensor(value):
        return numeric(value)
    return copy.replace(
        value,
        **{name: part.numpy()[()] if hasattr(part, "numpy") else part for name, part in vars(value).items()},
    )

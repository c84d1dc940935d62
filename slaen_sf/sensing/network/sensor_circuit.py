"""The sensor network's Circuit: squeezers, B+, loss, sensors, loss, B, homodyne."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices, join
from slaen_sf.backends.portable import portable
from slaen_sf.circuit.builder import Builder, Sizes
from slaen_sf.circuit.circuit import Circuit, in_linear_time
from slaen_sf.circuit.conditioning import Conditioned
from slaen_sf.circuit.observables import Observables
from slaen_sf.errors import BackendError
from slaen_sf.gaussian import trajectories
from slaen_sf.gaussian.table import Batch, Moments
from slaen_sf.sensing.network import splitters, subclasses
from slaen_sf.sensing.network.transducers import OpticalTransducer

import strawberryfields as sf
from strawberryfields import ops

_CIRCUITS_KEPT = 32


@dataclass(frozen=True, eq=False)
class SensorCircuit:
    """A Circuit whose parameters are grouped in dials, of which the last, `data`, is what the sensors sense.

    Its methods take the `values` of all parameters, and `data` (n, sensors) to replace that last dial.

    Attributes:
        sizes: each dial's name and size, in the order of the parameters.
    """

    circuit: Circuit
    sizes: Sizes

    @cached_property
    def sensors(self) -> int:
        return dict(self.sizes)["data"] or 0

    @cached_property
    def is_linear(self) -> bool:
        """Whether the data only displace the light, so that all samples have one covariance."""
        return self._columns_and_linearity[1]

    def dials(self, values: Floats) -> dict[str, Floats]:
        """Views of `values`, by the name of their dial."""
        ends = np.cumsum([1 if size is None else size for _, size in self.sizes])
        return dict(zip(dict(self.sizes), np.split(values, ends[:-1]), strict=True))

    def program(self, values: Array, sensed: Array) -> sf.Program:
        """The numeric Program for one sample, in the form that any engine runs rightly."""
        return portable(self.circuit.program(join([values[: -self.sensors], sensed])))

    def moments(self, values: Array, data: Array, gain: Array) -> Moments:
        """Of `gain @ outcomes`. A gain that is twice as wide reads every detector's x, and then every p."""
        observed = self._quadratures
        if gain.shape[1] != len(observed.rows):
            observed = observed.conjugates
        return observed.moments(self._batch(values, data), gain[None])

    def marginals(self, values: Array, data: Array) -> Moments:
        """The mean (n, 2, detectors) and covariance (n or 1, 2, 2, detectors) of x and p at each detector."""
        return self._quadratures.marginals(self._batch(values, data))

    def draw(self, values: Floats, data: Floats, with_p: bool, rng: np.random.Generator) -> Floats:
        """One shot per sample of each detector's x, and then `with_p` of each one's p."""
        observed = self._quadratures
        if isinstance(observed, Conditioned):
            raise BackendError("a network cannot post-select, count photons or feed forward non-linearly")
        rows = (observed.conjugates if with_p else observed).rows
        return trajectories.draw(observed.table, observed.completed(self._batch(values, data)), rows, rng)

    def response(self, values: Array, no_signal: Array) -> Array:
        """The slope of each detector's mean by each sensed value, at zero signal: (sensors, detectors).

        `no_signal` is zeros (any, sensors), as an array or as a tensor.
        """
        return self._quadratures.response(self._batch(values, no_signal))

    def slopes(self, values: Floats, gain: Floats) -> Floats:
        """The same of `gain @ outcomes`, as (sensors, k)."""
        no_signal = self._batch(values, np.zeros((1, self.sensors)))
        sensed = np.arange(len(values))[-self.sensors :]
        [slopes], _ = self._quadratures.jacobian(no_signal, sensed, gain[None])
        return slopes

    @cached_property
    def _quadratures(self) -> Observables:
        """Those that the detectors read."""
        return self.circuit.detectors.quadratures

    @cached_property
    def _columns_and_linearity(self) -> tuple[Indices, bool]:
        n_parameters = len(self.circuit.parameters)
        return self.circuit.detectors.unconditioned.columns(range(n_parameters - self.sensors, n_parameters))

    def _batch(self, values: Array, data: Array) -> Batch:
        columns, is_linear = self._columns_and_linearity
        return Batch(values, columns, data, is_linear)


@lru_cache(maxsize=_CIRCUITS_KEPT)
def build(
    sizes: Sizes,
    misfiring: bool,
    tree: bool,
    transducer: type[OpticalTransducer] | None,
    added_gates: tuple[subclasses.AddedGate, ...],
    hbar: float,
) -> SensorCircuit:
    """The circuit for one sample. It has a stage only if `sizes` has that stage's dial.

    The arguments of `added_gates` may be in the units of `hbar`, so a circuit is kept for each.

    | Dial | Holds |
    |---|---|
    | `squeezing` | r of each squeezer, on the first modes. If they misfire, the `source_` dials replace it. |
    | `probe_phases`, `probe` | 0 or pi after each squeezer, and the angles of B+ |
    | `carriers` | the coherent amplitude that joins the probe of each phase sensor |
    | `before` | the transmissivities before the sensors |
    | `data` | what the sensors sense |
    | `after` | the transmissivities after the sensors, to a bath of `thermal_photons` |
    | `path_phase`, `drifted`, `trim` | phase shifts on each path: its own, its drift, and their correction |
    | `readout`, `phases` | the angles of B, and 0 or pi after it. Without B, each sensor has a detector. |
    | `inner_probe`, `inner_readout` | a B(w) on the first few modes, wrapped around B(T) |
    | `probe_error`, `probe_loss`, `readout_error`, `readout_loss` | the faults of each splitter |
    | `efficiency`, `light_share` | of each detector. The second is light's share of its vacuum noise. |
    | `extra` | the arguments of the added gates |
    """
    size = {name: count or 0 for name, count in sizes}
    sensors = size["data"]
    sources = size.get("probe_phases", sensors)
    detectors = size.get("phases", sensors)
    is_nested = "inner_readout" in size
    rows = size["inner_readout"] + 1 if is_nested else sources
    with in_linear_time():
        builder = Builder(sensors, sizes)

        if misfiring:
            builder.prepare(range(sources))
        else:
            builder.on_each(ops.Sgate, "squeezing")
        subclasses.append(builder, added_gates, "after_sources")

        builder.on_each(ops.Rgate, "probe_phases")
        if is_nested:
            splitters.append_spreading(builder, "inner_probe", 1, rows)
        if "probe" in size:
            splitters.append_spreading(builder, "probe", rows, sensors, tree)
        builder.on_each(lambda amplitude: ops.Dgate(-amplitude, math.pi / 2), "carriers")
        builder.on_each(ops.LossChannel, "before")
        subclasses.append(builder, added_gates, "before_sensors")

        if transducer:
            transducer.sense(builder)
        else:
            builder.on_each(ops.Dgate, "data")
        if "thermal_photons" in size:
            bath = builder.dials["thermal_photons"]
            builder.on_each(lambda transmissivity: ops.ThermalLossChannel(transmissivity, bath), "after")
        else:
            builder.on_each(ops.LossChannel, "after")
        subclasses.append(builder, added_gates, "after_sensors")

        for dial in "path_phase", "drifted", "trim":
            builder.on_each(ops.Rgate, dial)
        if "readout" in size:
            splitters.append_gathering(builder, "readout", rows, sensors, tree)
        if is_nested:
            splitters.append_gathering(builder, "inner_readout", 1, rows)
        builder.on_each(ops.Rgate, "phases")
        subclasses.append(builder, added_gates, "before_detectors")

        for dial in "efficiency", "light_share":
            builder.on_each(ops.LossChannel, dial)
        for mode in reversed(range(detectors)):  # so that mode 0's detector is always the last command
            builder.add(ops.MeasureHomodyne(0.0), mode)
        return SensorCircuit(Circuit(builder.program("sensor_network")), sizes)

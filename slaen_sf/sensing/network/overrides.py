"""The adapter for a subclass that overrides `program(w, x)`. It turns that method into a `SensorCircuit`.

An override may do anything, so it is called afresh for every measurement. It first gets stand-ins for w and x
that cannot be read, and `super().program` gives it the stock Program with free parameters.

- If it only hands w and x on, its Program serves all weights and data, and is compiled once.
- If it reads them, it is called again for each sample, with numbers.
"""

from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache, partial, wraps
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.backends.portable import portable
from slaen_sf.circuit.builder import Sizes
from slaen_sf.circuit.circuit import Circuit
from slaen_sf.circuit.template import Template
from slaen_sf.errors import BackendError
from slaen_sf.gaussian.table import Moments
from slaen_sf.sensing.network import programs, subclasses
from slaen_sf.sensing.network.compiled import CompiledNetwork
from slaen_sf.sensing.network.sensor_circuit import SensorCircuit
from slaen_sf.sensing.network.transducers import is_function

import strawberryfields as sf

if TYPE_CHECKING:
    from slaen_sf.sensing.network.sensor_network import SensorNetwork

type MakeProgram = Callable[[Any, Any], sf.Program]
"""From w and x to a Program."""

_CIRCUITS_KEPT = 32
_NUDGE = 1e-4
"""The step of a central difference in the sensed values, which are of the order of the vacuum's noise."""
_NO_VALUES = np.zeros(0)
_IN_PLACE_OF_STOCK: ContextVar[tuple[object, MakeProgram] | None] = ContextVar("stock program", default=None)
"""While `call` runs: the network, and what its `super().program` is to do."""


def applies_to(network: SensorNetwork) -> bool:
    return subclasses.is_overridden(network, "program")


def circuit_for(network: SensorNetwork, compiled: CompiledNetwork, weights: Floats) -> SensorCircuit:
    """The circuit that `program` describes for these weights: without an override, the stock one."""
    if not subclasses.is_overridden(network, "program"):
        return compiled.circuit
    if circuit := _traced_circuit(network, compiled):
        return circuit
    if compiled.as_drawn is not compiled:
        raise BackendError(
            "a program that reads w or x has no gain on a bench with errors in its angles or phases"
        )
    program_for = partial(_program_for_sample, network, weights, compiled.topology.misfiring)
    return _SampleBySample(compiled.circuit.circuit, compiled.circuit.sizes, program_for)


def fixed_circuit(network: SensorNetwork, compiled: CompiledNetwork) -> SensorCircuit:
    """As `circuit_for`, but one circuit has to serve all weights and data."""
    if not applies_to(network):
        return compiled.circuit
    if circuit := _traced_circuit(network, compiled):
        return circuit
    raise BackendError(
        f"{type(network).__name__}.program reads the weights or the data, or holds a tensor, and so "
        "cannot give a Circuit, gradients or shots at a Setting: change the data by a transducer, and add "
        "gates by before_detectors or its like"
    )


def call(network: SensorNetwork, w: Any, x: Any, in_place_of_stock: MakeProgram) -> sf.Program:
    """`network.program(w, x)`, while the stock method is replaced by another."""
    with _IN_PLACE_OF_STOCK.set((network, in_place_of_stock)):
        return network.program(w, x)


def replaceable(stock: Callable[[Any, Any, Any], sf.Program]) -> Callable[[Any, Any, Any], sf.Program]:
    """Decorates the stock `program`, so that `call` can replace it."""

    @wraps(stock)
    def program(self: SensorNetwork, w: Any, x: Any) -> sf.Program:
        match _IN_PLACE_OF_STOCK.get():
            case network, replacement if network is self:
                return replacement(w, x)
        return stock(self, w, x)

    return program


class _Unreadable:
    """Stands for an array, of which an override may know only the shape."""

    def __init__(self, *shape: int) -> None:
        self.shape = shape
        self.ndim = len(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise BackendError(
            "an override of program cannot read x behind a function as transducer: "
            "move that into the transducer"
        )

    __array__ = __getitem__ = __bool__ = __eq__ = __ne__ = refuse


@dataclass(frozen=True)
class _Trace:
    """What an override returned for unreadable w and x. Two are equal if their commands are."""

    identity: Hashable
    program: sf.Program = field(compare=False)


def _traced_circuit(network: SensorNetwork, compiled: CompiledNetwork) -> SensorCircuit | None:
    """The stock circuit as the override changes it, or None if that depends on the weights or the data."""
    stock = compiled.circuit
    rows, sensors = compiled.topology[:2]
    w = _Unreadable(sensors) if rows == 1 else _Unreadable(rows, sensors)
    x = _Unreadable(sensors)

    def symbolic(given_w: Any, given_x: Any) -> sf.Program:
        if given_w is not w or given_x is not x:
            raise TypeError("program changes the weights or the data")
        return _template(stock.circuit).symbolic()

    def trace() -> _Trace:
        program = call(network, w, x, symbolic)
        commands = tuple(
            (subclasses.identity(command.op), *(register.ind for register in command.reg))
            for command in program.circuit
        )
        return _Trace((commands, tuple(program.free_params), sf.hbar), program)

    try:
        traced = trace()
        hash(traced)  # which fails if a gate holds a tensor
    except Exception:  # a true fault comes up again when it is called with numbers
        return None
    if tuple(traced.program.free_params) != stock.circuit.parameters:
        return None
    circuit, first_trace = _compile(traced, stock.sizes)
    is_new = first_trace is traced
    if is_new and trace() != traced:
        _compile.cache_clear()
        raise BackendError("program must give the same circuit each time that it is called, and does not")
    return circuit


@lru_cache(maxsize=_CIRCUITS_KEPT)
def _compile(traced: _Trace, sizes: Sizes) -> tuple[SensorCircuit, _Trace]:
    return SensorCircuit(Circuit(traced.program), sizes), traced


@lru_cache(maxsize=_CIRCUITS_KEPT)
def _template(circuit: Circuit) -> Template:
    return Template(portable(circuit.program()))


def _program_for_sample(
    network: SensorNetwork, weights: Floats, misfiring: bool, sensed: Floats, nudge: Floats
) -> sf.Program:
    """The override's Program for a transduced sample, if behind its back the sensors sense `nudge` more."""
    w = weights[0] if len(weights) == 1 else weights
    # Behind a function, the override would get the function's output where it expects its input.
    x = _Unreadable(len(sensed)) if is_function(network.transducer) else sensed.copy()

    def nudged(given_w: Any, given_x: Any) -> sf.Program:
        if not isinstance(x, _Unreadable):
            data = programs.checked_sample(network, given_w, given_x)
        else:
            data = sensed if given_x is x else x.refuse()
        return programs.stock_program(network, given_w, data + nudge, misfiring)

    return call(network, w.copy(), x, nudged)


@dataclass(frozen=True, eq=False)
class _SampleBySample(SensorCircuit):
    """For an override that reads w or x: each sample has a numeric circuit of its own, whatever the values.

    Attributes:
        circuit: the stock one, which gives the dials their names.
        program_for: from the sensed values and a nudge to the Program.
    """

    program_for: Callable[[Floats, Floats], sf.Program]

    is_linear = False

    def program(self, values: Floats, sensed: Floats) -> sf.Program:
        return self.program_for(sensed, 0 * sensed)

    def moments(self, values: Floats, data: Floats, gain: Floats) -> Moments:
        if not len(data):
            return super().moments(values, data, gain)
        return self._for_each(data, lambda circuit, no_data: circuit.moments(_NO_VALUES, no_data, gain))

    def marginals(self, values: Floats, data: Floats) -> Moments:
        if not len(data):
            return super().marginals(values, data)
        return self._for_each(data, lambda circuit, no_data: circuit.marginals(_NO_VALUES, no_data))

    def draw(self, values: Floats, data: Floats, with_p: bool, rng: np.random.Generator) -> Floats:
        drawn = np.empty((len(data), self.circuit.n_outcomes * (1 + with_p)))
        for samples, circuit in self._distinct(data):
            drawn[samples] = circuit.draw(_NO_VALUES, data[samples, :0], with_p, rng)
        return drawn

    def response(self, values: Floats, no_signal: Floats) -> Floats:
        """By nudges that the override does not see, so that what it does to the data is not undone."""

        def mean(nudge: Floats) -> Floats:
            return Circuit(self.program_for(0 * nudge, nudge)).moments().mean

        response = np.array([mean(nudge) - mean(-nudge) for nudge in _NUDGE * np.eye(self.sensors)])
        is_built_on_stock = response.any()
        return response / (2 * _NUDGE) if is_built_on_stock else super().response(values, no_signal)

    def slopes(self, values: Floats, gain: Floats) -> Floats:
        nudges = _NUDGE * np.eye(self.sensors)
        return (self.moments(values, nudges, gain).mean - self.moments(values, -nudges, gain).mean) / (
            2 * _NUDGE
        )

    def _distinct(self, data: Floats) -> Iterator[tuple[np.ndarray, SensorCircuit]]:
        """For each distinct sample, where it stands in the data, and its circuit without parameters."""
        distinct, which = np.unique(data, axis=0, return_inverse=True)
        for number, sensed in enumerate(distinct):
            circuit = Circuit(self.program_for(sensed, 0 * sensed))
            yield which.ravel() == number, SensorCircuit(circuit, (("data", 0),))

    def _for_each(self, data: Floats, moments_of: Callable[[SensorCircuit, Floats], Moments]) -> Moments:
        found: list[Any] = [None] * len(data)
        for samples, circuit in self._distinct(data):
            moments = moments_of(circuit, np.zeros((1, 0)))
            for sample in np.flatnonzero(samples):
                found[sample] = moments
        return Moments(*map(np.concatenate, zip(*found, strict=True)))

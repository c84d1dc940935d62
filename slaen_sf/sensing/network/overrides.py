"""Runs a subclass's own `program(w, x)`, which may do anything. So it is called afresh for every measurement.

It first gets stand-ins for w and x that cannot be read. If it only hands them on, its circuit is the same for
all of them, and is compiled with free parameters. If it reads them, it is called for each sample.
"""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NoReturn

from slaen_sf.backends.portable import portable
from slaen_sf.circuit.circuit import Circuit
from slaen_sf.circuit.template import Template
from slaen_sf.errors import BackendError
from slaen_sf.sensing.network.extras import form
from slaen_sf.sensing.network.wiring import Wiring

import strawberryfields as sf

type Base = Callable[[Any, Any], sf.Program]

_BASE: ContextVar[tuple[object, Base] | None] = ContextVar("base", default=None)


class Unreadable:
    def __init__(self, *shape: int) -> None:
        self.shape, self.ndim = shape, len(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise BackendError(
            "an override of program cannot read x behind a function as transducer: "
            "move that into the transducer"
        )

    __array__ = __getitem__ = __bool__ = __eq__ = __ne__ = _refuse


def call(network: Any, w: Any, x: Any, base: Base) -> sf.Program:
    """`network.program(w, x)`, in which `super().program` is `base`."""
    token = _BASE.set((network, base))
    try:
        return network.program(w, x)
    finally:
        _BASE.reset(token)


def base_of(network: Any) -> Base | None:
    """Inside `call`, what `super().program` is to do."""
    current = _BASE.get()
    return current[1] if current and current[0] is network else None


def rewired(network: Any, plain: Wiring, rows: int, sensors: int) -> Wiring | None:
    """`plain` as the override changes it, or None if that depends on the weights or the data."""
    w, x = Unreadable(*(rows, sensors)[rows == 1 :]), Unreadable(sensors)

    def base(given_w: Any, given_x: Any) -> sf.Program:
        if given_w is not w or given_x is not x:
            raise TypeError("program changes the weights or the data")
        return _portable(plain.circuit).symbolic()

    def trace() -> _Traced:
        program = call(network, w, x, base)
        commands = tuple((form(command.op), *(ref.ind for ref in command.reg)) for command in program.circuit)
        return _Traced((commands, tuple(program.free_params), sf.hbar), program)

    try:
        traced = trace()
        hash(traced)
    except Exception:  # a true fault comes up again when it is called with numbers
        return None
    if tuple(traced.program.free_params) != plain.circuit.parameters:
        return None
    wiring, first = _compiled(traced, sensors)
    if first is traced and trace() != traced:
        _compiled.cache_clear()
        raise BackendError("program must give the same circuit each time that it is called, and does not")
    return wiring


@dataclass(frozen=True)
class _Traced:
    key: Hashable
    program: sf.Program = field(compare=False)


@lru_cache(maxsize=32)
def _compiled(traced: _Traced, sensors: int) -> tuple[Wiring, _Traced]:
    return Wiring.of(Circuit(traced.program), sensors), traced


@lru_cache(maxsize=32)
def _portable(circuit: Circuit) -> Template:
    return Template(portable(circuit.program()))

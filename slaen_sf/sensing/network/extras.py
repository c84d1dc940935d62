"""The gates that a subclass adds. They are asked for at every call, and their arguments become a dial."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, is_tensor
from slaen_sf.circuit.builder import Builder
from slaen_sf.compiler.programs import with_arguments

from strawberryfields import ops

type Gates = Iterable[tuple[Any, int | Sequence[int]]]
"""Strawberry Fields operations, each with its mode or modes."""
_OPTIONS = "dagger", "select", "sq", "mean_photon_per_mode"
"""Where operations keep what is not among their arguments."""


@dataclass(frozen=True)
class Extra:
    """Equal for gates that differ only in their scalar arguments."""

    place: str
    modes: tuple[int, ...]
    form: Hashable
    operation: Any = field(compare=False)


type Extras = tuple[Extra, ...]


def lifted(places: Mapping[str, Gates], sensors: int) -> tuple[Extras, list[Array]]:
    """The gates' forms, and all their scalar arguments."""
    extras: list[Extra] = []
    arguments: list[Array] = []
    for place, gates in places.items():
        for gate in gates:
            operation, modes = gate if isinstance(gate, tuple | list) and len(gate) == 2 else (None, ())
            modes = tuple(modes) if np.iterable(modes) else (modes,)
            is_gate = isinstance(operation, ops.Transformation | ops.Preparation | ops.Decomposition)
            if not (is_gate and len(modes) == operation.ns and all(mode in range(sensors) for mode in modes)):
                raise ValueError(
                    f"{place} must return pairs of a gate and its modes, from 0 to {sensors - 1}, "
                    f"got {checks.shown(gate)}"
                )
            arguments += filter(_is_scalar, operation.p)
            blank = with_arguments(operation, [None if _is_scalar(value) else value for value in operation.p])
            extras.append(Extra(place, modes, form(blank), blank))
    return tuple(extras), arguments


def append(circuit: Builder, extras: Extras, place: str) -> None:
    """The gates of one place, with their arguments from the dial `extra`."""
    symbols = iter(circuit.dials.get("extra", ()))
    for extra in extras:
        arguments = [next(symbols) if value is None else value for value in extra.operation.p]
        if extra.place == place:
            circuit.add(with_arguments(extra.operation, arguments), *extra.modes)


def form(operation: Any) -> tuple[Any, ...]:
    """Equal for operations that do the same."""
    parts = *operation.p, *(getattr(operation, name, None) for name in _OPTIONS)
    return (type(operation), *[part.tobytes() if isinstance(part, np.ndarray) else part for part in parts])


def _is_scalar(value: Any) -> bool:
    return (isinstance(value, Real) and not isinstance(value, bool)) or (
        is_tensor(value) and not len(getattr(value, "shape", ()))
    )

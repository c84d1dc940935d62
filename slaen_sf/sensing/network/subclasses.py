"""What a subclass of `SensorNetwork` adds: which methods it overrides, and the gates that its hooks return.

The hooks are asked at every call. Their gates' scalar arguments become the dial `extra`, so that the circuit
is compiled again only if the gates themselves change, and so that the arguments can be tensors.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, is_tensor
from slaen_sf.circuit.builder import Builder
from slaen_sf.compiler.programs import with_arguments

from strawberryfields import ops

HOOKS = ("after_sources", "before_sensors", "after_sensors", "before_detectors")

type Gates = Iterable[tuple[Any, int | Sequence[int]]]
"""Strawberry Fields operations, each with its mode or modes."""

_OPTIONS = "dagger", "select", "sq", "mean_photon_per_mode"
"""Where operations keep what is not among their arguments."""
_STOCK_METHODS: set[Callable[..., Any]] = set()


def overridable[Method: Callable[..., Any]](method: Method) -> Method:
    """Marks a method of `SensorNetwork` through which a subclass may change the circuit."""
    _STOCK_METHODS.add(method)
    return method


def is_overridden(network: Any, name: str) -> bool:
    """Whether the network's class, or the network itself, has another such method than the stock one."""
    return getattr(type(network), name) not in _STOCK_METHODS or name in network.__dict__


def adds_gates(network: Any) -> bool:
    """Whether any of the hooks is overridden."""
    kind = type(network)
    hooks = kind.after_sources, kind.before_sensors, kind.after_sensors, kind.before_detectors
    return not (_STOCK_METHODS.issuperset(hooks) and network.__dict__.keys().isdisjoint(HOOKS))


def changes_circuit(network: Any) -> bool:
    """Whether a subclass has changed the circuit, so that no closed form describes it."""
    return adds_gates(network) or is_overridden(network, "program")


@dataclass(frozen=True)
class AddedGate:
    """A gate from a hook, without its scalar arguments. Two are equal if they differ only in those.

    Attributes:
        identity: that of `operation`, which cannot be compared itself.
        operation: with None in place of each scalar argument.
    """

    hook: str
    modes: tuple[int, ...]
    identity: Hashable
    operation: Any = field(compare=False)


def without_arguments(
    by_hook: Mapping[str, Gates], sensors: int
) -> tuple[tuple[AddedGate, ...], list[Array]]:
    """The gates that the hooks returned, and apart from them all their scalar arguments, in order."""
    added = []
    arguments: list[Array] = []
    for hook, gates in by_hook.items():
        for gate in gates:
            operation, modes = _checked_gate(hook, gate, sensors)
            arguments += filter(_is_scalar, operation.p)
            blank = with_arguments(operation, [None if _is_scalar(value) else value for value in operation.p])
            added.append(AddedGate(hook, modes, identity(blank), blank))
    return tuple(added), arguments


def append(builder: Builder, added: Sequence[AddedGate], hook: str) -> None:
    """Append the gates of one hook, with their arguments from the dial `extra`."""
    symbols = iter(builder.dials.get("extra", ()))
    for gate in added:
        arguments = [next(symbols) if value is None else value for value in gate.operation.p]
        if gate.hook == hook:
            builder.add(with_arguments(gate.operation, arguments), *gate.modes)


def identity(operation: Any) -> tuple[Any, ...]:
    """A tuple that is equal for operations that do the same."""
    parts = [*operation.p, *(getattr(operation, name, None) for name in _OPTIONS)]
    return (type(operation), *[part.tobytes() if isinstance(part, np.ndarray) else part for part in parts])


def _checked_gate(hook: str, gate: Any, sensors: int) -> tuple[Any, tuple[int, ...]]:
    if isinstance(gate, tuple | list) and len(gate) == 2:
        operation, modes = gate
        modes = tuple(modes) if np.iterable(modes) else (modes,)
        is_gate = isinstance(operation, ops.Transformation | ops.Preparation | ops.Decomposition)
        if is_gate and len(modes) == operation.ns and all(mode in range(sensors) for mode in modes):
            return operation, modes
    raise ValueError(
        f"{hook} must return pairs of a gate and its modes, from 0 to {sensors - 1}, got {checks.shown(gate)}"
    )


def _is_scalar(value: Any) -> bool:
    if is_tensor(value):
        return not len(getattr(value, "shape", ()))
    return isinstance(value, Real) and not isinstance(value, bool)

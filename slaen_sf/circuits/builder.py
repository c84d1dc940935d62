"""Builds numeric Programs whose gates remember which dial set them.

The fast engine compiles a Program once, and uses these marks to rewrite its parameters for a new setting.
Strawberry Fields' own free parameters cannot do that job: they are shared by name between Programs, and do
not survive saving.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from slaen_sf.arrays import Floats

import strawberryfields as sf


class Dial(NamedTuple):
    """The gate's first parameter is `factor * dials[name][entry]`."""

    name: str
    entry: int
    factor: float


class Builder:
    def __init__(self, n_modes: int, dials: Mapping[str, Floats]) -> None:
        self.n_modes = n_modes
        self.dials = dials
        self._commands: list[tuple[Any, tuple[int, ...]]] = []

    def ancillas(self, count: int) -> range:
        self.n_modes += count
        return range(self.n_modes - count, self.n_modes)

    def add(self, operation: Any, *modes: int) -> None:
        self._commands.append((operation, modes))

    def dial(
        self, gate: Callable[[float], Any], name: str, entry: int, *modes: int, factor: float = 1.0
    ) -> None:
        operation = gate(factor * float(self.dials[name][entry]))
        operation.dial = Dial(name, entry, factor)
        self.add(operation, *modes)

    def program(self, name: str) -> sf.Program:
        # Appending by index needs no Program context, which is global, and takes constant time.
        program = sf.Program(self.n_modes, name=name)
        for operation, modes in self._commands:
            program.append(operation, modes)
        return program


def dial_of(operation: Any) -> Dial | None:
    return getattr(operation, "dial", None)

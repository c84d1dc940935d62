"""Builds the package's own Programs, whose free parameters come in named groups, called dials."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from slaen_sf.compiler.programs import program_of

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import FreeParameter

type Sizes = tuple[tuple[str, int | None], ...]
"""Each dial's name and size, in the order of the parameters. A dial of size None is one number."""


class Builder:
    """Collects operations on dials. The dial "angle" of size 2 has the parameters `angle_0` and `angle_1`."""

    def __init__(self, n_modes: int, sizes: Sizes) -> None:
        self.n_modes = n_modes
        self.dials: dict[str, Any] = {
            name: FreeParameter(name) if size is None else [FreeParameter(f"{name}_{i}") for i in range(size)]
            for name, size in sizes
        }
        self._commands: list[tuple[Any, Sequence[int]]] = []

    def ancillas(self, count: int) -> range:
        """Adds so many modes, and returns them."""
        self.n_modes += count
        return range(self.n_modes - count, self.n_modes)

    def add(self, operation: Any, *modes: int) -> None:
        self._commands.append((operation, modes))

    def on_each(self, gate: Callable[[Any], Any], dial: str) -> None:
        """A gate on each of the first modes, one for each entry of the dial, if there is that dial."""
        for mode, symbol in enumerate(self.dials.get(dial, ())):
            self.add(gate(symbol), mode)

    def prepare(self, modes: Iterable[int]) -> None:
        """On each of `modes`, the state whose `GaussianState.dials` are among the dials."""
        dials: Mapping[str, Any] = self.dials
        for mode in modes:
            if "source_thermal_photons" in dials:
                self.add(ops.Thermal(dials["source_thermal_photons"]), mode)
            if "source_squeezing" in dials:
                self.add(ops.Sgate(dials["source_squeezing"], dials.get("source_squeezing_angle", 0.0)), mode)
            for name, angle in ("source_x", 0.0), ("source_p", np.pi / 2):
                if name in dials:
                    self.add(ops.Dgate(dials[name], angle), mode)

    def program(self, name: str) -> sf.Program:
        symbols = (s for dial in self.dials.values() for s in (dial if isinstance(dial, list) else [dial]))
        return program_of(self.n_modes, self._commands, name, {symbol.name: symbol for symbol in symbols})

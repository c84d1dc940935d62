"""A gate list as flat arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices

DATA = "data"
"""The dial that holds what the sensors sense. It alone changes from one sample to the next."""

GATE = np.dtype(
    [
        ("kind", np.intp),
        ("first", np.intp),
        ("second", np.intp),  # a one-mode gate names its mode twice
        ("slot", np.intp),
        ("column", np.intp),  # of the data, or -1
        ("factor", float),
        ("option", float),
    ]
)
"""A gate's parameters are `factor` times an entry of the data or else of the settings, and `option`."""


class Moments(NamedTuple):
    """Of k observables: `mean` is (samples, k), and `covariance` (samples or 1, k, k)."""

    mean: Array
    covariance: Array


@dataclass(frozen=True, eq=False)
class Tape:
    """Primitive gates on the vacuum, followed by detectors of x."""

    n_modes: int
    gates: np.ndarray
    detectors: Indices
    settings: Floats
    """A 1 in slot 0, for the gates that never change, and then the dials as they were compiled."""
    dials: dict[str, slice]
    """The slots of each dial."""
    linear: bool
    """Whether the data enter through displacements alone, so that one sweep serves every sample."""

    def turned(self, dials: Mapping[str, Floats]) -> Floats:
        """The settings, with some dials changed."""
        settings = self.settings.copy()
        for name, dial in dials.items():
            settings[self.dials[name]] = dial
        return settings

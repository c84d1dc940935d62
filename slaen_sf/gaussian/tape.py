"""A gate list as flat arrays."""

from dataclasses import dataclass
from typing import NamedTuple

from slaen_sf.arrays import Array, Floats, Indices

DATA = "data"
"""The dial that holds what the sensors sense. It alone changes from one sample to the next."""


class Moments(NamedTuple):
    """Of k observables: `mean` is (samples, k), and `covariance` (samples or 1, k, k)."""

    mean: Array
    covariance: Array


@dataclass(frozen=True, eq=False)
class Tape:
    """Primitive gates on the vacuum, followed by detectors of x.

    A gate's first parameter is `values[g]`, unless it follows a dial: then it is `factors[g]` times
    entry `entries[g]` of that dial.
    """

    n_modes: int
    kinds: Indices
    modes: Indices
    """(gates, 2). A one-mode gate names its mode twice."""
    values: Floats
    options: Floats
    """Each gate's second parameter."""
    dials: dict[str, Indices]
    """The gates that follow each dial."""
    entries: Indices
    factors: Floats
    data_columns: Indices
    """The data column that each gate follows, or -1."""
    linear: bool
    """Whether the data enter through displacements alone, so that one sweep serves every sample."""
    detectors: Indices

"""A sweep's points: all combinations of the values on its axes."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from slaen_sf import checks
from slaen_sf.display import described
from slaen_sf.studies.sweeps import named_files
from slaen_sf.studies.sweeps.file import MARK_COLUMN, Row, decode, encode
from slaen_sf.studies.sweeps.fingerprint import Fingerprint, fingerprint

RESERVED = {"rng", "seed", "failure", MARK_COLUMN}
"""Names that neither an axis nor a result may have."""


class Point(NamedTuple):
    """One combination of a trial's arguments.

    Attributes:
        arguments: as the trial gets them.
        cells: as the sweep's file shows them.
        files: a hash of the contents of the files that they name. Empty if there are none.
    """

    arguments: dict[str, Any]
    cells: Row
    files: str


class ObjectCell(str):
    """The text that stands in a cell for an object that JSON cannot hold."""


class Grid:
    """The user's grid, checked.

    Attributes:
        axes: the values of each argument.
        points: each `Point`, by its hash.
    """

    def __init__(self, grid: Mapping[str, Iterable[Any]], sweep_file: Path | None) -> None:
        """Without a `sweep_file` no row is stored, so the files that the points name are not read."""
        self.axes = {name: _checked_axis(name, values) for name, values in grid.items()}
        cells = {name: [_cell(value) for value in values] for name, values in self.axes.items()}
        contents = {
            name: [named_files.contents(value, sweep_file) if sweep_file else [] for value in values]
            for name, values in self.axes.items()
        }
        self.points: dict[str, Point] = {}
        tables = map(_combinations, [self.axes, cells, contents])
        for key, arguments, shown, files in zip(self.keys(fingerprint), *tables, strict=True):
            named = sorted((name, found) for name, found in files.items() if found)
            self.points[key] = Point(arguments, shown, fingerprint(named) if named else "")

    def keys(self, hashing: Fingerprint) -> list[str]:
        """The hash of each point, in the order of `points`."""
        hashes = {name: [hashing(value) for value in values] for name, values in self.axes.items()}
        for name, values in self.axes.items():
            if len(set(hashes[name])) < len(values):
                raise ValueError(f"grid[{name!r}] must not repeat a value, got {checks.shown(values)}")
        return [hashing.of_point(point) for point in _combinations(hashes)]


def _checked_axis(name: str, values: Any) -> list[Any]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if name in RESERVED or not listed:
        raise ValueError(
            f"grid[{name!r}] must be a list of values, and not named {sorted(RESERVED)}, "
            f"got {checks.shown(values)}"
        )
    return listed


def _combinations(axes: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))


def _cell(value: Any) -> Any:
    try:
        return decode(encode(value))
    except TypeError:
        return ObjectCell(described(value))

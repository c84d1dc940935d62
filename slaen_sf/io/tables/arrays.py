"""A table from the named arrays of a file. A name is a path, such as `run1/x`, if there are groups."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from slaen_sf.io.reading import few
from slaen_sf.io.tables.loaders import LOADERS, ArrayWithUnit, Skipped, Tree
from slaen_sf.io.tables.request import Request, SeveralTables, menu, pick
from slaen_sf.io.tables.table import Table, enforce_width
from slaen_sf.io.tables.unpacking import Content, damaged, decoded, enforce_unpacked, opened

type _Arrays = dict[str, ArrayWithUnit]

_LONGEST_SETTING = 10
"""An array of up to so many values is a setting, where it does not fit beside the others."""
_BYTES_PER_NAME = 4096
"""What each name counts for against the limit on size. Links between groups can multiply them without end."""


class _Strip(NamedTuple):
    """Some neighbouring columns of a table, with `values` of shape (rows, names)."""

    values: np.ndarray
    names: list[str]
    unit: str


def read_arrays(content: Content, suffix: str, request: Request) -> Table:
    """The arrays of the requested record that fit side by side. The others are listed as left out."""
    stored: dict[str, ArrayWithUnit | Skipped] = {}
    with damaged(f"{suffix} file"), opened(content) as file:
        for name, leaf in _leaves(LOADERS[suffix](file)):
            stored[name] = leaf
            enforce_unpacked(len(stored) * _BYTES_PER_NAME)
    skipped = {name: f" ({leaf.kind})" for name, leaf in stored.items() if isinstance(leaf, Skipped)}
    arrays = {
        name: leaf
        for name, leaf in stored.items()
        if isinstance(leaf, ArrayWithUnit) and leaf.values.ndim and leaf.values.size
    }
    if not arrays:
        raise ValueError("it holds no arrays" + (f", but only {menu(skipped)}" if skipped else ""))

    choices = {group: " (a group)" for name in arrays if (group := posixpath.dirname(name))}
    choices |= {name: f" {array.values.shape}" for name, array in arrays.items()}
    group, arrays = _in_record(arrays, request, choices)
    if not request.of_shots:
        arrays = _without_sensor_names(arrays)
    for chosen in _selections(arrays, request):
        if strips := _side_by_side(chosen, request):
            break
    else:
        raise SeveralTables(
            f"its arrays are not one table, so give record, or name the columns: {menu(choices)}"
        )

    names = [name for strip in strips for name in strip.names]
    enforce_width(len(names))
    unused = [name for name in stored if name.removeprefix(f"{group}/") not in chosen]
    return Table(
        pd.concat([_frame(strip.values) for strip in strips], axis=1, ignore_index=True),
        names,
        units=[strip.unit for strip in strips for _ in strip.names],
        source="" if request.record is None else f", record {request.record!r}",
        counted_in="row",
        left_out=few([f"array {name!r}{skipped.get(name, '')}" for name in unused]),
    )


def _leaves(tree: Tree, path: str = "") -> Iterator[tuple[str, ArrayWithUnit | Skipped]]:
    if isinstance(tree, dict):
        for name, branch in tree.items():
            yield from _leaves(branch, posixpath.join(path, name))
    else:
        yield path, tree


def _in_record(arrays: _Arrays, request: Request, choices: dict[str, str]) -> tuple[str, _Arrays]:
    """The group that `record` picks, and its arrays by their names within it, as real numbers.

    A number at the end of `record`, as in `shots/1`, may pick one table of an array with three axes.
    """
    if request.record is None and not request.columns:
        arrays = _without_other_links(arrays)
    arrays = {name: array._replace(values=_real(array.values)) for name, array in arrays.items()}

    record = request.record
    layer = None
    has_stack = any(array.values.ndim == 3 for array in arrays.values())
    stack, _, number = str(record).rpartition("/")
    if has_stack and record not in choices and number.isdecimal():
        record = stack or None
        layer = int(number)
    if record is not None:
        record = pick(record, "arrays", choices)
        arrays = {name: array for name, array in arrays.items() if f"{name}/".startswith(f"{record}/")}
    if layer is not None or len(arrays) == 1:
        arrays = {name: _layer(name, array, layer) for name, array in arrays.items()}
    group = posixpath.commonpath([posixpath.dirname(name) for name in arrays])
    return group, {name.removeprefix(f"{group}/"): array for name, array in arrays.items()}


def _without_other_links(arrays: _Arrays) -> _Arrays:
    """If one group has every array of the file, itself or by a link, the other names for them add nothing."""
    groups: dict[str, _Arrays] = {}
    for name, array in arrays.items():
        groups.setdefault(posixpath.dirname(name), {})[name] = array
    distinct = len(set(map(id, arrays.values())))
    return next((own for own in groups.values() if len(set(map(id, own.values()))) == distinct), arrays)


def _real(values: np.ndarray) -> np.ndarray:
    """Complex numbers become the fields I and Q, and several rows of them a stack of such tables."""
    if values.dtype.kind != "c":
        return values
    if values.size in values.shape:
        return np.rec.fromarrays([values.real.ravel(), values.imag.ravel()], [("I", float), ("Q", float)])
    return np.stack([values.real, values.imag], -1)


def _layer(name: str, array: ArrayWithUnit, layer: int | None) -> ArrayWithUnit:
    """One table of an array with three axes. Other arrays stay as they are."""
    values = array.values
    if values.ndim != 3:
        return array
    if layer is not None and layer < len(values):
        return array._replace(values=values[layer])
    first = posixpath.join(name, "0")
    message = f"it holds {len(values)} tables of shape {values.shape[1:]}: give record, from {first}"
    if layer is not None:
        raise SeveralTables(f"{message}, got {layer}")
    error = SeveralTables(message)
    error.stacked = values.shape
    raise error


def _without_sensor_names(arrays: _Arrays) -> _Arrays:
    """Without a vector, such as of wavelengths, that has a value of its own for each column of a matrix."""
    shapes = [array.values.shape for array in arrays.values() if array.values.ndim == 2]
    widths = {width for rows, width in shapes if rows > width} - {rows for rows, _ in shapes}

    def names_sensors(values: np.ndarray) -> bool:
        return values.ndim == 1 and len(values) in widths and pd.Index(values.tolist()).is_unique

    return {name: array for name, array in arrays.items() if not names_sensors(array.values)}


def _selections(arrays: _Arrays, request: Request) -> Iterator[_Arrays]:
    """The sets of arrays that may be the table, with the most complete first."""

    def in_one_group(chosen: _Arrays) -> bool:
        return not any("/" in name for name in chosen)

    own = {name: array for name, array in arrays.items() if name not in request.apart}
    yield from filter(in_one_group, [arrays, own])

    named_lengths = {len(array.values) for name, array in arrays.items() if name in request.columns}
    long = {name: array for name, array in own.items() if array.values.size > _LONGEST_SETTING}
    if named_lengths:
        yield {name: array for name, array in arrays.items() if len(array.values) in named_lengths}
    elif len(long) > 1 and in_one_group(long):  # beside only one long array, a short one may be its angles
        yield long


def _side_by_side(arrays: _Arrays, request: Request) -> list[_Strip]:
    """The arrays as columns of one length. It is empty if they do not fit."""
    if any(array.values.ndim > (1 if array.values.dtype.names else 2) for array in arrays.values()):
        return []
    strips = _traces_by_key(arrays) if request.of_shots else None
    if strips is None:
        lengths = {len(array.values) for array in arrays.values() if array.values.ndim == 1}
        is_alone = len(arrays) == 1
        strips = [
            strip
            for name, array in arrays.items()
            for strip in _strips(name, array, lengths, request, is_alone)
        ]
    do_fit = len({len(strip.values) for strip in strips}) == 1
    return strips if do_fit and all(strip.values.ndim == 2 for strip in strips) else []


def _strips(
    name: str, array: ArrayWithUnit, lengths: set[int], request: Request, is_alone: bool
) -> list[_Strip]:
    """The columns of one array. `lengths` are those of the file's vectors, which show how a matrix lies."""
    values, unit = array
    if fields := values.dtype.names:
        prefix = "" if is_alone else f"{name} "
        return [_Strip(values[field][:, None], [prefix + field], unit) for field in fields]
    if values.ndim == 1:
        return [_Strip(values[:, None], [name], unit)]
    if lengths:
        is_sideways = len(values) not in lengths
    else:
        is_sideways = request.lies_sideways(*values.shape) and (request.of_shots or is_alone)
    values = values.T if is_sideways else values
    width = values.shape[1]
    enforce_width(width)
    names = [f"{name}[{index}]" for index in range(width)] if name and width > 1 else [name] * width
    return [_Strip(values, names, unit)]


def _traces_by_key(arrays: _Arrays) -> list[_Strip] | None:
    """A matrix beside a vector with a key, such as an angle, for each of its traces. None for other arrays.

    The columns are named as in `phi=30 deg`. A square matrix may lie either way, and so gives no columns.
    """
    if sorted(array.values.ndim for array in arrays.values()) != [1, 2]:
        return None
    (key_name, keys), (_, matrix) = sorted(arrays.items(), key=lambda item: item[1].values.ndim)
    rows, width = matrix.values.shape
    if keys.values.dtype.names or not 1 < len(keys.values) == min(rows, width):
        return None
    if rows == width:
        return []
    names = [f"{key_name}={key} {keys.unit}".strip() for key in keys.values]
    return [_Strip(matrix.values.T if rows < width else matrix.values, names, matrix.unit)]


def _frame(values: np.ndarray) -> pd.DataFrame:
    """With bytes as text, and in this machine's byte order, which is the only one that pandas takes."""
    if values.dtype.kind == "S":
        values = np.strings.decode(values, decoded(b" ".join(np.unique(values)))[1])
    return pd.DataFrame(values.astype(values.dtype.newbyteorder("="), copy=False), copy=False)

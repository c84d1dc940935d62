"""Tables from the named arrays of NumPy, MATLAB and HDF5 files."""

import io
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd
from isal import igzip_lib

from slaen_sf import limits, optional
from slaen_sf.io.reading import few
from slaen_sf.io.tables.table import Request, SeveralTables, Table, enforce_width, menu, pick

_File = Path | io.BytesIO


class _Array(NamedTuple):
    values: np.ndarray
    unit: str = ""


class _TooLarge(ValueError):
    pass


def enforce_unpacked(size: int) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise _TooLarge(
            f"it unpacks to more than the limit of {limits.MAX_FILE_BYTES:,} bytes: split the file"
        )


@contextmanager
def damaged(kind: str) -> Iterator[None]:
    """Each library has errors of its own for a file that it cannot read."""
    try:
        yield
    except _TooLarge, ImportError:
        raise
    except Exception as error:
        raise ValueError(f"it cannot be read as a {kind} ({error})") from None


def _opened(file: _File) -> BinaryIO:
    return file.open("rb") if isinstance(file, Path) else io.BytesIO(file.getvalue())


def _numpy(file: _File) -> dict[str, _Array]:
    with _opened(file) as opened:
        if isinstance(loaded := np.load(opened), np.ndarray):
            return {"": _Array(loaded)}
        return {name: _Array(loaded[name]) for name in loaded}


def _hdf5(file: _File) -> dict[str, _Array]:
    h5py = optional.h5py()

    def array(dataset: Any) -> _Array:
        values = np.asarray(dataset.asstr()[()] if h5py.check_string_dtype(dataset.dtype) else dataset[()])
        if values.dtype.names == ("real", "imag"):
            values = values["real"] + 1j * values["imag"]
        if kind := dataset.attrs.get("MATLAB_class"):  # which stores the axes in reverse
            is_data = kind not in (b"char", b"cell") and "MATLAB_empty" not in dataset.attrs
            values = values.T.squeeze() if is_data else np.array(0)
        if "scale_factor" in dataset.attrs:  # whole numbers, packed as netCDF and xarray do
            values = values * dataset.attrs["scale_factor"] + dataset.attrs.get("add_offset", 0)
        units = [np.ravel(text)[0] for key, text in dataset.attrs.items() if key.lower() in ("unit", "units")]
        return _Array(values, "".join(u.decode() if isinstance(u, bytes) else str(u) for u in units[:1]))

    with h5py.File(file, "r") as root:
        items: dict[str, Any] = {}
        root.visititems(items.__setitem__)
        datasets = {n: item for n, item in items.items() if isinstance(item, h5py.Dataset) and n[0] != "#"}
        enforce_unpacked(sum(dataset.nbytes for dataset in datasets.values()))
        # HDF5 lists trace10 before trace2.
        names = sorted(datasets, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
        return {name: array(datasets[name]) for name in names}


def _matlab(file: _File) -> dict[str, _Array]:
    from scipy.io import matlab

    def flat(name: str, value: Any) -> Iterator[tuple[str, _Array]]:
        is_cell = isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object)
        if is_cell and not all(isinstance(item, str) for item in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            for key, item in value.items():
                yield from flat(posixpath.join(name, str(key)), item)
        else:
            yield name, _Array(np.asarray(value))

    if matlab.matfile_version(file)[0] == 2:  # version 7.3
        return _hdf5(file)
    if matlab.matfile_version(file)[0] == 1:  # versions 5 to 7, which compress each variable
        with _opened(file) as opened:
            _enforce_inflated([variable.getvalue() for _, variable in matlab.varmats_from_mat(opened)])
    variables = matlab.loadmat(file, simplify_cells=True)
    return dict(flat("", {name: value for name, value in variables.items() if not name.startswith("__")}))


def _enforce_inflated(variables: list[bytes]) -> None:
    """Each is a MAT-file of its own. Structs do not state their size, so all are unpacked, and not kept."""
    size = 0
    for variable in variables:
        if variable[128:132] in (b"\x0f\0\0\0", b"\0\0\0\x0f"):  # compressed, in either byte order
            stream, packed = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB), variable[136:]
            while not stream.eof and (piece := stream.decompress(packed, 2**20)):
                size, packed = size + len(piece), b""
                enforce_unpacked(size)


LOADERS = {".npy": _numpy, ".npz": _numpy, ".mat": _matlab, ".h5": _hdf5, ".hdf5": _hdf5, ".hdf": _hdf5}


def read_arrays(file: _File, suffix: str, request: Request) -> Table:
    with damaged(f"{suffix} file"):
        stored = LOADERS[suffix](file)
    arrays = {name: array for name, array in stored.items() if array.values.ndim and array.values.size}
    if not arrays:
        raise ValueError("it holds no arrays")
    arrays = {name: array._replace(values=_real(array.values)) for name, array in arrays.items()}

    choices = {group: " (a group)" for name in arrays if (group := posixpath.dirname(name))}
    choices |= {name: f" {array.values.shape}" for name, array in arrays.items()}
    group, arrays = _in_record(arrays, request.record, choices)

    arrays = arrays if request.of_shots else _without_column_keys(arrays)
    for chosen in _selections(arrays, request):
        if table := _table(chosen, request):
            break
    else:
        raise SeveralTables(
            f"its arrays are not one table, so give record, or name the columns: {menu(choices)}"
        )
    others = [f"array {name!r}" for name in stored if name.removeprefix(f"{group}/") not in chosen]
    source = "" if request.record is None else f", record {request.record!r}"
    return Table(*table, source=source, counted_in="row", left_out=few(others))


def _in_record(
    arrays: dict[str, _Array], record: int | str | None, choices: dict[str, str]
) -> tuple[str, dict[str, _Array]]:
    """The group of the arrays that `record` picks, and these by their names within it."""
    layer = None
    if record is not None and record not in choices and any(a.values.ndim == 3 for a in arrays.values()):
        group, _, last = str(record).rpartition("/")
        record, layer = (group or None, int(last)) if last.isdecimal() else (record, None)
    if record is not None:
        record = pick(record, "arrays", choices)
        arrays = {name: array for name, array in arrays.items() if f"{name}/".startswith(f"{record}/")}
    group = posixpath.commonpath([posixpath.dirname(name) for name in arrays])
    return group, {
        name.removeprefix(f"{group}/"): _layer(array, layer, name, len(arrays))
        for name, array in arrays.items()
    }


def _without_column_keys(arrays: dict[str, _Array]) -> dict[str, _Array]:
    """A vector with a value of its own for each column of a tall matrix names the sensors."""
    shapes = [array.values.shape for array in arrays.values() if array.values.ndim == 2]
    widths = {width for rows, width in shapes if rows > width} - {rows for rows, _ in shapes}
    return {
        name: array
        for name, array in arrays.items()
        if not (array.values.shape in [(w,) for w in widths] and pd.Index(array.values.tolist()).is_unique)
    }


def _selections(arrays: dict[str, _Array], request: Request) -> Iterator[dict[str, _Array]]:
    """Those that may be the table, with the most complete first."""
    own = {name: array for name, array in arrays.items() if name not in request.apart}
    yield from (chosen for chosen in (arrays, own) if not any("/" in name for name in chosen))
    long = {name: array for name, array in own.items() if array.values.size > 10}
    if rows := {len(array.values) for name, array in arrays.items() if name in request.columns}:
        yield {name: array for name, array in arrays.items() if len(array.values) in rows}
    elif len(long) > 1 and not any(
        "/" in name for name in long
    ):  # beside only one, a short one may be angles
        yield long


def _real(values: np.ndarray) -> np.ndarray:
    """Complex numbers become the fields I and Q, and several rows of them a stack of such tables."""
    if values.dtype.kind != "c":
        return values
    if (values := values.reshape(-1) if values.size in values.shape else values).ndim == 1:
        return np.rec.fromarrays([values.real, values.imag], dtype=[("I", float), ("Q", float)])
    return np.stack([values.real, values.imag], -1)


def _layer(array: _Array, layer: int | None, name: str, arrays: int) -> _Array:
    values = array.values
    if values.ndim != 3:
        return array
    if layer is None or layer >= len(values):
        if arrays > 1 and layer is None:
            return array
        error = SeveralTables(
            f"it holds {len(values)} tables of shape {values.shape[1:]}: "
            f"give record, from {f'{name}/0' if name else 0}" + ("" if layer is None else f", got {layer}")
        )
        error.stacked = values.shape if layer is None else ()
        raise error
    return array._replace(values=values[layer])


def _table(arrays: dict[str, _Array], request: Request) -> tuple[pd.DataFrame, list[str], list[str]] | None:
    """Cells, names and units. None unless the arrays fit side by side."""
    if any(a.values.ndim > (1 if a.values.dtype.names else 2) for a in arrays.values()):
        return None
    parts = _traces_by_key(arrays) if request.of_shots else None
    if parts is None:
        lengths = {len(array.values) for array in arrays.values() if array.values.ndim == 1}
        parts = [
            part
            for name, array in arrays.items()
            for part in _parts(name, array, lengths, request, is_alone=len(arrays) == 1)
        ]
    if len({len(part.values) for part in parts}) != 1 or any(part.values.ndim != 2 for part in parts):
        return None
    names = [name for part in parts for name in part.names]
    enforce_width(len(names))
    frame = pd.concat([_frame(part.values) for part in parts], axis=1, ignore_index=True)
    return frame, names, [part.unit for part in parts for _ in part.names]


class _Part(NamedTuple):
    """Some columns of a table."""

    values: np.ndarray
    names: list[str]
    unit: str


def _parts(name: str, array: _Array, lengths: set[int], request: Request, is_alone: bool) -> list[_Part]:
    """`lengths` are those of the file's vectors, which show which way a matrix lies."""
    values, unit = array
    if fields := values.dtype.names:
        return [_Part(values[f][:, None], [f if is_alone else f"{name} {f}"], unit) for f in fields]
    if values.ndim == 1:
        return [_Part(values[:, None], [name], unit)]
    sideways = request.lies_sideways(*values.shape) and (request.of_shots or is_alone)
    values = values.T if (len(values) not in lengths if lengths else sideways) else values
    enforce_width(width := values.shape[1])
    return [_Part(values, [name and f"{name}[{i}]" for i in range(width)] if width > 1 else [name], unit)]


def _traces_by_key(arrays: dict[str, _Array]) -> list[_Part] | None:
    """A matrix beside a vector with a value, such as an angle, for each of its traces."""
    if sorted(a.values.ndim for a in arrays.values()) != [1, 2]:
        return None
    (key, (keys, key_unit)), (_, (values, unit)) = sorted(arrays.items(), key=lambda a: a[1].values.ndim)
    if keys.dtype.names or not 1 < len(keys) == min(values.shape):
        return None
    if len(set(values.shape)) == 1:  # either way is possible
        return []
    names = [f"{key}={k} {key_unit}".strip() for k in keys]
    return [_Part(values.T if len(values) == len(keys) else values, names, unit)]


def _frame(values: np.ndarray) -> pd.DataFrame:
    if values.dtype.kind == "S":
        values = np.strings.decode(values)
    return pd.DataFrame(values.astype(values.dtype.newbyteorder("="), copy=False), copy=False)

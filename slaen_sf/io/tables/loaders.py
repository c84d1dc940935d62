"""The named arrays of NumPy, MATLAB and HDF5 files.

Each loader gives a tree: dicts for groups, structs and cells, with an `ArrayWithUnit` at each leaf. Whatever
is no plain array is a `Skipped` leaf, so that one odd item costs nothing but itself.
"""

import re
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from isal import igzip_lib

from slaen_sf import optional
from slaen_sf.io.tables.unpacking import decoded, enforce_unpacked


class ArrayWithUnit(NamedTuple):
    """Numbers or text, and their unit if the file gives one."""

    values: np.ndarray
    unit: str = ""


class Skipped(NamedTuple):
    """An item that is not read, and what it is."""

    kind: str


type Tree = ArrayWithUnit | Skipped | dict[str, Tree]

_SPARSE = Skipped("a sparse matrix")
_OBJECT = Skipped("an object or a function")
_MATLAB_DATA = re.compile(r"double|single|u?int\d+|logical|char|cell|struct|canonical empty")
_MAT_HEADER_BYTES = 128
_MAT_COMPRESSED = (b"\x0f\0\0\0", b"\0\0\0\x0f")
"""The tag of a compressed variable, in either byte order. Its length takes another 4 bytes."""


def _load_numpy(file: BinaryIO) -> Tree:
    """An .npy or .npz file. Nothing is ever unpickled."""
    loaded = np.load(file, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return ArrayWithUnit(loaded)
    tree: dict[str, Tree] = {}
    for name in loaded:
        try:
            tree[name] = ArrayWithUnit(np.asarray(loaded[name]))
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            tree[name] = Skipped("Python objects, which are never unpickled")
    return tree


def _load_matlab(file: BinaryIO) -> Tree:
    """A MAT-file of any version. SciPy reads those up to 7, and 7.3 is HDF5."""
    from scipy.io import matlab

    major_version = matlab.matfile_version(file)[0]
    if major_version == 2:
        return _load_hdf5(file)
    if major_version == 1:
        _enforce_inflated([variable.getvalue() for _, variable in matlab.varmats_from_mat(file)])
    variables = matlab.loadmat(file, squeeze_me=True, struct_as_record=False, spmatrix=False)
    return {name: _from_scipy(value) for name, value in variables.items() if not name.startswith("__")}


def _from_scipy(value: Any) -> Tree:
    """One variable as `loadmat` gives it."""
    from scipy import sparse
    from scipy.io import matlab

    if sparse.issparse(value):
        return _SPARSE
    if isinstance(value, matlab.MatlabFunction | matlab.MatlabOpaque | matlab.MatlabObject):
        return _OBJECT
    if isinstance(value, matlab.mat_struct):
        return {name: _from_scipy(getattr(value, name)) for name in value._fieldnames}
    values = np.asarray(value)
    return _cells(values, _from_scipy) if values.dtype == object else ArrayWithUnit(values)


def _cells(items: np.ndarray, read: Callable[[Any], Tree]) -> Tree:
    """A cell or struct array, as a group with numbers for names. Cells of text become one array."""
    if items.ndim == 0:
        return read(items.item())
    parts: list[Any] = [_cells(item, read) if items.ndim > 1 else read(item) for item in items]
    if all(isinstance(part, ArrayWithUnit) and _is_one_text(part.values) for part in parts):
        return ArrayWithUnit(np.array([part.values for part in parts]))
    return {str(number): part for number, part in enumerate(parts)}


def _is_one_text(values: np.ndarray) -> bool:
    return values.dtype.kind == "U" and values.ndim == 0


def _enforce_inflated(variables: list[bytes]) -> None:
    """Applies the limit to variables that are each a MAT-file. Structs state no size, so all are measured."""
    size = 0
    for variable in variables:
        if not variable.startswith(_MAT_COMPRESSED, _MAT_HEADER_BYTES):
            continue
        stream = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
        packed = variable[_MAT_HEADER_BYTES + 8 :]
        while not stream.eof and (piece := stream.decompress(packed, 2**20)):
            packed = b""
            size += len(piece)
            enforce_unpacked(size)


def _load_hdf5(file: BinaryIO) -> Tree:
    """An HDF5 file, which netCDF 4 and MATLAB 7.3 files are too."""
    with optional.h5py().File(file, "r") as root:
        return _Hdf5Reader(root).read(root)


class _Hdf5Reader:
    """Reads each item of a file once, however many links lead to it, within the limit on their total size."""

    def __init__(self, root: Any) -> None:
        self.h5py = optional.h5py()
        self.root = root
        self.size = 0
        self.seen: dict[Any, Tree] = {}

    def read(self, item: Any) -> Tree:
        if item.id not in self.seen:
            self.seen[item.id] = Skipped("a link to a group above it")
            self.seen[item.id] = self._read_anew(item)
        return self.seen[item.id]

    def _read_anew(self, item: Any) -> Tree:
        matlab_class = _attribute_text(item, "MATLAB_class")
        if "MATLAB_sparse" in item.attrs:
            return _SPARSE
        if matlab_class and not _MATLAB_DATA.fullmatch(matlab_class):
            return _OBJECT
        if isinstance(item, self.h5py.Group):
            return self._struct(item) if matlab_class else self._group(item)
        is_dimension = _attribute_text(item, "NAME").startswith("This is a netCDF dimension but not")
        if getattr(item, "shape", None) is None or "MATLAB_empty" in item.attrs or is_dimension:
            return Skipped("empty")
        values = self._values(item)
        if matlab_class:
            return self._variable(values, matlab_class)
        if self.h5py.check_string_dtype(item.dtype):
            return ArrayWithUnit(values.astype(bytes))
        if values.dtype == object:
            return Skipped("references, or rows of unequal length")
        return ArrayWithUnit(_unpacked(values, item.attrs), _attribute_text(item, "units", "unit"))

    def _values(self, dataset: Any) -> np.ndarray:
        self.size += dataset.nbytes
        enforce_unpacked(self.size)
        values = np.asarray(dataset[()])
        return values["real"] + 1j * values["imag"] if values.dtype.names == ("real", "imag") else values

    def _group(self, group: Any) -> dict[str, Tree]:
        """The members in natural order, since HDF5 lists trace10 before trace2. #refs# is MATLAB's own."""
        members: dict[str, Tree] = {}
        for key in group:
            name = _text(key)
            if name in ("#refs#", "#subsystem#"):
                continue
            is_external = isinstance(group.get(key, getlink=True), self.h5py.ExternalLink)
            item = None if is_external else group.get(key)
            members[name] = Skipped("a link that leads out of the file") if item is None else self.read(item)
        in_order = sorted(members, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
        return {name: members[name] for name in in_order}

    def _variable(self, values: np.ndarray, matlab_class: str) -> Tree:
        """A variable of MATLAB 7.3, which stores its axes in reverse, and text as UTF-16."""
        if matlab_class == "char":
            rows = [row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in values.T]
            return ArrayWithUnit(np.squeeze(rows))
        if matlab_class == "cell":
            return _cells(values.T.squeeze(), lambda reference: self.read(self.root[reference]))
        return ArrayWithUnit(values.T.squeeze())

    def _struct(self, group: Any) -> Tree:
        """A struct of MATLAB 7.3. In an array of them, each field is a classless list of references."""
        if all("MATLAB_class" in field.attrs for field in group.values()):
            return self._group(group)
        fields = {name: self._values(field).T.squeeze() for name, field in group.items()}
        shape = next(iter(fields.values())).shape
        return _cells(
            np.arange(np.prod(shape, dtype=int)).reshape(shape),
            lambda number: {name: self.read(self.root[field.flat[number]]) for name, field in fields.items()},
        )


def _unpacked(values: np.ndarray, attributes: Any) -> np.ndarray:
    """By netCDF's conventions: NaN for fill values, and else `values * scale_factor + add_offset`."""
    if values.dtype.kind not in "iuf":
        return values
    for name in "_FillValue", "missing_value":
        if name in attributes and (is_fill := np.isin(values, attributes[name])).any():
            values = np.where(is_fill, np.nan, values)
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale = float(np.squeeze(attributes.get("scale_factor", 1)))
        offset = float(np.squeeze(attributes.get("add_offset", 0)))
        values = np.asarray(values.astype(float) * scale + offset)
    return values


def _attribute_text(item: Any, *names: str) -> str:
    """The first attribute with one of these names, in any case, or empty text."""
    wanted = [name.lower() for name in names]
    found = [text for key in item.attrs if key.lower() in wanted for text in np.ravel(item.attrs[key])]
    return _text(found[0]) if found and isinstance(found[0], str | bytes) else ""


def _text(value: str | bytes) -> str:
    """h5py gives bytes, or text in which it has escaped the bytes that are not UTF-8."""
    return decoded(value.encode(errors="surrogateescape") if isinstance(value, str) else bytes(value))[0]


LOADERS: dict[str, Callable[[BinaryIO], Tree]] = {
    ".npy": _load_numpy,
    ".npz": _load_numpy,
    ".mat": _load_matlab,
    ".h5": _load_hdf5,
    ".hdf5": _load_hdf5,
    ".hdf": _load_hdf5,
    ".nc": _load_hdf5,
}

"""What else MATLAB, NumPy, HDF5 and netCDF files hold, beside plain arrays."""

import io
import struct

import numpy as np
import pytest
from helpers import h5py
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.io import savemat

import slaen_sf as sl

ANGLES, X = np.random.default_rng(0).uniform([[0], [-3]], [[6], [3]], (2, 50))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_record(record):
    assert_allclose([record.outcomes, record.angles], [X, ANGLES])


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


def test_objects_beside_the_arrays_of_an_npz_file_are_skipped_unopened():
    np.savez("run.npz", phase=ANGLES, x=X, settings={"gain": Explosive()})
    assert_record(record := sl.read_homodyne("run.npz"))
    assert "array 'settings' (Python objects" in str(record.reading)


def test_a_function_handle_and_a_sparse_matrix_in_a_workspace(tmp_path):
    savemat(handle := io.BytesIO(), {"f": {"function_handle": {"function": "sin"}}})
    inner = handle.getvalue()[128:]
    flags_shape_and_name = struct.pack("<4I2I2i2H4s", 6, 8, 16, 0, 5, 8, 1, 1, 1, 1, b"f")  # class 16
    savemat("run.mat", {"phase": ANGLES, "x": X, "mask": sparse.eye_array(50, format="csc")})
    with open("run.mat", "ab") as file:
        file.write(struct.pack("<2I", 14, len(flags_shape_and_name + inner)) + flags_shape_and_name + inner)
    assert_record(record := sl.read_homodyne("run.mat"))
    left_out = "array 'mask' (a sparse matrix); array 'f' (an object or a function)"
    assert record.reading.summary()["left out"] == left_out


def save_mat_73(path, variables):
    """Lists are cells, dicts are structs, and tuples of dicts are arrays of structs."""

    def referred(value):
        return write(file.require_group("#refs#"), str(next(names)), value).ref

    def write(group, name, value):
        if isinstance(value, dict | tuple):
            item, kind = group.create_group(name), "struct"
            for key in value if isinstance(value, dict) else value[0]:
                if isinstance(value, dict):
                    write(item, key, value[key])
                else:
                    item.create_dataset(
                        key, data=[[referred(each[key])] for each in value], dtype=h5py.ref_dtype
                    )
        elif isinstance(value, list):
            cells = [[referred(each)] for each in value]
            item, kind = group.create_dataset(name, data=cells, dtype=h5py.ref_dtype), "cell"
        elif isinstance(value, str):
            item, kind = group.create_dataset(name, data=np.uint16([[ord(c)] for c in value])), "char"
        else:
            item, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    names = iter(range(1000))
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_mat_5(path, variables):
    def as_scipy_takes(value):
        if isinstance(value, tuple):
            return np.array([tuple(each.values()) for each in value], [(key, object) for key in value[0]])
        return np.fromiter(value, object) if isinstance(value, list) else value

    savemat(path, {name: as_scipy_takes(value) for name, value in variables.items()})


@pytest.mark.parametrize("save", [save_mat_5, save_mat_73])
def test_cells_and_arrays_of_structs_read_alike_in_both_versions(save):
    save("cells.mat", {"traces": [X, -X]})
    assert_allclose(sl.read_homodyne("cells.mat", angle=[0, 1]).outcomes, [*X, *-X])
    save("structs.mat", {"runs": ({"phase": -ANGLES, "x": -X}, {"phase": ANGLES, "x": X})})
    assert_record(sl.read_homodyne("structs.mat", record="runs/1"))
    labels = ["µ" if x > 0 else "01" for x in X]
    save("labels.mat", {"a": X, "label": labels, "note": "warm"})
    assert list(sl.read_sensors("labels.mat").y) == labels


def test_the_insides_of_sparse_matrices_and_objects_are_no_outcomes():
    save_mat_73("run.mat", {"mask": {"jc": np.arange(50.0) % 7}, "when": np.arange(6.0) % 4})
    with h5py.File("run.mat", "r+") as file:
        file["mask"].attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=50)
        file["when"].attrs["MATLAB_class"] = np.bytes_("datetime")
    with pytest.raises(
        ValueError, match=r"no arrays, but only 'mask' \(a sparse matrix\), 'when' \(an object"
    ):
        sl.read_homodyne("run.mat")


@pytest.mark.parametrize("suffix", [".h5", ".nc"])
def test_packed_data_have_their_offset_and_their_fill_values_are_missing(suffix):
    with h5py.File(f"run{suffix}", "w") as file:
        file["phase"], file["x"] = ANGLES - 3, np.int32([-9999, *np.rint(1e8 * X[1:])])
        file["phase"].attrs["add_offset"] = [3.0]
        file["x"].attrs.update(scale_factor=1e-8, _FillValue=np.int32([-9999]))
    with pytest.raises(ValueError, match=r"row 0: column 'x' must hold a number.*give missing as nan"):
        sl.read_homodyne(f"run{suffix}")
    record = sl.read_homodyne(f"run{suffix}", missing=np.nan)
    assert_allclose([record.outcomes, record.angles], [X[1:], ANGLES[1:]], atol=1e-8)


@pytest.mark.parametrize("is_soft", [True, False])
def test_links_count_as_what_they_lead_to(is_soft):
    with h5py.File("run.h5", "w") as file:
        file["bench/lo"], file["run/x"] = ANGLES, X
        for name, target in {"run/phase": "/bench/lo", "latest": "/run", "run/top": "/"}.items():
            file[name] = h5py.SoftLink(target) if is_soft else file[target]
        file["run/gone"], file["run/far"] = h5py.SoftLink("/nowhere"), h5py.ExternalLink("other.h5", "/x")
    for name in None, "run", "latest":
        assert_record(record := sl.read_homodyne("run.h5", record=name))
    assert "'latest/gone' (a link that leads out of the file)" in str(record.reading)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_micro_signs_in_hdf5(encoding):
    with h5py.File("run.h5", "w") as file:
        file["phase"], file["x"], file["note"] = ANGLES, X, np.bytes_("5 µW".encode(encoding))
        file["x"].attrs["units"] = np.bytes_("µV".encode(encoding))
        file["label"] = np.where(X > 0, "µ".encode(encoding), b"m")
        file["nothing"] = h5py.Empty("f")
    assert_record(record := sl.read_homodyne("run.h5"))
    assert "outcomes in uV" in str(record.reading)
    assert set(sl.read_sensors("run.h5").y) == {"µ", "m"}

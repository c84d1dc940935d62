"""Workbooks, arrays, archives and encodings."""

import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlwt
from helpers import h5py, run_python
from numpy.testing import assert_allclose
from scipy.io import savemat

import slaen_sf as sl

ANGLES, X = np.random.default_rng(0).uniform([[0], [-3]], [[6], [3]], (2, 50))
TABLE = pd.DataFrame({"Angle (°)": np.rad2deg(ANGLES), "x (µV)": X})
TEXT = TABLE.to_csv(index=False)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_record(record):
    assert_allclose([record.outcomes, record.angles], [X, ANGLES])


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def save_mat_73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(values).T).attrs["MATLAB_class"] = np.bytes_(
                "double"
            )
        file.create_dataset("note", data=np.uint16([[104], [105]])).attrs["MATLAB_class"] = np.bytes_("char")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *((f"{code}.csv", TEXT.encode(code)) for code in ("utf-8", "utf-8-sig", "cp1252", "utf-16")),
        ("excel.txt", TEXT.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")),
        ("run.CSV.GZ", gzip.compress(TEXT.encode("cp1252"))),
        ("run.zip", zipped({"day/run.csv": TEXT, "__MACOSX/day/._run.csv": "\0"})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_encodings_and_archives(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert_record(record := sl.read_homodyne(name))
    assert "outcomes in uV" in str(record.reading)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_a_long_file_whose_first_accent_comes_late(tmp_path, encoding):
    text = "a,label\n" + "1.2345678,plain\n-2.345678,flat\n" * 20_000 + "3.5,bruité\n" * 2
    (tmp_path / "long.csv").write_bytes(text.encode(encoding))
    data = sl.read_sensors("long.csv")
    assert (data.y[-1], data.lines[-1]) == ("bruité", 40_003)


def test_a_workbook_lists_its_sheets():
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"Read me": ["first\nsecond"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Run 2", startrow=2, startcol=1, index=False)
        TABLE.astype(object).mask(X[3] == TABLE, "oops").to_excel(book, sheet_name="Bad")
    with pytest.raises(
        ValueError, match=r"3 sheets, so give record as one of: 'Notes' .*'Run 2' \(53 rows\)"
    ):
        sl.read_homodyne("book.xlsx")
    assert_record(record := sl.read_homodyne("book.xlsx", 2, 1, record="run 2"))
    assert "sheet 'Run 2', 50 rows (rows 4 to 53)" in str(record.reading)
    assert "sheet 'Notes'" in record.reading.summary()["left out"]
    with pytest.raises(ValueError, match=r"sheet 'Bad', row 5: .*'oops'"):
        sl.read_homodyne("book.xlsx", record=2)


def test_older_and_open_workbooks():
    TABLE.to_excel("book.ods", index=False)
    sheet = (book := xlwt.Workbook()).add_sheet("Run")
    for (row, column), cell in np.ndenumerate(np.vstack([TABLE.columns, TABLE.astype(object)])):
        sheet.write(row, column, cell)
    book.save("book.xls")
    for name in "book.ods", "book.xls":
        assert_record(sl.read_homodyne(name))


def test_an_archive_lists_its_files(tmp_path):
    (tmp_path / "runs.zip").write_bytes(zipped({"a.csv": "x\n1\n", "b.csv": TEXT}))
    with pytest.raises(ValueError, match=r"give record as one of: 'a\.csv', 'b\.csv'"):
        sl.read_homodyne("runs.zip")
    assert_record(sl.read_homodyne("runs.zip", record="b.csv"))


def test_matlab_files():
    savemat("rows.mat", {"theta": ANGLES, "x": X[:, None], "gain": 3, "who": "me"}, do_compression=True)
    savemat("struct.mat", {"run": {"phi": ANGLES, "outcomes": X}}, do_compression=True)
    savemat("settings.mat", {"phi": ANGLES, "x": X, "scope": {"range": [-1, 1]}})
    save_mat_73("new.mat", theta=ANGLES, x=X[:, None])
    for name in "rows.mat", "struct.mat", "settings.mat", "new.mat":
        assert_record(sl.read_homodyne(name))
    assert sl.read_homodyne("rows.mat").reading.summary()["left out"] == "array 'gain'; array 'who'"

    samples, labels = np.column_stack([X, ANGLES, -X]), 1.0 * (X > 0)
    savemat("old.mat", {"X": samples.T, "y": labels})
    save_mat_73("new.mat", X=samples, y=labels)
    for name in "old.mat", "new.mat":
        data = sl.read_sensors(name)
        assert_allclose(np.column_stack(data[:2]), np.column_stack([samples, labels]))


@pytest.mark.parametrize("flip", [np.asarray, np.transpose])
def test_a_matrix_of_traces_with_a_vector_of_angles(flip):
    savemat("scan.mat", {"data": flip([X, -X, 2 * X]), "angles": [0, 0.5, 1.25]})
    record = sl.read_homodyne("scan.mat")
    assert_allclose([record.outcomes, record.angles], [[*X, *-X, *2 * X], np.repeat([0, 0.5, 1.25], 50)])


def test_the_vacuum_may_be_an_array_of_another_length():
    noise = np.r_[X, X]
    savemat("scan.mat", {"data": [X, -X], "angles": [0, 1.25], "vac": noise})
    savemat("run.mat", {"x": np.r_[X[1:], X[0]], "phi": ANGLES, "vac": noise})
    for name, raw in ("scan.mat", np.r_[X, -X]), ("run.mat", np.roll(X, -1)):
        assert_allclose(
            sl.read_homodyne(name, vacuum="vac").outcomes, (raw - X.mean()) / 2 / noise.std(ddof=1)
        )


def test_hdf5_groups_units_and_arrays_of_other_lengths():
    with h5py.File("runs.h5", "w") as file:
        file["one/phase"], file["one/x"] = np.rad2deg(ANGLES), X
        file["two/phase"], file["two/x"], file["two/vacuum"] = ANGLES, X, np.r_[X, X]
        file["one/phase"].attrs["units"] = "deg"
    with pytest.raises(ValueError, match=r"give record.*'one' \(a group\).*'two/vacuum' \(100,\)"):
        sl.read_homodyne("runs.h5")
    assert_record(sl.read_homodyne("runs.h5", record="one"))
    assert_record(sl.read_homodyne("runs.h5", "x", "phase", record="two"))
    assert_record(sl.read_homodyne("runs.h5", "two/x", "two/phase", angle_unit="rad"))
    assert len(sl.read_homodyne("runs.h5", record="two/vacuum").outcomes) == 100
    calibrated = sl.read_homodyne("runs.h5", "x", "phase", record="two", vacuum="two/vacuum")
    assert_allclose(calibrated.outcomes, (X - X.mean()) * 0.5 / np.r_[X, X].std(ddof=1))


def test_hdf5_traces_come_in_the_order_of_their_numbers_and_are_unpacked():
    with h5py.File("runs.h5", "w") as file:
        file["trace1"], file["trace2"], file["trace10"] = X, 2 * X, np.rint(1e9 * X).astype(int)
        file["trace10"].attrs["scale_factor"] = 3e-9
    assert_allclose(sl.read_homodyne("runs.h5", angle=[0, 1, 2]).outcomes, [*X, *2 * X, *3 * X], atol=1e-8)


@pytest.mark.parametrize(
    "suffix", [".xlsx", ".xls", ".ods", ".mat", ".h5", ".csv.gz", ".zip", ".npy", ".npz"]
)
@pytest.mark.parametrize("content", [b"", TEXT.encode(), gzip.compress(TEXT.encode())[:99]], ids=len)
def test_a_damaged_file_is_refused_by_name(tmp_path, suffix, content):
    (tmp_path / f"bad{suffix}").write_bytes(content)
    with pytest.raises(ValueError, match=f"^bad{suffix}: "):
        sl.read_homodyne(f"bad{suffix}")


@pytest.mark.parametrize(
    "content", [X.tobytes(), np.int16(99 * X).tobytes(), b"WAVEDESC\0\0\0\0" + TEXT.encode()], ids=len
)
def test_another_binary_file_is_refused_as_such(tmp_path, content):
    (tmp_path / "trace.trc").write_bytes(content)
    with pytest.raises(ValueError, match="it is a binary file"):
        sl.read_homodyne("trace.trc")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip", "a.xlsx", "a.npz", "a.mat", "struct.mat", "a.h5"])
def test_a_file_that_unpacks_past_the_limit_is_refused_without_taking_the_memory(tmp_path, monkeypatch, name):
    zeros = np.zeros(2**21)
    if name.endswith(".mat"):
        savemat(name, {"x": zeros if name == "a.mat" else {"inside": zeros}}, do_compression=True)
        monkeypatch.delattr("scipy.io.matlab.loadmat")  # the block that gives the sizes is this whole file
    elif name == "a.h5":
        with h5py.File(name, "w") as file:
            file.create_dataset("x", data=zeros, compression="gzip")
    else:
        packed = gzip.compress(zeros.tobytes()) if name.endswith("gz") else zipped({"x.npy": zeros.tobytes()})
        (tmp_path / name).write_bytes(packed)
    monkeypatch.setattr(sl.limits, "MAX_FILE_BYTES", zeros.nbytes - 1)
    read = sl.read_homodyne
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="unpacks to more than the limit"):
            read(name)
        assert tracemalloc.get_traced_memory()[1] < zeros.nbytes / 4 or name.endswith(".mat")
    finally:
        tracemalloc.stop()


def test_reading_loads_no_simulator(tmp_path):
    (tmp_path / "run.csv").write_text(TEXT, "utf-8")
    result = run_python("""
import sys, slaen_sf as sl
sl.read_homodyne("run.csv"), sl.read_sensors("run.csv", labelled=False), sl.read_squeezing
print({"strawberryfields", "sklearn", "tensorflow"} & set(sys.modules))
""")
    assert result.stdout == "set()\n"

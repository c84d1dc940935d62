"""Sensor tables: what is a sensor, what is a label, and what is neither."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import slaen_sf as sl
from slaen_sf.cli import app

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(60, 2)), np.repeat([0, 1], 30)
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "Present": Y})
GAPS = np.cumsum(RNG.integers(1, 9, 60))
DATES = pd.Timestamp("2031-03-01") + pd.to_timedelta(GAPS, "h")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(table, name="table.csv", **options):
    table.to_csv(name, **{"index": False} | options)
    return name


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("", GAPS), ("", RNG.permutation(1000)[:60]), ("Unnamed: 0", RNG.permutation(60)), ("k", GAPS[::-1]),
        ("k", RNG.permutation(60)), ("Patient ID", RNG.integers(0, 10**6, 60)), ("run_id", Y + 7),
        ("code", [f"S{k}" for k in GAPS]), ("code", [f"#{k}" for k in GAPS]), ("when", DATES),
        ("when", DATES.strftime("%d.%m.%Y")), ("when", DATES.strftime("%d %b %Y")),
        ("when", np.where(Y, "2031-03-01", "2031-03-02")), ("when", DATES.strftime("%H:%M")),
        ("when", 1.9e9 + GAPS / 7), ("when", 47_000 + GAPS / 24), ("Timestamp", RNG.uniform(0, 9, 60)),
        ("", np.r_[:30, :30]), ("k", np.r_[:30, :30]), ("subject", GAPS // 50),
        ("t", GAPS / 7), ("sampleid", GAPS % 17), ("ID_run", GAPS % 17), ("Lfd. Nr.", GAPS % 17),
        ("Time of day", GAPS % 17), ("Year", 2030 + Y), ("elapsed time (s)", GAPS / 7),
        ("t (us)", GAPS % 17 / 7), ("Sekunden", np.r_[:30, :30] / 8), ("fold", GAPS % 5),
    ],
)  # fmt: skip
@pytest.mark.parametrize("place", [0, 3])
def test_ids_and_times_are_neither_sensors_nor_labels(name, values, place):
    table = TABLE.copy()
    table.insert(place, name, values)
    data = sl.read_sensors(saved(table))
    assert_allclose(np.column_stack(data[:2]), TABLE)
    assert data.ignored == [name or str(place)]


def test_row_names_as_r_writes_them():
    table = TABLE.set_axis([str(k) for k in GAPS])
    for options in {"quoting": 2}, {"quoting": 2, "sep": " "}, {}:
        X_read, y, _ = sl.read_sensors(saved(table, index=True, index_label=False, **options))
        assert_allclose(X_read[["a", "b"]].assign(y=y), TABLE)


def test_measurements_that_resemble_ids_stay_sensors():
    table = TABLE.assign(T=X[:, 0] + 290, counts=RNG.integers(0, 10**5, 60))
    table = table.assign(
        **{"Id (A)": X[:, 1], "rise time": X[:, 0] ** 2, "Ts": X[:, 0], "N": np.rint(50 + 7 * X[:, 0])}
    )
    assert list(sl.read_sensors(saved(table), "Present").X) == list(table.drop(columns="Present"))


@pytest.mark.parametrize(
    "classes",
    [
        ["#1", "01", "1"],
        ["1", "01"],
        ["01", "02"],
        ["1", "1.0"],
        ["1.1", "1.10"],
        ["NA", "nan"],
        ["%a", "b"],
        ["# 1", "1"],
        ["# 1", "# 2"],
        ["//a", "#", "!b"],
        ["a long name", "a long nose"],
        ["000000001", "00000001"],
    ],
)
@pytest.mark.parametrize("order", [["kind", "a"], ["a", "kind"]])
def test_labels_stay_as_typed(classes, order):
    for labels in np.resize(classes, 60), np.repeat(classes, 60 // len(classes)):
        path = saved(TABLE.assign(kind=labels)[order])
        data = sl.read_sensors(path, "kind" if "1.1" in classes else None)
        assert (list(data.y), list(data.lines)) == (list(labels), list(range(2, 62)))


@pytest.mark.parametrize("late", ["01", "#1", "one", "more than eight"])
def test_labels_stay_as_typed_in_a_long_file(tmp_path, late):
    (tmp_path / "long.csv").write_text("label,a\n" + "1,0.5\n2,-0.5\n" * 200_000 + f"{late},1.5\n" * 2)
    assert pd.Series(sl.read_sensors("long.csv").y).value_counts().to_dict() == {"1": 2e5, "2": 2e5, late: 2}


def test_numbers_far_below_a_long_label_stay_as_typed(tmp_path):
    (tmp_path / "long.csv").write_text(
        "a,label\n" + "1.5,not yet known\n" * 300 + "0.5,01\n2.5,1\n" * 300_000
    )
    assert list(sl.read_sensors("long.csv").y[[0, -2, -1]]) == ["not yet known", "01", "1"]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [(["-1", "+1"], [-1, 1]), (["0.0", "1.000e+00"], [0, 1]), (["FALSE", "TRUE"], [False, True])],
)
def test_plain_labels_keep_their_type(classes, expected):
    y = sl.read_sensors(saved(TABLE.assign(Present=np.repeat(classes, 30)))).y
    assert [(value, type(value)) for value in y[[0, -1]].tolist()] == [(e, type(e)) for e in expected]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.assign(site=np.resize(["roof", "cellar"], 60)), r"columns \[2, 3\] could all hold the labels"),
        (TABLE.assign(shift=np.resize([1, 2, 3], 60)), "could all hold the labels, so give label"),
        (TABLE.assign(label=Y, target=1 - Y), "could all hold the labels"),
        (TABLE[["a", "b"]].assign(when=DATES), "not clear which column holds the labels"),
        (TABLE.assign(a=RNG.permutation(10**5)[:60]), "'a' holds whole numbers.*may be ids"),
        (TABLE.assign(b=RNG.permutation(GAPS) * 999 + 19 * 10**8), "'b' holds whole numbers.*or times"),
        (TABLE.sort_values("a"), "'a' runs one way like a clock.*give columns"),
        (TABLE.assign(b=[f"{b:.4f} V" for b in X[:, 1]]), "line 2: column 'b' must hold a finite number"),
        (TABLE.assign(b=[f"{5e3 + b:,.2f}" for b in X[:, 1]]), "column 'b' must hold a finite number"),
        (TABLE.assign(b=X[:, 1] + 1j), "column 'b' must hold a finite number"),
        (TABLE.assign(label=np.where(Y, "yes", "no")), "'Present' has one value for each class"),
    ],
)
def test_a_guess_that_is_not_safe_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        sl.read_sensors(saved(table))


@pytest.mark.parametrize("header", ["kind,a", "# kind,a"])
def test_comments_beside_labels_stay_comments(tmp_path, header):
    rows = "rock,1.5\nmine,2.5\n" * 3
    (tmp_path / "table.csv").write_text(f"# gain,2.5\n{header}\n{rows}# rock,9.5\n# relocked\n{rows}")
    data = sl.read_sensors("table.csv")
    assert list(data.y) == ["rock", "mine"] * 6
    assert "the comments in 2 lines (9, 10)" in str(data.reading)


def test_a_header_of_numbers_and_a_row_of_totals_are_no_samples(tmp_path):
    saved(TABLE.set_axis([400, 410, "label"], axis=1).set_axis([f"S{k}" for k in GAPS]), index=True)
    (tmp_path / "table.csv").write_text((tmp_path / "table.csv").read_text() + "Total,3.5,2.5,30\n")
    data = sl.read_sensors("table.csv")
    assert_allclose(data.X[["400", "410"]], X)
    assert "line 62 with totals" in str(data.reading)


def test_an_array_a_sheet_or_a_file_for_each_class(tmp_path):
    np.save("stack.npy", X.reshape(2, 30, 2))
    np.save("complex.npy", X.view(complex).reshape(2, 30))
    np.savez("named.npz", ground=X[:20], excited=X[20:])
    (tmp_path / "classes").mkdir()
    saved(TABLE[:20][["a", "b"]], "classes/01.csv"), saved(TABLE[20:][["a", "b"]], "classes/1.csv")
    for data, y in [
        (sl.read_sensors("stack.npy"), Y),
        (sl.read_sensors("complex.npy"), Y),
        (sl.read_sensors("named.npz", record=["ground", "excited"]), ["ground"] * 20 + ["excited"] * 40),
        (sl.read_sensors("classes"), ["01"] * 20 + ["1"] * 40),
    ]:
        assert_allclose(data.X, X)
        assert list(data.y) == list(y)
    with pytest.raises(ValueError, match=r"'ground' \(20, 2\).*give record as a list"):
        sl.read_sensors("named.npz")
    saved(TABLE[["b", "a"]], "classes/2.csv")
    with pytest.raises(ValueError, match="the same columns"):
        sl.read_sensors("classes")


def test_tables_that_are_classes_lend_no_column_to_the_labels():
    def files(**extra):
        return [saved(TABLE[["a", "b"]].assign(**extra)[k == Y], f"{k}.csv") for k in (0, 1)]

    for extra, message in [
        ({"status": np.resize(["ok", "warm"], 60)}, "may be the tables, or stand in column 'status'"),
        ({"setpoint": 2.5 * Y}, "'setpoint' has one value for each class"),
    ]:
        with pytest.raises(ValueError, match=message):
            sl.read_sensors(files(**extra))
        assert list(sl.read_sensors(files(**extra), columns=["a", "b"]).y) == list(map(str, Y))
    with pytest.raises(ValueError, match="same order and units"):
        sl.read_sensors([saved(pd.DataFrame({f"U ({u})": X[:, 0]}), f"{u}.csv") for u in ("V", "mV")])


def test_a_vector_that_names_the_sensors_does_not_turn_the_matrix():
    np.savez("spectra.npz", X=X, wavelengths=[400.0, 410.0])
    assert_allclose(sl.read_sensors("spectra.npz", labelled=False).X, X)


def test_uneven_wavelengths_above_spectra_are_no_sample():
    spectra = pd.DataFrame(np.tile(X, 6).round(4), columns=(400 + np.arange(12) ** 1.3).round(4))
    assert_allclose(sl.read_sensors(saved(spectra), labelled=False).X, spectra)


def test_y_between_x_and_z_is_a_sensor():
    table = pd.DataFrame(np.rint(X[:, [0, 1, 0]]), columns=list("xyz")).assign(kind=np.where(Y, "up", "down"))
    assert list(sl.read_sensors(saved(table)).X) == list("xyz")


def test_a_wide_table_loses_its_ids_and_times_as_a_narrow_one_does():
    wide = pd.DataFrame(np.tile(X, 15)).add_prefix("s")
    others = {"k": GAPS, "Timestamp": X[:, 0], "when": 1.9e9 + GAPS / 7, "Sekunden": np.r_[:30, :30] / 8}
    data = sl.read_sensors(saved(wide.assign(**others, Present=Y)))
    assert (data.ignored, list(data.y)) == (list(others), list(Y))
    assert_allclose(data.X, wide)
    data.X.iloc[0, 0] = 1  # it is the caller's own
    with pytest.raises(ValueError, match="line 9: column 's4' must hold a finite number"):
        sl.read_sensors(saved(wide.assign(s4=wide.s4.mask(wide.index == 7), label=Y)))


def test_a_table_with_20000_columns():
    wide = RNG.normal(size=(8, 20_000)).round(4)
    rows = [",".join([*map(str, row), "ab"[k % 2]]) for k, row in enumerate(wide)]
    with open("wide.csv", "w") as file:
        print(",".join([*(f"s{k}" for k in range(20_000)), "kind"]), *rows, sep="\n", file=file)
    data = sl.read_sensors("wide.csv")
    assert np.array_equal(data.X, wide)
    assert len(str(data.reading)) < 400


def test_rows_know_their_lines_and_commands_say_what_they_read(tmp_path):
    lines = TABLE.assign(Present=1 * (X[:, 0] > 0), note="").to_csv().splitlines()
    lines[3:3] = ["", "# relocked"]
    lines[5] += '"two\nlines"'
    (tmp_path / "table.csv").write_text("\n".join(lines))
    data = pickle.loads(pickle.dumps(sl.read_sensors("table.csv")))
    assert list(data.lines[:4]) == [2, 3, 6, 8]
    for command in ["classify", "--runs", "2"], ["pca"]:
        line = [*command, "table.csv", "--shots", "600", "--label", "Present"]
        assert CliRunner().invoke(app, line).stdout.startswith(str(data.reading))
    printed = json.loads(CliRunner().invoke(app, [*line, "--json"]).stdout)
    assert [column["name"] for column in printed["reading"]["files"][0]["used"]] == ["a", "b", "Present"]


@pytest.mark.parametrize("header", [True, False])
def test_numbered_classes_are_no_sensor_where_no_label_is_needed(header):
    path = saved(TABLE, header=header)
    with pytest.raises(ValueError, match="may be classes: give it as label, or give columns"):
        sl.read_sensors(path, labelled=False)
    assert "may be classes" in str(CliRunner().invoke(app, ["pca", path]).exception)
    assert_allclose(sl.read_sensors(path, -1, labelled=False).X, X)
    assert_allclose(sl.read_sensors(path, columns=[0, 1, 2], labelled=False).X, TABLE)
    for coarse in np.rint(X), TABLE.rename(columns={"Present": "counts"}):
        assert_allclose(sl.read_sensors(saved(pd.DataFrame(coarse)), labelled=False).X, coarse)

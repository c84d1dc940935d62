"""The layouts in which labs keep homodyne records."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_normal
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import slaen_sf as sl
from slaen_sf.cli import app

RNG = np.random.default_rng(1)
Z = 2 * np.exp(0.6j) + 0.5 * (RNG.normal(size=40) + 1j * RNG.normal(size=40))
TIME, ANGLES = np.arange(40) / 10, RNG.uniform(0, 2 * np.pi, 40)
X = 2 * np.cos(ANGLES - 0.6) + 0.5 * RNG.normal(size=40)
DEGREES = [0, 30, 60, 90, 120, 150]
TRACES = 2 * np.cos(np.deg2rad(DEGREES)[:, None] - 0.6) + 0.5 * RNG.normal(size=(6, 70))
R, THETA = np.abs(Z), np.angle(Z, deg=True)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(columns, name="run.csv", **options):
    pd.DataFrame(columns).to_csv(name, **{"index": False} | options)
    return name


def assert_shots(record, outcomes, angles):
    assert_allclose([record.outcomes, record.angles], [outcomes, angles], atol=1e-9)


def assert_traces(record):
    assert_shots(record, TRACES.ravel(), np.repeat(np.deg2rad(DEGREES), 70))


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"Time (s)": TIME, "X (V)": Z.real, "Y (V)": Z.imag, "R (V)": R, "Theta (deg)": THETA}, {}),
        ({"Phase": THETA, "Y": Z.imag, "X": Z.real}, {}),
        ({"R (V)": R, "Theta (deg)": THETA}, {}),
        ({"Demod 1 Phase [rad]": np.angle(Z), "Demod 1 Magnitude [V]": R}, {}),
        ({"r": R, "θ": THETA}, {"angle_unit": "deg"}),
        ({"Amplitude": R, "Phase/°": THETA}, {"polar": ("Amplitude", "Phase")}),
        ({"Q_V": Z.imag, "I_V": Z.real}, {}),
        ({"Q_V": Z.imag, "I_V": Z.real}, {"iq": True}),
        ({"chQ": Z.imag, "chI": Z.real}, {"iq": True}),
        ({"Quadrature": Z.imag, "In-phase": Z.real}, {}),
        ({"QData": Z.imag, "IData": Z.real}, {}),
        ({"Im(z)": Z.imag, "Re(z)": Z.real}, {}),
        ({"imag(S21)": Z.imag, "real(S21)": Z.real}, {}),
        ({"Vy": Z.imag, "Vx": Z.real, "Gain": 10}, {}),
        ({"p": Z.imag, "q": Z.real}, {}),
        ({"t": TIME, "A (mV)": 1e3 * Z.real, "B (µV)": 1e6 * Z.imag}, {"iq": True}),
        ({"I / nA": 1e9 * Z.real, "Q in pA": 1e12 * Z.imag}, {}),
        ({"Alice_X": X, "Alice_P": -X, "Bob_P": Z.imag, "Bob_X": Z.real}, {"iq": "bob"}),
        ({"a": X, "b": Z.imag, "c": Z.real}, {"iq": ("c", 1)}),
    ],
)
def test_both_quadratures_go_by_their_names_and_units(columns, options):
    assert_shots(sl.read_homodyne(saved(columns), **options), Z.view(float), [0, np.pi / 2] * 40)


@pytest.mark.parametrize(
    ("name", "turn"),
    [
        ("LO Phase (cyc)", 1), ("phase/2pi", 1), ("phi [2π rad]", 1), ("theta/π", 2),
        ("loPhaseDeg", 360), ("PHASE (MRAD)", 2e3 * np.pi), ("phase_mdeg", 360e3), ("φ (µrad)", 2e6 * np.pi),
        ("Quadrature angle", 2 * np.pi), ("angle (units of pi)", 2),
    ],
)  # fmt: skip
def test_known_angle_units_are_converted(name, turn):
    record = sl.read_homodyne(saved({"Time (ms)": TIME, name: ANGLES * turn / (2 * np.pi), "Signal (V)": X}))
    assert_shots(record, X, ANGLES)
    assert_allclose(record.times, TIME / 1e3)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"phase (waves)": ANGLES / 7, "x": X}, {}, "unit 'waves' .* not known, so give angle_unit"),
        ({"phase": ANGLES, "x (furlongs)": X}, {}, "unit 'furlongs' .* not known, so give unit"),
        ({"phase_waves": ANGLES / 7, "x": X}, {}, "'phase_waves' may hold the oscillator's angles"),
        ({"X mV": Z.real, "Y statV": Z.imag}, {}, "may hold angles or a second quadrature"),
        ({"x": X, "ramp": TIME}, {}, "and span for a ramp"),
        ({"I/statV": Z.real, "Q/statV": Z.imag}, {}, "unit 'statV'"),
        ({"phase error": ANGLES, "x": X}, {}, "give angle_column"),
        ({"Winkel": np.linspace(0, np.pi, 40), "x": X}, {}, "give angle_column"),
        ({"phase": np.linspace(0, 1, 40), "x": X}, {}, "need not be radians"),
        ({"phase": np.resize(np.arange(8) / 4, 40), "x": X}, {}, "need not be radians"),
        ({"phase": np.resize([0, 1, 2, 3], 40), "x": X}, {}, "need not be radians"),
        ({"x": np.resize([0, 45, 90], 40), "y": X}, {}, "the axis of a plot"),
        ({"x": np.resize(TIME[:20], 40), "y": X}, {}, "the axis of a plot"),
        ({"x": RNG.permutation(np.linspace(0, np.pi, 40)), "y": X}, {}, "the axis of a plot"),
        ({"m45deg": X, "m90deg": -X}, {}, "give no angles"),
        ({"22_5deg": X, "67_5deg": -X}, {"angle_unit": "deg"}, "give no angles"),
        ({"1/4 pi": X, "3/4 pi": -X}, {}, "give no angles"),
        ({"phase": ANGLES, "std dev": R}, {}, "noise powers"),
        ({"LO phase": ANGLES, "R (V)": R}, {}, "which column holds the outcomes"),
        ({"x1pi4": X, "x3pi4": -X}, {}, "give no angles"),
        ({"piezo": TIME, "x": X}, {"angle_column": "piezo"}, "or span if it is a piezo's ramp"),
        ({"piezo (V)": TIME, "x": X}, {"angle_column": "piezo", "angle_unit": "rad"}, "voltages: give span"),
        ({"X": Z.real, "Theta (deg)": THETA}, {}, "as a lock-in's measured phase"),
        ({"X": Z.real, "Y": Z.imag, "Theta": THETA}, {"angle_column": "Theta"}, "is a measured phase"),
        ({"X": Z.real, "Y": Z.imag, "phase": ANGLES}, {}, "both quadratures and an angle"),
        ({"Amplitude": R, "Phase (deg)": THETA}, {}, "give polar, or angle_column"),
        ({"R": R, "Theta": np.angle(Z)}, {}, "degrees or radians"),
        ({"I": Z.real, "Q": Z.imag}, {"iq": ("Q", "I")}, "I and then Q"),
        ({"I (mV)": Z.real, "Q": Z.imag}, {}, "in mV and no unit"),
        ({"I (V)": Z.real, "Q (A)": Z.imag}, {}, "in V and A"),
        ({"I (V)": Z.real, "Q (mV)": Z.imag}, {"vacuum_variance": 1}, "several units"),
        ({"I": Z.real, "Q": [f"{q} V" for q in Z.imag]}, {}, "line 2: column 'Q' must hold a number"),
        ({"I1": X, "Q1": X, "I2": X, "Q2": X}, {}, r"\(0, 1\) and \(2, 3\) are all pairs"),
        ({"t": TIME, "Power (dBm)": X - 80}, {}, "noise powers in dBm.*read_squeezing"),
        ({"t": TIME, "Trace 1": X - 80}, {}, "as noise powers in dBm do"),
        ({"t": TIME, "Noise power": X - 80}, {}, "noise powers"),
        ({"t": TIME, "Trace (µW)": X + 9}, {}, "noise powers"),
        ({"t": TIME, "x": X}, {"span": 720}, "may be degrees"),
        ({"t": TIME, "x": X}, {"span": "fit"}, "too dim"),
        (dict(zip(DEGREES, TRACES, strict=True)), {}, "are angles, give angle_unit"),
        ({"CH1": X, "CH2": -X}, {"angle_unit": "deg"}, "give no angles"),
        ({"CH1": X, "CH3": -X}, {"angle_unit": "deg"}, "give no angles"),
        ({"run3": X, "run5": -X, "run6": X}, {"angle_unit": "deg"}, "give no angles"),
        ({"10 mW": X, "20 mW": -X}, {"angle_unit": "deg"}, "give no angles"),
        ({"x22_5": X, "x67_5": -X}, {"angle_unit": "deg"}, "give no angles"),
        ({"phi=0": X, "phi=0.5": -X}, {}, "are angles, give angle_unit"),
        ({"t1": X, "t10": X, "t2": X}, {"angle": [0, 1, 2]}, "and angle in another"),
        ({"phase": np.linspace(0, 4, 40), "x": X}, {}, "need not be radians"),
        ({"x": X, "Piezo (V)": -TIME}, {"span": "2pi"}, "may be the ramp"),
        ({"phi": TIME, "a": X, "b": X}, {"outcome_column": [1, 2], "angle_column": 0}, "one outcome_column"),
        ({"I": Z.real, "Q": Z.imag}, {"vacuum": X}, r"vacuum must be complex or have shape \(shots, 2\)"),
        ({"phase": ANGLES, "x": X}, {"vacuum": np.c_[TIME, X]}, r"vacuum must have shape \(shots,\)"),
        ({"a": X, "b": -X}, {"angle": [0, 1, 2]}, "each of the 2 columns, got 3"),
    ],
)
def test_a_guess_that_is_not_safe_is_refused(columns, options, message):
    with pytest.raises(ValueError, match=message):
        sl.read_homodyne(saved(columns), **options)


def test_a_lock_ins_x_that_runs_one_way_is_no_axis():
    z = np.exp(0.7j * TIME)
    assert_allclose(sl.read_homodyne(saved({"t": TIME, "X": z.real, "Y": z.imag})).outcomes, z.view(float))


def test_one_column_of_a_lock_in_has_no_angles():
    record = sl.read_homodyne(saved({"X": Z.real, "R": R, "Theta (deg)": THETA}), "X")
    assert record.angles is None
    assert "'Theta (deg)' (a measured phase)" in str(record.reading)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (DEGREES, {"angle_unit": "deg"}),
        ([f"{a}°" for a in DEGREES], {}),
        ([f"{a} (deg)" for a in DEGREES], {}),
        ([f"CH1 at {a} deg (mV)" for a in DEGREES], {}),
        ([f"x_{a:03}" for a in DEGREES], {"angle_unit": "deg"}),
        (np.deg2rad(DEGREES), {"angle_unit": "rad"}),
        (list("abcdef"), {"angle": DEGREES, "angle_unit": "deg"}),
        (None, {"angle": np.deg2rad(DEGREES)}),
    ],
)
def test_a_column_per_angle(names, options):
    path = saved(pd.DataFrame(TRACES.T, columns=names), header=names is not None, index=names is not None)
    assert_traces(sl.read_homodyne(path, **options))
    assert_allclose(sl.read_homodyne(path, -3).outcomes, TRACES[3])


@pytest.mark.parametrize(
    "names", [("22p5deg", "67p5deg"), ("0p125pi", "0p375pi"), ("22.5°", "67.5°"), (".125pi", ".375pi")]
)
def test_the_decimals_of_an_angle_in_a_name_count(names):
    record = sl.read_homodyne(saved(dict.fromkeys(names, X)))
    assert_allclose(record.angles[[0, -1]], np.deg2rad([22.5, 67.5]))


@pytest.mark.parametrize("padding", ["", "NaN", "--"])
@pytest.mark.parametrize("missing", [None, np.nan])
def test_columns_may_differ_in_length(padding, missing):
    path = saved({0: pd.Series(X[:9]), 45: pd.Series(X), 90: pd.Series(X[:5])}, sep="\t", na_rep=padding)
    record = sl.read_homodyne(path, angle_unit="deg", missing=missing)
    assert_shots(record, [*X[:9], *X, *X[:5]], np.repeat([0, np.pi / 4, np.pi / 2], [9, 40, 5]))


def test_a_gap_at_one_angle_costs_the_others_no_shot():
    record = sl.read_homodyne(saved({"0 deg": X, "90 deg": [*X[:3], -999, *X[4:]]}), missing=-999)
    assert_allclose(record.outcomes, [*X, *np.delete(X, 3)])
    assert "line 5 of column '90 deg' marked as missing" in str(record.reading)


def test_a_list_of_angles_shows_which_way_a_matrix_lies():
    np.savetxt("rows.txt", TRACES[:, :20]), np.save("rows.npy", TRACES[:, :20])
    for name in "rows.txt", "rows.npy":
        assert_allclose(sl.read_homodyne(name, angle=np.deg2rad(DEGREES)).outcomes, TRACES[:, :20].ravel())


def test_a_folder_without_an_order_takes_no_list_of_angles(tmp_path):
    saved({"u": Z.real}, "x.csv"), saved({"u": Z.imag}, "p.csv")
    with pytest.raises(ValueError, match="no clear order"):
        sl.read_homodyne(tmp_path, angle=[0, np.pi / 2])


def test_angles_that_head_columns_of_counts_are_no_shots():
    counts = np.rint(50 * TRACES[[0, 3]])
    path = saved({0: counts[0], 90: counts[1]})
    for options in {"angle": [0, 90]}, {"header": True}:
        assert_allclose(sl.read_homodyne(path, angle_unit="deg", **options).outcomes, counts.ravel())


def test_a_row_per_angle_and_a_record_in_rows():
    np.savetxt("rows.txt", np.column_stack([DEGREES, TRACES]), header="angle, then shots")
    assert_traces(sl.read_homodyne("rows.txt", angle_unit="deg"))
    pd.DataFrame({"phase": ANGLES, "x": X}).T.to_csv("named.csv", header=False, sep=";", decimal=",")
    assert_shots(sl.read_homodyne("named.csv"), X, ANGLES)


def test_a_file_per_angle(tmp_path):
    (tmp_path / "scan").mkdir()
    paths = [f"scan/run7_lo_{angle}.dat" for angle in DEGREES]
    for path, trace in zip(paths, TRACES, strict=True):
        np.savetxt(path, trace[None])
    assert_traces(sl.read_homodyne(paths, angle=DEGREES, angle_unit="deg"))
    assert_traces(sl.read_homodyne("scan", angle_unit="deg"))
    assert_traces(sl.read_homodyne("scan", angle=np.deg2rad(DEGREES)))
    with pytest.raises(ValueError, match="and angle in another"):  # as a shell lists them
        sl.read_homodyne(sorted(paths), angle=DEGREES, angle_unit="deg")


@pytest.mark.parametrize(("marker", "unit"), [(1e8, None), (-999, "rad"), (-9999, "deg")])
def test_rows_with_a_marker_are_named_and_can_be_left_out(marker, unit):
    angles = np.rad2deg(ANGLES) if unit == "deg" else ANGLES.copy()
    angles[[0, 7]] = marker
    path = saved({"a": angles, "x": X}, header=False)
    with pytest.raises(ValueError, match=r"2 lines \(1, 8\).*give missing"):
        sl.read_homodyne(path, 1, 0, angle_unit=unit)
    record = sl.read_homodyne(path, 1, 0, angle_unit=unit or "rad", missing=marker)
    assert_shots(record, np.delete(X, [0, 7]), np.delete(ANGLES, [0, 7]))
    assert "2 lines (1, 8) marked as missing" in str(record.reading)


def test_a_span_over_the_record_counts_the_rows_that_are_missing():
    angles = np.delete(np.linspace(0, 4 * np.pi, 40), [5, 6])
    with_gaps = saved({"x": np.where(np.isin(np.arange(40), [5, 6]), "n/a", X)})
    assert_allclose(sl.read_homodyne(with_gaps, span="4pi", missing=np.nan).angles, angles)
    cut = saved(pd.DataFrame({"Time": TIME, "x": X}).drop([5, 6]))
    assert_allclose(sl.read_homodyne(cut, span=720, angle_unit="deg", angle=90).angles, angles + np.pi / 2)


@pytest.mark.parametrize(
    ("shape", "span", "bend"), [("line", 4 * np.pi, 0), ("triangle", 4 * np.pi, 0), ("line", "fit", 2)]
)
def test_the_error_bars_of_a_piezo_scan_match_its_scatter(rng, shape, span, bend):
    position = np.linspace(0, 1, 600) if shape == "line" else np.abs(np.linspace(-1, 1.6, 600) % 2 - 1)
    scores = []
    for _ in range(40):
        angles = 4 * np.pi * position + bend * position * (position - 1)
        x = 4 * np.cos(angles - 0.6) + 0.5 * rng.normal(size=600)
        np.savez("scan.npz", x=x, piezo=5 + 2 * position + 0.01 * rng.normal(size=600))
        found = sl.read_homodyne("scan.npz", angle_column="piezo", span=span).estimate_phase("mean")
        scores.append((found.phase - 0.6) / found.stderr)
        assert found.stderr < 0.07
    assert_normal(scores, 0, 1)


def test_the_vacuum_may_be_a_column_or_a_file_in_another_unit():
    noise = 0.5 * np.random.default_rng(0).normal(size=40)
    expected = (X - noise.mean()) * 0.5 / noise.std(ddof=1)
    beside = saved({"phase": ANGLES, "signal (V)": X, "blocked (mV)": 1e3 * noise}, "both.csv")
    assert_shots(sl.read_homodyne(beside, vacuum="blocked"), expected, ANGLES)
    signal = saved({"phase": ANGLES, "signal (V)": X})
    assert_shots(sl.read_homodyne(signal, vacuum=saved({"u (µV)": 1e6 * noise}, "v.csv")), expected, ANGLES)
    with pytest.raises(ValueError, match=r"in mV and no unit.*give unit"):
        sl.read_homodyne(beside, "blocked", vacuum=saved({"u": noise}, "v.csv"))
    with pytest.raises(FileNotFoundError, match=r"vacuum 'absent\.csv' is no file"):
        sl.read_homodyne(signal, vacuum="absent.csv")
    for unit, message in ("dBm", "noise powers"), ("nA", "V and nA"):
        with pytest.raises(ValueError, match=message):
            sl.read_homodyne(signal, vacuum=saved({f"u ({unit})": noise}, "v.csv"))


def test_the_vacuum_keeps_its_quadratures_apart_and_is_never_a_time_axis():
    noise = np.random.default_rng(0).normal(size=(40, 2)) * [1, 3] + [5, -5]
    expected = (np.c_[Z.real, Z.imag] - noise.mean(0)) * 0.5 / noise.std(0, ddof=1)
    for vacuum in noise, noise.T, noise @ [1, 1j]:
        record = sl.read_homodyne(saved({"I": Z.real, "Q": Z.imag}), vacuum=vacuum)
        assert_allclose(record.outcomes, expected.ravel())
    np.savetxt("v.txt", np.c_[TIME, noise[:, 0]])
    record = sl.read_homodyne(saved({"x": Z.real, "phase": ANGLES}), vacuum="v.txt")
    assert_allclose(record.outcomes, expected[:, 0])


def test_a_reading_accounts_for_every_column_and_line(tmp_path):
    saved({"n": range(40), "LO phase (deg)": np.rad2deg(ANGLES), "x (mV)": X, "temperature": R, "who": "me"})
    (tmp_path / "run.csv").write_text("Tuesday\n" + (tmp_path / "run.csv").read_text() + "# done\n")
    expected = {
        "file": "run.csv, 40 rows (lines 3 to 42)",
        "used": "column 2 'x (mV)' as outcomes in mV; column 1 'LO phase (deg)' as angles in deg",
        "left out": "column 0 'n' (a time or an axis); column 3 'temperature' (not chosen); "
        "column 4 'who' (text); line 1 above the table; the comments in line 43",
    }
    assert sl.read_homodyne("run.csv").estimate_phase().summary().items() >= expected.items()
    printed = CliRunner().invoke(app, ["phase", "run.csv"]).output
    assert printed.splitlines()[:3] == [f"{title.capitalize()}: {text}" for title, text in expected.items()]
    [file] = json.loads(CliRunner().invoke(app, ["phase", "run.csv", "--json"]).output)["reading"]["files"]
    assert file["used"][1] == {"column": 1, "name": "LO phase (deg)", "role": "angles", "unit": "deg"}
    assert [column["column"] for column in file["left_out"]] == [0, 3, 4]


@pytest.mark.parametrize(
    "line",
    [
        "pairs.csv --iq-columns c,b",
        "pairs.csv --polar size,turn --angle-unit deg",
        "0.csv 90.csv --angle 0,90 --angle-unit deg",
        "pairs.csv --outcome-column c --outcome-column b --angle 0,1.5707963",
        "ramp.csv --span 4pi --missing nan",
        "ramp.csv --span fit --missing nan",
    ],
)
def test_each_layout_from_the_command_line(line):
    saved({"b": Z.imag, "c": Z.real, "size": R, "turn": THETA}, "pairs.csv")
    saved({"x": Z.real}, "0.csv"), saved({"x": Z.imag}, "90.csv")
    saved(
        {"x": [*(20 * np.cos(np.linspace(0, 4 * np.pi, 41) - 0.6)[:40] + Z.real - 1.6), "#N/A"]}, "ramp.csv"
    )
    result = CliRunner().invoke(app, ["phase", *line.split(), "--json"], catch_exceptions=False)
    assert json.loads(result.output)["phase"] == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize(
    ("names", "degrees"),
    [
        (["phi-45deg", "phi45deg"], [-45, 45]),
        (["phi-45deg", "phi+45deg", "phi0deg"], [-45, 45, 0]),
        (["phi_-45deg", "phi_-90deg"], [-45, -90]),
        (["phi-0deg", "phi-45deg"], [0, 45]),
        (["phi--45deg", "phi-45deg"], [-45, 45]),
    ],
)
def test_a_hyphen_in_a_name_is_a_sign_unless_all_names_have_it(names, degrees):
    assert_allclose(sl.read_homodyne(saved(dict.fromkeys(names, X))).angles[::40], np.deg2rad(degrees))


def test_a_hyphen_that_may_be_a_sign_needs_the_angles():
    path = saved({"phi-45deg": X, "phi-90deg": -X})
    with pytest.raises(ValueError, match="may be a minus sign or a hyphen: give angle"):
        sl.read_homodyne(path)
    assert_allclose(sl.read_homodyne(path, angle=[-45, -90], angle_unit="deg").angles[0], -np.pi / 4)
    with pytest.raises(ValueError, match="and angle in another"):
        sl.read_homodyne(path, angle=[-90, -45], angle_unit="deg")

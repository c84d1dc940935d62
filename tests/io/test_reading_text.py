import numpy as np
import pandas as pd
import pytest
from helpers import assert_normal
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import slaen_sf as sl

OUTCOMES, ANGLES, _ = sl.LightSource(3 - 1j).measure(30, rng=0)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def write(text, name="file.csv"):
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return folder / name

    return write


@st.composite
def layouts(draw):
    """A function that writes a table as some lab might, and whether it has a header."""
    separator = draw(st.sampled_from([",", ", ", ";", "\t", " ", "   "]))
    comma, header = "," not in separator and draw(st.booleans()), draw(st.booleans())
    number = draw(st.sampled_from(["{:.9f}", "{:+.9E}", '"{:.9f}"']))
    ending = draw(st.sampled_from(["", separator])) + draw(st.sampled_from(["\n", "\r\n", "\r"]))
    title = draw(
        st.sampled_from(
            [[], ["Run of the afternoon", ""], ["# gain, 2.5; 7", "# 1 2"], ["Model,MSO64", "Labels,"]]
        )
    )
    filler = draw(st.sampled_from([None, "", separator, "# relocked at 12,5"]))
    case, mark = draw(st.sampled_from([str.upper, str.title, str])), draw(st.sampled_from(["", "\ufeff"]))
    with_units, commented, reverse = draw(st.booleans()), draw(st.booleans()), draw(st.booleans())

    def cell(value):
        return value if isinstance(value, str) else number.format(value).replace(".", "," if comma else ".")

    def text(columns, units):
        order = slice(None, None, -1 if reverse else 1)
        rows = [separator.join(map(cell, row[order])) for row in zip(*columns.values(), strict=True)]
        if filler is not None:
            rows.insert(3, filler)
        heads = [[case(name) for name in columns], units][: header * (1 + with_units)]
        above = title if header else title[:2] * (title[:1] != ["Model,MSO64"])
        return (
            mark
            + ending.join(above + ["# " * commented + separator.join(h[order]) for h in heads] + rows)
            + ending
        )

    return text, header, reverse


@settings(max_examples=80)
@given(
    layouts(),
    st.sampled_from(["phase", "angle", "phi", "theta"]),
    st.sampled_from(["x", "quadrature", "outcome"]),
)
def test_a_homodyne_file_reads_the_same_however_it_was_saved(written, layout, angle, outcome):
    text, header, reverse = layout
    path = written(text({angle: ANGLES, outcome: OUTCOMES}, ["rad", "V"]))
    record = sl.read_homodyne(path, *(() if header else (0, 1) if reverse else (1, 0)))
    assert_allclose([record.outcomes, record.angles], [OUTCOMES, ANGLES], atol=1e-8)


@settings(max_examples=80)
@given(layouts(), st.sampled_from([["mine", "rock"], ["NA", "None"], ["0", "1"]]))
def test_a_sensor_file_reads_the_same_however_it_was_saved(written, layout, classes):
    text, _, reverse = layout
    labels = [classes[int(angle > 0)] for angle in ANGLES]
    X, y, _ = sl.read_sensors(written(text({"a": OUTCOMES, "b": -OUTCOMES, "kind": labels}, ["V", "V", "-"])))
    assert_allclose(
        X.to_numpy()[:, :: -1 if reverse else 1], np.column_stack([OUTCOMES, -OUTCOMES]), atol=1e-8
    )
    assert list(map(str, y)) == labels


@settings(max_examples=80)
@given(layouts(), st.integers(0, 29), st.sampled_from(["oops", "NaN", "#DIV/0!", "1.2.3", "n/a"]))
def test_a_bad_cell_is_reported_with_its_line(written, layout, row, bad):
    text = layout[0]({"phase": ANGLES, "x": [*OUTCOMES[:row], bad, *OUTCOMES[row + 1 :]]}, ["rad", "V"])
    [line] = [number for number, content in enumerate(text.splitlines(), 1) if bad in content]
    with pytest.raises(ValueError, match=f"line {line}: .*{bad}"):
        sl.read_homodyne(written(text), *((0, 1) if layout[2] else (1, 0)))


ROWS = ["0,1.5,-2", "1,2.5,-3", "2,1.25,-3", "3,0.5,-2"]


@pytest.mark.parametrize(
    ("head", "ending", "column"),
    [
        ("x-axis,1,2\nsecond,Volt,Volt\n", "\n", "1"),
        (
            '"Points =",4,\n"Channel","CH 1","CH 2"\n"Gain = ",10,1\n'
            '"Inverted = ","NO","NO"\n"Time (s)","U (V)","U (V)"\n',
            "\n",
            1,
        ),
        ("X,CH1,CH2,Start,Increment,\r\nSequence,Volt,Volt,-3.0e-07,5.0e-10\r\n", ",\r\n", "ch1"),
        ("Model,ABC\nLabel,\nRecord Length,4\nyOffset,0.0e+00\n\nLabels,\nTIME,REF7,REF8\n", "\n", "REF7"),
        ("0,1,2\n", "\n", 1),
    ],
)
def test_oscilloscope_layouts(written, head, ending, column):
    path = written(head + ending.join([*ROWS, ",,", ""]))
    record = sl.read_homodyne(path, column)
    assert list(record.outcomes) == [1.5, 2.5, 1.25, 0.5]
    assert record.angles is None
    with pytest.raises(ValueError, match=r"which column holds the outcomes.*Its columns are: 0 "):
        sl.read_homodyne(path)


@pytest.mark.parametrize(
    "head",
    [
        "phase (deg),x",
        "Phase [°],x",
        "theta_degrees,x",
        "phase,x\ndeg,V",
        "phase,x\ndeg,V\nlaser,diode",
        "# angles in degrees\nphi,x",
    ],
)
def test_degrees_in_the_header_are_honoured(written, head):
    assert_allclose(sl.read_homodyne(written(f"{head}\n0,1.5\n4,2.5\n")).angles, np.deg2rad([0, 4]))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("phase,x\n0,1.5\n90,2.5\n", {}, "may be degrees"),
        ("x\n1.5\n2.5\n", {"angle": 90}, "may be degrees"),
        ("phase (deg),x\n0,1.5\n90,2.5\n", {"angle_unit": "rad"}, "header gives column .* in 'deg'"),
        ("phase (V),x\n0,1.5\n1,2.5\n", {}, "voltages"),
        ("phase,theta,x\n0,1,1.5\n1,0,2.5\n", {}, "give angle_column"),
        ("phase\n0.3\n1.2\n", {}, "which column holds the outcomes"),
        ("0.1,1.5\n0.4,2.5\n", {}, "which column holds the outcomes"),
        ("3,14\n2,71\n", {}, "decimal comma"),
        ("phase\tx\n0\t1,234\n1\t2,345\n", {}, "decimals or thousands"),
        ("phase,x\n0,1.5\n1,2.5,7\n0,1.5\n", {}, "line 3 does not have 2 cells"),
        ("t phase x\n0 0 1.5\n1 2.5\n2 0 1.5\n3 0 1.5\n", {}, "line 3 does not have 3 cells"),
        ("x\noops\n1.5\n2.5\n", {}, "line 2: column 'x' must hold a number, got 'oops'"),
        ("phase,x\n#N/A,#N/A\n0,1.5\n", {}, "line 2"),
        ("# phase in waves\nphase,x\n0,1.5\n0.2,2.5\n", {}, "unit 'waves'"),
        ("Values;2\n0;15\n1;25\n2;-7\n3;4\n", {"outcome_column": 1}, "line 1: .*give skip"),
        ("a,b,c\n0,30,60\n.51,.32,.83\n.14,.95,.26\n", {"outcome_column": 1}, "line 2 .*give header"),
        ("Vertical Units,CH1:V CH2:mV\nt,I,Q\n0,1.5,2.5\n1,0.5,3.5\n", {}, "unit 'V or mV'"),
        ("phase,x\n", {}, "no rows of numbers"),
        (bytes(range(256)), {}, "a binary file"),
        ("phase,x\n0,1.5\n", {"outcome_column": "y"}, "no column 'y'. Its columns are: 0 'phase', 1 'x'"),
    ],
)
def test_an_ambiguous_or_damaged_file_is_refused_with_the_cause(written, text, options, message):
    with pytest.raises(ValueError, match=message):
        sl.read_homodyne(written(text), **options)


def test_an_analysers_comments_and_end_mark_are_no_shots(written):
    record = sl.read_homodyne(written("!CSV A.01\n!Points,2\nBEGIN\nphase,x\n0,1.5\n1,2.5\nEND\n"))
    assert list(record.outcomes) == [1.5, 2.5]
    assert "line 7 with totals or an end mark" in str(record.reading)


@pytest.mark.parametrize(
    "text",
    [
        "phase,x\n0,1.5\n# 0,9.5\n1,2.5\n",
        "phase,x\n0,1.5\n1,2.5\n" + "# gain; 2; 3\n" * 12,
        "# gain, 7\nx\n1.5\n# gain, 8\n2.5\n",
        "Vertical Units,CH1:V\nVertical Scale,CH1:0.5\nSecond,Value\n0,1.5\n1,2.5\n",
    ],
)
def test_comments_and_settings_with_numbers_are_no_shots(written, text):
    assert list(sl.read_homodyne(written(text), -1).outcomes) == [1.5, 2.5]


def test_options_settle_what_is_ambiguous(written):
    assert_allclose(
        sl.read_homodyne(written("phase,x\n0,1.5\n90,2.5\n"), angle_unit="deg").angles, [0, np.pi / 2]
    )
    assert list(sl.read_homodyne(written("3,14\n2,71\n"), decimal=",").outcomes) == [3.14, 2.71]
    assert list(sl.read_homodyne(written("x\n3,14\n2,71\n"), angle=1).angles) == [1, 1]
    assert list(sl.read_homodyne(written("Length,2\n0,1.5\n1,inf\n"), 1, skip=1).outcomes) == [1.5, np.inf]
    assert list(sl.read_homodyne(written("x\n1\n-2\n"), vacuum_variance=1).outcomes) == [0.5, -1]


def test_a_vacuum_record_calibrates_volts_and_its_uncertainty_counts(tmp_path, rng):
    outcomes, angles, _ = sl.LightSource(1 - 1j).measure(20_000, rng=rng)
    vacuum = sl.LightSource(0).measure(2000, rng=rng).outcomes
    vacuum[5] = 90
    pd.DataFrame({"phase": angles, "x (V)": 0.02 * outcomes + 0.5}).to_csv(tmp_path / "signal.csv")
    pd.DataFrame({"U (mV)": 20 * vacuum + 500}).to_csv(tmp_path / "vacuum.csv", index=False)
    record = sl.read_homodyne(tmp_path / "signal.csv", vacuum=tmp_path / "vacuum.csv")
    found = record.estimate_phase()
    assert found.amplitude == pytest.approx(1 - 1j, abs=0.1)
    assert found.stderr == pytest.approx(np.sqrt(0.25 / 10_000 / 2 + 0.25 / 2000), rel=0.1)


@pytest.mark.parametrize("columns", [("phase", "x"), ("I", "Q")])
def test_calibrated_error_bars_match_the_scatter_of_a_bright_state(tmp_path, rng, columns):
    def save(name, amplitude):
        x, p = (sl.LightSource(amplitude).measure(400, angle, rng).outcomes for angle in (0, np.pi / 2))
        values = (x, p) if "I" in columns else (np.repeat([0, np.pi / 2], 400), np.concatenate([x, p]))
        np.savez(tmp_path / name, **dict(zip(columns, values, strict=True)))
        return tmp_path / name

    found = [
        sl.read_homodyne(save("signal.npz", 10 + 4j), vacuum=save("vacuum.npz", 0)).estimate_phase()
        for _ in range(200)
    ]
    assert_normal([(f.phase - np.arctan(0.4)) / f.stderr for f in found], 0, 1)
    assert_normal([(f.amplitude.real - 10) / f.amplitude_stderr.real for f in found], 0, 1)


def test_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", theta=ANGLES, x=OUTCOMES, gain=3.0)
    np.save(tmp_path / "columns.npy", np.column_stack([OUTCOMES, ANGLES]).astype(">f8"))
    np.save(tmp_path / "rows.npy", [ANGLES, OUTCOMES])
    for name, *columns in ["a.npz"], ["columns.npy", 0, 1], ["rows.npy", 1, 0]:
        record = sl.read_homodyne(tmp_path / name, *columns)
        assert_allclose([record.outcomes, record.angles], [OUTCOMES, ANGLES])

    np.save(tmp_path / "iq.npy", np.stack([np.zeros((30, 2)), np.column_stack([OUTCOMES, -OUTCOMES])]))
    np.save(tmp_path / "complex.npy", OUTCOMES * (1 - 1j))
    for record in (
        sl.read_homodyne(tmp_path / "iq.npy", iq=True, record=1),
        sl.read_homodyne(tmp_path / "complex.npy"),
    ):
        assert record.estimate_phase("mean").phase == pytest.approx(-np.pi / 4)
    with pytest.raises(ValueError, match="holds 2 tables"):
        sl.read_homodyne(tmp_path / "iq.npy")

    np.savez(tmp_path / "s.npz", X=np.column_stack([OUTCOMES, OUTCOMES]), y=ANGLES > 0)
    assert [part.shape for part in sl.read_sensors(tmp_path / "s.npz")[:2]] == [(30, 2), (30,)]


@pytest.mark.parametrize("name", ["bad.npy", "bad.npz"])
def test_pickled_and_damaged_arrays_are_refused(written, tmp_path, name):
    (np.save if name.endswith("y") else np.savez)(tmp_path / name, np.array([{}]))
    for path in (
        tmp_path / name,
        written((tmp_path / name).read_bytes()[:40], name),
        written(b"", f"empty_{name}"),
    ):
        with pytest.raises(ValueError, match=name):
            sl.read_homodyne(path)


def test_row_numbers_and_remarks_are_not_sensors(tmp_path):
    pd.DataFrame({"a": OUTCOMES, "Label": np.sort(ANGLES > 0), "note": "fine"}).to_csv(tmp_path / "s.csv")
    X, y, ignored = sl.read_sensors(tmp_path / "s.csv")
    assert (list(X), y.dtype, ignored) == (["a"], bool, ["0", "note"])


def test_a_mistyped_label_is_not_a_new_class(written):
    with pytest.raises(ValueError, match=r"line 23: .*'Rock'"):
        sl.read_sensors(written("a,label\n" + "1.5,rock\n" * 10 + "2.5,mine\n" * 11 + "1.5,Rock\n"))


def test_a_file_over_the_limit_is_refused_unread(written, monkeypatch):
    monkeypatch.setattr(sl.limits, "MAX_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="over the limit of 10"):
        sl.read_homodyne(written(b"\xff" * 11))

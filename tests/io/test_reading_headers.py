"""What instruments and programs write above, between and below the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slaen_sf as sl

SHOTS = np.random.default_rng(0).normal(1, 1, (70, 2)).round(4)


@pytest.fixture
def read(tmp_path):
    def read(text, row="{i},{q}", shots=SHOTS, **options):
        """In `row`, i and q are in V and mq in mV. In `text`, the rows take the place of an asterisk."""
        rows = "".join(
            row.format(n=n, i=i, q=q, mq=round(1e3 * q, 1)) + "\n" for n, (i, q) in enumerate(shots)
        )
        (tmp_path / "run.txt").write_text(text.replace("*", "".join(rows)))
        return sl.read_homodyne(tmp_path / "run.txt", **options)

    return read


LABVIEW = "Samples\t70\t70\nY_Unit_Label\tVolts\tmV\nDelta_X\t0.1\t0.1\nEnd\nX_Value\tA\tB\tComment\n*"


@pytest.mark.parametrize(
    ("text", "row"),
    [
        (LABVIEW, "{n}\t{i}\t{mq}"),
        (LABVIEW, "\t{i}\t{mq}"),
        ('"BlockSize",70,70\n"VUnit","V","mV"\n"Step",0.25,0.25\n\n*', ",{i},{mq}"),
        ("Gain,10.5,10.5\n*", "2031-03-01 12:00:{n:02},{i},{q}"),
        ("% Ch 1, 50 Ohm, 1 Vpp\n% Time (s), X (V), Y (mV)\n*", "{n}, {i}, {mq}"),
        ("A\tB\nV\tmV\nlock-in\tlock-in\nrun\trun\n*", "{i}\t{mq}"),
        ("name,A,B\nunit,V,mV\nshot,,\n*", "{n},{i},{mq}"),
        ('"A\n(V)","B\n(mV)"\n*', "{i},{mq}"),
        ("A (V)  B (mV)\n-----  ------\n*", "{i}  {mq}"),
        ("Q (mV),I (V)\nBEGIN\n*", "{mq},{i}"),
        ("Q,I\n# locked, warm\n*", "{q},{i}"),
        ("Phase,auto\nA,B\nV,mV\n[Data]\n*", "{i},{mq}"),
        ("Q\tI\n*", "\t{q}\t\t{i}"),
        ("# Det B (V) Det A (mV)\n*", "{i} {mq}"),
        ("# Q,I\n*", "{q} {i}"),
        ("# Q I\n*", "{q},{i}"),
        ("# columns: Q I\n*", "{q} {i}"),
        ("0,1\n*", "{i},{q}"),
        ("n,A,B\n*,,\n,70.5,69.5\n", "{n},{i},{q}"),
        ("when,A,B\n*Mittelwert,1.5,1.5\nStd. dev.,0.5,0.5\n", "12:00:{n:02},{i},{q}"),
    ],
)
def test_names_and_units_are_found_and_nothing_else_becomes_a_shot(read, text, row):
    assert_allclose(read(text, row, iq=True).outcomes, SHOTS.ravel())


def test_runs_that_were_appended_are_one_record_only_under_one_header(read):
    assert_allclose(read("I,Q\n*# phase: locked again\nI,Q\n*").outcomes, np.tile(SHOTS.ravel(), 2))
    for text in (
        "# X (V),Y (V)\n*# X (mV),Y (mV)\n*",
        "X,Y\n*X (mV),Y (mV)\n*",
        "I,Q\n*# phase = 9\n*",
        "I,Q\n*V,mV\n*",
    ):
        with pytest.raises(ValueError, match="line 72 heads other rows"):
            read(text, missing=np.nan)


def test_a_header_of_numbers_above_counts_is_no_shot(read):
    counts = np.rint(9 * SHOTS).astype(int)
    assert list(read(",0\n*", "{n},{i}", counts).outcomes) == list(counts[:, 0])
    record = read("0,45,90\n*3,5,7\n", "{i},{q},{i}", counts, angle_unit="deg")
    assert list(record.outcomes[:71]) == [*counts[:, 0], 3]
    assert len(read("0.0000\n*", "{i:.4f}1").outcomes) == 71


def test_a_first_row_with_a_note_or_a_bad_cell_is_still_a_row(read):
    assert list(read("note,I,Q\nstart,1.2531,0.7519\n\n*", ",{i},{q}").outcomes[:2]) == [1.2531, 0.7519]
    with pytest.raises(ValueError, match=r"line 2: .*'oops'"):
        read("I,Q\n1.2512,oops\n# relocked\n*")


def test_a_row_that_is_commented_out_gives_no_names(read):
    assert read("phase,signal\n# 0.5,9.5\n*").angles is not None


def test_marks_within_numbers(read):
    assert read("Spannung, V\n*", "{i:.0f},{n:02}5").outcomes[3] % 1 == pytest.approx(0.035)
    for text, row, message in [
        ("Run 12\n*", "{n},1{n}", "two columns or have a decimal comma"),
        ("I;Q\n*987;5\n", "1.0{n:02};{n}", "'1.035' may mark decimals or thousands"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(text, row)


@pytest.mark.parametrize(
    "remark",
    ["% export; x units: HZ; level units: DBM", "Unit: dBm", "# all levels in dBm", "Trace unit = dBm"],
)
def test_a_unit_counts_wherever_a_remark_states_it(read, remark):
    with pytest.raises(ValueError, match="noise powers in dBm"):
        read(f"{remark}\n\n*", "{n}\t{i}")


def test_the_unit_of_a_setting_is_not_the_traces(read):
    assert len(read("# LO power in dBm: 10\n# pump power unit: mW\n*", "{n}\t{i}").outcomes) == 70


@pytest.mark.parametrize(
    ("setting", "row"),
    [
        ("1e-06", "{i}"),
        ("0.001", "{i:.4f}"),
        ("2.5e-9", "{i:.6e}"),
        (f"{0.01:.18e}", "{i}123456"),
        ("0.5", "{n}"),
    ],
)
def test_a_bare_sample_interval_is_no_shot(read, setting, row):
    with pytest.raises(ValueError, match="sample interval: give skip as 1, or header as False"):
        read(f"{setting}\n*", row)
    assert len(read(f"{setting}\n*", row, skip=1).outcomes) == 70
    assert len(read(f"{setting}\n*", row, header=False).outcomes) == 71


@pytest.mark.parametrize("repeats", [1, 700])
@pytest.mark.parametrize(
    ("row", "last"),
    [
        ("{i:.4f},{q:.4f}", "1.2"),
        ("{i:.3e},{q:.3e}", "1.234e-0"),
        ("{i},{q}e-05", "1.2345"),
        ("{i},{q}12345", "1.2"),
    ],
)
def test_a_last_number_that_is_cut_short_is_no_shot(read, row, last, repeats):
    text = f"I,Q\n{'*' * repeats}0.5125,{last}"
    with pytest.raises(ValueError, match=f"line {70 * repeats + 2}: .*'{last}', which looks cut short"):
        read(text, row)
    assert len(read(text, row, missing=np.nan).outcomes) == 140 * repeats
    assert read(text + "\n", row).outcomes[-1] == float(last)


def test_a_whole_last_number_needs_no_line_break(read):
    assert read("I,Q\n*0.5125,1.25").outcomes[-1] == 1.25
    assert read("I,Q\n*0.5125,1.2500", "{i:.4f},{q:.4f}").outcomes[-1] == 1.25


@pytest.mark.parametrize("row", ["{i},{q}", "12:00:00,{i},{q}", '"a, b",{i},{q},', "ok {i} {q}"])
def test_comments_far_down_a_long_file_keep_the_line_numbers(read, row):
    rows = "*" * 600
    record = read(f"{rows}# relocked, 1, 2\n\n*  // warm\n*", row, iq=True)
    assert_allclose(record.outcomes, np.tile(SHOTS.ravel(), 602))
    assert "(lines 1 to 42143)" in str(record.reading)
    assert "the comments in 2 lines (42001, 42073)" in str(record.reading)
    with pytest.raises(ValueError, match="line 42001 heads other rows"):
        read(f"{rows}# angle = 30\n*", row, iq=True)

"""Random records, in random layouts, names, units and formats, come back as they were or are refused."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import slaen_sf as sl

VOLTS = {"V": 1, "mV": 1e-3, "µV": 1e-6, "uV": 1e-6, "nV": 1e-9, "Volt": 1, "millivolts": 1e-3, "statV": 300}
TURNS = {
    "rad": 2 * np.pi,
    "deg": 360,
    "°": 360,
    "mrad": 2e3 * np.pi,
    "cyc": 1,
    "π": 2,
    "waves": 1,
    "gon": 400,
}
FORMS = ["{} ({})", "{} [{}]", "{}/{}", "{}_{}", "{} in {}", "{}({})", "{} {}"]
PAIRS = [("X", "Y"), ("I", "Q"), ("x", "p"), ("Det 1 I", "Det 1 Q"), ("Re", "Im"), ("Bob_X", "Bob_P")]


def random_record(rng):
    """Columns as a lab might name them, and the outcomes in volts and the angles that they stand for."""

    def any_of(options):
        return list(options)[rng.integers(len(options))]

    form, shots, unit = any_of(FORMS), int(rng.integers(15, 80)), any_of(VOLTS)
    amplitude = any_of([0.3, 2, 30]) * np.exp(1j * rng.uniform(-np.pi, np.pi))

    def volts(name, values, unit=unit):
        return {form.format(name, unit): values / VOLTS[unit]}

    def turns(name, values):
        return {form.format(name, unit := any_of(TURNS)): values * TURNS[unit] / (2 * np.pi)}

    def measured(angles):
        return np.real(amplitude * np.exp(-1j * angles)) + 0.5 * rng.normal(size=len(angles))

    layout = any_of(["angle column", "pair", "lock-in", "polar", "column per angle"])
    if layout == "angle column":
        angles = any_of([rng.uniform(0, 6.28, shots), np.linspace(0, 9, shots), rng.choice([0, 1.57], shots)])
        outcomes = measured(angles)
        columns = turns(any_of(["phase", "LO Phase", "theta", "φ", "Angle", "LO", "phase lag"]), angles)
        columns |= volts(any_of(["x", "Quadrature", "Signal", "CH1", "Amplitude"]), outcomes)
    elif layout == "column per angle":
        degrees = np.sort(rng.choice(np.arange(-90, 180, 15), rng.integers(2, 7), replace=False))
        outcomes = measured(angles := np.repeat(np.deg2rad(degrees), shots))
        name = any_of(["{}°", "{} deg", "phi={}deg", "LO {} deg", "{}"]) + f" ({unit})"
        traces = outcomes.reshape(-1, shots) / VOLTS[unit]
        columns = {name.format(angle): trace for angle, trace in zip(degrees, traces, strict=True)}
    else:
        outcomes = measured(angles := np.tile([0, np.pi / 2], shots))
        z, (i, q), columns = outcomes.view(complex), any_of(PAIRS), {}
        if layout != "polar":
            columns |= volts(i, z.real) | volts(q, z.imag, any_of([unit, any_of(VOLTS)]))
        if layout != "pair":
            columns |= volts(any_of(["R", "Magnitude", "Amplitude"]), np.abs(z))
            columns |= turns(any_of(["Theta", "Phase", "θ"]), np.angle(z))
    extras = {
        "Time (s)": np.cumsum(rng.uniform(0.1, 0.2, shots)),
        "n": np.arange(shots),
        "Temperature (K)": rng.normal(290, 1, shots),
        "remark": np.full(shots, "locked"),
    }
    columns |= {name: values for name, values in extras.items() if rng.random() < 0.25}
    case = any_of([str, str, str.upper, str.lower])
    return (
        pd.DataFrame(columns).sample(frac=1, axis=1, random_state=rng).rename(columns=case),
        outcomes,
        angles,
    )


def save(rng, table, folder):
    kind = rng.choice(
        ["csv", "csv", "csv", "csv.gz", "rows.csv", "npz", "mat", "xlsx"], p=[0.135] * 7 + [0.055]
    )
    path, arrays = folder / f"record.{kind}", {name: np.array(table[name].tolist()) for name in table}
    if kind == "npz":
        np.savez(path, **arrays)
    elif kind == "mat" and "".join(table).isascii():
        savemat(path, arrays)
    elif kind == "xlsx":
        table.to_excel(path, index=rng.random() < 0.5, startrow=int(rng.integers(3)))
    else:
        separator = str(rng.choice([",", ";", "\t"]))
        options = {
            "sep": separator,
            "decimal": "." if separator == "," else str(rng.choice([".", ","])),
            "float_format": str(rng.choice(["%.9g", "%.8e"])),
            "lineterminator": str(rng.choice(["\n", "\r\n"])),
        }
        if kind == "rows.csv":
            text = table.select_dtypes("number").astype(float).T.to_csv(header=False, **options)
        else:
            text = table.to_csv(index=rng.random() < 0.3, **options)
        text = str(rng.choice(["", "# bench log\n", "Run 12\n\n", f"Points{separator}80\n\n"])) + text
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"][: 3 + all(c < "ÿ" for c in text)])
        path = path.with_suffix(".csv") if kind == "mat" else path
        path.write_bytes((gzip.compress if kind == "csv.gz" else bytes)(text.encode(encoding)))
    return path


def outcome_of(seed, folder):
    rng = np.random.default_rng(seed)
    table, outcomes, angles = random_record(rng)
    try:
        record = sl.read_homodyne(save(rng, table, folder))
    except ValueError:
        return "refused"
    units = {
        column.unit for column in record.reading.files[0].used if column.role in ("outcomes", "I", "Q", "R")
    }
    if record.angles is None or len(record.outcomes) != len(outcomes):
        return "wrong"
    found = record.outcomes * (VOLTS[units.pop() or "statV"] if len(units) == 1 else 1)
    order = np.argsort(found), np.argsort(outcomes)
    same = np.allclose(
        [found[order[0]], record.angles[order[0]]], [outcomes[order[1]], angles[order[1]]], atol=1e-5
    )
    return "same" if same else "wrong"


@pytest.mark.parametrize("first", [0, 150])
def test_the_same_numbers_come_back_or_a_refusal(tmp_path, first):
    results = {seed: outcome_of(seed, tmp_path) for seed in range(first, first + 150)}
    assert [seed for seed, result in results.items() if result == "wrong"] == []
    assert list(results.values()).count("same") > 60

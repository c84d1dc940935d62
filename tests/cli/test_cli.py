import io
import json

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import run_python

import slaen_sf as sl
from slaen_sf.reproduce import FIGURES, bench_figures, sensor_figures


@pytest.fixture
def labelled(tmp_path):
    X, y, _ = sl.datasets.hyperplane(3, 120, margin=0.3, rng=0)
    table = pd.DataFrame(X * [1, 1e3, 1e-3] + 7, columns=["north", "east", "up"]).assign(
        kind=np.where(y > 0, "=a", "b")
    )
    table.to_csv(tmp_path / "data.csv", index=False)
    return table


def test_help_loads_none_of_the_library():
    assert run_python("import sys, slaen_sf.cli; print('numpy' in sys.modules)").stdout == "False\n"


def test_classify_shows_the_advantage(slaen, tmp_path):
    result = json.loads(slaen("classify --runs 2 --json --plot curves.png"))
    assert list(result) == ["entangled", "separable", "vacuum"]
    assert (
        5 * result["entangled"]["error"]
        < result["separable"]["tomography"]["error"]
        < result["separable"]["error"]
    )
    assert all(row["floor"] < row["error"] < 2 * row["floor"] for row in result.values())
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    line = "classify --sensors 4 --db 10 --transmissivity 0.95 --shots 5000 --runs 3 --seed 3"
    with joblib.parallel_config(backend="threading"):
        assert "times less often" in slaen(line) == slaen(f"{line} --jobs 2")


def test_a_saved_classifier_predicts_a_new_file(slaen, labelled, tmp_path):
    slaen(
        "classify data.csv --shots 2000 --runs 2 --photons 100 --save m.json --blackbird c.xbb "
        "--settings s.csv --plot p.svg"
    )
    labelled[["up", "north", "east"]].rename(columns=str.upper).to_csv(
        "new.csv", sep=";", decimal=",", index=False
    )
    predicted = pd.read_csv(io.StringIO(slaen("classify new.csv --model m.json"))).prediction
    assert list(predicted) == list(labelled.kind.replace("=a", "'=a"))
    assert all((tmp_path / name).exists() for name in ("c.xbb", "s.csv"))
    labelled.assign(north=np.linspace(6, 8, 120), other=labelled.up).to_csv("swept.csv")
    [file] = json.loads(slaen("classify swept.csv --model m.json --json"))["reading"]["files"]
    assert [column["name"] for column in file["used"]][:4] == ["north", "east", "up", "kind"]


def test_pca(slaen, labelled):
    result = json.loads(slaen("pca --json --plot p.png"))
    assert result["entangled"]["overlaps"][0] > 0.85
    assert result["separable"]["tomography"]["overlaps"][0] > 0.95
    assert "overlap" in slaen("pca data.csv --components 2 --shots 2000 --save m.json --settings s.csv")
    scores = json.loads(slaen("pca data.csv --model m.json --json"))
    assert np.corrcoef(scores["component_0"], labelled.east)[0, 1] > 0.98


@pytest.mark.parametrize("command", ["pca", "compare --task pca"])
def test_components_need_one_unit_and_a_row_for_each_sample(slaen, labelled, command):
    labelled.set_axis(["a (V)", "b (mV)", "c (V)", "kind"], axis=1).to_csv("units.csv")
    np.save("sideways.npy", labelled.iloc[:, :3].T)
    for name, message in ("units.csv", "in V and mV"), ("sideways.npy", "3 rows of 120 columns"):
        with pytest.raises(SystemExit, match=message):
            slaen(f"{command} {name}")


def test_phase(slaen, tmp_path):
    result = json.loads(slaen("phase --json --plot h.png"))
    assert result["phase"] == pytest.approx(np.arctan(0.4), abs=0.005)
    assert list(result["estimators"]) == list(sl.robust.ESTIMATORS)
    (tmp_path / "r.txt").write_text("theta(deg) x\n" + "0 -1.01\n0 -0.99\n90 1.01\n90 0.99\n" * 5 + "0 inf\n")
    assert "2.356194" in slaen("phase r.txt")
    (tmp_path / "one.txt").write_text("1.1\n0.9\n1.0\n50\n")
    result = json.loads(slaen("phase one.txt --json"))
    assert (result["phase"], result["location"]) == (None, pytest.approx(1))


def test_reproduce_writes_each_figure_beside_its_data(slaen, tmp_path, monkeypatch):
    for figures in sensor_figures, bench_figures:
        monkeypatch.setattr(figures, "SEEDS", 1)
    assert list(json.loads(slaen("reproduce out --runs 4 --json"))) == list(FIGURES)
    for name in FIGURES:
        assert len(pd.read_csv(tmp_path / "out" / f"{name}.csv")) > 1
        assert (tmp_path / "out" / f"{name}.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("classify --photons -1", "photons must be .*-1"),
        ("classify --photons 1 --db 3", "not both"),
        ("classify --transmissivity 0", r"transmissivity must be in \(0, 1\]"),
        ("classify --shots 5", "shots must be at least"),
        ("classify --sensors 0", "n_sensors must be"),
        ("classify absent.csv", "absent.csv"),
        ("classify data.csv --label up", "two rows or more each"),
        ("classify data.csv --rms 0", "rms must be"),
        ("classify data.csv --save data.csv", "already reads or writes it"),
        ("classify data.csv --model data.csv", "not JSON"),
        ("classify data.csv --model data.csv --photons 1", "leave out --photons"),
        ("pca data.csv --model data.csv --transmissivity 0.5", "leave out --transmissivity"),
        ("pca --components 30", "n_components=30"),
        ("phase data.csv", "Its columns are: 0 'north'"),
        ("phase --vacuum data.csv", "--vacuum says how to read a file"),
        ("phase --plot absent/p.png", "folder does not exist"),
        ("reproduce --only nothing", "only must be one of"),
    ],
)
@pytest.mark.usefixtures("labelled")
def test_bad_input_gives_one_line_and_no_traceback(slaen, line, message):
    with pytest.raises(SystemExit, match=f"^slaen: [^\n]*{message}[^\n]*$"):
        slaen(line)

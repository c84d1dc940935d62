import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import run_python

import slaen_sf as sl

GRID = {"photons": [1, 2.5], "probe": ["entangled", "vacuum"]}


def same(first, second):
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def awkward_trial():
    """Defined in a function, so that it travels to workers as one from a notebook does."""

    def trial(rng, photons, probe):
        row = {
            "outcome": sl.SensorNetwork(photons, probe=probe).measure([1], [0], rng),
            "nan": np.nan,
            "none": None,
        }
        row |= {
            "text": ["1", "", 'a,"b"\n', "=1+1", "é"][rng.integers(5)],
            "list": rng.random(2),
            "z": 1j,
            "flag": True,
        }
        return row | ({"late": np.int64(7)} if probe == "vacuum" else {})

    return trial


def test_serial_parallel_and_resumed_tables_are_equal(tmp_path):
    trial, path = awkward_trial(), tmp_path / "runs.csv"
    table = sl.sweep(trial, GRID, 3)
    assert list(table)[:3] == ["photons", "probe", "seed"]
    assert table.outcome.nunique() == 12
    same(table, sl.sweep(trial, GRID, 3, n_jobs=2))
    sl.sweep(trial, {"probe": ["entangled"], "photons": [2.5, 1.0]}, 2, path=path)
    same(table, sl.sweep(trial, GRID, 3, path=path))
    same(table, sl.sweep(trial, GRID, 3, path=path))
    assert sorted(pd.read_csv(path).outcome) == pytest.approx(sorted(table.outcome))
    assert ",=" not in path.read_text()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")  # Dask's own
def test_a_cluster_gives_the_same_table():
    cluster = LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        table = sl.sweep(awkward_trial(), GRID, 2)
        workers = sl.sweep(lambda rng: {"pid": os.getpid()}, seeds=2)
    same(table, sl.sweep(awkward_trial(), GRID, 2))
    assert os.getpid() not in set(workers.pid)


SCRIPT = """
import os, time, slaen_sf as sl
def trial(rng, n):
    with open("calls", "a") as log:
        log.write("x")
    time.sleep(60 * (n == 3 and os.path.exists("stall")))
    return {"value": rng.normal() * n, "odd": n in {"a", "b", "c", 1}}
print(sl.sweep(trial, {"n": range(6)}, 2, path="runs.csv").to_json(double_precision=15))
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_sweep_resumes_to_the_table_of_an_unbroken_one(tmp_path, stop):
    (unbroken := tmp_path / "unbroken").mkdir()
    (tmp_path / "stall").touch()
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{SCRIPT}"
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        calls = tmp_path / "calls"
        while process.poll() is None and not (calls.exists() and len(calls.read_text()) == 7):
            time.sleep(0.02)
        process.send_signal(stop)
    (tmp_path / "stall").unlink()
    with (tmp_path / "runs.csv").open("a") as file:
        file.write('3,0,"0.12')
    assert run_python(SCRIPT, cwd=tmp_path).stdout == run_python(SCRIPT, cwd=unbroken).stdout
    assert len(calls.read_text()) == 7 + 6


def scaled_by(factor, calls):
    def trial(rng, n):
        calls.append(n)
        return {"value": n * factor[0]}

    return trial


def test_a_file_from_a_different_trial_is_refused_and_kept(tmp_path):
    path, calls = tmp_path / "runs.csv", []
    sl.sweep(scaled_by(np.ones(9), calls), {"n": [1, 2]}, path=path)
    sl.sweep(scaled_by(np.ones(9), calls), {"n": [1, 2, 3]}, path=path)
    assert calls == [1, 2, 3]
    before = path.read_text()
    for other in scaled_by(np.full(9, 2.0), calls), lambda rng, n: {"value": n}:
        with pytest.raises(ValueError, match="different trial"):
            sl.sweep(other, {"n": [1]}, path=path)
    assert path.read_text() == before
    for text in "a,b\n1,2\n", "precious":
        path.write_text(text)
        with pytest.raises(ValueError, match=r"not a file that sl\.sweep wrote"):
            sl.sweep(scaled_by([1], calls), {"n": [1]}, path=path)
        assert path.read_text() == text


def test_objects_in_the_grid_are_told_apart_by_their_settings(tmp_path):
    def trial(rng, network):
        return {"variance": network.variance([1])}

    for photons in 1, 2:
        table = sl.sweep(trial, {"network": [sl.SensorNetwork(photons)]}, path=tmp_path / "runs.csv")
        assert table.variance[0] == table.network[0].variance([1])


def test_a_failing_trial_is_reported_costs_no_other_row_and_is_tried_again(tmp_path):
    with pytest.warns(UserWarning, match="1 of 3 trials failed.*ZeroDivisionError"):
        table = sl.sweep(
            lambda rng, n: {"value": 1 / n}, {"n": [1, 0, 2]}, path=tmp_path / "r.csv", trial_id="t"
        )
    assert list(table.value.dropna()) == [1, 0.5]
    table = sl.sweep(lambda rng, n: {"value": 9}, {"n": [1, 0, 2]}, path=tmp_path / "r.csv", trial_id="t")
    assert list(table.value) == [1, 9, 0.5]


def test_a_file_of_format_1_opens(tmp_path):
    fixtures = Path(__file__).parent / "fixtures"
    (tmp_path / "r.csv").write_bytes((fixtures / "format_1_sweep.csv").read_bytes())
    table = sl.sweep(pytest.fail, GRID, 2, path=tmp_path / "r.csv", trial_id="fixture")
    assert list(table.value) == json.loads((fixtures / "format_1_expected.json").read_text())["sweep"]
    assert list(sl.sweep(lambda rng, **_: {"value": rng.random()}, GRID, 2).value) == list(table.value)

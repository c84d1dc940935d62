import dataclasses
import importlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import run_python

import slaen_sf as sl

import strawberryfields as sf

FIXTURES = Path(__file__).parents[1] / "fixtures"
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
    for backend in "multiprocessing", "threading":
        with joblib.parallel_config(backend=backend, n_jobs=2):
            same(table, sl.sweep(trial, GRID, 3))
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
    assert len(calls.read_text()) == 7 + 3 + 6  # the first run, the replays, the rest


def test_a_file_that_is_no_sweep_is_refused_and_kept(tmp_path):
    for text in b"a,b\n1,2\n", b"precious", b"\xff\xfea\n":
        (path := tmp_path / "runs.csv").write_bytes(text)
        with pytest.raises(ValueError, match=r"not a file that sl\.sweep wrote"):
            sl.sweep(lambda rng: {}, path=path)
        assert path.read_bytes() == text


STUDY = """
import functools, pathlib, numpy as np, slaen_sf as sl, own_module
from sklearn.preprocessing import StandardScaler
class Config:
    gain = 2
state, by_probe, calls = {"scale": 3}, {"a": 1, "b": 2, "c": 3}, []
scaler, SPECIAL = StandardScaler().fit([[0], [4]]), 7
@functools.cache
def helper():
    return 5
def trial(rng, probe, n):
    calls.append(n)
    state["last"] = n
    value = Config.gain * state["scale"] * by_probe[probe] * helper() * scaler.scale_[0] * own_module.offset
    return {"value": rng.random() * value * float(data.read_text()) * (n != SPECIAL)}
def run(ns, **options):
    return sl.sweep(trial, {"probe": list("abc"), "n": ns}, 3, path=data.with_name("runs.csv"), **options)
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Runs `STUDY`, with some text replaced, as a script of its own."""
    monkeypatch.setitem(sys.modules, "own_module", SimpleNamespace(offset=1))
    (tmp_path / "data.txt").write_text("1")
    numbers = itertools.count()

    def load(old="", new=""):
        (script := tmp_path / f"study{next(numbers)}.py").write_text(STUDY.replace(old, new))
        exec(compile(script.read_text(), script, "exec"), names := {"data": tmp_path / "data.txt"})
        return SimpleNamespace(**names)

    return load


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("gain = 2", "gain = 4"),
        ('"scale": 3', '"scale": 4'),
        ('"b": 2', '"b": 4'),
        ("return 5", "return 6"),
        ("[[0], [4]]", "[[0], [6]]"),
        ("[4]]), 7", "[4]]), 8"),
        ("n != SPECIAL", "n < SPECIAL"),
        ("class Config", "own_module.offset = 2\nclass Config"),
        ("class Config", "data.write_text('2')\nclass Config"),
        ("class Config", "data.unlink(True)\nclass Config"),
    ],
)
def test_rows_of_a_changed_trial_are_refused_and_kept_until_the_user_vouches(study, tmp_path, old, new):
    table, before = study().run([1, 2]), (tmp_path / "runs.csv").read_text()
    with pytest.raises(ValueError, match="different trial") as refusal:
        study(old, new).run([1, 2])
    assert (tmp_path / "runs.csv").read_text() == before
    same(table, study(old, new).run([1, 2], trial_id=re.search("trial_id='(.*?)'", str(refusal.value))[1]))


def test_comments_logs_and_a_larger_grid_cost_only_a_few_replays(study):
    study().run([1, 2])
    again = study("    calls.append(n)", "    # a remark\n\n    calls.append( n )")
    assert len(again.run([1, 2, 3])) == 27
    assert len(again.calls) == 3 + 9


def test_a_lambda_is_known_by_its_own_text(tmp_path):
    sl.sweep(lambda rng, n: {"value": n}, {"n": [1]}, path=tmp_path / "r.csv")
    assert len(sl.sweep(lambda rng, n: {"value": n}, {"n": [1, 2]}, path=tmp_path / "r.csv")) == 2
    with pytest.raises(ValueError, match="source text"):
        sl.sweep(lambda rng, n: {"value": abs(n)}, {"n": [1]}, path=tmp_path / "r.csv")
    functions = [lambda x: x + 1, lambda x: x + 2, *(lambda x, k=k: k for k in (5, 6)), np.exp]
    assert list(sl.sweep(lambda rng, f: {"value": f(0)}, {"f": functions}).value) == [1, 2, 5, 6, 1]


def test_a_trial_that_cannot_repeat_resumes_on_the_users_word(tmp_path):
    def timed(rng):
        return {"seconds": time.perf_counter()}

    table = sl.sweep(timed, seeds=2, path=tmp_path / "named.csv", trial_id="bench: 1")
    same(table, sl.sweep(timed, seeds=2, path=tmp_path / "named.csv", trial_id="bench: 1"))
    sl.sweep(timed, path=tmp_path / "r.csv")
    with pytest.raises(ValueError, match=r"has seconds=.*pass trial_id="):
        sl.sweep(timed, path=tmp_path / "r.csv")


@pytest.mark.parametrize("edit", [bytes.rstrip, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")])
def test_a_file_from_an_editor_keeps_its_last_row(tmp_path, edit):
    sl.sweep(lambda rng: {"value": 1}, seeds=2, path=(path := tmp_path / "r.csv"), trial_id="t")
    path.write_bytes(edit(path.read_bytes()))
    assert list(sl.sweep(lambda rng: {"value": 2}, seeds=3, path=path, trial_id="t").value) == [1, 1, 2]
    assert list(pd.read_csv(path).value) == [1, 1, 2]


def test_three_processes_share_a_file(tmp_path):
    path = tmp_path / "r.csv"

    def work(k):
        (tmp_path / f"ready{k}").touch()
        while len(list(tmp_path.glob("ready*"))) < 3:
            time.sleep(0.001)
        grid = {"n": range(40 * k, 40 * k + 60)}  # overlapping, and with new columns on the way
        sl.sweep(lambda rng, n: {f"value{n // 10}": n}, grid, path=path, trial_id="t")

    joblib.Parallel(3)(map(joblib.delayed(work), range(3)))
    stored = pd.read_csv(path)
    assert sorted(stored.n) == list(range(140))
    assert list(stored.filter(like="value").sum(axis=1)) == list(stored.n)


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
    (tmp_path / "r.csv").write_bytes((FIXTURES / "format_1_sweep.csv").read_bytes())
    table = sl.sweep(pytest.fail, GRID, 2, path=tmp_path / "r.csv", trial_id="fixture")
    assert list(table.value) == json.loads((FIXTURES / "format_1_expected.json").read_text())["sweep"]
    assert list(sl.sweep(lambda rng, **_: {"value": rng.random()}, GRID, 2).value) == list(table.value)


def test_format_1_resumes_without_its_hashes_of_bytecode(tmp_path):
    def trial(rng, network):
        calls.append(network)
        return {"value": rng.random() * factor[0]}

    keys = {1.0: "0123456789abcdef", 2.0: "fedcba9876543210"}
    values = {(n, s): np.random.default_rng([s, int(keys[n], 16)]).random() for n in keys for s in range(3)}
    rows = [f"SensorNetwork(photons={n}),{s},{v},1:{'a' * 16}:{keys[n]}\n" for (n, s), v in values.items()]
    (path := tmp_path / "r.csv").write_text("network,seed,value,sweep\n" + "".join(rows))
    grid, calls, factor = {"network": [sl.SensorNetwork(n) for n in keys]}, [], [2]
    with pytest.raises(ValueError, match="now gives"):
        sl.sweep(trial, grid, 4, path=path)
    calls, factor = [], [1]
    table = sl.sweep(trial, grid, 4, path=path)
    assert list(table.query("seed < 3").value) == list(values.values())
    assert len(calls) == 2 + 2
    same(table, sl.sweep(trial, grid, 4, path=path))
    assert len(pd.read_csv(path)) == 8


@pytest.fixture
def released_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(FIXTURES)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.txt").write_text("1")
    (tmp_path / "data" / "b.txt").write_text("2")
    study = importlib.import_module("format_2_study")
    study.calls.clear()
    return study


@pytest.mark.parametrize("python", ["3.11.7", "3.12.1", "3.13.0", "3.13.16"])
def test_format_2_resumes_with_its_seeds_whichever_python_wrote_it(released_study, python):
    shutil.copy(FIXTURES / f"format_2_sweep_{python}.csv", "r.csv")
    stored = pd.read_csv("r.csv")
    table = released_study.run("r.csv", 3)
    assert list(table.query("seed < 2").value) == list(stored.value)
    assert len(released_study.calls) == 2 + 8  # the replays, and the third seed of each point
    stream = int(stored.sweep[0][-16:], 16)
    assert table.value[2] == np.random.default_rng([2, stream]).random() * 3

    assert list(released_study.run("r.csv", 3).value) == list(table.value)
    assert len(released_study.calls) == 2 + 8 + 2
    Path("data/a.txt").write_text("4")
    assert list(released_study.run("r.csv", 3).value) == pytest.approx(table.value * np.repeat([4, 1], 12))
    assert len(pd.read_csv("r.csv")) == 24


def test_a_new_file_is_the_same_on_every_python(released_study):
    """The tests run on two versions, and both must give the hashes that a third one did."""
    released_study.run("r.csv", 2)
    new, released = pd.read_csv("r.csv"), pd.read_csv(FIXTURES / "format_2_sweep_3.12.1.csv")
    assert list(new.value) == list(released.value)
    assert new.sweep[0].split(":")[1] == released.sweep[0].split(":")[1]


def test_an_edited_trial_is_refused_on_format_2_too(released_study):
    text = (FIXTURES / "format_2_sweep_3.13.0.csv").read_text()
    Path("r.csv").write_text(re.sub("text-[0-9a-f]{16}", "text-" + "0" * 16, text))
    with pytest.raises(ValueError, match="source text"):
        released_study.run("r.csv", 2)


def read_number(rng, file):
    return {"number": float(Path(file).read_text())}


def test_format_2_did_not_note_its_files_so_each_is_replayed(tmp_path):
    files = [tmp_path / f"{n}.txt" for n in range(12)]
    for n, file in enumerate(files):
        file.write_text(str(n))
    sl.sweep(read_number, {"file": files}, path=(path := tmp_path / "r.csv"))
    path.write_text(re.sub(r",3:(text-\w+)::\w+:", r",2:\1:", path.read_text()))
    files[5].write_text("55")
    with pytest.raises(ValueError, match=r"has number=5\.0, and now gives 55"):
        sl.sweep(read_number, {"file": files}, path=path)


@dataclasses.dataclass
class Run:
    file: Path


@pytest.mark.parametrize(
    ("name", "find"),
    [
        (str, Path),
        (Path, Path),
        (lambda file: {"signal": [str(file), 3]}, lambda value: Path(value["signal"][0])),
        (Run, lambda run: run.file),
        (lambda file: SimpleNamespace(name=str(file)), lambda value: Path(value.name)),
        (lambda file: str(file.parents[1]), lambda folder: Path(folder) / "raw" / "x.txt"),
        (lambda file: str(file.with_name("*.txt")), lambda pattern: Path(pattern).with_name("x.txt")),
    ],
    ids=["str", "Path", "nested", "dataclass", "object", "folder", "wildcard"],
)
def test_the_rows_of_an_edited_file_are_run_again_and_no_others(tmp_path, name, find):
    def trial(rng, source):
        calls.append(source)
        return read_number(rng, find(source))

    files, calls = [tmp_path / f"run{n}" / "raw" / "x.txt" for n in range(12)], []
    for n, file in enumerate(files):
        file.parent.mkdir(parents=True)
        file.write_text(str(n))
    grid, path = {"source": list(map(name, files))}, tmp_path / "run0" / "r.csv"
    sl.sweep(trial, grid, path=path)
    files[5].write_text("7")
    files[6].write_text("6")  # saved again, as it was
    expected = [0, 1, 2, 3, 4, 7, 6, 7, 8, 9, 10, 11]
    assert list(sl.sweep(trial, grid, path=path).number) == expected
    assert len(calls) == 12 + 3 + 1
    assert sorted(pd.read_csv(path).number) == sorted(expected)


def test_rows_that_the_user_vouches_for_outlast_an_edit_but_not_in_silence(tmp_path):
    (file := tmp_path / "x.txt").write_text("1")
    sl.sweep(read_number, {"file": [file]}, path=tmp_path / "r.csv", trial_id="bench")
    file.write_text("2")
    with pytest.warns(UserWarning, match="x.txt.* have changed") as caught:
        table = sl.sweep(read_number, {"file": [file]}, path=tmp_path / "r.csv", trial_id="bench")
    assert list(table.number) == [1]
    assert caught[0].filename == __file__


def test_a_circuit_in_the_grid_is_known_by_its_program_however_it_was_used():
    def circuit(r):
        program = sf.Program(1)
        with program.context as q:
            sf.ops.Sgate(r, 2 * program.params("angle")) | q
            sf.ops.MeasureX | q
        return sl.Circuit(program)

    def trial(rng, circuit):
        return {"shot": circuit.sample([0.1], rng=rng).item()}

    used = [circuit(1), circuit(1 + 1e-9)]
    table = sl.sweep(trial, {"circuit": used})
    assert list(sl.sweep(trial, {"circuit": used}).shot) == list(table.shot)
    assert sl.sweep(trial, {"circuit": [circuit(1)]}).shot[0] == table.shot[0]

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import Lab, run_python, stock_moments
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal

import slaen_sf as sl

import strawberryfields as sf

X, y, _ = sl.datasets.hyperplane(3, 40, rng=0)
FIXTURES = Path(__file__).parents[1] / "fixtures"

losses = st.floats(0.1, 1) | st.lists(st.floats(0.1, 1), min_size=3, max_size=3)
networks = st.builds(
    sl.SensorNetwork,
    st.floats(0, 1e3),
    probe=st.sampled_from(["entangled", "separable", "vacuum"]),
    allocation=st.sampled_from(["equal", "optimal"]),
    transmissivity=losses,
    transmissivity_before=losses,
    thermal_photons=st.floats(0, 1),
    phase_noise=st.floats(0, 0.3),
    transducer=st.sampled_from([None, sl.MachZehnder(7.5), sl.Rescale.to_rms(X, 0.3)]),
    outlier_rate=st.floats(0, 0.2),
    outlier_state=st.builds(sl.GaussianState, st.complex_numbers(max_magnitude=9), st.floats(0, 1)),
)
trainers = st.sampled_from([None, sl.SPSA(a=0.3, batch_size=5), sl.Tomography(squeezers=2, patience=9)])
labels = st.sampled_from(
    [[0, 1], [0.5, 1.5], [False, True], ["é", "=1+1", "nan"], [b"a", b"\xff"], np.array(["x", "y"], object)]
)


def assert_same(first, second):
    assert repr(first.get_params()) == repr(second.get_params())
    pd.testing.assert_frame_equal(first.history_, second.history_, check_exact=True)
    for name in dir(first):
        if name.endswith("_") and not name.startswith("_") and name not in ("history_", "pca_"):
            assert_equal(getattr(first, name), getattr(second, name))


@settings(max_examples=25)
@given(networks, trainers, labels, st.booleans(), st.sampled_from([1, 2]))
def test_a_classifier_round_trips_exactly(tmp_path_factory, network, trainer, classes, reduced, repeats):
    path, named = tmp_path_factory.mktemp("models") / "m.json", np.resize(classes, 40)
    pca, frame = sl.SensorPCA(None, 2, shots=200) if reduced else None, pd.DataFrame(X, columns=list("abc"))
    svm = sl.SensorSVM(
        network, trainer=trainer, shots=700, pca=pca, repeats=repeats, combine=sl.robust.Huber(1.5)
    )
    assert sl.save(svm.fit(frame, named), path) == []
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded = sl.load(path)
    assert_same(svm, loaded)
    assert_equal(svm.decision_function(frame), loaded.decision_function(frame))
    assert svm.predict(frame).dtype == loaded.predict(frame).dtype
    assert_same(*(model.set_params(shots=1000).resume(frame, named) for model in (svm, loaded)))


@settings(max_examples=15)
@given(networks, trainers)
def test_networks_and_pca_round_trip_exactly(tmp_path_factory, network, trainer):
    path = tmp_path_factory.mktemp("models") / "m.json"
    sl.save(network, path)
    assert_equal(sl.load(path).get_params(), network.get_params())
    sl.save(pca := sl.SensorPCA(network, 2, trainer=trainer, shots=400).fit(X), path)
    assert_same(pca, loaded := sl.load(path))
    assert_equal(pca.transform(X), loaded.transform(X))


def test_files_of_format_1_open():
    expected = json.loads((FIXTURES / "format_1_expected.json").read_text())
    svm, pca = (sl.load(FIXTURES / f"format_1_{name}.json") for name in ("svm", "pca"))
    assert svm.coef_.tolist() == expected["coef"]
    assert svm.intercept_.tolist() == expected["intercept"]
    assert list(svm.classes_) == ["mine", "rock"]
    assert list(svm.network.transmissivity) == [0.9, 0.8, 0.7]
    assert svm.history_.shots.tolist() == expected["shots"]
    assert_allclose(pca.components_, expected["components"], atol=1e-14)
    assert pca.explained_variance_.tolist() == expected["explained_variance"]
    assert_allclose(svm.decision_function(expected["X"]), expected["next_scores"], atol=1e-9)
    assert svm.set_params(shots=800).resume(expected["X"], expected["y"]).shots_used_ > 780
    assert pca.set_params(shots=800).resume(expected["X"]).shots_used_ > 700


FORMAT_2 = json.loads((FIXTURES / "format_2_models_expected.json").read_text())


class SeededBench:
    """The instrument on which one fixture was trained."""

    def __init__(self, X, seed):
        self.X, self.rng = X, np.random.default_rng(seed)
        self.n_samples, self.n_sensors = X.shape

    def measure(self, weights, samples):
        return self.X[samples] @ weights.T + 0.1 * self.rng.standard_normal((len(samples), len(weights)))


def assert_as_released(model, expected, tolerance):
    counts = {"shots": model.shots_used_, "settings": model.settings_used_}
    assert counts == {name: expected[name] for name in counts}
    arrays = [name for name in expected if name.endswith("_")]
    assert len(arrays) == 2
    for name in arrays:
        assert_allclose(getattr(model, name), expected[name], atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", FORMAT_2["models"])
def test_half_fitted_files_of_format_2_open_whole_and_resume_as_they_did(name, tmp_path):
    path, expected = FIXTURES / f"format_2_{name}.json", FORMAT_2["models"][name]
    model = sl.load(path)
    assert_as_released(model, expected["saved"], 1e-12)
    assert len(model.history_) == expected["saved"]["checkpoints"]

    sl.save(model, tmp_path / "again.json")
    old, new = (
        json.loads(file.read_text())["content"]["training"] for file in (path, tmp_path / "again.json")
    )
    assert (new["runs"], new["logbook"]) == (old["runs"], old["logbook"])

    data = np.array(FORMAT_2["X"])
    model.resume(SeededBench(data, 1) if "instrument" in name else data, FORMAT_2["y"])
    assert_as_released(model, expected["resumed"], 1e-4 if name in ("svm_gradient", "pca_gradient") else 1e-7)


def test_an_interrupted_fit_goes_on_in_a_new_process(tmp_path):
    svm = sl.SensorSVM(shots=20_000, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        svm.fit(Lab(X, fails_at=3000, error=KeyboardInterrupt), y)
    sl.save(svm, tmp_path / "m.json")
    code = (
        "import slaen_sf as sl; X, y, _ = sl.datasets.hyperplane(3, 40, rng=0); "
        "sl.save(sl.load('m.json').resume(X, y), 'm.json')"
    )
    run_python(code, cwd=tmp_path)
    assert_same(sl.load(tmp_path / "m.json"), svm.resume(X, y))


def test_what_cannot_be_stored_is_named_and_can_be_passed_again(tmp_path, cloud):
    path, network = tmp_path / "m.json", sl.SensorNetwork(transducer=np.sin, backend=cloud.engine())
    assert sl.save(sl.SensorSVM(network, trainer=sl.SPSA(callback=print)), path) == [
        "backend",
        "callback",
        "transducer",
    ]
    assert "s3cret" not in path.read_text()
    assert "127.0.0.1" not in path.read_text()
    with pytest.raises(ValueError, match=r"the backend, a RemoteEngine.*backend=\.\.\."):
        sl.load(path, transducer=np.sin)
    with pytest.warns(UserWarning, match="callback"):
        assert sl.load(path, transducer=np.sin, backend=None).network.transducer is np.sin
    with pytest.raises(ValueError, match="no parameter named engine"):
        sl.load(path, transducer=np.sin, backend=None, callback=None, engine=None)


def test_a_local_engine_is_stored_by_name(tmp_path):
    sl.save(
        sl.SensorNetwork(backend=sf.Engine("fock", backend_options={"cutoff_dim": 9})), tmp_path / "n.json"
    )
    engine = sl.load(tmp_path / "n.json").backend
    assert (engine.backend_name, engine.backend_options) == ("fock", {"cutoff_dim": 9})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:100], "damaged, or is not JSON"),
        (lambda text: text.replace("10.0", "11.0"), "checksum does not match"),
        (lambda text: text.replace('"params"', '"other"'), "damaged at content"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "format 3, from a newer version"),
        (lambda text: "[1]", "not a file that sl.save wrote"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, damage, message):
    sl.save(sl.SensorNetwork(10), path := tmp_path / "n.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=message):
        sl.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    sl.save(sl.SensorNetwork(1), path := tmp_path / "n.json")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        sl.save(sl.SensorNetwork(2), path)
    assert sl.load(path).photons == 1
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("probe", ["entangled", "separable"])
@pytest.mark.parametrize("pca", [None, sl.SensorPCA(None, 2, shots=500)])
def test_a_bench_set_up_from_the_exported_table_measures_the_decision_function(tmp_path, probe, pca):
    net = sl.SensorNetwork(probe=probe)
    svm = sl.SensorSVM(net, shots=2000, pca=pca, random_state=0).fit(X, np.where(y > 0, "=cmd()", "1"))
    sl.export_settings(svm, tmp_path / "s.csv")
    table, program = pd.read_csv(tmp_path / "s.csv"), sf.Program(3)
    assert set(table.output.dropna()) == {"'=cmd()"}
    for stages in (
        ["squeezing", "probe_phases", "inner_probe", "probe"],
        None,
        ["readout", "inner_readout", "phases"],
    ):
        for mode in range(3) if stages is None else ():
            program.append(sf.ops.Dgate(X[0, mode]), [mode])
        for row in table[table.stage.isin(stages or [])].itertuples():
            modes = [int(mode) for mode in (row.mode, row.other_mode) if not np.isnan(mode)]
            program.append(getattr(sf.ops, row.element)(row.value), modes)
    gain, offset = (table.value[table.element == name].to_numpy() for name in ("gain", "offset"))
    mean, variance = stock_moments(program, gain)
    assert_allclose(mean + offset, svm.coef_ @ X[0] + svm.intercept_)

    sl.export_blackbird(svm, tmp_path / "c.xbb")
    assert_allclose(
        [stock_moments(sf.load(str(tmp_path / "c.xbb")), gain)[1], variance], net.variance(svm.coef_[0])
    )

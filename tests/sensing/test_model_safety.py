"""The models' numbers describe the right apparatus, the right data and the right scatter."""

import copy
import json
import multiprocessing
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import Lab
from scipy import stats
from sklearn.datasets import make_blobs

import slaen_sf as sl
from slaen_sf.studies.probes import compare_on_hyperplanes

import strawberryfields as sf

NET = sl.SensorNetwork(10)
X, y, _ = sl.datasets.hyperplane(4, 300, rng=0)
TRAINERS = [sl.SPSA(), sl.Tomography(), sl.Tomography(squeezers=1)]


def test_an_instrument_that_nobody_described_has_no_exact_error(tmp_path):
    bench = sl.SensorNetwork(10, transmissivity=0.3)
    svm = sl.SensorSVM(shots=10_000, random_state=0).fit(Lab(X, bench), y)
    sl.save(svm, tmp_path / "m.json")
    for model in svm, sl.load(tmp_path / "m.json"):
        for exact in model.error_probability, model.error_per_sample, model.training_curve:
            with pytest.raises(ValueError, match="no network describes"):
                exact(X, y)
        with pytest.raises(ValueError, match="would describe another apparatus"):
            model.score(X, y)
        with pytest.raises(ValueError, match="times the noise variance"):
            model.set_params(network=NET).error_probability(X, y)
        measured = 1 - model.score(Lab(np.tile(X, (100, 1)), bench), np.tile(y, 100))
        assert model.set_params(network=bench).error_probability(X, y) == pytest.approx(measured, abs=0.01)


@pytest.mark.parametrize("trainer", [sl.SPSA(), sl.Tomography()])
@pytest.mark.parametrize(("transducer", "a0"), [(sl.PhaseShift(), 0.3), (sl.MachZehnder(9), 3)])
def test_noise_that_depends_on_the_signal_is_held_against_like_samples(trainer, transducer, a0):
    network = sl.SensorNetwork(30, transducer=transducer)
    X, y, _ = sl.datasets.hyperplane(3, 600, a0=a0, margin=0.02, rng=0)
    right, wrong = (
        sl.SensorSVM(network, trainer=trainer, shots=3000, random_state=0).fit(Lab(X[:300], bench), y[:300])
        for bench in (network, network.replace(transmissivity=0.5))
    )
    measured = 1 - right.score(Lab(np.tile(X[300:], (100, 1)), network), np.tile(y[300:], 100))
    assert right.error_probability(X[300:], y[300:]) == pytest.approx(measured, abs=0.01)
    with pytest.raises(ValueError, match="times the noise variance"):
        wrong.error_probability(X[300:], y[300:])


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("photons", [7, 14])
def test_a_description_that_the_shots_contradict_is_refused(trainer, photons):
    bench = sl.SensorNetwork(photons)
    svm = sl.SensorSVM(NET, trainer=trainer, shots=20_000, random_state=0).fit(Lab(X, bench), y)
    with pytest.raises(ValueError, match=r"had (1\.[2-5]|0\.[67])\d* times the noise"):
        svm.error_probability(X, y)


@pytest.mark.parametrize("trainer", TRAINERS[:2])
@pytest.mark.parametrize(
    "faults",
    [
        {"probe": "separable", "transmissivity": [0.5, 0.9, 1, 0.7]},
        {"phase_noise": 0.2},
        {"outlier_rate": 0.002, "outlier_state": sl.GaussianState(30)},
        {"outlier_rate": 0.2, "outlier_state": sl.GaussianState(1)},
        {"transducer": sl.MachZehnder(20)},
    ],
)
def test_a_true_description_is_accepted(trainer, faults):
    network = sl.SensorNetwork(10, **faults)
    svm = sl.SensorSVM(network, trainer=trainer, shots=4000, random_state=0).fit(Lab(X, network), y)
    assert svm.error_probability(X, y) < 0.5


class ImperfectBackend:
    def __init__(self, noise=0.0, gain=1.0):
        self.noise, self.gain, self.rng = noise, gain, np.random.default_rng(0)

    def run(self, program, shots):
        samples = sf.Engine(sl.FastGaussian(self.rng)).run(program, shots=shots).samples
        return sf.Result({"output": [self.gain * samples + self.rng.normal(0, self.noise, samples.shape)]})


@pytest.mark.parametrize("flaw", [{}, {"noise": 0.3}, {"gain": 0.7}])
def test_a_backend_is_held_against_the_networks_moments(flaw, tmp_path):
    network = sl.SensorNetwork(10, backend=ImperfectBackend(**flaw))
    svm = sl.SensorSVM(network, trainer=sl.Tomography(), shots=150, random_state=0).fit(X[:30], y[:30])
    sl.save(svm, tmp_path / "m.json")
    ideal = sl.load(tmp_path / "m.json", backend=None).error_probability(X, y)
    for model in svm, sl.load(tmp_path / "m.json", backend=network.backend):
        if flaw:
            with pytest.raises(ValueError, match="times the noise variance"):
                model.error_probability(X, y)
        else:
            assert model.error_probability(X, y) == ideal


@pytest.mark.parametrize("kind", [sl.SensorSVM, sl.SensorPCA])
@pytest.mark.parametrize("trainer", TRAINERS[:2])
@pytest.mark.parametrize("source", [np.array, Lab])
def test_resuming_on_other_samples_is_refused(kind, trainer, source):
    model = kind(NET, trainer=trainer, shots=3000, random_state=0).fit(source(X), y).set_params(shots=6000)
    history = model.history_
    with pytest.raises(ValueError, match="not the samples"):
        model.resume(source(X[::-1]), y)
    assert len(model.history_) == len(history)
    drifted = Lab(1.02 * X + 0.1, seed=1) if source is Lab else np.asfortranarray(X)
    assert 5800 < model.resume(drifted, y).shots_used_ <= 6000


def test_scaling_ignores_glitches_and_is_exact_without_them(rng):
    clean = rng.normal(3000, [20, 10, 0], (1000, 3))
    assert sl.Rescale.to_rms(clean, 0.5)(clean).std(0) == pytest.approx([0.5, 0.5, 0])
    for each, column in (True, 1), (False, 1), (False, 2):
        glitched = clean.copy()
        glitched[:4, column] = -9999, 6e5, 0, 1e38
        scaled, wanted = (sl.Rescale.to_rms(data, 0.5, each)(clean) for data in (glitched, clean))
        assert scaled == pytest.approx(wanted, abs=0.03)


@pytest.mark.parametrize("trainer", TRAINERS[:2])
def test_the_explained_variance_ignores_glitches(trainer, rng):
    data = rng.normal(1, [1, 0.3, 0.3], (500, 3))
    data[:3, 0] = -9999
    pca = sl.SensorPCA(trainer=trainer, shots=20_000, random_state=0).fit(data)
    assert pca.explained_variance_ == pytest.approx([data[3:, 0].var()], rel=0.1)
    assert pca.score_means_ == pytest.approx([data[3:, 0].mean()], abs=0.1)


def test_the_command_line_holds_under_glitches_and_names_them(slaen):
    table = pd.DataFrame(3000 + X * [40, 20, 10, 10], columns=list("abcd")).assign(label=y)
    table.to_csv("clean.csv", index=False)
    table.loc[[5, 200], "b"], table.loc[77, "d"] = 600_000, -9999
    table.to_csv("bad.csv", index=False)
    clean, bad = (
        json.loads(slaen(f"classify {f}.csv --shots 4000 --runs 2 --json")) for f in ("clean", "bad")
    )
    assert bad["entangled"]["tomography"]["error"] < 1.5 * clean["entangled"]["tomography"]["error"] + 3 / 300
    assert bad["entangled"]["error"] < 1.5 * clean["entangled"]["error"] + 3 / 300
    assert (clean["glitches"], [row["line"] for row in bad["glitches"]]) == ([], [7, 79, 202])
    assert json.loads(slaen("pca bad.csv --shots 8000 --json"))["entangled"]["overlaps"][0] > 0.95
    assert "Glitches: lines 7, 79, 202." in slaen("pca bad.csv --shots 1000")


@pytest.mark.parametrize(
    ("command", "share", "value"), [("classify --runs 2", 0.03, -9999), ("pca", 0.45, 0)]
)
def test_the_command_line_leaves_out_common_glitches(command, share, value, slaen, rng):
    table = pd.DataFrame(3000 + X * [40, 20, 10, 10], columns=list("abcd")).assign(label=y)
    hit = rng.permutation(len(table)) < share * len(table)
    table[~hit].to_csv("clean.csv", index=False)
    table.loc[hit, "b"] = value
    table.to_csv("bad.csv", index=False)
    clean, bad = (json.loads(slaen(f"{command} {name}.csv --shots 1000 --json")) for name in ("clean", "bad"))
    assert [row["line"] for row in bad["glitches"]] == (np.flatnonzero(hit) + 2).tolist()
    assert bad["entangled"] == clean["entangled"]


@pytest.mark.parametrize("command", ["classify", "pca", "compare"])
def test_a_file_with_a_glitch_in_most_rows_is_refused(command, slaen, rng):
    table = pd.DataFrame(np.where(rng.random(X.shape) < 0.3, -9999, X), columns=list("abcd"))
    table.assign(label=y).to_csv("bad.csv", index=False)
    with pytest.raises(SystemExit, match=r"has glitches in \d+ of its \d+ rows, in columns a"):
        slaen(f"{command} bad.csv")


def test_the_default_budget_grows_with_the_task():
    data, labels = make_blobs(1000, 5, centers=20, cluster_std=0.05, center_box=(-1, 1), random_state=1)
    svm = sl.SensorSVM(trainer=sl.SPSA(progress=False), random_state=0).fit(data[::2], labels[::2])
    assert svm.error_probability(data[1::2], labels[1::2]) < 0.02
    assert svm.shots_used_ <= svm.budget_ == 500_000

    once, wide = sl.SPSA(callback=lambda _: True), np.tile(X, 10)
    assert sl.SensorSVM(trainer=once).fit(X, y).budget_ == 50_000
    assert sl.SensorSVM(trainer=once).fit(wide, y).budget_ == 200_000
    assert (pca := sl.SensorPCA(None, 2, trainer=once)).fit(wide).budget_ == 160_000
    assert sl.SensorSVM(trainer=once, pca=pca).fit(wide, y).budget_ == 50_000
    pca = sl.SensorPCA(None, 2, trainer=once)
    assert sl.SensorSVM(trainer=once, pca=pca).fit(wide, y).budget_ == 185_000
    assert sl.SensorSVM(trainer=once, pca=pca, shots=10_000).fit(wide, y).pca_.budget_ == 8000


@pytest.mark.parametrize("built_in", [False, True])
def test_error_bars_match_the_scatter_between_seeds(built_in, monkeypatch):
    monkeypatch.setattr("slaen_sf.studies.probes.PROBES", ["entangled"])
    splits = [(range(100), range(100, 300)), (range(200, 300), range(100))]
    tables = [
        compare_on_hyperplanes(NET, 4, 300, seed, runs=4).eval("seed_stderr = stderr")
        if built_in
        else sl.studies.compare_probes(NET, X, y, splits, 300, rng=seed, runs=2)
        for seed in range(16)
    ]
    for _, rows in pd.concat(tables).groupby("trainer"):
        assert 1 / 1.5 < np.sqrt(np.mean(rows.seed_stderr**2)) / rows.error.std() < 1.5


@pytest.mark.parametrize(("photons", "verdict"), [(0, "do not differ"), (3, "times less often")])
def test_the_verdict_needs_a_real_difference(slaen, photons, verdict):
    pd.DataFrame(X, columns=list("abcd")).assign(label=y).to_csv("data.csv", index=False)
    assert verdict in slaen(f"classify data.csv --photons {photons} --shots 600 --runs 2")


def test_copies_share_their_noise_only_if_they_are_seeded(tmp_path):
    for seed in None, 0:
        svm = sl.SensorSVM(shots=600, pca=sl.SensorPCA(None, 2, shots=300), random_state=seed).fit(X, y)
        sl.save(svm, tmp_path / "m.json")
        loaded = sl.load(tmp_path / "m.json")
        copies = [copy.deepcopy(svm), pickle.loads(pickle.dumps(svm)), copy.deepcopy(loaded), loaded, svm]
        scores = [model.decision_function(X)[0] for model in copies]
        assert len(set(scores)) == (1 if seed == 0 else 4)
        assert scores[-2] == scores[-1]
        assert len({model.pca_.transform(X)[0, 0] for model in copies}) == len(set(scores))


def test_copies_of_an_unseeded_instrument_or_engine_draw_their_own_noise():
    bench, engine = sl.SimulatedInstrument(NET, X), sf.Engine(sl.FastGaussian())
    assert len({copy.deepcopy(bench).measure(np.eye(1, 4), np.arange(1)).item() for _ in range(3)}) == 3
    assert len({copy.deepcopy(engine).run(NET.program([1], [0])).samples.item() for _ in range(3)}) == 3


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_processes_draw_their_own_noise():
    svm, context = sl.SensorSVM(shots=200).fit(X, y), multiprocessing.get_context("fork")
    scores, _ = context.SimpleQueue(), svm.decision_function(X)
    child = context.Process(target=lambda: scores.put(svm.decision_function(X)[0]))
    child.start()
    child.join(30)
    assert child.exitcode == 0
    assert scores.get() != svm.decision_function(X)[0]


def with_hyperplanes(probe, classes, sensors, rng):
    """Nearest-centre hyperplanes, on samples at the centres."""
    centres = rng.normal(size=(classes, sensors))
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    svm = sl.SensorSVM(sl.SensorNetwork(1, probe=probe), shots=200).fit(centres[:2], [0, 1])
    svm.classes_, svm.coef_, svm.intercept_ = np.arange(classes), centres, np.zeros(classes)
    return svm, centres


@pytest.mark.parametrize("probe", ["entangled", "separable"])
@pytest.mark.parametrize("sensors", [2, 8])
def test_the_exact_error_of_each_sample_is_the_normal_integral(probe, sensors, rng):
    svm, centres = with_hyperplanes(probe, 6, sensors, rng)
    data = centres * (0.7 if probe == "entangled" else 0.3)
    if probe == "entangled":
        covariance = np.diag([svm.network.variance(row) for row in centres])
    else:
        covariance = centres @ centres.T * svm.network.variance(centres)[0] / 6
    for own, error in enumerate(svm.error_per_sample(data, svm.classes_)):
        leads = np.eye(6)[own] - np.delete(np.eye(6), own, 0)
        normal = stats.multivariate_normal(cov=leads @ covariance @ leads.T, allow_singular=True, seed=0)
        wanted = np.mean((normal.rvs(400_000) > leads @ centres @ data[own]).any(1))
        assert error == pytest.approx(wanted, abs=5 * np.sqrt(wanted / 400_000) + 0.02 * wanted + 1e-5)


@pytest.mark.parametrize("probe", ["entangled", "separable"])
def test_three_hundred_classes_take_little_memory(probe, rng):
    svm, centres = with_hyperplanes(probe, 300, 20, rng)
    tracemalloc.start()
    error = svm.error_probability(np.tile(3 * centres, (5, 1)), np.tile(svm.classes_, 5))
    assert svm.score(np.tile(3 * centres, (2, 1)), np.tile(svm.classes_, 2)) > 0.99
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error < 0.01
    assert peak < 200e6


def test_sample_weights(rng):
    labels = np.resize([1, -1], 2000)
    data, weights = labels[:, None] + rng.normal(size=(2000, 1)), np.where(labels > 0, 6.0, 1.0)
    labels[:100], weights[:100] = 7, 0
    svm = sl.SensorSVM(trainer=sl.Tomography(), shots=10_000, random_state=0).fit(data, labels, weights)
    assert list(svm.classes_) == [-1, 1]
    assert -svm.intercept_[0] / svm.coef_.item() == pytest.approx(-np.log(6) / 2, abs=0.2)
    assert svm.set_params(shots=11_000).resume(data, labels, weights).shots_used_ == 11_000
    with pytest.raises(ValueError, match="trained with weight_checksum"):
        svm.resume(data, labels, 2 * weights)
    for bad in -weights, weights[1:], 0 * weights, weights * np.nan:
        with pytest.raises(ValueError, match="sample_weight must"):
            svm.fit(data, labels, bad)

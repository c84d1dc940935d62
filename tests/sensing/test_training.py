"""What all trainers of the models must do: hold under glitches, weigh samples, and allow for misfires."""

import numpy as np
import pytest
from helpers import Lab, tf
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.decomposition import PCA

import slaen_sf as sl
from slaen_sf.sensing.training.hyperplane import Hyperplane
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import ModelRun
from slaen_sf.sensing.training.statistics import normal_curves

from strawberryfields import ops

TRAINERS = [sl.SPSA(), sl.Tomography(), sl.MeasuredGradient(), sl.Gradient()]


def with_glitches(X, rng, value=-9999, count=4):
    X = X.copy()
    X[rng.choice(len(X), count, replace=False), rng.integers(X.shape[1], size=count)] = value
    return X


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("value", [-9999, 30])
def test_a_classifier_holds_under_a_few_glitches(trainer, value, rng):
    ratios = []
    for seed in range(3):
        X, y, _ = sl.datasets.hyperplane(5, 3000, rng=seed)
        svm = sl.SensorSVM(trainer=trainer, shots=20_000, random_state=seed)
        clean, glitched = (
            svm.fit(data, y[:1000]).error_probability(X[1000:], y[1000:])
            for data in (X[:1000], with_glitches(X[:1000], rng, value))
        )
        ratios.append(glitched / clean)
    assert np.mean(ratios) < 1.5


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_component_holds_under_a_few_glitches(trainer, rng):
    X = rng.normal(size=(1000, 5)) * [1, 0.5, 0.3, 0.3, 0.3] @ np.linalg.qr(rng.normal(size=(5, 5)))[0]
    pca = sl.SensorPCA(trainer=trainer, random_state=0).fit(with_glitches(X, rng))
    assert abs(pca.components_[0] @ PCA(1).fit(X).components_[0]) > 0.99


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_rare_and_distant_class_is_no_glitch(trainer, rng):
    y = np.arange(1000) < 8
    X = rng.normal(0, 0.1, (1000, 5)) + np.outer(y, [30, 0, 0, 0, 0])
    assert (
        sl.SensorSVM(trainer=trainer, shots=20_000, random_state=0).fit(X, y).error_probability(X, y) < 1e-3
    )


@pytest.mark.parametrize("trainer", TRAINERS)
def test_sample_weights_move_the_boundary(trainer, rng):
    # For unit normals at +-1 and odds of 6 to 1, the best threshold is -log(6) / 2.
    signs = np.resize([1.0, -1.0], 4000)
    X, weights = signs[:, None] + rng.normal(size=(4000, 1)), np.where(signs > 0, 6.0, 1.0)
    X[:400], weights[:400] = -3 * signs[:400, None], 0
    network, run = sl.SensorNetwork(), ModelRun(budget=60_000)
    meter = Meter(sl.SimulatedInstrument(network, X, 0), network, run)
    trainer.train([Hyperplane(meter, signs, 0.1, weights)], rng)
    assert -run.intercept / run.weights.item() == pytest.approx(-np.log(6) / 2, abs=0.2)


@pytest.mark.parametrize(("repeats", "combine"), [(9, "adaptive"), (3, "mean")])
def test_gradient_allows_for_misfires_as_they_are_combined(repeats, combine):
    X, y, _ = sl.datasets.hyperplane(2, 500, rng=0)
    network = sl.SensorNetwork(1, outlier_rate=0.15, outlier_state=sl.GaussianState(3, thermal_photons=0.02))
    svm = sl.SensorSVM(network, trainer=sl.Gradient(), repeats=repeats, combine=combine, random_state=0)
    scores = svm.fit(X, y).decision_function(np.tile(X, (40, 1))) * np.tile(y, 40)
    hinge = np.maximum(1 - scores, 0)
    penalty = 0.1 * np.sum((svm.coef_ * X.std(0)) ** 2) / 500
    assert svm.history_.cost.iloc[-1] == pytest.approx(hinge.mean() + penalty, rel=0.15)
    if combine == "adaptive":
        assert np.mean(scores < 0) < 0.015


@pytest.mark.parametrize("kind", [sl.SensorSVM, sl.SensorPCA])
@pytest.mark.parametrize("shots", [70, 333, 5001])
def test_a_measured_gradient_keeps_its_budget_on_one_squeezer(kind, shots):
    X, y, _ = sl.datasets.hyperplane(4, 300, rng=0)
    model = kind(trainer=sl.MeasuredGradient(), shots=shots, random_state=0).fit(lab := Lab(X), y)
    assert 0.8 * shots <= model.shots_used_ == lab.shots <= shots
    assert (model.settings_used_, lab.most_rows) == (lab.settings, 1)


def test_a_measured_gradient_resumes_from_a_file(tmp_path):
    X, y, _ = sl.datasets.hyperplane(4, 300, rng=0)
    svm = sl.SensorSVM(sl.SensorNetwork(), trainer=sl.MeasuredGradient(), shots=4000, random_state=0)
    with pytest.raises(OSError, match="lock"):
        svm.fit(Lab(X, fails_at=300), y)
    sl.save(svm, tmp_path / "half.json")
    assert sl.load(tmp_path / "half.json").resume(X, y).error_probability(X, y) < 0.01


def test_a_measured_gradient_beats_spsa_on_a_fifth_of_the_shots_and_settings():
    errors, settings = np.zeros((2, 2))
    for seed in range(5):
        X, y, _ = sl.datasets.hyperplane(10, 3000, rng=seed)
        for i, (trainer, shots) in enumerate([(sl.MeasuredGradient(), 3000), (sl.SPSA(), 15_000)]):
            svm = sl.SensorSVM(trainer=trainer, shots=shots, random_state=seed).fit(X[:1000], y[:1000])
            errors[i] += svm.error_probability(X[1000:], y[1000:])
            settings[i] += svm.settings_used_
    assert errors[0] < errors[1]
    assert 5 * settings[0] < settings[1]


def test_a_measured_gradient_finds_faint_components_behind_an_offset(rng):
    X = 50 + rng.normal(size=(2000, 8)) * [0.1, 0.06, *[0.02] * 6]
    pca = sl.SensorPCA(None, 2, trainer=sl.MeasuredGradient(), shots=60_000, random_state=0).fit(X)
    assert abs(pca.components_.diagonal()).min() > 0.97


@pytest.mark.parametrize(("trainer", "shots"), [(sl.SPSA(), 40_000), (sl.MeasuredGradient(), 15_000)])
def test_correlated_sensors_in_unlike_units_are_learnt(trainer, shots, rng):
    units, y = np.geomspace(0.1, 10, 8), rng.choice([-1, 1], 4000)
    root = units[:, None] * np.linalg.cholesky(0.9 ** abs(np.subtract.outer(range(8), range(8))))
    X = (rng.normal(size=(4000, 8)) + np.outer(y, rng.normal(0, 0.7, 8))) @ root.T
    measured, exact = (
        sl.SensorSVM(trainer=each, shots=shots, random_state=0).fit(X[:2000], y[:2000])
        for each in (trainer, sl.Tomography())
    )
    assert measured.error_probability(X[2000:], y[2000:]) < 1.15 * exact.error_probability(X[2000:], y[2000:])


def test_gradient_sees_every_change_of_the_apparatus():
    class Dimmed(sl.SensorNetwork):
        kept = 1.0

        def before_detectors(self, modes):
            return [(ops.LossChannel(self.kept), 0)]

    def hinge(network):
        svm = sl.SensorSVM(network, trainer=sl.Gradient(steps=30), random_state=0).fit(X, y)
        return svm.history_.cost.iloc[-1]

    X, y, _ = sl.datasets.hyperplane(1, 100, rng=0)
    clean, dim = hinge(sl.SensorNetwork()), hinge(sl.SensorNetwork(transmissivity=0.5))
    assert dim > 2 * clean
    network = sl.SensorNetwork(transmissivity=(eta := tf.Variable(1.0)))
    assert hinge(network) == pytest.approx(clean)
    eta.assign(0.5)
    assert hinge(network) == pytest.approx(dim)
    assert hinge(network := Dimmed()) == pytest.approx(clean, rel=1e-3)
    Dimmed.kept = 0.5
    assert hinge(network) == pytest.approx(dim, rel=1e-3)


def test_the_normal_curves_are_scipys():
    z = np.linspace(-40, 40, 2001)
    assert_allclose(normal_curves(tf.constant(z)), [stats.norm.cdf(z), stats.norm.pdf(z)], rtol=0, atol=1e-12)

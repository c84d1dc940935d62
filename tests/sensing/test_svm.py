import numpy as np
import pytest
from helpers import Lab, times_floor
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, make_blobs
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import slaen_sf as sl

NET = sl.SensorNetwork(10)
X, y, NORMAL = sl.datasets.hyperplane(4, 300, rng=0)
TRAINERS = [sl.SPSA(), sl.Tomography(), sl.Tomography(squeezers=1)]
# Some checks compare two calls, which only a nearly noiseless network can pass.
QUIET = sl.SensorNetwork(1e18)


@parametrize_with_checks(
    [
        sl.SensorSVM(QUIET, shots=10_000),
        sl.SensorSVM(QUIET, trainer=sl.Tomography(), shots=2000),
        sl.SensorPCA(shots=2000),
        sl.SensorPCA(trainer=sl.Tomography(), shots=2000),
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "it asks two noisy fits to agree to seven digits"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("offset", [0, 5])
@pytest.mark.parametrize(
    ("trainer", "sensors", "shots", "most"),
    [
        (sl.SPSA(), 10, 50_000, 1.5),
        (sl.SPSA(), 30, 150_000, 2.3),
        (sl.Tomography(), 10, 3000, 1.5),
        (sl.Tomography(), 30, 30_000, 1.5),
        (sl.Tomography(squeezers=1), 10, 3000, 1.5),
        (sl.Tomography(squeezers=1), 30, 30_000, 1.5),
    ],
)
def test_training_comes_close_to_the_floor(trainer, sensors, shots, most, offset):
    ratios = []
    for seed in range(9):
        X, y, normal = sl.datasets.hyperplane(sensors, rng=seed)
        svm = sl.SensorSVM(NET, trainer=trainer, shots=shots, random_state=seed).fit(X + offset, y)
        ratios.append(svm.error_probability(X + offset, y) / sl.theory.error_probability(NET, normal, X, y))
    assert np.median(ratios) < most


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_refit_on_other_scales_calibrates_afresh(trainer):
    svm = sl.SensorSVM(NET, trainer=trainer, shots=20_000, random_state=0).fit(X, y)
    gains, stretched = svm.gains_, X * [1e4, 10, 1e3, 1e6] - 3e7
    assert svm.fit(stretched, y).error_probability(stretched, y) < 0.01
    assert svm.gains_ != gains or isinstance(trainer, sl.Tomography)


@pytest.mark.parametrize("trainer", TRAINERS[:2])
def test_with_ample_light_it_matches_a_linear_svm_on_real_data(trainer):
    data = load_breast_cancer()
    X, y = scale(data.data), data.target
    ours = cross_val_score(
        sl.SensorSVM(sl.SensorNetwork(1e4), trainer=trainer, shots=200_000, random_state=0), X, y
    )
    assert ours.mean() > cross_val_score(LinearSVC(), X, y).mean() - 0.02


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("shots", [48, 333, 5001])
def test_the_budget_is_hard_and_everything_is_counted(trainer, shots):
    lab = Lab(X)
    svm = sl.SensorSVM(trainer=trainer, shots=shots, random_state=0).fit(lab, y)
    assert 0.8 * shots <= svm.shots_used_ == lab.shots <= shots
    assert svm.settings_used_ == lab.settings
    assert svm.history_.shots.iloc[-1] == lab.shots
    assert lab.most_rows == (4 if trainer is TRAINERS[1] else 1)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_training_sees_an_array_only_through_measure(trainer, monkeypatch):
    # With the outcomes made by a lab, other data in the array must change nothing.
    def fitted(array):
        lab = Lab(X)
        monkeypatch.setattr(sl.SimulatedInstrument, "measure", lambda _, *args: lab.measure(*args))
        svm = sl.SensorSVM(trainer=trainer, shots=3000, random_state=0).fit(array, y)
        monkeypatch.undo()
        return svm.coef_

    assert np.array_equal(fitted(X), fitted(np.full_like(X, 7)))


def test_predictions_are_fresh_and_the_seed_repeats_the_sequence():
    def sequence():
        svm = sl.SensorSVM(sl.SensorNetwork(0.1), shots=3000, random_state=0).fit(X, y)
        return [svm.predict(X), svm.predict(X)]

    first, again = sequence(), sequence()
    assert np.array_equal(first, again)
    assert not np.array_equal(*first)


@pytest.mark.parametrize("labels", [["cat", "dog"], [False, True], [0.5, 1.5], [b"a", b"b"], [7, -3]])
def test_any_label_type(labels):
    named = np.array(labels)[(y > 0).astype(int)]
    svm = sl.SensorSVM(shots=5000, random_state=0).fit(X, named)
    assert np.mean(svm.predict(X) == named) > 0.95
    assert svm.error_probability(X, named) < 0.05


def test_grid_search_reaches_into_the_network_and_the_trainer():
    grid = {"network__photons": [0, 30], "trainer__batch_size": [8]}
    for network in None, sl.SensorNetwork(squeezing_db=3):
        search = GridSearchCV(sl.SensorSVM(network, shots=5000, random_state=0), grid, cv=2).fit(X, y)
        assert search.best_params_["network__photons"] == 30
    assert network.squeezing_db == pytest.approx(3)


def test_gains_are_reported_and_can_be_overridden():
    gains = {"a": 0.5, "c": 0.2, "stability": 10.0, "alpha": 0.7, "gamma": 0.1, "batch_size": 16}
    assert sl.SensorSVM(shots=2000).fit(X, y).gains_.keys() == gains.keys()
    assert sl.SensorSVM(trainer=sl.SPSA(**gains), shots=2000).fit(X, y).gains_ == gains


def test_callback_and_patience_stop_early():
    seen = []
    svm = sl.SensorSVM(trainer=sl.SPSA(callback=lambda point: seen.append(point) or len(seen) == 3)).fit(X, y)
    assert list(svm.history_.shots) == [point.shots for point in seen]
    assert len(seen) == 3
    svm = sl.SensorSVM(trainer=sl.SPSA(patience=5), random_state=0).fit(X, y)
    assert svm.history_.cost.argmin() == len(svm.history_) - 6
    assert svm.shots_used_ < 40_000


@pytest.mark.parametrize("probe", ["entangled", "separable"])
@pytest.mark.parametrize(("classes", "repeats"), [(2, 1), (2, 3), (3, 1), (5, 2)])
def test_exact_error_equals_the_sampled_one_and_every_shot_is_counted(probe, classes, repeats):
    X, y = make_blobs(300, 3, centers=classes, cluster_std=0.1, center_box=(-0.5, 0.5), random_state=1)
    net = sl.SensorNetwork(0.3, probe=probe)
    svm = sl.SensorSVM(net, shots=30_000, repeats=repeats, combine="mean", random_state=0).fit(X, y)
    rows = 1 if classes == 2 else classes
    assert (svm.coef_.shape, svm.intercept_.shape) == ((rows, 3), (rows,))
    assert svm.shots_used_ <= 30_000

    lab, exact = Lab(np.tile(X, (300, 1)), net), svm.error_probability(X, y)
    assert 0.005 < exact < 0.6
    assert abs(1 - svm.score(lab, np.tile(y, 300)) - exact) < 5 * np.sqrt(exact / lab.n_samples)
    assert (
        lab.shots
        == svm.shots_since_fit_
        == lab.n_samples * svm.shots_per_prediction_
        == 90_000 * rows * repeats
    )


def test_a_nonlinear_transducer_solves_what_no_hyperplane_does():
    X, y = sl.datasets.rf_directions(rng=0)
    net = sl.SensorNetwork(10, transducer=sl.RFPhotonic())
    assert (
        sl.SensorSVM(net, trainer=sl.Tomography(), shots=5000, random_state=0)
        .fit(X, y)
        .error_probability(X, y)
        < 0.03
    )
    assert LinearSVC().fit(scale(X), y).score(scale(X), y) < 0.8


def test_a_robust_readout_beats_the_mean_at_equal_shots():
    net = sl.SensorNetwork(10, outlier_rate=0.15, outlier_state=sl.GaussianState(5))
    errors = {}
    for combine in "mean", "adaptive":
        svm = sl.SensorSVM(
            net, trainer=sl.Tomography(), shots=20_000, repeats=9, combine=combine, random_state=0
        )
        errors[combine] = 1 - svm.fit(X, y).score(np.tile(X, (10, 1)), np.tile(y, 10))
    assert errors["adaptive"] < 0.02
    assert errors["mean"] > 0.1


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_an_interrupted_fit_keeps_its_model_and_resumes(trainer, error):
    lab = Lab(X, fails_at=8000, error=error)
    svm = sl.SensorSVM(NET, trainer=trainer, shots=20_000, random_state=0)
    with pytest.raises(error, match="resume"):
        svm.fit(lab, y)
    assert svm.error_probability(X, y) < 0.05
    kept = svm.history_
    assert_allclose(kept.weights.iloc[-1], svm.coef_[0])

    svm.resume(lab, y)
    assert 19_900 < svm.shots_used_ == lab.shots <= 20_000
    assert list(svm.history_.shots[: len(kept)]) == list(kept.shots)
    assert times_floor(svm, X, y, NORMAL) < 1.5
    with pytest.raises(ValueError, match="trained with label_checksum"):
        svm.resume(lab, -y)


def test_a_fit_interrupted_in_calibration_resumes_too():
    lab, svm = Lab(X, fails_at=10), sl.SensorSVM(NET, shots=10_000, random_state=0)
    with pytest.raises(OSError, match="lock"):
        svm.fit(lab, y)
    assert svm.resume(lab, y).error_probability(X, y) < 0.05
    assert lab.shots <= 10_000


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (lambda n: np.full((n, 1), np.nan), "instrument must be finite, got NaN"),
        (np.zeros, r"of shape \(\d+, 1\)"),
    ],
)
def test_an_instrument_that_returns_nonsense_is_an_error(outcomes, message):
    lab = Lab(X)
    lab.measure = lambda weights, samples: outcomes(len(samples))
    with pytest.raises(sl.BackendError, match=message):
        sl.SensorSVM().fit(lab, y)


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({}, (np.where(X > 0.99, np.nan, X), y), "X must be finite, got NaN"),
        ({}, (X, np.ones(300)), r"two classes, got one class: \[1.0\]"),
        ({}, (X, y[:-1]), "each of the 300 samples, got 299"),
        ({"shots": 20}, (X, y), "shots must be at least 40 .* got 20"),
        ({"shots": 0.5}, (X, y), "shots must be a whole number.*0.5"),
        ({"regularization": -1}, (X, y), "regularization.*-1"),
        ({"trainer": "spsa"}, (X, y), "trainer must be.*'spsa'"),
    ],
)
def test_bad_input_is_refused_and_the_fitted_model_is_kept(params, data, message):
    svm = sl.SensorSVM(shots=1000).fit(X[:, :2], y)
    coef = svm.coef_
    with pytest.raises(ValueError, match=message):
        svm.set_params(**params).fit(*data)
    assert svm.coef_ is coef
    assert svm.predict(X[:, :2]).shape == (300,)


def test_labels_stay_plain_text_in_html():
    html = sl.SensorSVM(shots=1000).fit(X, np.where(y > 0, "<script>", "b"))._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html

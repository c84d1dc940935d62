import numpy as np
import pytest
from helpers import Lab, assert_normal, stock_moments
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

import slaen_sf as sl

import strawberryfields as sf

TRAINERS = [sl.SPSA(), sl.Tomography(), sl.Tomography(squeezers=1), sl.Gradient(steps=200)]


def median_overlap(probe, trainer, shots):
    net = sl.SensorNetwork(10, probe=probe)
    fits = (sl.SensorPCA(net, trainer=trainer, shots=shots, random_state=s) for s in range(15))
    return np.median(
        [abs(pca.fit(sl.datasets.principal_axis(rng=s)).components_[0, 0]) for s, pca in enumerate(fits)]
    )


def test_spsa_finds_a_faint_axis_only_with_entanglement():
    assert median_overlap("entangled", sl.SPSA(), 40_000) >= 0.90
    assert median_overlap("separable", sl.SPSA(), 40_000) < 0.5


@pytest.mark.parametrize("probe", ["entangled", "separable"])
def test_tomography_finds_it_in_a_tenth_of_the_shots_with_either_probe(probe):
    assert median_overlap(probe, sl.Tomography(), 4000) >= 0.92


@pytest.fixture(scope="module")
def offset_data():
    rng = np.random.default_rng(0)
    return rng.normal(size=(500, 5)) * [1, 0.5, 0.1, 0.1, 0.1] @ np.linalg.qr(rng.normal(size=(5, 5)))[0] + 50


@pytest.mark.parametrize("trainer", TRAINERS)
def test_components_and_variances_with_an_offset_and_one_very_noisy_sensor(trainer, offset_data):
    net = sl.SensorNetwork(
        10, transmissivity=[1, 1, 0.2, 1, 1]
    )  # that sensor's noise exceeds the second variance
    pca = sl.SensorPCA(net, 2, trainer=trainer, shots=200_000, random_state=0).fit(offset_data)
    exact = PCA(2).fit(offset_data)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(2), atol=1e-12)
    assert np.all(np.abs(np.diag(pca.components_ @ exact.components_.T)) > 0.98)
    assert_allclose(pca.explained_variance_, exact.explained_variance_, rtol=0.08)
    assert_allclose(pca.score_means_, pca.components_ @ offset_data.mean(0), atol=0.05)
    assert pca.shots_used_ <= 200_000


def test_the_explained_variance_of_a_faint_signal_leaves_the_noise_out():
    X = sl.datasets.principal_axis(2, a0=0.1, dominance=10, rng=0)  # 0.1, under a vacuum's 0.25
    net = sl.SensorNetwork(probe="vacuum")
    pca = sl.SensorPCA(net, trainer=sl.Tomography(), shots=200_000, random_state=0).fit(X)
    [variance], [stderr] = pca.explained_variance_, pca.explained_variance_stderr_
    assert abs(variance - np.var(X @ pca.components_[0])) < 5 * stderr < 0.025


def test_transform_is_one_shot_with_one_squeezer_per_component(offset_data):
    net = sl.SensorNetwork(10)
    pca, lab = sl.SensorPCA(net, 2, shots=5000, random_state=0).fit(offset_data), Lab(offset_data)
    scores = pca.transform(lab)
    assert (lab.shots, lab.settings) == (500, 1)
    assert_normal(
        scores, offset_data @ pca.components_.T - pca.score_means_, sl.SensorNetwork(5).variance([1.0])
    )
    assert sum(isinstance(command.op, sf.ops.Sgate) for command in pca.program(offset_data[0]).circuit) == 2


@pytest.mark.parametrize("trainer", TRAINERS[:2])
@pytest.mark.parametrize("fails_at", [7000, 19_000])
def test_an_interrupted_fit_resumes_within_the_budget(trainer, fails_at, offset_data):
    lab, pca = (
        Lab(offset_data, fails_at=fails_at),
        sl.SensorPCA(None, 2, trainer=trainer, shots=20_000, random_state=0),
    )
    with pytest.raises(OSError, match="lock"):
        pca.fit(lab)
    assert abs(pca.components_[0] @ PCA(1).fit(offset_data).components_[0]) > 0.9
    with pytest.raises(ValueError, match="call resume"):
        pca.transform(offset_data)
    assert pca.resume(lab).transform(offset_data).shape == (500, 2)
    assert pca.shots_used_ == lab.shots <= 20_000


@pytest.mark.parametrize("trainer", TRAINERS)
def test_more_components_than_the_data_have_are_still_orthonormal(trainer, rng):
    X = np.outer(rng.normal(size=50), [1.0, 2.0, 2.0])
    pca = sl.SensorPCA(None, 3, trainer=trainer, shots=30_000, random_state=0).fit(X)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(3), atol=1e-12)
    assert_allclose(pca.components_[0], [1 / 3, 2 / 3, 2 / 3], atol=0.02)


def test_pca_then_svm_needs_fewer_shots_in_all():
    errors = []
    for seed in range(5):
        X, y, _ = sl.datasets.low_rank(rng=seed)
        reduced = sl.SensorSVM(
            shots=30_000, pca=sl.SensorPCA(n_components=3, shots=24_000), random_state=seed
        )
        alone = sl.SensorSVM(shots=60_000, random_state=seed)
        errors.append([model.fit(X, y).error_probability(X, y) for model in (reduced, alone)])
    assert np.less(*np.median(errors, axis=0))


@pytest.mark.parametrize("trainer", TRAINERS[1:])
def test_the_reduced_svm_is_one_circuit_and_counts_the_shots_of_both_stages(trainer):
    X, y, _ = sl.datasets.low_rank(8, 300, rank=2, rng=0)
    net, pca = (
        sl.SensorNetwork(10, transmissivity=0.95),
        sl.SensorPCA(None, 2, trainer=sl.Tomography(), shots=2000),
    )
    svm = sl.SensorSVM(net, trainer=trainer, shots=4000, pca=pca, random_state=0).fit(X, y)
    assert svm.error_probability(X, y) < 0.05
    assert svm.shots_used_ == svm.pca_.shots_used_ + svm.history_.shots.iloc[-1] <= 4000
    mean, _ = stock_moments(svm.program(X[0]), net.setting(svm.coef_[0]).gain)
    assert mean.item() == pytest.approx(svm.coef_[0] @ X[0])

    reused = sl.SensorSVM(net, shots=1000, pca=svm.pca_, random_state=0).fit(lab := Lab(X), y)
    assert reused.shots_used_ == lab.shots <= 1000

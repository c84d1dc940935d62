import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.robust import norms, scale

from slaen_sf.robust import ESTIMATORS, Bisquare, Gamma, Huber, MEstimator, location

ROBUST = [name for name in ESTIMATORS if name != "mean"]
# Copper in wholemeal flour, in ppm. Analytical Methods Committee, The Analyst 114, 1693 (1989).
CHEM = [2.9, 3.1, 3.4, 3.4, 3.7, 3.7, 2.8, 2.5, 2.4, 2.4, 2.7, 2.2]
CHEM += [5.28, 3.37, 3.03, 3.03, 28.95, 3.77, 3.4, 2.2, 3.5, 3.6, 3.7, 3.7]


def numbers(found):
    return [found.value, found.scale, found.stderr, found.iterations, found.converged]


def contaminated(rng, shape, share=0.2):
    return rng.normal(size=shape) + 8 * (rng.random(shape) < share)


def test_published_values():
    assert location(CHEM, Huber(k=1.5)).value == pytest.approx(3.206724, abs=1e-5)
    assert location(CHEM, Bisquare(c=4.685)).value == pytest.approx(3.144295, abs=1e-5)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(Huber(), norms.HuberT()), (Bisquare(), norms.TukeyBiweight(4.68))]
)
@pytest.mark.parametrize("n", [7, 50, 501])
def test_agreement_with_statsmodels(ours, theirs, n, rng):
    for row in contaminated(rng, (10, n)):
        found = location(row, ours)
        assert found.scale == pytest.approx(scale.mad(row))
        assert found.value == pytest.approx(
            norms.estimate_location(row, found.scale, theirs, maxiter=999, tol=1e-10), abs=1e-5
        )


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=12))
def test_madn_with_ties(row):
    assert location(row, "median").scale == pytest.approx(stats.median_abs_deviation(row, scale="normal"))


@pytest.mark.parametrize("kind", [Bisquare, Gamma, Huber])
def test_known_and_joint_scales(kind, rng):
    samples = rng.normal(3, 2, 100_000)
    assert location(samples, kind(scale="joint")).scale == pytest.approx(2, rel=0.02)
    assert location(samples, kind(scale=1.5)).scale == 1.5


def test_tuning_by_efficiency():
    assert Bisquare(efficiency=0.95).c == pytest.approx(4.685, abs=1e-3)
    assert Huber(efficiency=0.95).k == pytest.approx(1.345, abs=1e-3)
    assert Gamma().asymptotic_efficiency == pytest.approx((2 / 1.5**2) ** 1.5)
    with pytest.raises(ValueError, match="not both"):
        Gamma(0.2, efficiency=0.9)


def test_a_users_weight_function(rng):
    samples = contaminated(rng, (5, 200))
    for own, built_in in [
        (lambda u: np.exp(-(u**2) / 4), "gamma"),
        (MEstimator(lambda u: np.exp(-(u**2) / 4), scale="joint"), Gamma(scale="joint")),
    ]:
        assert_allclose(*(numbers(location(samples, each))[:3] for each in (own, built_in)), atol=1e-9)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@given(
    st.integers(0, 999),
    st.integers(2, 60),
    st.floats(-1e3, 1e3),
    st.sampled_from([-1e6, -1, 0.01, 7]),
    st.booleans(),
)
def test_shift_and_scale_equivariance(estimator, seed, n, shift, factor, quantised):
    samples = contaminated(np.random.default_rng(seed), n)
    samples = samples.round() if quantised else samples
    before, after = location(samples, estimator), location(factor * samples + shift, estimator)
    assert (after.value - shift) / factor == pytest.approx(before.value, abs=1e-6)
    assert after.scale / abs(factor) == pytest.approx(before.scale, abs=1e-6)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_batches_along_any_axis(estimator, rng):
    samples = contaminated(rng, (3, 40, 2))
    samples.flags.writeable = False
    batch = location(samples, estimator, axis=1)
    for i, j in np.ndindex(3, 2):
        assert [field[i, j] for field in numbers(batch)] == pytest.approx(
            numbers(location(samples[i, :, j], estimator))
        )


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_standard_errors_match_the_scatter(estimator, rng):
    found = location(rng.normal(size=(2000, 400)), estimator)
    assert found.stderr.mean() == pytest.approx(found.value.std(), rel=0.07)


@pytest.mark.parametrize("estimator", ROBUST)
def test_edge_cases(estimator, rng):
    assert location([1, 1, 1, 1], estimator).value == 1
    batch = location([[1] * 11 + [10], row := rng.normal(size=12)], estimator)
    assert list(batch.value) == [1, location(row, estimator).value]
    assert not np.isnan(numbers(batch)).any()
    assert location([150.4, 28.8, 46.6, 40.2, 46.5], estimator).converged
    assert numbers(location([3.5], estimator))[::2] == [3.5, np.inf, True]
    infinite, huge = (location([*row, far, -far, far], estimator).value for far in (np.inf, 1e9))
    assert infinite == pytest.approx(huge)


def test_an_estimate_that_did_not_converge_says_so(rng):
    assert not location(contaminated(rng, 100), Huber(max_iterations=2)).converged
    assert not location([0, 1], Bisquare(scale=1e-3)).converged


def test_nan_policy():
    samples = [[1, 2, np.nan, 4], [1, 2, 3, 5]]
    with pytest.raises(ValueError, match=r"NaN at \[0, 2\]"):
        location(samples)
    assert_allclose(location(samples, "median", nan_policy="omit").value, [2, 2.5])
    assert_allclose(location(samples, "median", nan_policy="propagate").value, [np.nan, 2.5])
    assert location(np.ma.masked_greater([1, 2, 99], 9), "mean", nan_policy="omit").value == 1.5
    for empty in [], [np.nan]:
        with pytest.raises(ValueError, match="empty"):
            location(empty, nan_policy="omit")


@pytest.mark.parametrize(("outliers", "most"), [(0, 1.12), (2, 1.12), (3, 1.2)])
def test_the_default_is_sound_on_ten_samples(outliers, most, rng):
    samples = rng.normal(size=(5000, 10)) + 10 * (np.arange(10) < outliers)
    found = location(samples)
    assert np.sqrt(np.mean(found.value**2) * (10 - outliers)) < most
    assert np.mean(np.abs(found.value) < stats.t.ppf(0.975, 9) * found.stderr) > 0.92


@pytest.mark.parametrize("step", [1, 2, 3])
def test_the_default_is_sound_on_coarsely_quantised_samples(step, rng):
    truth = rng.uniform(0, step, (300, 1))
    samples = step * np.round((truth + rng.normal(size=(300, 500))) / step)
    samples[:, :100] += 60
    ours, oracle = (
        np.std(found - truth[:, 0]) for found in (location(samples).value, samples[:, 100:].mean(1))
    )
    assert ours < 1.6 * oracle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from records import ALPHA, ANGLES, PHASE, SHOTS, filtered, outcomes

import slaen_sf as sl
from slaen_sf.homodyne.angles import quadratures_of
from slaen_sf.homodyne.frame import Record
from slaen_sf.robust import ESTIMATORS, cells, correlation, likelihood, location
from slaen_sf.robust.mixture import Form, Mixture

CLEAN_STDERR = 0.5 / np.sqrt(SHOTS / 2) / abs(ALPHA)


@pytest.mark.parametrize("heavy", [False, True])
def test_the_likelihoods_derivatives_are_its_differences(heavy, rng):
    samples = np.clip(rng.normal(size=600) + 2 * (rng.random(600) < 0.3), -1.5, 2.5)
    design = cells.Design(np.eye(2), np.eye(2), np.ones(2))
    binned = cells.gather(samples, np.arange(600, dtype=np.int32) % 2, cells.railed(samples), design, 0.0)
    assert set(binned.side) == {-1, 0, 1}
    fit = Mixture(binned, Form((False, heavy)), np.tile([[-0.4, 0, 1], [-1.2, 2, 1]], (2, 1, 1)))
    point = fit._parameters + rng.normal(0, 0.02, fit.size)

    def at(parameters):
        slopes = likelihood.slopes_for(fit._problem, fit.size)
        return np.append(likelihood.evaluate(fit._problem, parameters, slopes), slopes.gradient), slopes

    differences = np.array([(at(point + h)[0] - at(point - h)[0]) / 2e-5 for h in 1e-5 * np.eye(fit.size)])
    assert_allclose(at(point)[1].gradient, differences[:, 0], atol=1e-4)
    assert_allclose(at(point)[1].information, -differences[:, 1:], atol=1e-4)


@pytest.mark.parametrize("kind", ["two", "scan"])
@pytest.mark.parametrize(
    ("apart", "epsilon", "most"), [(4, 0.2, 1.6), (3, 0.05, 1.7), (3, 0.45, 2.2), (2, 0.35, 4)]
)
def test_outliers_that_overlap_are_separated(kind, apart, epsilon, most, rng):
    other = ALPHA + apart / 2 * (-1 + 1j)
    found = [
        sl.estimate_phase(outcomes(rng, ANGLES[kind], outliers=other, epsilon=epsilon), ANGLES[kind])
        for _ in range(15)
    ]
    assert np.sqrt(np.mean([(f.phase - PHASE) ** 2 for f in found]) * (1 - epsilon)) < most * CLEAN_STDERR
    assert sum(f.covers(PHASE) for f in found) >= 13
    states = np.array([f.outlier_states[0] for f in found])
    assert_allclose(np.median(states[:, 0]), other, atol=0.15)
    assert_allclose(np.median(states[:, 1:].real, 0), [0.5, epsilon], atol=0.03)


@pytest.mark.parametrize("kind", ["two", "scan"])
@pytest.mark.parametrize("shape", ["both sides", "wide", "cauchy"])
def test_outliers_of_other_shapes(kind, shape, rng):
    errors = []
    for _ in range(3):
        spread = {
            "both sides": rng.choice([-1, 1], SHOTS) * (3 - 3j),
            "wide": -2 + 4.5j + rng.normal(0, 2, (SHOTS, 2)) @ [1, 1j],
            "cauchy": -2 + 4.5j + 2 * rng.standard_cauchy((SHOTS, 2)) @ [1, 1j],
        }[shape]
        found = sl.estimate_phase(
            outcomes(rng, ANGLES[kind], outliers=ALPHA + spread, epsilon=0.45), ANGLES[kind]
        )
        assert abs(found.phase - PHASE) < min(4 * found.stderr, 10 * CLEAN_STDERR)
        assert found.outlier_fraction == pytest.approx(0.45, abs=0.04)
        errors.append(found.stderr)
    assert np.median(errors) < 2.5 * CLEAN_STDERR


@pytest.mark.parametrize(
    ("kind", "shape", "sizes"),
    [("two", "exponential", [3]), ("two", "uniform", [0, 5]), ("scan", "lognormal", [0.5, 1])],
)
def test_outliers_whose_tail_starts_at_the_true_state_are_covered(kind, shape, sizes, rng):
    """The nearest ones bias the phase by three to five standard errors."""
    tails = (ALPHA * (1 + 1j * getattr(rng, shape)(*sizes, SHOTS) / abs(ALPHA)) for _ in range(10))
    found = [
        sl.estimate_phase(outcomes(rng, ANGLES[kind], outliers=tail, epsilon=0.2), ANGLES[kind])
        for tail in tails
    ]
    assert sum(f.covers(PHASE) for f in found) >= 9
    assert np.median([np.ptp(f.interval) for f in found]) < 25 * CLEAN_STDERR
    assert sum("all the way to the true state" in str(f.notes) for f in found) >= 7


def test_outliers_that_keep_their_distance_seldom_hint_at_a_tail(rng):
    """Wide bins, as quantised outcomes have, must not pass for hidden shots."""
    records = (outcomes(rng, ANGLES["two"], outliers=ALPHA - 2 + 2j, epsilon=0.2) for _ in range(15))
    found = [sl.estimate_phase(np.round(record / 0.25) * 0.25, ANGLES["two"]) for record in records]
    assert np.median([f.stderr for f in found]) < 1.7 * CLEAN_STDERR


def test_a_state_smeared_by_phase_noise_is_covered_as_a_whole(rng):
    """The heaviest component is the pile at the top of x's fringe, a hundred standard errors off."""
    smeared = (ALPHA * np.exp(1j * rng.normal(0, 0.4, SHOTS)) for _ in range(10))
    found = [sl.estimate_phase(outcomes(rng, ANGLES["two"], each), ANGLES["two"]) for each in smeared]
    assert sum(f.covers(PHASE) for f in found) >= 9


def test_a_far_states_width_is_not_that_of_the_scans_sectors(rng):
    record = outcomes(rng, ANGLES["scan"], outliers=-10 + 15j, epsilon=0.3), ANGLES["scan"]
    state = sl.estimate_phase(*record).outlier_states[0]
    assert state.amplitude == pytest.approx(-10 + 15j, abs=0.15)
    assert state.scale == pytest.approx(0.5, abs=0.1)


def test_each_shots_chance_is_calibrated(rng):
    shots = sl.LightSource(ALPHA, ALPHA - 1.5 + 1.5j, epsilon=0.3).measure(50_000, rng=rng)
    chance = sl.estimate_phase(shots.outcomes, shots.angles).outlier_chance
    for low in 0, 0.25, 0.5, 0.75:
        chosen = (low <= chance) & (chance <= low + 0.25)
        assert shots.is_outlier[chosen].mean() == pytest.approx(chance[chosen].mean(), abs=0.04)


@pytest.mark.parametrize("kind", ["two", "scan"])
def test_two_equal_states_are_both_covered(kind, rng):
    other = ALPHA - 3 + 3j
    found = sl.estimate_phase(outcomes(rng, ANGLES[kind], outliers=other, epsilon=0.5), ANGLES[kind])
    assert found.covers(PHASE)
    assert found.covers(np.angle(other))
    assert not found.covers(1.5)
    assert "cannot tell which is the true one" in repr(found)


def test_outliers_that_show_in_one_quadrature_leave_the_other_in_doubt(rng):
    """In p they are too close to see, yet they bias it by several standard errors."""
    records = (outcomes(rng, ANGLES["two"], outliers=ALPHA + 3 + 0.2j, epsilon=0.3) for _ in range(15))
    found = [sl.estimate_phase(record, ANGLES["two"]) for record in records]
    assert sum(f.covers(PHASE) for f in found) >= 13
    assert sum("widened" in str(f.notes) for f in found) >= 10


def test_the_true_states_x_is_not_paired_with_the_outliers_p(rng):
    records = (outcomes(rng, ANGLES["two"], ALPHA, 1.15, 1, ALPHA - 2 + 2j, 0.2) for _ in range(20))
    assert (
        sum(abs(sl.estimate_phase(record, ANGLES["two"]).amplitude - ALPHA) < 0.5 for record in records) >= 18
    )


def test_a_burst_of_outliers_in_one_quadrature(rng):
    record = outcomes(rng, ANGLES["x then p"])
    record[3000:3700] += 2
    found = sl.estimate_phase(record, ANGLES["x then p"])
    assert abs(found.phase - PHASE) < min(3 * found.stderr, 5 * CLEAN_STDERR)
    assert found.outliers[3000:3700].mean() > 0.85


def test_clean_records_are_not_split(rng):
    found = location(rng.normal(size=(300, 1000)))
    assert found.outlier_fraction.max() < 0.005
    assert np.mean(found.stderr) == pytest.approx(1000**-0.5, rel=0.04)


def test_a_short_record_is_separated_too(rng):
    angles = ANGLES["two"][:96]
    records = (outcomes(rng, angles, outliers=ALPHA - 2.5 + 2.5j, epsilon=0.25) for _ in range(20))
    assert sum(sl.estimate_phase(record, angles).covers(PHASE) for record in records) >= 17


def test_coarse_quantisation_widens_the_error(rng):
    """A step of three standard deviations biases any mean, by five standard errors here."""
    truth = rng.uniform(0, 3, 60)
    found = location(3 * np.round(rng.normal(truth[:, None], 1, (60, 2000)) / 3))
    assert np.mean(np.abs(found.value - truth) < 1.96 * found.stderr) >= 0.9
    assert np.median(found.stderr) < 0.3


def test_plainly_normal_rows_get_what_their_mixture_would_give(rng):
    samples = rng.normal(size=(10, 1000))
    quick, fitted = location(samples), location(np.column_stack([samples, np.full(10, 1e3)]))
    assert (quick.iterations == 0).sum() >= 8
    assert fitted.iterations.all()
    assert_allclose(quick.value, fitted.value, atol=0.003)
    assert_allclose(quick.scale, fitted.scale, rtol=0.01)
    assert np.median(quick.stderr / fitted.stderr) == pytest.approx(1, abs=0.01)


def test_location_reports_its_outliers_in_the_samples_shape(rng):
    is_outlier = rng.random((2000, 2)) < [0.3, 0]
    samples = rng.normal(5, 2, (2000, 2)) + 8 * is_outlier
    samples[7, 0] = np.nan
    found = location(samples, axis=0, nan_policy="omit")
    assert_allclose(found.value, 5, atol=0.2)
    assert_allclose(found.outlier_clusters[0], [(13, 2, 0.3)], rtol=0.1)
    assert found.outlier_clusters[1] == ()
    assert np.argwhere(np.isnan(found.outlier_chance)).tolist() == [[7, 0]]
    assert np.mean((found.outlier_chance > 0.5) != is_outlier) < 0.02


def test_location_says_why_its_error_is_wide(rng):
    found = location(rng.normal(size=2000) + 6 * rng.integers(2, size=2000))
    assert max(abs(found.value), abs(found.value - 6)) < 2 * found.stderr
    assert "no state has a clear majority" in found.notes[0]


def test_heavy_tails_cost_the_default_no_more_than_the_bisquare(rng):
    for samples in rng.standard_cauchy((40, 1000)), rng.standard_t(3, (40, 1000)):
        assert location(samples).value.std() < 1.25 * location(samples, "bisquare").value.std()


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("lag_1", [0.5, 0.95])
def test_every_estimators_error_counts_correlation(estimator, lag_1, rng):
    found = location(filtered(rng, lag_1, (200, 3000)), estimator)
    assert np.mean(np.abs(found.value) < 1.96 * found.stderr) == pytest.approx(0.945, abs=0.045)
    if estimator == "mean":
        assert np.median(found.effective_samples) == pytest.approx(3000 * (1 - lag_1) / (1 + lag_1), rel=0.2)


@pytest.mark.parametrize("lag_1", [0, 0.9])
def test_a_long_series_has_the_same_inflation_in_pieces(lag_1, rng):
    series = filtered(rng, lag_1, (1, 800_001))
    [factor], _, [power] = correlation.autocorrelation_time_in_pieces(lambda shots: series[:, shots], 800_001)
    assert 0.97 < factor * (1 - lag_1) / (1 + lag_1) < 1.4
    assert power == pytest.approx(np.sum(series**2), rel=1e-3)


def test_sorted_samples_count_as_independent(rng):
    samples = rng.normal(size=500)
    for estimator in ESTIMATORS:
        assert location(np.sort(samples), estimator).stderr == pytest.approx(
            location(samples, estimator).stderr
        )


@pytest.mark.parametrize("axis", [None, (0, 1), (2, 0), (-1,), ()])
def test_several_axes(axis, rng):
    samples = rng.normal(size=(3, 4, 5))
    assert_allclose(location(samples, "median", axis).value, np.median(samples, axis))
    assert location(samples, axis=axis).outlier_chance.shape == samples.shape
    with pytest.raises(ValueError, match="repeated axis"):
        location(samples, axis=(0, -3))


def test_a_skewed_peak_is_read_as_two_states_of_like_noise(rng):
    """A wide state with a narrow one on its flank fits about as well, and would be 60 errors off."""
    records = (outcomes(rng, ANGLES["two"], outliers=ALPHA - 1 + 1j, epsilon=0.35) for _ in range(120))
    assert max(abs(sl.estimate_phase(record, ANGLES["two"]).phase - PHASE) for record in records) < 0.015


def test_two_angles_never_show_an_offset(rng):
    record = Record(outcomes(rng, ANGLES["two"]), ANGLES["two"], quadratures_of(ANGLES["two"]))
    assert not record.shows_offset()
    assert not Record(record.outcomes, ANGLES["two"] + rng.normal(0, 0.01, SHOTS), None).shows_offset()
    assert Record(record.outcomes, ANGLES["half scan"] / 2, None).shows_offset()

"""`Circuit.fit` where the likelihood has several peaks, odd units, edges, or is no parabola."""

import pickle
import warnings

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from records import filtered
from scipy import optimize

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields import ops

SCAN = {"angle": np.repeat(np.linspace(0, np.pi, 20, endpoint=False), 200)}
CLOCK = {"angle": 0, "T": np.linspace(0, 10, 1000)}


def one_mode(gates):
    """The arguments of `gates` name the parameters. A homodyne detector at `angle` follows."""
    program = sf.Program(1)
    angle, *parameters = program.params("angle", *gates.__code__.co_varnames[: gates.__code__.co_argcount])
    with program.context as q:
        for gate in gates(*parameters):
            gate | q
        ops.MeasureHomodyne(angle) | q
    return sl.Circuit(program)


def fitted(circuit, truth, known, start, rng):
    shots = 1 if any(map(np.ndim, known.values())) else 4000
    return circuit.fit(circuit.sample(truth | known, shots, rng=rng).ravel(), known, start)


def assert_finds(fit, truth, largest_stderr=np.inf):
    for name, value in truth.items():
        assert abs(fit.values[name] - value) < 5 * fit.stderr[name] < 5 * largest_stderr, name


SQUEEZER = one_mode(lambda r, phi, eta: [ops.Sgate(r, phi), ops.LossChannel(eta)])


@pytest.mark.parametrize("phi", [-2.8, -1.5, 2, 2.5, 2.9])
@pytest.mark.parametrize("start", [{"r": 0.5, "phi": 0, "eta": 0.9}, {"r": 0, "phi": 0, "eta": 1}])
def test_it_finds_squeezing_at_any_angle_as_the_image_nearest_the_start(phi, start, rng):
    truth = {"r": 1, "phi": phi, "eta": 0.7}
    assert_finds(fitted(SQUEEZER, truth, SCAN, start, rng), truth, 0.1)


def test_images_of_the_same_state_are_no_alternatives(rng):
    fit = fitted(SQUEEZER, {"r": 1, "phi": 1, "eta": 0.7}, SCAN, {"r": -0.5, "phi": 100, "eta": 0.9}, rng)
    assert_finds(fit, {"r": -1, "phi": 1 + 31 * np.pi}, 0.1)
    assert fit.alternatives == []
    assert "alternative" not in str(fit)


def test_a_mirror_image_is_an_alternative_and_is_shown(rng):
    fit = fitted(SQUEEZER, {"phi": 1}, {"angle": 0.3, "r": 1, "eta": 0.7}, {"phi": 0}, rng)
    fit = pickle.loads(pickle.dumps(fit))
    [other] = fit.alternatives
    assert_finds(fit, {"phi": 0.2}, 0.02)
    assert_finds(other, {"phi": 1}, 0.02)
    assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=0.01)
    assert other.alternatives == []
    for text in str(fit), fit._repr_html_():
        assert f"phi = {other.values['phi']:.6g}" in text


@pytest.mark.parametrize(
    ("gates", "truth", "start"),
    [
        (lambda A, w, T: [ops.Dgate(A, w * T)], {"A": 0.2, "w": 5}, {"A": 0.1, "w": 4}),
        (lambda r, w, T: [ops.Sgate(r, w * T * 1e-6)], {"r": 0.4, "w": 3e6}, {"r": 0.2, "w": 2e6}),
        (
            lambda A, period, phi, T: [ops.Xgate(A * sympy.sin(T / period + phi))],
            {"A": 0.5, "period": 0.3, "phi": 2.5},
            {"A": 0, "period": 0.5, "phi": 0},
        ),
        (lambda t, T: [ops.Xgate(2 * sympy.exp(-25 * (T - t) ** 2))], {"t": 7}, {"t": 4}),
        (
            lambda A, t, T: [ops.Xgate(A * sympy.exp(-25 * (T - t * 1e9) ** 2))],
            {"A": 3, "t": 7e-9},
            {"A": 0, "t": 0},
        ),
    ],
)
def test_it_scans_for_a_frequency_or_a_pulse(gates, truth, start, rng):
    assert_finds(fitted(one_mode(gates), truth, CLOCK, start, rng), truth, 0.1 * max(truth.values()))


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e15, 0), (1, 1000), (1e-3, -1550)])
def test_units_and_origins_change_nothing(unit, origin, rng):
    truth, start = {"r": 1, "phi": 2.5, "eta": 0.7}, {"r": 0.5, "phi": 0, "eta": 0.9}
    outcomes = SQUEEZER.sample(truth | SCAN, rng=rng).ravel()
    plain = SQUEEZER.fit(outcomes, SCAN, start)
    circuit = one_mode(
        lambda r, phi, eta: [
            ops.Sgate((r - origin) / unit, (phi - origin) / unit),
            ops.LossChannel((eta - origin) / unit),
        ]
    )
    fit = circuit.fit(outcomes, SCAN, {name: origin + unit * value for name, value in start.items()})
    for name in truth:
        assert (fit.values[name] - origin) / unit == pytest.approx(plain.values[name], abs=1e-3)
        assert fit.stderr[name] / unit == pytest.approx(plain.stderr[name], rel=0.01)
        assert_allclose((np.array(fit.interval(name)) - origin) / unit, plain.interval(name), atol=2e-3)


@pytest.mark.parametrize("loss", [0, 1.5])
def test_a_start_at_an_edge_that_an_expression_hides(loss, rng):
    circuit = one_mode(lambda r, phi, dB: [ops.Sgate(r, phi), ops.LossChannel(10 ** (-dB / 10))])
    truth = {"r": 1, "phi": 0.8, "dB": loss}
    fit = fitted(circuit, truth, SCAN, {"r": 0.3, "phi": 0, "dB": 0}, rng)
    assert_finds(fit, truth, 0.2)
    assert fit.interval("dB")[0] >= 0


@pytest.mark.parametrize("shift", [-0.02, 0.004, 0.3])
def test_the_interval_at_a_turning_point_is_the_likelihood_ratios(shift, rng):
    noise = rng.normal(0, 0.5, 2000).clip(-1.9, 1.9)
    outcomes = 5 - shift + noise - noise.mean()
    fit = one_mode(lambda x: [ops.Dgate(5), ops.Rgate(x)]).fit(outcomes, {"angle": 0}, {"x": 0})

    def excess(x):
        return 2000 * 4 * ((5 - shift - 5 * np.cos(x)) ** 2 - min(shift, 0) ** 2) - 1.96**2

    top = np.arccos(min(1 - shift / 5, 1))
    far = optimize.brentq(excess, top, 1)
    near = -far if excess(0) < 0 else optimize.brentq(excess, 0, top)
    assert_allclose(
        sorted(np.copysign(1, fit.values["x"]) * np.array(fit.interval("x"))), [near, far], rtol=0.02
    )
    assert fit.stderr["x"] < far
    assert not fit.undetermined


def test_error_bars_count_a_wandering_oscillator_where_every_mean_is_0(rng):
    truth, pulls = {"r": 1, "phi": 1, "eta": 0.7}, []
    angles = rng.choice(np.linspace(0, np.pi, 20, endpoint=False), 10_000)
    for wander in 0.05 * filtered(rng, np.exp(-1 / 300), (60, 11_000))[:, 1000:]:
        outcomes = SQUEEZER.sample(truth | {"angle": angles + wander}, rng=rng).ravel()
        with warnings.catch_warnings(action="ignore"):  # some records show that the model lacks the wander
            fit = SQUEEZER.fit(outcomes, {"angle": angles}, truth)
        state = sl.estimate_state(outcomes, angles)
        pulls.append([(fit.values["phi"] - 1) / fit.stderr["phi"], (state.angle - 0.5) / state.angle_stderr])
    assert_allclose(np.sqrt(np.mean(np.square(pulls), 0)), 1, atol=0.45)  # it is 2 for independent shots


def test_a_size_far_beyond_its_unit_is_found_once(rng):
    fit = fitted(one_mode(lambda n: [ops.Thermal(n)]), {"n": 5000}, {"angle": 0}, {"n": 0}, rng)
    assert_finds(fit, {"n": 5000}, 200)
    assert fit.alternatives == []


DELAY = one_mode(lambda d, F: [ops.Dgate(1, 2 * np.pi * F * d)])
TONE = one_mode(lambda A, w, T: [ops.Dgate(A, w * T)])
SHORT_CLOCK = {"angle": 0, "T": np.linspace(0, 10, 200)}


def band(share):
    return {"angle": 0, "F": np.linspace(1e9, (1 + share) * 1e9, 200)}


def test_a_chirp_is_found_from_a_rate_of_0(rng):
    chirp = one_mode(lambda w, k, T: [ops.Dgate(1, w * T + k * T**2)])
    truth = {"w": 5, "k": 0.3}
    assert_finds(fitted(chirp, truth, SHORT_CLOCK, {"w": 4, "k": 0}, rng), truth, 0.1)


def test_a_delay_is_found_far_from_a_start_at_0_and_its_mirror_image_is_listed(rng):
    fit = fitted(DELAY, {"d": 12.3e-9}, band(0.3), {"d": 0}, rng)
    assert_finds(fit, {"d": 12.3e-9}, 1e-10)
    assert [other.values["d"] for other in fit.alternatives] == pytest.approx([-fit.values["d"]], abs=1e-12)


def test_the_mirror_image_of_a_tone_is_listed_beyond_the_scans_reach(rng):
    fit = fitted(TONE, {"A": 1, "w": 2.5}, SHORT_CLOCK, {"A": 0, "w": 0.5}, rng)
    [other] = fit.alternatives
    assert_finds(fit, {"A": 1, "w": 2.5}, 0.1)
    assert_finds(other, {"A": 1, "w": -2.5}, 0.1)


@pytest.mark.parametrize("share", [0.002, 0.01, 0.05])
@pytest.mark.parametrize("start", [10e-9, 13.3e-9])
def test_no_tooth_of_a_comb_is_lost(share, start, rng):
    fit = fitted(DELAY, {"d": 12.3e-9}, band(share), {"d": start}, rng)
    ranges = [one.interval("d", 0.99999) for one in (fit, *fit.alternatives)]
    assert any(low < 12.3e-9 < high for low, high in ranges)
    if share == 0.002:  # some 40 teeth fit
        assert 2e-9 < fit.stderr["d"] < 40e-9


def test_noise_is_not_taken_for_a_tone_with_a_tight_bar(rng):
    fit = fitted(TONE, {"A": 0, "w": 5}, SHORT_CLOCK, {"A": 0.1, "w": 4}, rng)
    assert fit.stderr["w"] > 1


def test_a_resonance_is_found_many_linewidths_away(rng):
    cavity = one_mode(lambda f, probe: [ops.Dgate(2), ops.Rgate(2 * sympy.atan((probe - f) / 1e6))])
    known = {"angle": 0, "probe": np.linspace(0.97e9, 1.03e9, 400)}
    assert_finds(fitted(cavity, {"f": 1.012e9}, known, {"f": 1e9}, rng), {"f": 1.012e9}, 1e5)


def test_tones_in_one_argument_keep_their_signs(rng):
    tones = one_mode(lambda A, w, v, T: [ops.Xgate(A * sympy.sin(w * T) + sympy.sin(v * T))])
    truth = {"A": 2, "w": 5, "v": 8}
    assert_finds(fitted(tones, truth, SHORT_CLOCK, {"A": 1, "w": 4, "v": 10}, rng), truth, 0.2)


def test_intervals_reach_a_transmissivity_and_a_photon_number_of_0(rng):
    circuit = one_mode(lambda eta, n: [ops.Dgate(2), ops.ThermalLossChannel(eta, n)])
    noise = rng.normal(0, 0.49, 1000)
    fit = circuit.fit(noise - noise.mean(), {"angle": 0}, {"eta": 1, "n": 0.5})
    assert fit.interval("eta")[0] == fit.interval("n")[0] == 0


def test_a_peak_that_differs_only_in_its_outliers_is_no_alternative():
    circuit = one_mode(lambda n, A: [ops.Thermal(n), ops.Dgate(A)])
    outcomes = circuit.sample({"n": 1e4, "A": 300, "angle": 0}, 500, rng=0)  # one shot is right at the cut
    assert circuit.fit(outcomes, {"angle": 0}, {"n": 0, "A": 0}).alternatives == []


def test_the_interval_from_five_shots_is_about_students(rng):
    outcomes = rng.normal(size=5)
    outcomes = 5 + 10 * (outcomes - outcomes.mean()) / outcomes.std(ddof=1)
    fit = one_mode(lambda n, A: [ops.Thermal(n), ops.Dgate(A)]).fit(outcomes, {"angle": 0}, {"n": 90, "A": 4})
    assert 2.7 < (fit.interval("A")[1] - 5) / (10 / np.sqrt(5)) < 3.4  # Student has 2.78, and Wilks 2.15

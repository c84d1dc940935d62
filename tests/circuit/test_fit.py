"""`Circuit.fit`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields import ops

TRUTH = {"r": 0.8, "eta": 0.7, "phase": 0.3, "x": 0.5}
START = {"r": 0.2, "eta": 1.0, "phase": 0.0, "x": 0.0}


def one_mode(second_loss=False):
    program = sf.Program(1)
    r, eta, phase, x, angle = program.params(*TRUTH, "angle")
    with program.context as q:
        ops.Sgate(r) | q
        ops.LossChannel(eta) | q
        if second_loss:
            ops.LossChannel(program.params("more")) | q
        ops.Rgate(phase) | q
        ops.Dgate(x) | q
        ops.MeasureHomodyne(angle) | q
    return sl.Circuit(program)


CIRCUIT = one_mode()


def shots(rng, n=4000, settings=8, **changes):
    angles = rng.permutation(np.resize(np.linspace(0, np.pi, settings, endpoint=False), n))
    return CIRCUIT.sample(TRUTH | {"angle": angles} | changes, rng=rng)[:, 0], {"angle": angles}


def pulls(fit, truth=TRUTH):
    return np.array([(fit.values[name] - value) / fit.stderr[name] for name, value in truth.items()])


def test_errors_reach_the_cramer_rao_bound_and_the_intervals_cover(rng):
    fits = [CIRCUIT.fit(*shots(rng, 2000), START) for _ in range(120)]
    information = CIRCUIT.fisher_information(TRUTH | shots(rng, 2000)[1], about=list(TRUTH)).sum(0)
    bound = np.sqrt(np.linalg.inv(information).diagonal())
    errors = np.array([list(fit.values.values()) for fit in fits]) - list(TRUTH.values())
    assert_allclose(np.sqrt(np.mean(errors**2, 0)) / bound, 1, atol=0.2)
    intervals = np.array([[fit.interval(name) for name in TRUTH] for fit in fits])
    covered = (intervals[..., 0] < list(TRUTH.values())) & (list(TRUTH.values()) < intervals[..., 1])
    assert 0.92 < covered.mean() < 0.98
    assert np.mean([fit.p_value < 0.05 for fit in fits]) < 0.08


@pytest.mark.parametrize(("rho", "turn"), [(0.3, 0.002), (0.9, 0.002), (-0.5, 3.1)])
def test_intervals_cover_behind_a_filter(rho, turn, rng):
    known = {"angle": turn * np.arange(3000)}
    mean, variance = (part.ravel() for part in CIRCUIT.moments(TRUTH | known))
    noise = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(25, 3100)))[:, 100:]
    fits = [CIRCUIT.fit(outcomes, known, TRUTH) for outcomes in mean + np.sqrt(variance) * noise]
    assert_allclose(np.sqrt(np.mean([pulls(fit) ** 2 for fit in fits], 0)), 1, atol=0.45)
    assert np.median([fit.effective_shots for fit in fits]) == pytest.approx(
        3000 * (1 - abs(rho)) / (1 + abs(rho)), rel=0.3
    )


@pytest.mark.parametrize("settings", [5, 3000])
def test_correlated_detectors_and_expressions(settings, rng):
    program, truth = sf.Program(2), {"gain": 0.5, "mix": 0.3, "bath": 0.4}
    gain, mix, bath, angle = program.params(*truth, "angle")
    with program.context as q:
        ops.S2gate(2 * gain**2) | q
        ops.BSgate(mix) | q
        ops.ThermalLossChannel(0.6, bath) | q[1]
        ops.MeasureHomodyne(angle) | q[0]
        ops.MeasureHD | q[1]
    circuit, known = sl.Circuit(program), {"angle": np.resize(rng.uniform(0, 3, settings), 3000)}
    fit = circuit.fit(
        circuit.sample(truth | known, rng=rng)[:, 0], known, {"gain": 0.2, "mix": 0.1, "bath": 0}
    )
    assert np.abs(pulls(fit, truth)).max() < 4
    information = circuit.fisher_information(fit.values | known, about=list(truth)).sum(0)
    assert_allclose(fit.covariance, np.linalg.inv(information), rtol=0.02, atol=1e-7)


@pytest.mark.parametrize("settings", [8, 4000])
@pytest.mark.parametrize("size", [8, 1e200])
def test_a_few_outliers_are_named_and_change_nothing(size, settings, rng):
    outcomes, known = shots(rng, settings=settings)
    clean, wrong = CIRCUIT.fit(outcomes, known, START), rng.choice(4000, 80, replace=False)
    outcomes[wrong] = size
    fit = CIRCUIT.fit(outcomes, known, START)
    assert set(wrong) <= set(fit.outliers)
    assert len(fit.outliers) < 85
    assert np.abs(pulls(fit, clean.values)).max() < 0.6


def test_it_names_what_the_shots_cannot_fix(rng):
    outcomes, known = shots(rng)
    with pytest.warns(UserWarning, match="cannot fix a joint change of eta by 1, more by -"):
        fit = one_mode(second_loss=True).fit(outcomes, known, START | {"more": 0.9})
    [direction] = fit.undetermined
    assert direction == {"eta": 1, "more": pytest.approx(-fit.values["more"] / fit.values["eta"])}
    assert fit.stderr["eta"] == fit.stderr["more"] == np.inf
    assert fit.stderr["r"] == pytest.approx(CIRCUIT.fit(outcomes, known, START).stderr["r"], rel=0.01)
    outcomes, known = shots(rng, r=0)
    with pytest.warns(UserWarning, match="cannot fix phase:"):
        CIRCUIT.fit(outcomes, known | {"r": 0, "eta": 1}, {"phase": 0, "x": 0})


@pytest.mark.parametrize(
    ("spoil", "finding"),
    [
        (lambda x, rng: x + np.linspace(-0.15, 0.15, len(x))[:, None], "mean is off in time"),
        (lambda x, rng: x + 0.15, "mean is off"),
        (lambda x, rng: 0.5 * x, "noise is off"),
        (lambda x, rng: np.where(rng.random(x.shape) < 0.15, 30, x), "outliers"),
    ],
)
@pytest.mark.parametrize("settings", [8, 4000])
def test_it_says_when_the_model_does_not_fit(spoil, finding, settings, rng):
    outcomes, known = shots(rng, settings=settings)
    with pytest.warns(UserWarning, match="does not fit|cannot fix"):
        fit = CIRCUIT.fit(spoil(outcomes[:, :1], rng), known, START)
    assert finding in fit.misfit
    assert "does not fit" in str(fit)


def test_outcomes_that_are_not_normal_do_not_fit(rng):
    lobes = rng.choice([-0.8, 0.8], 2000) + rng.normal(0, 0.4, 2000)
    with pytest.warns(UserWarning, match="not normally distributed"):
        CIRCUIT.fit(lobes, {"eta": 1, "phase": 0, "x": 0, "angle": 0}, {"r": 0.1})


def test_a_value_at_the_edge_of_its_range_and_a_far_start(rng):
    truth = TRUTH | {"eta": 1.0, "x": 300}
    for _ in range(2):
        fit = CIRCUIT.fit(*shots(rng, **truth), START)
        assert fit.values["eta"] <= 1
        fit.values["phase"] %= np.pi
        assert np.abs(pulls(fit, truth)).max() < 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcomes": np.zeros((10, 2))}, r"shape \(shots, 1\)"),
        ({"outcomes": [0, np.nan]}, "outcomes must be finite"),
        ({"known": {}}, r"these are not: \['angle'\]"),
        ({"known": {"angle": [0, 1]}}, r"angle must be one number or one per shot \(10\)"),
        ({"known": {"angle": 0, "r": 1}}, "not both"),
        ({"known": {"angel": 0}}, r"got \['angel'\]"),
        ({"start": START | {"eta": 1.5}}, "transmissivity must be in"),
        ({"start": [0.1, 1, 0, 0]}, "start must be a dict"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        CIRCUIT.fit(**{"outcomes": np.zeros(10), "known": {"angle": 0}, "start": START} | arguments)

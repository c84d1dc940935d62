"""From measured dB to a budget and a calibration."""

import numpy as np
import pytest
from helpers import run_python
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import slaen_sf as sl
from slaen_sf import theory
from slaen_sf.cli import app
from slaen_sf.reproduce import FIGURES

W = np.full(6, 6**-0.5)
SIGNAL = 3**-0.5


def six_sensors(seed, **params):
    faults = sl.Imperfections(insertion_loss=0.01, dark_noise=0.01, jitter=params.pop("jitter", 0))
    faults = faults.scattered(6, seed, splitter_errors=np.radians(3), path_phases=0.15)
    return sl.SensorNetwork(**{"photons": 2.025, "imperfections": faults} | params)


def excess_db(real, setting=None, w=W, signal=SIGNAL):
    best = theory.advantage_db(real.replace(corrected_for=real.imperfections), w)
    return best - theory.advantage_db(real, w, signal=signal, setting=setting)


def measured(source_db, eta, jitter):
    """From the simulated circuit, which `infer_source` does not use."""
    levels = []
    for angle in 0, np.pi / 2:
        turned = sl.Imperfections(path_phases=angle)
        nets = (sl.SensorNetwork(squeezing_db=db, transmissivity=eta, phase_noise=jitter) for db in source_db)
        variances = np.array([net.replace(imperfections=turned).variance([1.0]) for net in nets])
        levels.append(10 * np.log10(4 * variances * eta * np.exp(-(jitter**2))))
    return np.array([-levels[0], levels[1]])


def test_one_pair_gives_the_source_and_the_efficiency():
    source = sl.infer_source(4, 9)
    assert_allclose([source.transmissivity, source.squeezing_db], [0.659, 10.62], rtol=5e-4)
    assert source.photons == pytest.approx(sl.SensorNetwork(squeezing_db=source.squeezing_db).photons)
    assert np.isnan(source.stderr["transmissivity"])
    assert sl.infer_source(6, 6).transmissivity == pytest.approx(1)
    assert sl.infer_source(6.05, 6, stderr=0.1).transmissivity == 1
    known = sl.infer_source(*measured([12], 0.8, 0.05)[:, 0], phase_noise=0.05)
    assert_allclose([known.squeezing_db, known.transmissivity], [12, 0.8], rtol=1e-6)


def test_inferring_a_source_needs_no_simulator():
    run_python(
        "import sys, slaen_sf as sl; sl.infer_source(4, 9); assert 'strawberryfields' not in sys.modules"
    )


def test_several_pairs_give_the_phase_noise():
    source = sl.infer_source(*measured([6, 10, 16], 0.75, 0.04))
    assert_allclose(
        [*source.squeezing_db, source.transmissivity, source.phase_noise], [6, 10, 16, 0.75, 0.04], rtol=1e-5
    )


@pytest.mark.parametrize("stderr", [0.05, None])
def test_the_sources_error_bars_cover(stderr, rng):
    levels, covered = measured([5, 9, 13, 16], 0.75, 0.04), []
    for _ in range(100):
        source = sl.infer_source(*levels + rng.normal(0, 0.05, levels.shape), stderr)
        truth = {"transmissivity": 0.75, "phase_noise": 0.04, "squeezing_db": [5, 9, 13, 16]}
        covered.append(
            np.hstack([abs(getattr(source, n) - v) < 1.96 * source.stderr[n] for n, v in truth.items()])
        )
    assert np.mean(covered, 0).min() > 0.87
    assert np.mean(covered) < 0.985


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((-4, 9), "without a minus sign"),
        ((9, 4), "never the smaller"),
        ((6.1, 6), "never the smaller"),
        (([4, 4], [9, 9]), "one pump power"),
        (([2, 7, 3], [8, 9, 10]), "share their loss"),
        (([4, 5], 9), "in pairs"),
        ((4, 9, [0.1, 0.1, 0.1]), "stderr must be"),
    ],
)
def test_levels_that_no_source_gives(arguments, message):
    with pytest.raises(ValueError, match=message):
        sl.infer_source(*arguments)


def test_the_command_line_takes_the_measured_pair():
    arguments = ["pca", "--sensors", "2", "--shots", "1000", "--measured-db"]
    result = CliRunner().invoke(app, [*arguments, "4,9"], catch_exceptions=False)
    assert "(10.6 dB at the source), transmissivity 0.659" in result.output
    for wrong, message in (["4"], "as in 4,9"), (["4,9", "--db", "3"], "leave out"):
        with pytest.raises(ValueError, match=message):
            CliRunner().invoke(app, arguments + wrong, catch_exceptions=False)


def test_the_published_phase_sensitivities_are_reproduced(rng):
    _, table, finding = FIGURES["distributed_phase"](rng, 100)
    assert "0.09971 / 0.04767 / 0.11570 / 0.15811" in finding
    assert_allclose(table.sampled_sigma, table.sigma, rtol=5 / np.sqrt(4000))


def test_a_budget_gives_costs_and_tolerances_that_hold():
    net = six_sensors(0, transmissivity=0.9, phase_noise=0.03)
    budget, faults = sl.error_budget(net, W, 3, over="vacuum"), net.imperfections

    def advantage(net):
        return theory.advantage_db(net, W, over="vacuum")

    mended = net.replace(imperfections=faults.replace(path_phases=0))
    assert budget.cost_db["path_phases"] == pytest.approx(advantage(mended) - advantage(net))
    assert budget.alone_db["transmissivity"] == pytest.approx(10 + 10 * np.log10(0.19))
    assert budget.attrs["ideal_db"] == pytest.approx(10)
    assert budget.tolerance_alone["transmissivity"] == pytest.approx((10**-0.3 - 0.1) / 0.9, rel=1e-3)
    scale = budget.tolerance["splitter_errors"] / budget["size"]["splitter_errors"]
    for changed in (
        {"splitter_errors": scale * faults.splitter_errors},
        {"jitter": budget.tolerance["jitter"]},
    ):
        assert advantage(net.replace(imperfections=faults.replace(**changed))) == pytest.approx(3, abs=1e-3)
    ax = sl.plot.error_budget(budget)
    assert [bar.get_width() for bar in ax.containers[0]] == budget.cost_db[budget["size"] > 0].round(
        2
    ).tolist()


def test_a_budget_counts_what_a_correction_leaves():
    net = six_sensors(0)
    drifting = net.replace(
        imperfections=net.imperfections.replace(drift=0.01, elapsed=10), corrected_for=net.imperfections
    )
    budget = sl.error_budget(drifting, W, target_db=5)
    assert budget["size"][["drift", "path_phases", "splitter_errors"]].tolist() == pytest.approx([0.1, 0, 0])
    assert budget.cost_db["drift"] == pytest.approx(excess_db(drifting, signal=0))
    assert budget.tolerance.isna().all()


def test_twenty_thousand_shots_come_within_a_tenth_of_a_decibel(rng):
    before, after, pulls = [], [], []
    for seed in range(5):
        bench = sl.SimulatedBench(real := six_sensors(seed), 6, rng)
        calibrated, fit = sl.calibrate(sl.SensorNetwork(2.025), bench, random_state=rng, return_fit=True)
        assert bench.shots == 20_000
        before.append(excess_db(real))
        after.append(excess_db(real, calibrated.setting(W)))
        errors = calibrated.corrected_for.path_phases - real.imperfections.path_phases
        pulls += [error / fit.stderr[f"path_phase_{m}"] for m, error in enumerate(errors)]
        assert calibrated.variance(W) == pytest.approx(
            real.replace(corrected_for=calibrated.corrected_for).variance(W), rel=0.1
        )
    assert np.median(before) > 1
    assert np.median(after) < 0.1
    assert 0.6 < np.std(pulls) < 1.5


@pytest.mark.parametrize(
    "params",
    [
        {"readout": "local", "jitter": 0.05, "phase_noise": 0.05},
        {"phase_noise": 0.1, "photons": 5},
        {"splitters": "tree", "transducer": sl.RFPhotonic(), "transmissivity": 0.9},
        {"transducer": sl.PhaseShift(), "photons": 30},
        {"probe": "separable", "photons": 12},
    ],
)
def test_other_layouts_are_calibrated_for_any_weights(params, rng):
    real, w = six_sensors(1, **params), rng.normal(size=6)
    calibrated = sl.calibrate(real, sl.SimulatedBench(real, 6, rng), random_state=rng)
    assert not np.allclose(calibrated.corrected_for.path_phases, real.imperfections.path_phases, atol=1e-5)
    assert excess_db(real, calibrated.setting(w), w, 0.1) < min(0.15, excess_db(real, None, w, 0.1) / 3)


def test_a_bench_that_drifts_while_it_is_calibrated_is_reported(rng):
    real = sl.SensorNetwork(2, imperfections=sl.Imperfections(drift=[0.3, 0.6, 0], elapsed=0))
    with pytest.warns(UserWarning, match="does not fit"):
        sl.calibrate(real, sl.SimulatedBench(real, 3, rng, shot_time=1 / 5000), 5000, random_state=rng)


def test_spsa_trains_the_same_dials(rng):
    bench = sl.SimulatedBench(real := six_sensors(0), 6, rng)
    setting = sl.train_dials(real, bench, W, 40_000, signal=SIGNAL, random_state=rng)
    assert bench.shots <= 40_000
    assert excess_db(real, setting) < excess_db(real) / 2


def test_a_wrong_bench_is_refused():
    class Short:
        n_sensors = 2

        def detect(self, setting, X):
            return np.zeros(len(X) - 1)

    net = sl.SensorNetwork()
    with pytest.raises(sl.BackendError, match="the bench must return outcomes of shape"):
        sl.calibrate(net, Short())
    with pytest.raises(ValueError, match=r"pass sl\.SimulatedBench"):
        sl.calibrate(net, net)
    with pytest.raises(ValueError, match="shots must be a whole number of at least"):
        sl.calibrate(net, Short(), 10)
    with pytest.raises(ValueError, match="a bench has no gradient"):
        sl.train_dials(net, Short(), [1, 1], trainer=sl.Gradient())

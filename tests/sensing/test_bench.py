"""From measured dB to a budget and a calibration."""

import copy
import pickle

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


@pytest.mark.parametrize(
    ("db", "eta", "jitter"), [(15, 0.9, 0.03), (15, 0.9, 0), (8, 1, 0.1), (3, 0.3, 0.02), (20, 0.5, 0.02)]
)
def test_one_pair_leaves_a_range_that_holds_the_truth(db, eta, jitter, rng):
    levels, covered = measured([db], eta, jitter)[:, 0], []
    truth = {"squeezing_db": db, "transmissivity": eta, "phase_noise": jitter}
    for _ in range(100):
        source = sl.infer_source(*levels + rng.normal(0, 0.05, 2), stderr=0.05)
        for name, value in truth.items():
            low, high = source.interval(name)
            covered.append(low <= value <= high)
            assert (
                max(high - getattr(source, name), getattr(source, name) - low) < 1.961 * source.stderr[name]
            )
    assert np.reshape(covered, (-1, 3)).mean(0).min() > 0.9
    assert "without jitter" in str(source)
    assert "+-" not in str(source)


def test_the_far_end_of_the_range_gives_the_same_levels():
    source = sl.infer_source(4, 9)
    weakest, most_jitter = source.interval("squeezing_db")[0], source.interval("phase_noise")[1]
    assert_allclose(measured([weakest], 1, most_jitter)[:, 0], [4, 9])
    assert_allclose(source.interval("transmissivity"), [source.transmissivity, 1])
    assert sl.infer_source(4, 9, 0.1, phase_noise=0).stderr["transmissivity"] == pytest.approx(
        0.011, abs=1e-3
    )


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
    assert "assumes no phase jitter" in result.output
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


def test_a_simulated_bench_has_its_own_source(rng):
    for probe in {}, {"probe": "separable", "allocation": "optimal"}:
        real, w = sl.SensorNetwork(squeezing_db=6, **probe), [1, 2]
        asked = real.replace(photons=10).setting(w)
        outcomes = sl.SimulatedBench(real, 2, rng).detect(asked, np.zeros((50_000, 2)))
        assert np.var(outcomes @ np.ravel(asked.gain)) == pytest.approx(real.variance(w), rel=0.05)


@pytest.mark.parametrize(
    ("photons", "params"),
    [
        (1.5, {}),
        (3.5, {"readout": "local", "transmissivity_before": 0.8}),
        (1.0, {"probe": "separable", "allocation": "optimal"}),
    ],
)
def test_calibration_finds_the_source_and_claims_the_true_advantage(photons, params, rng):
    def advantage(network):
        return theory.advantage_db(network, W, over="vacuum" if "probe" in params else "separable")

    misses = []
    for seed in range(6):
        bench = sl.SimulatedBench(real := six_sensors(seed, photons=photons, **params), 6, rng)
        stated = sl.SensorNetwork(2.025, **params)
        calibrated, fit = sl.calibrate(stated, bench, random_state=rng, return_fit=True)
        margin = 5 * fit.error_of(lambda network: network.photons)
        assert abs(calibrated.photons - photons) < margin < abs(stated.photons - photons)
        miss = advantage(calibrated) - advantage(real.replace(corrected_for=calibrated.corrected_for))
        misses.append(miss / fit.error_of(advantage))
    assert 0.2 < np.sqrt(np.mean(np.square(misses))) < 2.2


def test_the_source_of_a_phase_sensor_is_found_beside_its_carriers(rng):
    def phases(squeezed):
        return sl.SensorNetwork(30 + squeezed, transducer=sl.PhaseShift(squeezed / (30 + squeezed)))

    calibrated = sl.calibrate(phases(2), sl.SimulatedBench(phases(1), 3, rng), signal=0.2, random_state=rng)
    assert calibrated.photons == pytest.approx(31, abs=0.15)
    assert calibrated.transducer.squeezed_share == pytest.approx(1 / 31, rel=0.15)


def test_squeezers_that_differ_are_reported(rng):
    stated = sl.SensorNetwork(3, probe="separable")

    class Unbalanced:
        n_sensors = 3

        def detect(self, setting, X):
            return stated.detect(copy.replace(setting, squeezing=setting.squeezing * [1, 1, 0.7]), X, rng)

    with pytest.warns(UserWarning, match="until they are balanced"):
        sl.calibrate(stated, Unbalanced(), random_state=rng)


class Fragile(sl.SimulatedBench):
    """Fails once after each of these numbers of shots."""

    def __init__(self, *failures, error=OSError):
        super().__init__(sl.SensorNetwork(2, imperfections=sl.Imperfections(path_phases=0.2)), 2, rng=0)
        self.failures, self.error = list(failures), error

    def detect(self, setting, X):
        if self.failures and self.shots >= self.failures[0]:
            del self.failures[0]
            raise self.error
        return super().detect(setting, X)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize(
    "tune",
    [
        lambda bench, **options: sl.calibrate(sl.SensorNetwork(2), bench, 4000, **options).setting([1, 2]),
        lambda bench, **options: sl.train_dials(sl.SensorNetwork(2), bench, [1, 2], 4000, **options),
    ],
    ids=["calibrate", "train_dials"],
)
def test_a_broken_run_goes_on_to_the_result_of_an_unbroken_one(tune, error):
    unbroken, bench = Fragile(), Fragile(0, 1000, 3000, error=error)
    wanted, kept, rng = tune(unbroken, random_state=np.random.default_rng(1)), None, np.random.default_rng(1)
    for _ in range(3):
        with pytest.raises(error) as caught:
            tune(bench, random_state=rng, resume=kept)
        kept = pickle.loads(pickle.dumps(caught.value.result))
        assert kept.shots == bench.shots
    assert "resume=" in caught.value.__notes__[-1]
    with pytest.raises(ValueError, match="the arguments of the call that was broken off"):
        tune(bench, signal=2, resume=kept)
    found = tune(bench, resume=kept)
    assert bench.shots == unbroken.shots
    for name, dial in vars(wanted).items():
        assert np.array_equal(getattr(found, name), dial)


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

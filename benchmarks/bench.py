"""The real bench: how well faults are found, and how fast each path is.

python benchmarks/bench.py [fit] [calibration] [source] [speed] [jobs]
"""

from timing import header, race, row, shown  # isort: skip

import copy
import itertools
import sys
import time
from functools import partial

import numpy as np

import slaen_sf as sl
from slaen_sf import theory

W = np.full(6, 6**-0.5)
SIGNAL = 3**-0.5
"""The rms of each sensed value in the default task."""
DRAWING = sl.SensorNetwork(squeezing_db=10)


def faults(sensors, seed):
    known = sl.Imperfections(insertion_loss=0.01, dark_noise=0.01)
    return known.scattered(sensors, seed, splitter_errors=np.radians(3), path_phases=0.15)


def experiment(sensors, shots, settings, seed, **layout):
    """A circuit, shots of it at random dials, the known values, and the true angles and phases."""
    rng, network = np.random.default_rng(seed), DRAWING.replace(imperfections=faults(sensors, seed), **layout)
    circuit, known = network.circuit(sensors), network.values(np.ones(sensors))
    truth = {name: known.pop(name) for name in list(known) if "_error_" in name or "path_phase" in name}
    for name in known:
        if spread := {"probe": 0.2, "readout": 0.2, "trim": 0.3, "data": 1}.get(name.rpartition("_")[0]):
            known[name] = known[name] + rng.normal(0, spread, settings).repeat(shots // settings)
    return circuit, circuit.sample(known | truth, rng=rng)[:, 0], known, truth


def fit():
    header(
        "Benches",
        "Unknowns",
        "Shots",
        "RMSE / bound: all",
        "worst unknown",
        "95% intervals cover",
        "least, most for one unknown",
        "False alarms",
    )
    for share in 0, 0.01:
        ratios, covered, alarms = [], [], 0
        for seed in range(200):
            circuit, outcomes, known, truth = experiment(6, 20_000, 200, seed)
            outcomes[np.random.default_rng(seed).random(len(outcomes)) < share] += 20
            found = circuit.fit(outcomes, known, dict.fromkeys(truth, 0.0))
            settings = {name: value[::100] if np.ndim(value) else value for name, value in known.items()}
            information = 100 * circuit.fisher_information(settings | truth, about=list(truth)).sum(0)
            errors = [found.values[name] - value for name, value in truth.items()]
            ratios.append(errors / np.sqrt(np.linalg.inv(information).diagonal()))
            covered.append(
                [found.interval(n)[0] < value < found.interval(n)[1] for n, value in truth.items()]
            )
            alarms += found.misfit is not None
        rms, each = np.sqrt(np.mean(np.square(ratios), 0)), np.mean(covered, 0)
        label = f"200, with {share:.0%} outliers" if share else 200
        row(
            label,
            len(truth),
            "20,000",
            f"{np.sqrt(np.mean(rms**2)):.2f}",
            f"{rms.max():.2f}",
            f"{each.mean():.1%}",
            f"{each.min():.1%}, {each.max():.1%}",
            alarms,
        )

    header("Shots", "Settings", "Detectors", "Unknowns", "CPU time of `fit`")
    for sensors, settings, readout in (11, 500, "combined"), (11, 100_000, "combined"), (16, 500, "local"):
        circuit, outcomes, known, truth = experiment(sensors, 100_000, settings, 0, readout=readout)
        few = {name: value[::50] if np.ndim(value) else value for name, value in known.items()}
        circuit.fit(outcomes[::50], few, truth)  # compiles the kernels
        start = time.process_time()
        circuit.fit(outcomes, known, dict.fromkeys(truth, 0.0))
        row(
            "100,000",
            f"{settings:,}",
            circuit.n_outcomes,
            len(truth),
            shown(time.process_time() - start),
        )
    assert "tensorflow" not in sys.modules


def excess_db(seed, tune):
    """The squared error over that of the best setting, each with its gain put right for signals along W."""
    real = DRAWING.replace(imperfections=faults(6, seed))
    setting = tune(real, sl.SimulatedBench(real, 6, rng=seed + 1000), seed + 2000)
    setting = copy.replace(setting, squeezing=real.setting(W).squeezing)  # the bench has its own source
    best = theory.advantage_db(real.replace(corrected_for=real.imperfections), W)
    return best - theory.advantage_db(real, W, signal=SIGNAL, setting=setting)


def calibration():
    def by_fit(shots):
        return lambda real, bench, seed: sl.calibrate(
            DRAWING, bench, shots, signal=SIGNAL, random_state=seed
        ).setting(W)

    def by_spsa(shots, first_step, c):
        stability = max(25, shots // 1000)
        trainer = sl.SPSA(a=first_step * stability**0.602, c=c, stability=stability, progress=False)
        return lambda real, bench, seed: sl.train_dials(
            real, bench, W, shots, trainer, signal=SIGNAL, random_state=seed
        )

    def median(tune, seeds=range(20)):
        return np.median([excess_db(seed, tune) for seed in seeds])

    print(f"\nUncorrected: {median(lambda real, *_: real.setting(W)):.2f} dB")
    header("Shots", "`calibrate`", "its worst bench", "SPSA", "its first step, c")
    for shots in 5000, 10_000, 20_000, 50_000, 100_000:
        fitted = [excess_db(seed, by_fit(shots)) for seed in range(20)]
        grid = itertools.product((0.035, 0.05, 0.08), (0.12, 0.18))
        gains = min(grid, key=lambda gains: median(by_spsa(shots, *gains), range(100, 103)))  # other benches
        figures = np.median(fitted), max(fitted), median(by_spsa(shots, *gains))
        row(f"{shots:,}", *(f"{db:.3f}" for db in figures), gains)


def source():
    """What a network claims after 20,000 shots, if its bench has another source than the stated 10 dB."""
    header("Source", "Readout", "Found", "True advantage", "Claimed", "`error_of`", "1.96 of it cover")
    advantage = partial(theory.advantage_db, w=W)
    for db, readout in (9, "combined"), (10, "combined"), (12, "local"):
        stated, runs = DRAWING.replace(readout=readout), []
        for seed in range(50):
            real = stated.replace(squeezing_db=db, imperfections=faults(6, seed))
            bench = sl.SimulatedBench(real, 6, rng=seed + 1000)
            network, found = sl.calibrate(stated, bench, random_state=seed + 2000, return_fit=True)
            true = advantage(real.replace(corrected_for=network.corrected_for))
            runs.append((network.squeezing_db, true, advantage(network), found.error_of(advantage)))
        sources, true, claimed, errors = np.transpose(runs)
        cells = (f"{part.mean():.2f} +- {part.std():.2f}" for part in (sources, true, claimed))
        covered = np.mean(abs(claimed - true) < 1.96 * errors)
        row(f"{db} dB", readout, *cells, f"{errors.mean():.2f}", f"{covered:.0%}")


def against(ours, floor, rounds=5):
    best = race({"ours": ours, "floor": floor}, rounds)
    return f"{shown(best['ours'])} ({best['ours'] / best['floor']:.1f}x)"


def speed():
    """Each floor draws the same distribution in bare NumPy, by closed forms worked out beforehand."""
    rng, n, sizes = np.random.default_rng(0), 1000, (3, 30, 300, 3000)
    header("1,000 shots at new weights", *(f"M = {m}" for m in sizes))

    def estimate(w, X):
        return X @ w + 0.3 * rng.standard_normal(n)

    def detectors(w, X):
        noise, u = rng.standard_normal(X.shape), w / np.linalg.norm(w)
        return X + 0.5 * noise - 0.3 * np.outer(noise @ u, u)

    def jittered(w, X):
        angles = 0.05 * rng.standard_normal(X.shape)
        return (np.cos(angles) * detectors(w, X) + np.sin(angles) * detectors(w, 0 * X)) @ w

    def phases(w, X):
        sines, cosines, u = np.sin(X), np.cos(X), w * w / (w @ w)
        return sines @ w + np.sqrt(
            0.25 - 0.2 * (cosines @ u) ** 2 + 2 * (sines @ u) ** 2
        ) * rng.standard_normal(n)

    def jittered_moments(w, X):
        return X @ w, 0.1 + (X * X) @ (1e-6 * w * w)

    jitter = {"readout": "local", "imperfections": sl.Imperfections(jitter=0.05)}
    paths = {
        "ideal": (lambda m: {}, "measure", estimate),
        "local readout": (lambda m: {"readout": "local"}, "measure", estimate),
        "tree": (lambda m: {"splitters": "tree"}, "measure", estimate),
        "faults, corrected": (
            lambda m: dict.fromkeys(("imperfections", "corrected_for"), faults(m, 0)) | {"splitters": "tree"},
            "measure",
            estimate,
        ),
        "`PhaseShift`": (lambda m: {"transducer": sl.PhaseShift()}, "measure", phases),
        "`detect`, local": (lambda m: {"readout": "local"}, "detect", detectors),
        "each detector's jitter": (lambda m: jitter, "measure", jittered),
        "its exact `moments`": (lambda m: jitter, "moments", jittered_moments),
    }
    for name, (parameters, method, floor) in paths.items():
        cells = []
        for m in sizes:
            w, X = rng.normal(size=m), rng.normal(0, 0.1, (n, m))
            call = partial(getattr(DRAWING.replace(**parameters(m)), method), w, X)
            cells.append(against(call if method == "moments" else partial(call, rng), partial(floor, w, X)))
        row(name, *cells)


def jobs():
    """Whole jobs, on a tree. Each floor does the least that the job needs, on a closed form in bare NumPy."""
    rng = np.random.default_rng(0)

    def gauss_newton(outcomes, signals, trims, unknowns):
        """Five steps on the means, with a row of `signals` and `trims` for each setting."""
        means, phases = outcomes.reshape(len(signals), -1).mean(1), np.zeros(signals.shape[1])
        for _ in range(5):
            slopes = -(signals * np.sin(trims + phases))[:, :unknowns]
            misses = means - np.vecdot(signals, np.cos(trims + phases))
            phases[:unknowns] += 1e-3 * np.linalg.solve(slopes.T @ slopes, slopes.T @ misses)

    def fitting(m):
        circuit, outcomes, known, truth = experiment(m, 10_000, 100, 0, splitters="tree")
        start = {f"path_phase_{i}": 0.0 for i in range(3)}
        known |= {name: value for name, value in truth.items() if name not in start}
        columns = [value for value in known.values() if np.ndim(value)]

        def floor():
            changes = np.any([column[1:] != column[:-1] for column in columns], 0)
            settings = np.transpose([column[np.append(True, changes)] for column in columns])
            gauss_newton(outcomes, settings[:, :m], settings[:, -m:], 3)

        return partial(circuit.fit, outcomes, known, start), floor

    def calibrating(m):
        drawing, settings = DRAWING.replace(splitters="tree"), 40 * m
        bench = sl.SimulatedBench(drawing.replace(imperfections=faults(m, 0)), m, rng)

        def floor():
            signals, trims = rng.normal(size=(2, settings, 5 * m))
            outcomes = [rng.normal(x @ np.cos(t), 0.5, 100) for x, t in zip(signals, trims, strict=True)]
            gauss_newton(np.array(outcomes), signals, trims, 5 * m)

        return partial(sl.calibrate, drawing, bench, 100 * settings, random_state=0), floor

    def budgeting(m):
        real, w = DRAWING.replace(imperfections=faults(m, 0), splitters="tree"), np.ones(m)

        def floor():
            for size in np.linspace(0, 1, 1000):  # about as many noise figures as a budget's searches take
                turned = w * np.exp(1j * size * real.imperfections.path_phases)
                np.log10(0.1 * turned.sum().real ** 2 + 10 * turned.sum().imag ** 2)

        return partial(sl.error_budget, real, w), floor

    header("Job", "Sizes", "Smallest", "", "", "Largest")
    for name, job, sizes in (
        ("`Circuit.fit`: 3 unknowns, 10,000 shots at 100 settings", fitting, (3, 30, 300, 3000)),
        ("`error_budget`", budgeting, (3, 30, 300, 3000)),
        ("`calibrate`: 5 M unknowns, 4,000 M shots", calibrating, (3, 10, 30, 100)),
    ):
        row(name, f"M = {', '.join(map(str, sizes))}", *(against(*job(m), rounds=2) for m in sizes))


if __name__ == "__main__":
    for part in fit, calibration, source, speed, jobs:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()

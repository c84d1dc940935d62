"""Times each feature beside a bare NumPy floor, then growth with size, then whole processes.

python benchmarks/features.py [against_floors] [growth] [whole_jobs]
"""

from timing import header, race, row, seconds, shown  # isort: skip

import itertools
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.decomposition import PCA
from sklearn.svm import LinearSVC

import slaen_sf as sl

import strawberryfields as sf

RNG = np.random.default_rng(0)
SOURCE = sl.studies.SCENARIOS["distributed"].replace(epsilon=0.2)


class Hooked(sl.SensorNetwork):
    def before_detectors(self, modes):
        return [(sf.ops.LossChannel(0.8), mode) for mode in modes]


class Overridden(sl.SensorNetwork):
    def program(self, w, x):
        return super().program(w, x)


def features(n, m):
    """Name -> (ours, the floor), on n samples of m sensors."""
    X, y, w = sl.datasets.hyperplane(m, n, rng=0)
    W, net, shots, k = (
        RNG.normal(size=(min(m - 1, 12), m)),
        sl.SensorNetwork(3, transmissivity=0.9),
        n * m // 4,
        min(m - 1, 12),
    )

    def plain(weights=w, data=lambda: X):
        return data() @ weights.T + 0.3 * RNG.standard_normal((n, *weights.shape[:-1]))

    def measure(weights=w, **params):
        return partial(net.replace(**params).measure, weights, X, RNG)

    def jittered():
        angles = RNG.normal(0, 0.1, n)
        return np.cos(angles) * (X @ w) + np.hypot(
            0.1 * np.cos(angles), 3 * np.sin(angles)
        ) * RNG.standard_normal(n)

    def mixture():
        angles = RNG.integers(2, size=shots) * (np.pi / 2)
        amplitude = np.where(RNG.random(shots) < 0.2, 0.1 + 0.1j, 10 - 4j)
        return (
            amplitude.real * np.cos(angles)
            + amplitude.imag * np.sin(angles)
            + 0.5 * RNG.standard_normal(shots)
        )

    outcomes, angles, _ = SOURCE.measure(shots, rng=0)
    scanned, scan, _ = SOURCE.measure(shots, np.linspace(0, 20, shots), rng=0)
    svm = sl.SensorSVM(net, trainer=sl.Tomography(), shots=5000).fit(X, y)
    many = sl.SensorSVM(net, trainer=sl.Tomography(), shots=5000).fit(X, X[:, :6].argmax(1))
    pca = sl.SensorPCA(net, k, trainer=sl.Tomography(), shots=5000).fit(X)
    program, tensors = net.replace(probe="separable").program(w, X[0]), (tf.constant(w), tf.constant(X))
    graph, tunable = tf.function(net.moments, jit_compile=True), net.replace(photons=tf.constant(3.0))
    circuit, values = net.circuit(m), net.values(w, X)
    few = [f"data_{i}" for i in range(3)]
    state = net.replace(readout="local").circuit(m), net.replace(readout="local").values(w)
    squeezed = sl.GaussianState(3, squeezing=0.5)
    probed = sl.LightSource(squeezed).measure(shots, scan, rng=0)[:2]
    covariance = state[0].moments(state[1]).covariance

    def least_squares():
        return np.linalg.lstsq(np.column_stack([np.cos(scan), np.sin(scan)]), scanned)

    def evaluations(trainer):
        return lambda: sl.minimize(
            lambda x: x @ x, w, trainer(progress=False), evaluations=2000, random_state=0
        )

    return {
        "measure": (measure(), plain),
        "measure, a loss per sensor": (measure(transmissivity=RNG.uniform(0.5, 1, m)), plain),
        "measure, thermal noise": (measure(thermal_photons=0.2), plain),
        "measure, separable": (measure(probe="separable"), plain),
        "measure, optimal allocation": (measure(probe="separable", allocation="optimal"), plain),
        "measure, phase noise": (measure(phase_noise=0.1), jittered),
        "measure, outlier probes": (measure(outlier_rate=0.1, outlier_state=sl.GaussianState(3)), plain),
        "measure, a function as transducer": (
            measure(transducer=np.sin),
            partial(plain, data=lambda: np.sin(X)),
        ),
        "measure, Mach-Zehnder": (
            measure(transducer=sl.MachZehnder()),
            lambda: (plain(data=lambda: np.sin(X / 2)), np.cos(X / 2) @ w**2),
        ),
        "measure, up to 12 rows": (measure(W), partial(plain, W)),
        "measure, a subclass with added gates": (partial(Hooked(3).measure, w, X, RNG), plain),
        "measure, an override of program": (partial(Overridden(3).measure, w, X, RNG), plain),
        "Circuit.moments, a dict of columns": (lambda: circuit.moments(values), lambda: X @ w),
        "Circuit.sample, M correlated detectors": (
            lambda: state[0].sample(state[1], n, RNG),
            lambda: RNG.standard_normal((n, m)) @ np.linalg.cholesky(covariance).T,
        ),
        "fisher_information, 3 parameters (floor: an inverse)": (
            lambda: state[0].fisher_information(state[1], few),
            lambda: np.linalg.inv(covariance),
        ),
        "quantum_fisher_information (floor: an eigenbasis)": (
            lambda: state[0].quantum_fisher_information(state[1], few),
            lambda: np.linalg.eigh(np.kron(np.eye(2), covariance)),
        ),
        "minimize by SPSA, 2,000 evaluations": (evaluations(sl.SPSA), lambda: [w @ w for _ in range(2000)]),
        "minimize by MeasuredGradient": (
            evaluations(sl.MeasuredGradient),
            lambda: [w @ w for _ in range(2000)],
        ),
        "moments on tensors, XLA": (lambda: graph(*tensors), lambda: X @ w),
        "moments on tensors, eager loop": (lambda: net.moments(*tensors), lambda: X @ w),
        "moments, eager, photons a tensor": (lambda: tunable.moments(*tensors), lambda: X @ w),
        "FastGaussian, M detectors": (
            lambda: sf.Engine(sl.FastGaussian()).run(program, shots=n),
            lambda: RNG.standard_normal((n, m)),
        ),
        "predict": (lambda: svm.predict(X), lambda: plain() > 0),
        "predict, up to 6 classes": (lambda: many.predict(X), lambda: plain(many.coef_).argmax(1)),
        "transform, up to 12 components": (lambda: pca.transform(X), partial(plain, W)),
        "fit by Tomography (floor: LinearSVC, no noise)": (
            lambda: svm.fit(X, y),
            lambda: LinearSVC().fit(X, y),
        ),
        "PCA by Tomography (floor: PCA, no noise)": (lambda: pca.fit(X), lambda: PCA(k).fit(X)),
        "contaminated source": (lambda: SOURCE.measure(shots, rng=RNG), mixture),
        "estimate_phase (floor: a median)": (
            lambda: sl.estimate_phase(outcomes, angles),
            lambda: np.median(outcomes),
        ),
        "estimate_phase, scan (floor: least squares)": (
            lambda: sl.estimate_phase(scanned, scan),
            least_squares,
        ),
        "estimate_phase, known probe": (lambda: sl.estimate_phase(*probed, probe=squeezed), least_squares),
        "estimate_state": (lambda: sl.estimate_state(*probed), least_squares),
        "track_phase": (lambda: sl.track_phase(outcomes, angles), least_squares),
    }


def against_floors():
    header("Feature", "300 samples, M = 5", "over the floor", "50,000 samples, M = 70", "over the floor")
    small, large = features(300, 5), features(50_000, 70)
    for name in small:
        times = [race(dict(enumerate(pair)), rounds=5) for pair in (small[name], large[name])]
        row(name, *(cell for time in times for cell in (shown(time[0]), f"{time[0] / time[1]:.1f}x")))


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def growth():
    def setting(m):
        return partial(sl.SensorNetwork(transmissivity=0.9).measure, np.ones(m), np.ones((10, m)), RNG)

    def fit(trainer, m=10, n=1000, shots=50_000):
        return partial(
            sl.SensorSVM(trainer=trainer, shots=shots).fit, *sl.datasets.hyperplane(m, n, rng=0)[:2]
        )

    def record(shots, scan):
        return partial(
            sl.estimate_phase, *SOURCE.measure(shots, np.linspace(0, 99, shots) if scan else None, 0)[:2]
        )

    unmet = itertools.count(1001)  # a size that has been compiled before would be remembered
    jobs = {
        "one setting, 1,000 sensors": lambda k: setting(1000 * k),
        "first setting, with its compilation, 1,000 sensors": lambda k: lambda: setting(k * next(unmet))(),
        "SPSA, 50,000 shots": lambda k: fit(sl.SPSA(), shots=50_000 * k),
        "SPSA, 100 sensors": lambda k: fit(sl.SPSA(), m=100 * k),
        "Tomography, 10,000 samples and 50,000 shots": lambda k: fit(
            sl.Tomography(), n=10_000 * k, shots=50_000 * k
        ),
        "Tomography, 30 sensors": lambda k: fit(sl.Tomography(), m=30 * k),
        "estimate_phase, 1e6 shots (16 MB)": lambda k: record(10**6 * k, scan=False),
        "estimate_phase, a scan of 1e6 shots (16 MB)": lambda k: record(10**6 * k, scan=True),
    }
    header("Job", "Time", "at 10x", "Peak MB", "at 10x")
    for name, job in jobs.items():
        sizes = {k: job(k) for k in (1, 10)}
        row(
            name,
            *map(shown, race(sizes, rounds=2).values()),
            *(f"{peak_megabytes(run):.3g}" for run in sizes.values()),
        )


def whole_jobs():
    header("Job", "Time")
    curve = partial(sl.studies.epsilon_curve, SOURCE, np.linspace(0, 0.45, 15), rng=0)
    row("epsilon-curve: 15 values, 500 runs, 5,000 shots, 4 estimators", shown(seconds(curve)))
    folder = tempfile.TemporaryDirectory()
    path, (outcomes, angles, _) = (
        str(Path(folder.name) / "record.csv"),
        SOURCE.measure(5000, np.linspace(0, 20, 5000), 0),
    )
    pd.DataFrame({"phase (rad)": angles, "x": outcomes}).to_csv(path, index=False)
    commands = {
        "import slaen_sf": ["-c", "import slaen_sf"],
        "import, and a first measure": [
            "-c",
            "import slaen_sf as sl; sl.SensorNetwork().measure([1, 2], [0, 0])",
        ],
        "import, and a first fit": [
            "-c",
            "import slaen_sf as sl; sl.SensorSVM().fit(*sl.datasets.hyperplane()[:2])",
        ],
    } | {f"slaen {name}": ["-m", "slaen_sf", name] for name in ("--help", "classify", "pca", "phase")}
    for name in "phase", "state":
        commands[f"slaen {name} FILE"] = ["-m", "slaen_sf", name, path, "--vacuum-variance", "0.25"]
    for name, arguments in commands.items():
        process = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        row(f"`{name}`" if "," not in name else name, shown(min(seconds(process), seconds(process))))


if __name__ == "__main__":
    for table in against_floors, growth, whole_jobs:
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            table()

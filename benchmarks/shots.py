"""The shots that Tomography and grid-tuned SPSA need to come within 1.5x of the floor.

python benchmarks/shots.py [FILE ...]

Budgets rise by factors of sqrt(2) until the median over seeds gets there. Labelled files are tried too.
"""

from timing import header, row  # isort: skip

import itertools
import sys
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import slaen_sf as sl

SEEDS = 15
CASES = {f"M = {m}": (m, {}, {}) for m in (3, 10, 30, 100)} | {
    "M = 20, transmissivity 0.95": (20, {"transmissivity": 0.95}, {}),
    "M = 20, losses from 0 to 20%": (20, {"transmissivity": np.linspace(0.8, 1, 20)}, {}),
    "M = 20, no margin": (20, {}, {"margin": 0}),
    "M = 20, margin 0.2": (20, {}, {"margin": 0.2}),
    "M = 20, 1 photon": (20, {"photons": 1}, {}),
}


def trial(case, trainer, shots, tuned, rng):
    sensors, apparatus, task = CASES[case]
    X, y, normal = sl.datasets.hyperplane(sensors, rng=rng, **task)
    network = sl.SensorNetwork(**apparatus)
    svm = sl.SensorSVM(network, trainer=trainer.replace(progress=False), shots=shots, random_state=1).fit(
        X, y
    )
    errors = {"default": svm.error_probability(X, y)}
    gains = svm.gains_
    for a, c in itertools.product((1 / 3, 1, 3), (1 / 2, 1, 2)) if tuned else ():
        svm.trainer.set_params(a=a * gains["a"], c=c * gains["c"])
        errors[f"{a:.1f} {c}"] = svm.fit(X, y).error_probability(X, y)
    floor = sl.theory.error_probability(network, normal, X, y)
    return {name: error / floor for name, error in errors.items()}


def shots_needed(case, trainer, start, tuned=False):
    for shots in (round(start * 2 ** (k / 2)) for k in range(30)):
        table = sl.sweep(partial(trial, case, trainer, shots, tuned), seeds=SEEDS, n_jobs=-1, progress=False)
        if table.drop(columns="seed").median().min() <= 1.5:
            return shots
    raise RuntimeError(f"{trainer} never came close on {case}")


def generated():
    header("Task", "SPSA", "SPSA, best of 10 gains", "Tomography", "fewer", "One squeezer", "fewer")
    for case, (sensors, _, _) in CASES.items():
        default = shots_needed(case, sl.SPSA(), 50 * sensors)
        tuned = shots_needed(case, sl.SPSA(), default / 4, tuned=True)
        found = (
            shots_needed(case, sl.Tomography(), 25),
            shots_needed(case, sl.Tomography(squeezers=1), 12.5 * sensors),
        )
        row(
            case,
            f"{default:,}",
            f"{tuned:,}",
            *(cell for n in found for cell in (f"{n:,}", f"{tuned / n:.0f}x")),
        )


def real(files):
    """Held-out error in five folds, with each column at an rms of 0.5."""
    tasks = {"breast cancer": load_breast_cancer(return_X_y=True), "wine": load_wine(return_X_y=True)}
    tasks |= {Path(file).stem: sl.read_sensors(file)[:2] for file in files}
    columns = [
        (sl.SPSA(), 10, 3000),
        (sl.SPSA(), 10, 30_000),
        (sl.Tomography(), 10, 3000),
        (sl.SPSA(), 1e4, 300_000),
    ]
    header(
        "Data", *(f"{t}, {n:g} photons, {shots:,} shots" for t, n, shots in columns), "Linear SVM, no noise"
    )
    for name, (X, y) in tasks.items():
        X, folds, errors = np.asarray(X), StratifiedKFold(5, shuffle=True, random_state=0), []
        for trainer, photons, shots in columns:
            by_fold = []
            for train, test in folds.split(X, y):
                network = sl.SensorNetwork(photons, transducer=sl.Rescale.to_rms(X[train], 0.5))
                svm = sl.SensorSVM(network, trainer=trainer, shots=shots, random_state=0).fit(
                    X[train], y[train]
                )
                by_fold.append(svm.error_probability(X[test], y[test]))
            errors.append(np.mean(by_fold))
        errors.append(
            1 - cross_val_score(make_pipeline(StandardScaler(), SVC(kernel="linear")), X, y, cv=folds).mean()
        )
        row(name, *(f"{error:.1%}" for error in errors))


def defaults():
    header(
        "Trainer",
        "M",
        "Shots",
        "Training error / floor",
        "with 5 added to each sensor",
        "Held-out error / floor",
    )
    for trainer, sizes in (
        (sl.SPSA(), {10: 50_000, 30: 150_000}),
        (sl.Tomography(), {10: 3000, 30: 30_000}),
        (sl.Tomography(squeezers=1), {10: 3000, 30: 30_000}),
    ):
        for sensors, shots in sizes.items():
            ratios = sl.sweep(
                partial(over_floor, trainer, sensors, shots), seeds=20, n_jobs=-1, progress=False
            ).median()
            row(
                f"`{trainer}`",
                sensors,
                f"{shots:,}",
                *(f"{ratios[k]:.2f}" for k in ("training", "offset", "held_out")),
            )


def over_floor(trainer, sensors, shots, rng):
    X, y, normal = sl.datasets.hyperplane(sensors, 11_000, rng=rng)
    network, train, test = sl.SensorNetwork(), slice(1000), slice(1000, None)
    ratios = {}
    for name, offset, rows in ("training", 0, train), ("offset", 5, train), ("held_out", 0, test):
        svm = sl.SensorSVM(network, trainer=trainer, shots=shots, random_state=rng).fit(
            X[train] + offset, y[train]
        )
        floor = sl.theory.error_probability(network, normal, X[rows], y[rows])
        ratios[name] = svm.error_probability(X[rows] + offset, y[rows]) / floor
    return ratios


def faint_axis(rng):
    X, overlaps = sl.datasets.principal_axis(rng=rng), {}
    for probe, trainer, shots in (
        ("entangled", sl.SPSA(), 40_000),
        ("separable", sl.SPSA(), 40_000),
        ("entangled", sl.Tomography(), 4000),
        ("entangled", sl.Tomography(squeezers=1), 4000),
        ("separable", sl.Tomography(), 4000),
    ):
        pca = sl.SensorPCA(sl.SensorNetwork(probe=probe), trainer=trainer, shots=shots, random_state=rng)
        overlaps[f"{probe} | `{trainer}` | {shots:,}"] = abs(pca.fit(X).components_[0, 0])
    once = sl.SensorNetwork(probe="separable").measure(np.eye(20), X, rng)
    return overlaps | {
        "separable | each sample read once, then diagonalised | 4,000": abs(
            np.linalg.svd(np.cov(once.T))[0][0, 0]
        )
    }


if __name__ == "__main__":
    defaults()
    header("PCA probe", "Trainer", "Shots", "Median overlap")
    for method, overlap in (
        sl.sweep(faint_axis, seeds=40, n_jobs=-1, progress=False).drop(columns="seed").median().items()
    ):
        row(method, f"{overlap:.3f}")
    real(sys.argv[1:])
    generated()

"""What the trainers reach at fixed budgets, on generated and on real data.

python benchmarks/shots.py [FILE ...]

Labelled files are tried too.
"""

from timing import header, row  # isort: skip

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

SEEDS = 11


def real(files):
    """Held-out error in five folds, with each column at an rms of 0.5."""
    tasks = {"breast cancer": load_breast_cancer(return_X_y=True), "wine": load_wine(return_X_y=True)}
    tasks |= {Path(file).stem: sl.read_sensors(file)[:2] for file in files}
    columns = [
        (sl.SPSA(), 10, 3000),
        (sl.SPSA(), 10, 30_000),
        (sl.MeasuredGradient(), 10, 3000),
        (sl.Tomography(), 10, 3000),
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
        "Held-out error / floor",
    )
    for trainer, sizes in (
        (sl.SPSA(), {10: 50_000, 30: 150_000}),
        (sl.Tomography(), {10: 3000, 30: 30_000}),
    ):
        for sensors, shots in sizes.items():
            ratios = sl.sweep(
                partial(over_floor, trainer, sensors, shots), seeds=SEEDS, progress=False
            ).median()
            row(
                f"`{trainer}`",
                sensors,
                f"{shots:,}",
                *(f"{ratios[k]:.2f}" for k in ("training", "held_out")),
            )


def over_floor(trainer, sensors, shots, rng):
    X, y, normal = sl.datasets.hyperplane(sensors, 11_000, rng=rng)
    network, train, test = sl.SensorNetwork(), slice(1000), slice(1000, None)
    svm = sl.SensorSVM(network, trainer=trainer, shots=shots, random_state=rng).fit(X[train], y[train])
    return {
        name: svm.error_probability(X[rows], y[rows])
        / sl.theory.error_probability(network, normal, X[rows], y[rows])
        for name, rows in (("training", train), ("held_out", test))
    }


def faint_axis(rng):
    X, overlaps = sl.datasets.principal_axis(rng=rng), {}
    for probe, trainer, shots in (
        ("entangled", sl.SPSA(), 40_000),
        ("separable", sl.SPSA(), 40_000),
        ("entangled", sl.MeasuredGradient(), 4000),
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
        sl.sweep(faint_axis, seeds=SEEDS, progress=False).drop(columns="seed").median().items()
    ):
        row(method, f"{overlap:.3f}")
    real(sys.argv[1:])

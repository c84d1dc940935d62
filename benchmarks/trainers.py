"""SPSA against gradients and tomography, over 20 seeds. Writes docs/trainers.png.

python benchmarks/trainers.py
"""

from timing import header, row, shown  # isort: skip

from pathlib import Path

import numpy as np
import pandas as pd

import slaen_sf as sl
from slaen_sf import studies

SIZES, LOSSES = (2, 10, 30, 100), (1.0, 0.9)


def costs_table(curves):
    header("Task", "M", "Transmissivity", "Trainer", "Steps", "Time", "Shots on a bench", "Final merit")
    for case in studies.cost_to_target(curves).itertuples():
        costs = (f"{case.step:,.0f}", shown(case.seconds), f"{case.bench_shots:,.0f}")
        reached = costs if np.isfinite(case.step) else ("not reached", "", "")
        row(case.task, case.sensors, case.transmissivity, case.trainer, *reached, f"{case.final_merit:.2f}")


def in_fock_space():
    """The only size that fits: two sensors, a tenth of a photon and twelve faint samples."""
    trainers = {
        f"Gradient, {method}": sl.Gradient(steps=10, method=method) for method in ("gaussian", "fock")
    }
    tasks = {"svm": {"n_samples": 12, "a0": 0.8}, "pca": {"n_samples": 12, "a0": 0.04}}
    options = {"sensors": [2], "transmissivities": LOSSES, "trainers": trainers, "photons": 0.1}
    header("Task", "Transmissivity", "Method", "Time per step", "Final merit")
    for task, data in tasks.items():
        last = studies.compare_trainers(task, data=data, **options).query("step == 10")
        for (eta, method), runs in last.groupby(["transmissivity", "trainer"]):
            row(task, eta, method, shown(runs.seconds.median() / 10), f"{runs.merit.median():.4f}")


if __name__ == "__main__":
    data = {"svm": {}, "pca": {"n_samples": 1000, "a0": 0.05}}
    curves = pd.concat(studies.compare_trainers(task, SIZES, LOSSES, data=data[task]) for task in data)
    costs_table(curves)
    figure, axes = sl.plot.figure(2, 3)
    for task, panels in zip(data, axes, strict=True):
        case = curves[(curves.task == task) & (curves.sensors == 30) & (curves.transmissivity == 1)]
        for x, ax in zip(("step", "seconds", "bench_shots"), panels, strict=True):
            sl.plot.trainer_comparison(case, x, ax).set_title(f"{task.upper()}, 30 sensors, no loss")
    sl.plot.save(figure, Path(__file__).parents[1] / "docs" / "trainers.png")
    in_fock_space()

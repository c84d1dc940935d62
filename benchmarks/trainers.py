"""Which trainer to pick, and our SPSA beside the peers'. Writes docs/trainers.png.

python benchmarks/trainers.py FOLDER

It needs noisyopt and qiskit-algorithms: run it in the environment that `benchmarks/run_peers` makes. Each
problem's runs are kept in FOLDER, so that a second call only does what is missing.
"""

from timing import header, row  # isort: skip

import math
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from peer_trainers import Noisyopt, Qiskit
from problems import correlated, imperfect_bench, mesh, plane, small_gap

import slaen_sf as sl
from slaen_sf import studies

PEERS = {"noisyopt": Noisyopt(), "qiskit": Qiskit()}


class Entry(NamedTuple):
    make: object
    shots: float
    """The largest budget, some five times what SPSA needs."""
    tuning: int = 0
    peers: bool = False
    seeds: int = 5


STUDY = [
    Entry(partial(plane, 3), 25e3),
    Entry(partial(plane, 10), 170e3, 10, peers=True),
    Entry(partial(plane, 30), 800e3, 4, seeds=3),
    Entry(partial(correlated, 10), 60e3, 10, peers=True),
    Entry(partial(small_gap, 10, faint=False), 80e3),
    Entry(partial(small_gap, 10, faint=True), 300e3),
    Entry(partial(mesh, 3, 1000), 2e6, 10, peers=True),
    Entry(partial(mesh, 4, 100), 7e5, 10, peers=True),
    Entry(partial(mesh, 4, 1000), 3.5e6, 10, peers=True),
    Entry(partial(mesh, 4, 100_000), 3e8, 10, peers=True),
    Entry(partial(mesh, 8, 1000), 2e7),
    Entry(partial(mesh, 8, 100_000), 2e9),
    Entry(partial(mesh, 15, 100_000), 1e10, seeds=3),
    Entry(partial(imperfect_bench, 6, 10), 1e6),
    Entry(partial(imperfect_bench, 6, 1000), 1e7),
]


def curves_of(entry, folder):
    problem = entry.make()
    if not (path := folder / f"{problem.name}.csv").exists():
        trainers = {"SPSA": sl.SPSA(), "MeasuredGradient": sl.MeasuredGradient()} | (
            PEERS if entry.peers else {}
        )
        if isinstance(problem, studies.ModelProblem):
            trainers |= {"Tomography": sl.Tomography(squeezers=1), "Gradient": sl.Gradient(steps=300)}
        options = {"seeds": entry.seeds, "shots": entry.shots, "tuning": entry.tuning, "progress": False}
        curves = studies.compare_trainers(problem, trainers=trainers, **options)
        curves.assign(most=entry.shots).to_csv(path, index=False)
    return pd.read_csv(path)


def count(value):
    if not np.isfinite(value):
        return "" if np.isnan(value) else "missed"
    size, suffix = (1e6, "M") if value >= 1e6 else (1, "")
    return f"{float(f'{value / size:.2g}'):,g}{suffix}"


def print_costs(shots, settings, steps):
    ours = ["SPSA", "MeasuredGradient", "Tomography"]
    header("Problem", *(f"`{name}`" for name in ours), "`Gradient`, steps")
    for task in shots.index:
        pairs = ((count(shots.loc[task, name]), count(settings.loc[task, name])) for name in ours)
        row(task, *(" / ".join(dict.fromkeys(pair)) for pair in pairs), count(steps.loc[task, "Gradient"]))


def print_savings(shots):
    header("Problem", "SPSA", "SPSA, tuned", "Best with one squeezer", "Fewer than the better SPSA")
    for task, needs in shots.dropna(subset=["Tomography", "SPSA, tuned"]).iterrows():
        best = needs[["MeasuredGradient", "Tomography"]].idxmin()
        fewer = needs[["SPSA", "SPSA, tuned"]].min() / needs[best]
        row(
            task,
            count(needs["SPSA"]),
            count(needs["SPSA, tuned"]),
            f"{count(needs[best])}, `{best}`",
            f"{fewer:.1f}x",
        )


def print_peers(shots, most):
    """Our default's shots over each rival's. A rival that missed is counted at the largest budget."""
    rivals = [*PEERS, *(f"{name}, tuned" for name in (*PEERS, "SPSA"))]
    shots = shots.dropna(subset=rivals)
    ratios = shots[rivals].clip(upper=most, axis=0).rdiv(shots["SPSA"], axis=0).dropna(how="all")
    header("Problem", *rivals)
    for task in shots.index:
        row(
            task,
            *(f"{'< ' * math.isinf(shots.loc[task, name])}{ratios.loc[task, name]:.2f}" for name in rivals),
        )
    row("**Median**", *(f"**{ratios[name].median():.2f}**" for name in rivals))


def draw(costs):
    figure, axes = sl.plot.figure(1, 2, sharey=True, figsize=(11, 7))
    for x, ax in zip(("shots", "settings"), axes, strict=True):
        sl.plot.trainer_costs(costs[costs.trainer.isin(["SPSA", "MeasuredGradient", "Tomography"])], x, ax)
    sl.plot.save(figure, Path(__file__).parents[1] / "docs" / "trainers.png")


def report(curves):
    costs = studies.cost_to_target(curves)
    shots, settings, steps = (
        costs.pivot(index="task", columns="trainer", values=name).loc[costs.task.unique()]
        for name in ("shots", "settings", "step")
    )
    print_costs(shots, settings, steps)
    print_savings(shots)
    print_peers(shots, curves.groupby("task").most.first())
    draw(costs)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    report(pd.concat(curves_of(entry, folder) for entry in STUDY))

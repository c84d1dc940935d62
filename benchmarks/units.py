"""Does a trainer's final cost depend on one dial's unit or offset?

python benchmarks/units.py [--seeds 20] [--first-seed 1000] [--few]

Each seed draws a start and the dial that is changed. A run's *excess* is its final cost above the least,
as a share of the start's. It *misses* if that is over 3 times the 90th percentile of the unchanged runs, and
over 1e-6. The trainers' constants were chosen on seeds below 1000.
"""

from timing import header, row  # isort: skip

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from problems import mesh

import slaen_sf as sl

FACTORS = sorted([10.0**power for power in range(-9, 10) if power] + [0.03, 0.3, 3, 30])
FEW_FACTORS = [1e-6, 0.01, 0.1, 0.3, 3, 10, 100, 1e6]
SHIFT = 1000.0
NEGLIGIBLE = 1e-6
"""An excess below this is as good as none."""
COMPLEX_STEP = 1e-30


class Task(NamedTuple):
    """`exact(x)` is the cost above its least, and `measured(x, rng)` a noisy reading of the cost."""

    name: str
    dials: int
    evaluations: int
    exact: Callable
    measured: Callable
    gradient: Callable
    start: Callable


def formula(name, dials, evaluations, cost, noise):
    """Half of the starts are at 0, which says nothing of a dial's unit."""
    best = np.linspace(0.7, -1, dials)

    def exact(x):
        return cost(x - best)

    return Task(
        name,
        dials,
        evaluations,
        exact,
        lambda x, rng: exact(x) + noise * rng.standard_normal(),
        lambda x: (
            np.array([exact(x + step).imag for step in 1j * COMPLEX_STEP * np.eye(dials)]) / COMPLEX_STEP
        ),
        lambda rng: rng.uniform(-0.5, 0.5, dials) * rng.integers(2),
    )


def circuit_mesh(modes, shots, evaluations):
    problem = mesh(modes, shots)
    return Task(
        "mesh",
        modes * (modes - 1),
        evaluations,
        lambda x: problem.exact(x) - problem.best,
        problem.measured,
        lambda x: np.ravel(problem.circuit.vjp(x)[1](0.0, 1.0)),
        problem.start,
    )


def fringes(x):
    return (1 - np.cos(x)).sum()


def chain(x):
    return x @ x - 0.8 * x[1:] @ x[:-1]


def line(x):
    return 1 - 1 / (1 + x @ x)


TASKS = [
    formula("fringes", 2, 400, fringes, 0.01),
    formula("Lorentzian", 3, 900, line, 0.01),
    formula("fringes", 8, 2400, fringes, 0.03),
    formula("coupled bowl", 8, 2400, chain, 0.03),
    circuit_mesh(3, 1000, 2000),
]


def excess(task, trainer, noisy, seed, factor=1.0, shift=0.0):
    rng = np.random.default_rng(seed)
    start = task.start(rng)
    is_changed = np.arange(task.dials) == rng.integers(task.dials)
    units = np.where(is_changed, factor, 1.0)
    offsets = shift * is_changed
    jac = not trainer.uses_shots

    def cost(values):
        x = (values - offsets) / units
        if jac:
            return task.exact(x), task.gradient(x) / units
        return task.measured(x, rng) if noisy else task.exact(x)

    found = sl.minimize(
        cost, start * units + offsets, trainer, evaluations=task.evaluations, jac=jac, random_state=seed
    )
    return task.exact((found.values - offsets) / units) / task.exact(start)


def compare(task, trainer, noisy, seeds, factors):
    """One row: the median excess, and the misses, without a change and with each."""
    changes = {f"x{factor:g}": {"factor": factor} for factor in factors} | {f"+{SHIFT:g}": {"shift": SHIFT}}
    unchanged = np.array([excess(task, trainer, noisy, seed) for seed in seeds])
    changed = np.array(
        [[excess(task, trainer, noisy, seed, **change) for seed in seeds] for change in changes.values()]
    )
    limit = max(3 * np.quantile(unchanged, 0.9), NEGLIGIBLE)
    misses = (changed > limit).sum(1)
    medians = np.median(np.maximum(changed, NEGLIGIBLE), axis=1)
    usual = max(np.median(unchanged), NEGLIGIBLE)
    names = list(changes)
    row(
        f"{task.name}, {task.dials} dials, {'noisy' if noisy else 'exact'}",
        type(trainer).__name__,
        f"{usual:.1g}",
        f"{np.median(medians) / usual:.1f}",
        f"{medians.max() / usual:.1f} at {names[medians.argmax()]}",
        f"{(unchanged > limit).sum()} of {unchanged.size}",
        f"{misses.sum()} of {changed.size}",
        f"{misses.max()} at {names[misses.argmax()]}" if misses.any() else "",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--few", action="store_true", help="only 8 of the 22 factors")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    header(
        "Cost",
        "Trainer",
        "Median excess",
        "Changed over that, typical",
        "and worst",
        "Misses, unchanged",
        "Misses, changed",
        "Most misses",
    )
    for task in TASKS:
        for noisy in False, True:
            for trainer in [sl.SPSA, sl.MeasuredGradient] + [sl.Gradient] * (not noisy):
                compare(task, trainer(progress=False), noisy, seeds, FEW_FACTORS if options.few else FACTORS)

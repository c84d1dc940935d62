"""What each trainer needs, in shots, settings and time, to come close to the best that any reaches."""

import itertools
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from slaen_sf import checks, datasets
from slaen_sf.optimize.gradient import Gradient
from slaen_sf.optimize.measured_gradient import MeasuredGradient
from slaen_sf.optimize.spsa import SPSA
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.sensing.models.pca import SensorPCA
from slaen_sf.sensing.models.svm import SensorSVM
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.training.tomography import Tomography
from slaen_sf.studies.ladder import Ladder, needed
from slaen_sf.studies.problems import ModelProblem, Problem
from slaen_sf.studies.sweeps.sweep import sweep
from slaen_sf.studies.tuning import tuned

_COSTS = ["step", "seconds", "shots", "settings", "bench_shots"]
_PER_RUN = ["trainer", *_COSTS, "merit", "excess"]
_CASE = ["task", "sensors", "transmissivity", "parameters", "trainer"]
_HELD_OUT = 3000


def compare_trainers(
    task: str | Problem | Iterable[Problem] = "svm",
    sensors: Iterable[int] = (10,),
    transmissivities: Iterable[float] = (1.0,),
    trainers: Mapping[str, Trainer] | Iterable[Trainer] | None = None,
    seeds: int | Iterable[int] = 20,
    *,
    shots: int | None = None,
    tuning: int = 0,
    photons: float = 10.0,
    shots_per_sensor: int | None = None,
    data: Mapping[str, Any] | None = None,
    **sweep_options: Any,
) -> pd.DataFrame:
    """Train afresh at budgets that grow by half, from the least that a trainer accepts, and score each run.

    For each seed, all trainers meet the same data or the same start. With `Gradient` among them as the limit,
    a trainer stops once it has met the problem's target twice in a row.

    Args:
        task: a `ModelProblem` or a `CircuitProblem`, a list of them, or the paper's "svm" or "pca".
        trainers: a list, or a dict by label. By default all that suit the problem, each as it comes, and
            `Tomography` on one squeezer like the others.
        seeds: how many times to repeat it all.
        shots: the largest budget. By default 10,000 per sensor, or 500 evaluations per parameter and 10,000
            at least.
        tuning: each trainer with the gains `a` and `c` is entered again, with the best of this many tries.
            Tries have seeds of their own, and their shots are not counted.
        sensors, transmissivities, photons, shots_per_sensor: for the paper's tasks.
        data: for those, arguments of `datasets.hyperplane` or `datasets.principal_axis`.
        sweep_options: such as `n_jobs` and `progress`. A `path` needs a `trial_id`, as times do not repeat.

    Returns:
        A row per run, or per checkpoint of `Gradient`. `shots` and `settings` count calibration too, and
        `bench_shots` is NaN where no bench could run the trainer. `merit` is held out or exact. `excess` is
        its distance from the best that any trainer reached with that seed, as a share of that best.

    Examples:
        >>> trainers = [sl.SPSA(), sl.MeasuredGradient()]
        >>> curves = sl.studies.compare_trainers("svm", [2], trainers=trainers, seeds=2, shots=500)
        >>> sl.studies.cost_to_target(curves).trainer.tolist()
        ['SPSA', 'MeasuredGradient']
    """
    entries: list[tuple[dict[str, Any], Problem, int | None]]
    if isinstance(task, str):
        checks.one_of("task", task, ("svm", "pca"))
        entries = [
            (
                {"task": task, "sensors": m, "transmissivity": eta},
                papers_problem(task, m, SensorNetwork(photons, transmissivity=eta), dict(data or {})),
                shots or (shots_per_sensor and shots_per_sensor * m),
            )
            for m, eta in itertools.product(sensors, transmissivities)
        ]
    else:
        problems = list(task) if isinstance(task, Iterable) else [task]
        if not all(isinstance(problem, Problem) for problem in problems):
            raise ValueError(
                f'task must be a ModelProblem, a CircuitProblem, "svm" or "pca", got {checks.shown(task)}'
            )
        entries = [({"task": problem.name}, problem, shots) for problem in problems]
    names = [", ".join(map(str, labels.values())) for labels, _, _ in entries]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"there must be problems, each with a name of its own, got {checks.shown(names)}")
    given, tries, plans = (
        None if trainers is None else _labelled(trainers),
        checks.count("tuning", tuning, 0),
        {},
    )
    for name, (labels, problem, most) in zip(names, entries, strict=True):
        most = checks.optional(checks.count)("shots", most)
        entrants = given or _labelled(default_trainers(problem))
        plans[name] = labels, problem, entrants | tuned(problem, entrants, tries, most), most
    table = sweep(partial(_trial, plans), {"problem": names}, seeds, **sweep_options)
    if "failure" in table:
        raise ValueError(f"a trial failed with {table.failure.dropna().iloc[0]}")
    columns = [name for name in _CASE if name in table] + ["seed", *_PER_RUN[1:], "within"]
    return table.explode(_PER_RUN, ignore_index=True).infer_objects()[columns]


def cost_to_target(curves: pd.DataFrame, within: float | None = None) -> pd.DataFrame:
    """What each trainer needed to bring its excess down to `within` for good: medians over the seeds.

    A miss counts as infinite, and `reached` is the share of seeds without one. `final_merit` and
    `final_excess` are those of the last run. By default `within` is the problem's own target.

    Examples:
        >>> curves = sl.studies.compare_trainers("svm", [2], trainers=[sl.SPSA()], seeds=1, shots=500)
        >>> float(sl.studies.cost_to_target(curves, within=1e9).reached[0])
        1.0
    """
    checks.optional(checks.positive)("within", within)

    def cost(runs: pd.DataFrame) -> pd.Series:
        found = needed(runs[_COSTS].to_numpy(float), runs.excess.to_numpy(), within or runs.within.iloc[0])
        last = runs.iloc[-1]
        return pd.Series([*found, last.merit, last.excess], [*_COSTS, "final_merit", "final_excess"])

    case = [name for name in _CASE if name in curves]
    by_seed = curves.groupby([*case, "seed"], sort=False, dropna=False)[[*_PER_RUN[1:], "within"]].apply(cost)
    groups = by_seed.assign(reached=np.isfinite(by_seed.step)).groupby(level=case, sort=False, dropna=False)
    return groups.median().assign(reached=groups.reached.mean()).reset_index()


def default_trainers(problem: Problem) -> list[Trainer]:
    for_models = [Tomography(squeezers=1)] if isinstance(problem, ModelProblem) else []
    return [SPSA(), MeasuredGradient(), *for_models, Gradient()]


def _labelled(trainers: Mapping[str, Trainer] | Iterable[Trainer]) -> dict[str, Trainer]:
    listed = list(trainers.values()) if isinstance(trainers, Mapping) else trainers
    listed = list(listed) if isinstance(listed, Iterable) else []
    if not listed or not all(isinstance(trainer, Trainer) for trainer in listed):
        raise ValueError(f"trainers must be a list such as [SPSA()], or a dict, got {checks.shown(trainers)}")
    kinds = [type(trainer).__name__ for trainer in listed]
    labels = [
        kind if kinds.count(kind) == 1 else repr(each) for kind, each in zip(kinds, listed, strict=True)
    ]
    labels = list(map(str, trainers)) if isinstance(trainers, Mapping) else labels
    return {label: trainer.replace(progress=False) for label, trainer in zip(labels, listed, strict=True)}


def papers_problem(task: str, sensors: int, network: SensorNetwork, data: dict[str, Any]) -> ModelProblem:
    samples = data.pop("n_samples", 1000 if task == "svm" else 4000) + _HELD_OUT
    model = SensorSVM(network) if task == "svm" else SensorPCA(network)
    return ModelProblem(model, partial(_draw, task, sensors, samples, data), held_out=_HELD_OUT / samples)


def _draw(task: str, sensors: int, samples: int, data: dict[str, Any], rng: np.random.Generator) -> Any:
    if task == "svm":
        return datasets.hyperplane(sensors, samples, rng=rng, **data)
    return datasets.principal_axis(sensors, samples, rng=rng, **data), None


def _trial(plans: dict[str, Any], rng: np.random.Generator, problem: str) -> dict[str, Any]:
    labels, source, trainers, shots = plans[problem]
    case = source.case(rng)
    ladder = Ladder(case, trainers, shots or case.shots, rng)
    table = pd.DataFrame(
        {"trainer": name, **run._asdict(), "bench_shots": run.shots if trainers[name].uses_shots else np.nan}
        for name, runs in ladder.runs.items()
        for run in runs
    )
    table["excess"] = ladder.excess(table.merit)
    return labels | {"parameters": case.parameters, "within": case.within} | table[_PER_RUN].to_dict("list")

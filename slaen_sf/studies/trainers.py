"""What each trainer needs, in shots, settings and time, to come close to the best that any reaches."""

import itertools
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slaen_sf import checks, datasets, optional
from slaen_sf.optimize.gradient import Gradient
from slaen_sf.optimize.measured_gradient import MeasuredGradient
from slaen_sf.optimize.spsa import SPSA
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.sensing.models.pca import SensorPCA
from slaen_sf.sensing.models.svm import SensorSVM
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.training.tomography import Tomography
from slaen_sf.studies.ladder import Ladder, cost_at_target
from slaen_sf.studies.problems import ModelProblem, Problem
from slaen_sf.studies.sweeps.sweep import sweep
from slaen_sf.studies.tuning import tuned

_COST_COLUMNS = ["step", "seconds", "shots", "settings", "bench_shots"]
_RUN_COLUMNS = [*_COST_COLUMNS, "merit", "excess"]
_GROUP_COLUMNS = ["task", "sensors", "transmissivity", "parameters", "trainer"]
_TRAINING_SAMPLES = {"svm": 1000, "pca": 4000}
_HELD_OUT_SAMPLES = 3000


class _Entry(NamedTuple):
    """One problem of a comparison: the cells that label its rows, and its largest budget if that is given."""

    labels: dict[str, Any]
    problem: Problem
    shots: int | None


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
            `Tomography` on one squeezer like the others. Without TensorFlow, that leaves out `Gradient`.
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
    if isinstance(task, str):
        checks.one_of("task", task, _TRAINING_SAMPLES)
        entries = [
            _Entry(
                {"task": task, "sensors": m, "transmissivity": eta},
                papers_problem(task, m, SensorNetwork(photons, transmissivity=eta), dict(data or {})),
                shots or (shots_per_sensor and shots_per_sensor * m),
            )
            for m, eta in itertools.product(sensors, transmissivities)
        ]
    else:
        entries = [_Entry({"task": problem.name}, problem, shots) for problem in _checked_problems(task)]
    names = [", ".join(map(str, entry.labels.values())) for entry in entries]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"there must be problems, each with a name of its own, got {checks.shown(names)}")
    given = None if trainers is None else _labelled(trainers)
    if given and any(isinstance(trainer, Gradient) for trainer in given.values()):
        optional.tensorflow()  # before the other trainers have spent their time
    tries = checks.count("tuning", tuning, least=0)

    contests = {}
    for name, entry in zip(names, entries, strict=True):
        entry = entry._replace(shots=checks.optional(checks.count)("shots", entry.shots))
        entrants = given or _labelled(_runnable(default_trainers(entry.problem)))
        contests[name] = entry, entrants | tuned(entry.problem, entrants, tries, entry.shots)
    table = sweep(partial(_trial, contests), {"problem": names}, seeds, **sweep_options)
    if "failure" in table:
        raise ValueError(f"a trial failed with {table.failure.dropna().iloc[0]}")
    table = table.explode(["trainer", *_RUN_COLUMNS], ignore_index=True).infer_objects()
    return table[[*_groups_of(table), "seed", *_RUN_COLUMNS, "within"]]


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

    def of_one_seed(runs: pd.DataFrame) -> pd.Series:
        target = within or runs.within.iloc[0]
        costs = cost_at_target(runs[_COST_COLUMNS].to_numpy(float), runs.excess.to_numpy(), target)
        last = runs.iloc[-1]
        return pd.Series([*costs, last.merit, last.excess], [*_COST_COLUMNS, "final_merit", "final_excess"])

    columns = _groups_of(curves)
    seeds = curves.groupby([*columns, "seed"], sort=False, dropna=False)
    by_seed = seeds[[*_RUN_COLUMNS, "within"]].apply(of_one_seed)
    by_seed["reached"] = np.isfinite(by_seed.step)
    groups = by_seed.groupby(level=columns, sort=False, dropna=False)
    return groups.median().assign(reached=groups.reached.mean()).reset_index()


def default_trainers(problem: Problem) -> list[Trainer]:
    """Every trainer that suits the problem, as it comes. `Tomography` has one squeezer, like the others."""
    for_models = [Tomography(squeezers=1)] if isinstance(problem, ModelProblem) else []
    return [SPSA(), MeasuredGradient(), *for_models, Gradient()]


def _runnable(trainers: list[Trainer]) -> list[Trainer]:
    """Without `Gradient`, and with a warning, if TensorFlow is absent."""
    try:
        optional.tensorflow()
    except ModuleNotFoundError as error:
        warnings.warn(f"Gradient is left out of the comparison: {error}", stacklevel=3)
        return [trainer for trainer in trainers if not isinstance(trainer, Gradient)]
    return trainers


def papers_problem(task: str, sensors: int, network: SensorNetwork, data: dict[str, Any]) -> ModelProblem:
    """Zhuang and Zhang's "svm" or "pca" task, drawn anew for each seed. `data` has the dataset's options."""
    samples = data.pop("n_samples", _TRAINING_SAMPLES[task]) + _HELD_OUT_SAMPLES
    model = SensorSVM(network) if task == "svm" else SensorPCA(network)
    draw = partial(_draw, task, sensors, samples, data)
    return ModelProblem(model, draw, held_out=_HELD_OUT_SAMPLES / samples)


def _groups_of(table: pd.DataFrame) -> list[str]:
    """The columns that tell one problem and trainer from another."""
    return [name for name in _GROUP_COLUMNS if name in table]


def _checked_problems(task: Any) -> list[Problem]:
    problems = list(task) if isinstance(task, Iterable) else [task]
    if not all(isinstance(problem, Problem) for problem in problems):
        raise ValueError(
            f'task must be a ModelProblem, a CircuitProblem, "svm" or "pca", got {checks.shown(task)}'
        )
    return problems


def _labelled(trainers: Mapping[str, Trainer] | Iterable[Trainer]) -> dict[str, Trainer]:
    """The trainers by the user's labels, or else by their types, with the parameters where a type recurs."""
    listed = list(trainers.values()) if isinstance(trainers, Mapping) else trainers
    listed = list(listed) if isinstance(listed, Iterable) else []
    if not listed or not all(isinstance(trainer, Trainer) for trainer in listed):
        raise ValueError(f"trainers must be a list such as [SPSA()], or a dict, got {checks.shown(trainers)}")
    if isinstance(trainers, Mapping):
        labels = [str(label) for label in trainers]
    else:
        of_type = Counter(type(trainer).__name__ for trainer in listed)
        labels = [type(each).__name__ if of_type[type(each).__name__] == 1 else repr(each) for each in listed]
    return {label: trainer.replace(progress=False) for label, trainer in zip(labels, listed, strict=True)}


def _draw(task: str, sensors: int, samples: int, data: dict[str, Any], rng: np.random.Generator) -> Any:
    if task == "svm":
        return datasets.hyperplane(sensors, samples, rng=rng, **data)
    return datasets.principal_axis(sensors, samples, rng=rng, **data), None


def _trial(
    contests: Mapping[str, tuple[_Entry, dict[str, Trainer]]], rng: np.random.Generator, problem: str
) -> dict[str, Any]:
    """One seed of one problem, as a row of a sweep whose cells are lists with an item for each run."""
    entry, trainers = contests[problem]
    case = entry.problem.case(rng)
    ladder = Ladder(case, trainers, entry.shots or case.shots, rng)
    table = pd.DataFrame(
        {"trainer": name, **run._asdict(), "bench_shots": run.shots if trainers[name].uses_shots else np.nan}
        for name, runs in ladder.runs.items()
        for run in runs
    )
    table["excess"] = ladder.excess(table.merit)
    runs = table[["trainer", *_RUN_COLUMNS]].to_dict("list")
    return entry.labels | {"parameters": case.parameters, "within": case.within} | runs

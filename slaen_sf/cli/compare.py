import copy
import math
from enum import StrEnum
from importlib.util import find_spec
from typing import Annotated, Any

from typer import Option

from slaen_sf.cli import common


class TaskName(StrEnum):
    svm = "svm"
    pca = "pca"


def compare(
    file: common.File = None,
    task: Annotated[TaskName, Option(help="What to train.")] = TaskName.svm,
    sensors: common.Sensors = None,
    photons: common.Photons = None,
    squeezing_db: common.Decibels = None,
    measured_db: common.Measured = None,
    transmissivity: common.Transmissivity = 1.0,
    shots: Annotated[int | None, Option(help="The largest budget.  [default: 10,000 per sensor]")] = None,
    runs: Annotated[int, Option(min=1, help="How often to repeat it all, on a new split of the rows.")] = 5,
    tuning: Annotated[int, Option(min=0, help="Also enter SPSA with the best of this many gains.")] = 0,
    within: Annotated[
        float | None,
        Option(help="The target, as a share of the best.  [default: 0.25 for svm, 0.02 for pca]"),
    ] = None,
    label: common.Label = None,
    columns: common.Columns = None,
    rms: common.Rms = 0.5,
    skip: common.Skip = 0,
    decimal: common.Decimal = None,
    header: common.Header = None,
    record: common.Record = None,
    as_json: common.Json = False,
    plot: common.Plot = None,
    seed: common.Seed = 0,
) -> None:
    """Find the shots and settings that each trainer needs, with one squeezer and on held-out rows."""
    common.check_sources(file, sensors, None)
    common.check_outputs([file], plot)
    import slaen_sf as sl
    from slaen_sf.cli import models, samples
    from slaen_sf.studies.trainers import default_trainers, papers_problem

    network = common.network(photons, squeezing_db, measured_db, transmissivity)
    classifies = task == TaskName.svm
    if file is None:
        problem, source = (
            papers_problem(task, 10 if sensors is None else sensors, network, {}),
            "Built-in task",
        )
    else:
        reading: dict[str, Any] = {"skip": skip, "decimal": decimal, "header": header, "record": record}
        data = models.read(file, label, columns, labelled=classifies, **reading)
        if not classifies:
            models.check_for_pca(data)
        sound = samples.without_glitches(data, same_units=not classifies)
        X, y = sound.X, sound.y
        network.transducer = samples.rescale(X, rms, each=classifies)
        problem = sl.studies.ModelProblem((sl.SensorSVM if classifies else sl.SensorPCA)(network), X, y)
        source = f"{sound.preamble}\n\n{len(X):,} samples at an rms of {rms:g}, a third of them held out"
    problem = copy.replace(problem, within=within, name=task.value)
    trainers = [each for each in default_trainers(problem) if each.uses_shots or find_spec("tensorflow")]
    seeds = range(seed * runs, (seed + 1) * runs)
    curves = sl.studies.compare_trainers(problem, trainers=trainers, seeds=seeds, shots=shots, tuning=tuning)
    costs = sl.studies.cost_to_target(curves)

    def draw(plots: Any) -> Any:
        for x, ax in zip(("shots", "settings"), plots.figure(1, 2, sharey=True)[1], strict=True):
            plots.trainer_comparison(curves, x, ax).label_outer()
        return ax

    common.draw(plot, draw)
    if as_json:
        read = (sound.json if file else {}) | common.assumptions(measured_db)
        return common.print_json(costs.set_index("trainer").to_dict("index") | read)
    merit = "error" if classifies else "variance"
    rows = [
        {"trainer": row.trainer}
        | {
            name: _count(cost)
            for name, cost in (("shots", row.shots), ("settings", row.settings), ("steps", row.step))
        }
        | {"reached in": f"{round(row.reached * runs)} of {runs}"}
        | {f"last {merit}": f"{100 * row.final_merit:.3g}%" if classifies else f"{row.final_merit:.4g}"}
        for row in costs.itertuples()
    ]
    heading = (
        f"{source}\n{costs.parameters[0]} parameters, {network.photons:.4g} photons, transmissivity "
        f"{network.transmissivity:g}\nTo come within {100 * curves.within[0]:g}% of the best held-out "
        f"{merit} of any trainer, as medians of {runs} runs:"
    )
    limit = "Gradient looks inside the simulation: it is the limit, and no bench can run it."
    return common.print_table(
        heading,
        rows,
        limit if find_spec("tensorflow") else "Gradient is left out: it needs TensorFlow, on Python 3.14.",
        *common.assumptions(measured_db).values(),
    )


def _count(cost: float) -> str:
    return f"{float(f'{cost:.2g}'):,.0f}" if math.isfinite(cost) else "not reached"

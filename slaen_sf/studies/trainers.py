"""SPSA against gradients and tomography, on the paper's two tasks."""

import time
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from slaen_sf import checks, datasets, theory
from slaen_sf.optimize.gradient import Gradient
from slaen_sf.optimize.spsa import SPSA
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.sensing.models.pca import SensorPCA
from slaen_sf.sensing.models.svm import SensorSVM
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.training.tomography import Tomography
from slaen_sf.studies.sweeps import sweep

_CURVES = ["step", "seconds", "shots", "settings", "bench_shots", "merit"]
_CASE = ["task", "sensors", "transmissivity", "trainer"]


def compare_trainers(
    task: str = "svm",
    sensors: Iterable[int] = (10,),
    transmissivities: Iterable[float] = (1.0,),
    trainers: Mapping[str, Trainer] | None = None,
    seeds: int = 20,
    *,
    photons: float = 10.0,
    shots_per_sensor: int = 5000,
    data: Mapping[str, Any] | None = None,
    **sweep_options: Any,
) -> pd.DataFrame:
    """Training curves: one row per case, seed and checkpoint. All trainers meet the same data.

    `merit` is the training error over the floor for "svm", and the overlap |t_1| for "pca". `seconds` leaves
    out compilation. `bench_shots` is what a bench would need: for `Gradient`, which no bench can run, that is
    one shot per sensor and sample in every step, the least with one squeezer.

    Args:
        trainers: by label. By default each trainer as it comes, so that none is tuned more than another.
        data: arguments for `datasets.hyperplane` or `datasets.principal_axis`.
        sweep_options: such as `n_jobs` and `path`.
    """
    default = {"SPSA": SPSA(), "Gradient": Gradient(steps=100), "Tomography": Tomography()}
    trial = partial(_trial, dict(trainers or default), photons, shots_per_sensor, dict(data or {}))
    grid = {
        "task": [checks.one_of("task", task, ("svm", "pca"))],
        "sensors": sensors,
        "transmissivity": transmissivities,
    }
    table = sweep(trial, grid, seeds, **sweep_options)
    if "failure" in table:
        raise ValueError(f"a trial failed with {table.failure.dropna().iloc[0]}")
    return table.explode(["trainer", *_CURVES], ignore_index=True).infer_objects()[[*_CASE, "seed", *_CURVES]]


def cost_to_target(curves: pd.DataFrame, svm: float = 1.5, pca: float = 0.9) -> pd.DataFrame:
    """What it took to reach a merit and stay there: the median over seeds, with a miss as infinite."""

    def cost(run: pd.DataFrame) -> pd.Series:
        met = run.merit <= svm if run.name[0] == "svm" else run.merit >= pca
        stays = met[::-1].cummin()[::-1]
        first = run.loc[stays, _CURVES[:-1]].iloc[0] if stays.any() else pd.Series(np.inf, _CURVES[:-1])
        return pd.concat([first, pd.Series({"final_merit": run.merit.iloc[-1]})])

    by_run = curves.groupby([*_CASE, "seed"], sort=False)[_CURVES].apply(cost)
    return by_run.groupby(level=_CASE, sort=False).median().reset_index()


def _trial(
    trainers: dict[str, Trainer],
    photons: float,
    shots_per_sensor: int,
    data: dict[str, Any],
    rng: np.random.Generator,
    task: str,
    sensors: int,
    transmissivity: float,
) -> dict[str, list[Any]]:
    network, tables = SensorNetwork(photons, transmissivity=transmissivity), []
    if task == "svm":
        X, y, normal = datasets.hyperplane(sensors, rng=rng, **data)
    else:
        X, y = datasets.principal_axis(sensors, rng=rng, **data), None
    seed = int(rng.integers(2**63))
    for name, trainer in trainers.items():
        times: list[float] = []
        kind: Any = SensorSVM if task == "svm" else SensorPCA
        model = kind(network, shots=shots_per_sensor * sensors, random_state=seed)
        if getattr(trainer, "method", None) != "fock":  # a first checkpoint, to compile
            model.set_params(trainer=trainer.replace(callback=lambda _: True, progress=False)).fit(X, y)
        timed = trainer.replace(
            callback=lambda _, times=times: times.append(time.perf_counter()), progress=False
        )
        start = time.perf_counter()
        history = model.set_params(trainer=timed).fit(X, y).history_
        if y is None:
            merit = [abs(weights[0]) for weights in history.weights]
        else:
            merit = model.training_curve(X, y).error / theory.error_probability(network, normal, X, y)
        bench_shots = history.shots if trainer.uses_shots else history.step * X.size
        tables.append(
            history.assign(
                trainer=name, seconds=np.array(times) - start, bench_shots=bench_shots, merit=merit
            )
        )
    return pd.concat(tables)[["trainer", *_CURVES]].to_dict("list")

"""Mototake and Suzuki's measures of robustness, for any estimator.

Half the shots of each run are taken at 0, and half at pi/2. `estimators` is a list of names, or a dict from
labels to anything that `robust.location` takes. The name "oracle" stands for the mean of the true inliers.
"""

import cmath
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats, Seed
from slaen_sf.gaussian.states import GaussianState
from slaen_sf.homodyne.angles import wrap
from slaen_sf.homodyne.light import Distributed, LightSource
from slaen_sf.homodyne.phase import estimate_phase
from slaen_sf.robust import Adaptive, location, separation
from slaen_sf.robust.estimators import resolve

type Estimators = Iterable[str] | Mapping[str, Any]

PAPERS_ESTIMATORS = ("mean", "median", "bisquare", "gamma")
SCENARIOS = {
    "single": LightSource(10 + 4j, GaussianState(15 + 15j, thermal_photons=0.02)),
    "distributed": LightSource(
        10 - 4j, Distributed(GaussianState(0.1 + 0.1j, thermal_photons=0.02), spread=0.1)
    ),
}
"""The paper's two sources. Its kappa = 0.1 is 2 kappa^2 thermal photons."""


def epsilon_curve(
    source: LightSource,
    epsilons: Iterable[float] = tuple(np.arange(10) / 20),
    estimators: Estimators = PAPERS_ESTIMATORS,
    shots: int = 5000,
    runs: int = 500,
    rng: Seed = None,
) -> pd.DataFrame:
    """The estimates against the share of outliers, with the columns of `error_against_shots`.

    Args:
        source: a `LightSource`, whose `epsilon` is replaced by each of `epsilons`.
        estimators, runs: as for `studies.error_against_shots`.

    Examples:
        >>> source = sl.studies.SCENARIOS["single"]
        >>> table = sl.studies.epsilon_curve(source, [0, 0.2], ["mean"], shots=200, runs=20, rng=0)
        >>> table.phase_bias.abs().round(1).tolist()
        [0.0, 0.1]
    """
    rng, named = np.random.default_rng(rng), _named(estimators)
    return pd.concat(
        [_errors(source.replace(epsilon=e), named, shots, runs, rng) for e in epsilons], ignore_index=True
    )


def error_against_shots(
    source: LightSource,
    shots: Iterable[int] = (1000, 2000, 3000, 4000, 5000),
    estimators: Estimators = PAPERS_ESTIMATORS,
    runs: int = 500,
    rng: Seed = None,
) -> pd.DataFrame:
    """How far each estimator is off on simulated records, with half the shots at 0 and half at pi/2.

    Args:
        source: a `LightSource`.
        shots: the lengths of the records.
        estimators: names, or a dict from labels to anything that `robust.location` takes. The name "oracle"
            stands for the mean of the shots that truly are no outliers.
        runs: records for each row.

    Returns:
        A row for each `estimator` and number of `shots`. For the `phase` in radians, and the `real` and
        `imag` part of the amplitude, it has the mean estimate, its `_bias` and its `_mse`. There are also
        `phase_rmse` with its `_stderr`, the mean `iterations`, and the share of runs that `converged`.

    Examples:
        >>> source = sl.studies.SCENARIOS["single"]
        >>> table = sl.studies.error_against_shots(source, [20, 2000], ["mean"], runs=100, rng=0)
        >>> table.phase_rmse.round(3).tolist()
        [0.015, 0.001]
    """
    rng, named = np.random.default_rng(rng), _named(estimators)
    return pd.concat([_errors(source, named, n, runs, rng) for n in shots], ignore_index=True)


def breakdown_curve(
    source: LightSource,
    estimators: Estimators = PAPERS_ESTIMATORS,
    shots: int = 5000,
    step: int = 250,
    rng: Seed = None,
) -> pd.DataFrame:
    """The estimates of one record, as `step` more of its outcomes at a time are replaced by N(1000, 0.1).

    Returns:
        A row for each `estimator` and number `replaced`, with their `share`, the `phase` in radians, and the
        amplitude's `error`.

    Examples:
        >>> source = sl.studies.SCENARIOS["single"]
        >>> curve = sl.studies.breakdown_curve(source, ["mean", "median"], shots=100, step=10, rng=0)
        >>> curve.query("replaced == 20").error.round().tolist()
        [281.0, 0.0]
    """
    rng = np.random.default_rng(rng)
    [record], _ = _records(source, shots, 1, rng)
    replaced = np.arange(0, record.size + 1, checks.count("step", step))
    turn = np.arange(record.size).reshape(-1, 2).T  # the two quadratures take turns
    records = np.where(turn < replaced[:, None, None], rng.normal(1000, 0.1, record.shape), record)
    tables = []
    for name, estimator in _named(estimators).items():
        amplitude = location(records, estimator).value @ [1, 1j]
        columns = {"replaced": replaced, "share": replaced / record.size, "phase": np.angle(amplitude)}
        tables.append(
            pd.DataFrame({"estimator": name, **columns, "error": np.abs(amplitude - _truth(source))})
        )
    return pd.concat(tables, ignore_index=True)


def breakdown_points(curve: pd.DataFrame, tolerance: float = 10.0) -> pd.Series:
    """By estimator, the first share in a `breakdown_curve` at which the amplitude's error passes `tolerance`.

    Examples:
        >>> source = sl.studies.SCENARIOS["single"]
        >>> curve = sl.studies.breakdown_curve(source, ["mean", "median"], shots=100, step=10, rng=0)
        >>> sl.studies.breakdown_points(curve).to_dict()
        {'mean': 0.1, 'median': 0.5}
    """
    return curve.share.where(curve.error > tolerance).groupby(curve.estimator, sort=False).min()


def _errors(
    source: LightSource, estimators: Mapping[str, Any], shots: int, runs: int, rng: np.random.Generator
) -> pd.DataFrame:
    found: dict[str, list[Any]] = {name: [] for name in estimators}
    for piece in limits.chunks(checks.count("runs", runs), shots // 4):
        records, is_outlier = _records(source, shots, piece.stop - piece.start, rng)
        for name, estimator in estimators.items():
            if estimator == "oracle":
                value = records.mean(-1, where=~is_outlier)
                found[name].append((value, 0 * value, 1 + 0 * value))
            elif isinstance(resolve(estimator), Adaptive) and shots >= separation.FEWEST:
                found[name].append(_by_default(records))
            else:
                result = location(records, estimator)
                found[name].append((result.value, result.iterations, result.converged))
    rows, truth = [], _truth(source)
    for name, pieces in found.items():
        value, iterations, converged = map(np.concatenate, zip(*pieces, strict=True))
        row: dict[str, Any] = {"estimator": name, "epsilon": source.epsilon, "shots": shots}
        phase_error = wrap(np.angle(value @ [1, 1j]) - cmath.phase(truth))
        for part, exact, error in (
            ("phase", cmath.phase(truth), phase_error),
            ("real", truth.real, value[:, 0] - truth.real),
            ("imag", truth.imag, value[:, 1] - truth.imag),
        ):
            row |= {
                part: exact + error.mean(),
                f"{part}_bias": error.mean(),
                f"{part}_mse": np.mean(error**2),
            }
        rmse = np.sqrt(row["phase_mse"])
        row |= {"phase_rmse": rmse, "phase_rmse_stderr": np.std(phase_error**2) / (2 * rmse * np.sqrt(runs))}
        rows.append(row | {"iterations": iterations.mean(), "converged": converged.all(1).mean()})
    return pd.DataFrame(rows)


def _by_default(records: Floats) -> tuple[np.ndarray, ...]:
    """As `estimate_phase`, whose mixture draws on both quadratures at once. They take turns in time."""
    angles = np.arange(records[0].size) % 2 * np.pi / 2
    found = [estimate_phase(record.T.ravel(), angles) for record in records]
    fields = [[(f.amplitude.real, f.amplitude.imag), (f.iterations,) * 2, (f.converged,) * 2] for f in found]
    return tuple(np.transpose(fields, (1, 0, 2)))


def _records(
    source: LightSource, shots: int, runs: int, rng: np.random.Generator
) -> tuple[Floats, np.ndarray]:
    """Outcomes and true outlier flags, each of shape (runs, 2 quadratures, shots / 2)."""
    each = checks.count("shots", shots, least=2) // 2
    measured = [source.measure(runs * each, angle, rng) for angle in (0, np.pi / 2)]
    outcomes, _, is_outlier = (
        np.stack([part.reshape(runs, each) for part in field], 1) for field in zip(*measured, strict=True)
    )
    return outcomes, is_outlier


def _truth(source: LightSource) -> complex:
    return complex(getattr(source.state, "state", source.state).amplitude)


def _named(estimators: Estimators) -> Mapping[str, Any]:
    return (
        estimators
        if isinstance(estimators, Mapping)
        else {e if isinstance(e, str) else repr(e): e for e in estimators}
    )

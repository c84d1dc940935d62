"""The measures of robustness of Mototake and Suzuki (Appl. Sci. 10, 5475, 2020), for any estimator.

Half the shots of each run are taken at 0, and half at pi/2. `estimators` is a list of names, or a dict from
labels to anything that `robust.location` takes. The name "oracle" stands for the mean of the true inliers.
"""

import cmath
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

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
_WILD_MEAN = 1000.0
_WILD_DEVIATION = 0.1
"""The paper finds the breakdown point by replacing outcomes with such wild ones."""
_AS_AMPLITUDE = np.array([1, 1j])
"""Turns the two quadratures' estimates into a complex amplitude."""


class _Estimates(NamedTuple):
    """One estimator's results, each of shape (runs, 2 quadratures)."""

    value: Floats
    iterations: np.ndarray
    converged: np.ndarray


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
    rng = np.random.default_rng(rng)
    named = _named(estimators)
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
    rng = np.random.default_rng(rng)
    named = _named(estimators)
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
    time = np.arange(record.size).reshape(-1, 2).T  # the two quadratures take turns
    wild = rng.normal(_WILD_MEAN, _WILD_DEVIATION, record.shape)
    records = np.where(time < replaced[:, None, None], wild, record)
    tables = []
    for name, estimator in _named(estimators).items():
        amplitude = location(records, estimator).value @ _AS_AMPLITUDE
        columns = {
            "estimator": name,
            "replaced": replaced,
            "share": replaced / record.size,
            "phase": np.angle(amplitude),
            "error": np.abs(amplitude - _true_amplitude(source)),
        }
        tables.append(pd.DataFrame(columns))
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
    """A row for each estimator, all on the same `runs` records."""
    pieces: dict[str, list[_Estimates]] = {name: [] for name in estimators}
    for piece in limits.chunks(checks.count("runs", runs), shots // 4):
        records, is_outlier = _records(source, shots, piece.stop - piece.start, rng)
        for name, estimator in estimators.items():
            pieces[name].append(_estimates(estimator, records, is_outlier))
    rows = []
    for name in estimators:
        estimates = _Estimates(*map(np.concatenate, zip(*pieces[name], strict=True)))
        labels = {"estimator": name, "epsilon": source.epsilon, "shots": shots}
        rows.append(labels | _accuracy(estimates, _true_amplitude(source)))
    return pd.DataFrame(rows)


def _estimates(estimator: Any, records: Floats, is_outlier: np.ndarray) -> _Estimates:
    if estimator == "oracle":
        value = records.mean(-1, where=~is_outlier)
        return _Estimates(value, np.zeros_like(value), np.ones_like(value))
    n_shots = records[0].size
    if not (isinstance(resolve(estimator), Adaptive) and n_shots >= separation.FEWEST):
        result = location(records, estimator)
        return _Estimates(result.value, result.iterations, result.converged)
    # The default estimator's mixture draws on both quadratures at once. They take turns in time.
    angles = np.arange(n_shots) % 2 * np.pi / 2
    results = [estimate_phase(record.T.ravel(), angles) for record in records]
    return _Estimates(
        np.array([[result.amplitude.real, result.amplitude.imag] for result in results]),
        np.array([[result.iterations] * 2 for result in results]),
        np.array([[result.converged] * 2 for result in results]),
    )


def _accuracy(estimates: _Estimates, truth: complex) -> dict[str, float]:
    """The columns that `error_against_shots` describes."""
    amplitudes = estimates.value @ _AS_AMPLITUDE
    phase_errors = wrap(np.angle(amplitudes) - cmath.phase(truth))
    columns = {}
    for part, true_value, errors in (
        ("phase", cmath.phase(truth), phase_errors),
        ("real", truth.real, amplitudes.real - truth.real),
        ("imag", truth.imag, amplitudes.imag - truth.imag),
    ):
        columns[part] = true_value + errors.mean()
        columns[f"{part}_bias"] = errors.mean()
        columns[f"{part}_mse"] = np.mean(errors**2)
    rmse = np.sqrt(columns["phase_mse"])
    mse_stderr = np.std(phase_errors**2) / np.sqrt(len(phase_errors))
    return columns | {
        "phase_rmse": rmse,
        "phase_rmse_stderr": mse_stderr / (2 * rmse),
        "iterations": estimates.iterations.mean(),
        "converged": estimates.converged.all(1).mean(),
    }


def _records(
    source: LightSource, shots: int, runs: int, rng: np.random.Generator
) -> tuple[Floats, np.ndarray]:
    """Outcomes and true outlier flags, each of shape (runs, 2 quadratures, shots / 2)."""
    each = checks.count("shots", shots, least=2) // 2
    x, _, x_is_outlier = source.measure(runs * each, 0, rng)
    p, _, p_is_outlier = source.measure(runs * each, np.pi / 2, rng)
    outcomes = np.stack([x.reshape(runs, each), p.reshape(runs, each)], axis=1)
    is_outlier = np.stack([x_is_outlier.reshape(runs, each), p_is_outlier.reshape(runs, each)], axis=1)
    return outcomes, is_outlier


def _true_amplitude(source: LightSource) -> complex:
    state = source.state.state if isinstance(source.state, Distributed) else source.state
    return complex(state.amplitude)


def _named(estimators: Estimators) -> Mapping[str, Any]:
    if isinstance(estimators, Mapping):
        return estimators
    return {each if isinstance(each, str) else repr(each): each for each in estimators}

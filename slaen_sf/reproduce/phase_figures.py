"""Mototake and Suzuki's figures and tables, each beside our default estimator."""

import cmath

import numpy as np
import pandas as pd

from slaen_sf import datasets, plot, studies
from slaen_sf.gaussian.states import GaussianState
from slaen_sf.reproduce.sensor_figures import Result
from slaen_sf.robust import Bisquare, Gamma
from slaen_sf.sensing.models.svm import SensorSVM
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.training.tomography import Tomography
from slaen_sf.studies.robustness import PAPERS_ESTIMATORS, SCENARIOS

_ESTIMATORS = (*PAPERS_ESTIMATORS, "adaptive")


def estimates_single(rng: np.random.Generator, runs: int) -> Result:
    """Figs. 2 and 3."""
    return _against_shots("single", rng, runs)


def estimates_distributed(rng: np.random.Generator, runs: int) -> Result:
    """Fig. 6."""
    return _against_shots("distributed", rng, runs)


def breakdown(rng: np.random.Generator, runs: int) -> Result:
    """Fig. 4."""
    table = studies.breakdown_curve(SCENARIOS["single"], _ESTIMATORS, rng=rng)
    ax = plot.estimator_curves(table, "replaced", "phase", truth=np.arctan(0.4))
    # The paper calls an estimate broken once it is at the replacements' own phase, pi / 4.
    theirs = table[np.abs(table.phase - np.pi / 4) < 0.015].groupby("estimator").share.min()
    points = (
        f"{name} {share:g} ({theirs[name]:g})" for name, share in studies.breakdown_points(table).items()
    )
    return (
        ax.figure,
        table,
        f"first share with an error over 10 (with the phase at pi/4): {', '.join(points)}",
    )


def epsilon_single(rng: np.random.Generator, runs: int) -> Result:
    """Fig. 5."""
    return _against_epsilon("single", rng, runs)


def epsilon_distributed(rng: np.random.Generator, runs: int) -> Result:
    """Fig. 7."""
    return _against_epsilon("distributed", rng, runs)


def iterations(rng: np.random.Generator, runs: int) -> Result:
    """Tables 1 and 2. The paper does not give its stopping rule: ours here is a step below 1e-4 scales."""
    estimators = {"bisquare": Bisquare(tolerance=1e-4), "gamma": Gamma(tolerance=1e-4)}
    figure, axes = plot.figure(1, 2)
    tables = []
    for ax, (name, source) in zip(axes, SCENARIOS.items(), strict=True):
        tables.append(
            studies.epsilon_curve(source, estimators=estimators, runs=runs, rng=rng).assign(scenario=name)
        )
        plot.estimator_curves(tables[-1], y="iterations", ax=ax).set_title(f"{name} outliers")
    table = pd.concat(tables)[["scenario", "estimator", "epsilon", "iterations", "converged"]]
    most = table[table.epsilon <= 0.25].iterations.max()
    return (
        figure,
        table,
        f"at most {most:.1f} on average up to epsilon = 0.25, and {table.iterations.max():.1f} beyond",
    )


def robust_readout(rng: np.random.Generator, runs: int) -> Result:
    """In neither paper: a sensor network whose source misfires, read nine times per sample."""
    X, y, _ = datasets.hyperplane(rng=rng)
    network = SensorNetwork(1, outlier_state=GaussianState(3, thermal_photons=0.02))
    svm = SensorSVM(
        network, trainer=Tomography(), shots=50_000, repeats=9, random_state=int(rng.integers(2**63))
    )
    table = studies.readout_curve(svm, X, y, np.arange(7) / 20, passes=20)
    ax = plot.estimator_curves(table, y="error")
    ax.set_title("10 sensors, 1 photon, 9 shots per reading")
    found = (
        f"at epsilon = {epsilon}: "
        + ", ".join(
            f"{row.error:.2%} {row.estimator}" for row in table[table.epsilon == epsilon].itertuples()
        )
        for epsilon in (0, 0.15)
    )
    return ax.figure, table, "; ".join(found)


def _against_shots(scenario: str, rng: np.random.Generator, runs: int) -> Result:
    source = SCENARIOS[scenario].replace(epsilon=0.01)
    table = studies.error_against_shots(source, estimators=_ESTIMATORS, runs=runs, rng=rng)
    truth = source.state.amplitude
    figure, axes = plot.figure(2, 3)
    for column, (part, exact) in zip(
        axes.T, {"real": truth.real, "imag": truth.imag, "phase": cmath.phase(truth)}.items(), strict=True
    ):
        plot.estimator_curves(table, "shots", part, exact, ax=column[0])
        plot.estimator_curves(table, "shots", f"{part}_mse", ax=column[1])
    figure.suptitle(f"1% of {scenario} outliers, {runs} runs")
    return figure, table, f"phase RMSE in mrad at 5,000 shots: {_rmse(table[table.shots == 5000])}"


def _against_epsilon(scenario: str, rng: np.random.Generator, runs: int) -> Result:
    source = SCENARIOS[scenario]
    table = studies.epsilon_curve(source, estimators=(*_ESTIMATORS, "oracle"), runs=runs, rng=rng)
    figure, (left, right) = plot.figure(1, 2)
    plot.estimator_curves(
        table[table.estimator != "oracle"], y="phase", truth=cmath.phase(source.state.amplitude), ax=left
    )
    plot.estimator_curves(table, ax=right)
    figure.suptitle(f"{scenario.capitalize()} outliers, 5,000 shots, {runs} runs")
    rmse = table.pivot(index="epsilon", columns="estimator", values="phase_rmse")
    ratios = rmse.div(rmse.oracle, axis=0)
    onsets = ", ".join(f"{name} from {(ratios[name] > 3).idxmax():g}" for name in ("bisquare", "gamma"))
    return (
        figure,
        table,
        f"over 3x the oracle's RMSE: {onsets}; adaptive is at most {ratios.adaptive.max():.2f}x",
    )


def _rmse(rows: pd.DataFrame) -> str:
    return ", ".join(f"{1000 * row.phase_rmse:.2f} {row.estimator}" for row in rows.itertuples())


ALL = (
    estimates_single,
    estimates_distributed,
    breakdown,
    epsilon_single,
    epsilon_distributed,
    iterations,
    robust_readout,
)

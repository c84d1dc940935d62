"""Zhuang and Zhang's figures. Each function returns its figure, its data and a finding."""

from typing import Any

import numpy as np
import pandas as pd

from slaen_sf import datasets, plot, studies, theory
from slaen_sf.plot import style
from slaen_sf.sensing.models.pca import SensorPCA
from slaen_sf.sensing.models.svm import SensorSVM
from slaen_sf.sensing.network.parameter_checks import PROBES
from slaen_sf.sensing.network.sensor_network import SensorNetwork

type Result = tuple[Any, pd.DataFrame, str]

SEEDS = 15
_SAMPLES, _TRAINING, _HELD_OUT = 3000, slice(1000), slice(1000, None)
_PHOTONS = 10 ** (np.arange(-4, 9) / 4)
"""Holds exactly 1 and 10, as the floors of the trained cases are looked up on this grid."""


def advantage(rng: np.random.Generator, runs: int) -> Result:
    """The overview: the default task of `slaen classify`."""
    figure, axes = plot.figure(1, 2)
    table, finding = _svm_case(rng, axes, sensors=10, photons=10, transmissivity=1)
    return figure, table, finding


def svm_lossless(rng: np.random.Generator, runs: int) -> Result:
    """Fig. 4(a, b)."""
    return _svm_cases(rng, (5, 30), photons=10, transmissivity=1)


def svm_with_loss(rng: np.random.Generator, runs: int) -> Result:
    """Fig. 4(c, d)."""
    return _svm_cases(rng, (2, 3), photons=1, transmissivity=0.9)


def discrimination(rng: np.random.Generator, runs: int) -> Result:
    """Fig. 8(b): two channels that differ by 0.2 at each of 10 sensors."""
    bounds = {"": theory.homodyne_error, ", Helstrom": theory.helstrom_error}
    rows = [
        (probe + variant, n, bound(SensorNetwork(n, probe=probe), np.full(10, 0.2)))
        for probe in PROBES[:2]
        for variant, bound in bounds.items()
        for n in np.linspace(0, 30, 31)
    ]
    table = pd.DataFrame(rows, columns=["probe", "photons", "error"])
    ax = plot.error_against_photons(table)
    ax.set(xscale="linear", title="Homodyne, and the best measurement")
    last = table.groupby("probe").error.last()
    ratio = np.log(last["entangled"]) / np.log(last["separable, Helstrom"])
    return (
        ax.figure,
        table,
        f"at 30 photons, ln P_E (homodyne) / ln P_S (Helstrom) = {ratio:.1f}, where M / 2 = 5",
    )


def scaling(rng: np.random.Generator, runs: int) -> Result:
    """The variance of the mean displacement, with one photon per sensor."""
    rows = [
        (probe + variant, m, SensorNetwork(m, probe=probe, transmissivity=eta).variance(np.full(m, 1 / m)))
        for probe in PROBES[:2]
        for variant, eta in (("", 1), (", 10% loss", 0.9))
        for m in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
    ]
    table, slopes = pd.DataFrame(rows, columns=["probe", "sensors", "variance"]), []
    figure, ax = plot.figure()
    for probe, curve in table.groupby("probe", sort=False):
        ax.loglog(curve.sensors, curve.variance, **style.line(str(probe), ax))
        slopes.append(f"{np.log2(curve.variance.iloc[-1] / curve.variance.iloc[-2]):.2f} ({probe})")
    style.finish(ax, "sensors M", "variance of the mean displacement")
    return figure, table, f"powers of M: {', '.join(slopes)}"


def pca_convergence(rng: np.random.Generator, runs: int) -> Result:
    """Fig. 6, beside the rival that keeps all its outcomes."""
    figure, axes = plot.figure(1, 2)
    tables, findings = [], []
    for ax, (photons, a0) in zip(axes, [(10, 0.02), (1, 0.067)], strict=True):
        contests = [
            studies.compare_pca(SensorNetwork(photons), datasets.principal_axis(a0=a0, rng=rng), rng=rng)
            for _ in range(SEEDS)
        ]
        by_label = (
            pd.concat(contests).query("probe != 'vacuum'").groupby(["probe", "trainer"], sort=False).curve
        )
        curves = {
            f"{probe}{', Tomography' * (trainer != 'SPSA')}": median_curve(list(c), "overlap")
            for (probe, trainer), c in by_label
        }
        plot.training_curves(curves, ax=ax).set_title(f"N = {photons}, $a_0$ = {a0}, median of {SEEDS}")
        tables += [curve.assign(photons=photons, a0=a0, method=label) for label, curve in curves.items()]
        findings.append(
            " / ".join(f"{curve.overlap.iloc[-1]:.2f}" for curve in curves.values()) + f" at N = {photons}"
        )
    return (
        figure,
        pd.concat(tables),
        f"|t_1|, entangled / separable by SPSA, then by Tomography: {'; '.join(findings)}",
    )


def pca_then_svm(rng: np.random.Generator, runs: int) -> Result:
    """Fig. 7, on 100 sensors whose signal has rank 3. Each point is a fit of its own."""
    rows = []
    for _ in range(SEEDS):
        X, y, _ = datasets.low_rank(n_samples=_SAMPLES, rng=rng)
        for shots in 10_000, 20_000, 40_000, 80_000:
            for label, pca in (
                ("entangled", None),
                ("entangled, PCA first", SensorPCA(n_components=3, shots=shots * 4 // 5)),
            ):
                svm = SensorSVM(shots=shots, pca=pca, random_state=rng).fit(X[_TRAINING], y[_TRAINING])
                rows.append((label, shots, svm.error_probability(X[_HELD_OUT], y[_HELD_OUT])))
    table = (
        pd.DataFrame(rows, columns=["method", "shots", "error"])
        .groupby(["method", "shots"], as_index=False)
        .median()
    )
    ax = plot.training_curves(dict(list(table.groupby("method"))))
    ax.set(title=f"100 sensors, rank 3, median of {SEEDS}", xlabel="shots in all", ylabel="held-out error")
    alone, reduced = table[table.shots == 20_000].error
    return (
        ax.figure,
        table,
        f"after 20,000 shots in all, held-out error {reduced:.2%} with PCA first and {alone:.2%} without",
    )


def phase_noise(rng: np.random.Generator, runs: int) -> Result:
    """Not in the paper: with a jitter of 0.05 rad, more squeezing stops helping."""
    X, y, normal = datasets.hyperplane(rng=rng)
    table = studies.error_against_photons(
        SensorNetwork(phase_noise=0.05), np.geomspace(0.1, 1000, 25), normal, X, y
    )
    ax = plot.error_against_photons(table)
    ax.set_title("10 sensors, phase noise of 0.05 rad")
    best = table.loc[table.groupby("probe").error.idxmin()].set_index("probe")
    found = (
        f"{best.error[probe]:.2%} at {best.photons[probe]:.2g} photons ({probe})" for probe in PROBES[:2]
    )
    return ax.figure, table, f"least error: {', '.join(found)}"


def _svm_cases(rng: np.random.Generator, sizes: tuple[int, int], **network: float) -> Result:
    figure, axes = plot.figure(2, 2)
    tables, findings = zip(
        *(_svm_case(rng, row, m, **network) for row, m in zip(axes, sizes, strict=True)), strict=True
    )
    return figure, pd.concat(tables), "; ".join(findings)


def _svm_case(
    rng: np.random.Generator, axes: Any, sensors: int, photons: float, transmissivity: float
) -> tuple[pd.DataFrame, str]:
    """Medians over data sets, since the advantage depends on how evenly a hyperplane weighs the sensors."""
    left, right = axes
    tasks = [datasets.hyperplane(sensors, _SAMPLES, rng=rng) for _ in range(SEEDS)]
    network, curves, seen = SensorNetwork(photons, transmissivity=transmissivity), {}, {}
    for probe in PROBES:
        svm = SensorSVM(network.replace(probe=probe), shots=5000 * sensors, random_state=rng)
        held_out, training = [], []
        for X, y, _ in tasks:
            training.append(svm.fit(X[_TRAINING], y[_TRAINING]).error_probability(X[_TRAINING], y[_TRAINING]))
            held_out.append(svm.training_curve(X[_HELD_OUT], y[_HELD_OUT]))
        curves[probe], seen[probe] = median_curve(held_out, "error"), np.median(training)
    against_photons = (
        pd.concat(studies.error_against_photons(network, _PHOTONS, normal, X, y) for X, y, normal in tasks)
        .groupby(["probe", "photons"], sort=False, as_index=False)
        .median()
    )
    floors = against_photons[against_photons.photons == photons].set_index("probe").error
    loss = "no loss" if transmissivity == 1 else f"transmissivity {transmissivity}"
    plot.training_curves(curves, floors[list(PROBES)].to_dict(), ax=left).set(
        title=f"SPSA: M = {sensors}, N = {photons}, {loss}", ylabel="held-out error"
    )
    plot.error_against_photons(against_photons, right).set_title("The floor against the light")
    tables = [
        curve.assign(probe=probe, photons=photons, floor=floors[probe]) for probe, curve in curves.items()
    ]
    table = pd.concat([*tables, against_photons]).assign(sensors=sensors, transmissivity=transmissivity)
    trained = ", ".join(
        f"{probe} {curves[probe].error.iloc[-1]:.2%} held out ({seen[probe]:.2%} in training)"
        for probe in PROBES[:2]
    )
    return table, f"M = {sensors}: {trained}, best separable floor {floors['separable, optimal']:.2%}"


def median_curve(curves: list[pd.DataFrame], column: str) -> pd.DataFrame:
    shots = curves[0].shots
    return pd.DataFrame(
        {"shots": shots, column: np.median([np.interp(shots, c.shots, c[column]) for c in curves], axis=0)}
    )


ALL = (
    advantage,
    svm_lossless,
    svm_with_loss,
    discrimination,
    scaling,
    pca_convergence,
    pca_then_svm,
    phase_noise,
)

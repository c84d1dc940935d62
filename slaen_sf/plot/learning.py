"""Plots of classifiers and their training."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.plot import style
from slaen_sf.sensing.models.svm import SensorSVM
from slaen_sf.sensing.network.sensor_network import SensorNetwork


def training_curves(
    curves: Mapping[str, pd.DataFrame],
    floors: Mapping[str, float] | None = None,
    x: str = "shots",
    ax: Axes | None = None,
) -> Axes:
    """Tables from `svm.training_curve`, by a label such as the probe's name, each over its dotted floor.

    A table with an `overlap` column in place of `error` is drawn as PCA's convergence. A trainer that uses no
    shots is drawn against its steps: along the top if there are others, with a dashed line where it ends.

    Examples:
        >>> X, y, _ = sl.datasets.hyperplane(n_sensors=2, n_samples=100, rng=0)
        >>> svm = sl.SensorSVM(trainer=sl.Tomography(), shots=500, random_state=0).fit(X, y)
        >>> ax = sl.plot.training_curves({"entangled": svm.training_curve(X, y)})
    """
    ax, y = style.axes(ax), "error" if all("error" in curve for curve in curves.values()) else "overlap"
    shotless = [label for label, curve in curves.items() if x == "shots" and _uses_no_shots(curve)]
    if len(shotless) == len(curves):
        x, shotless = "step", []
    if shotless:
        top = ax.twiny()
        top.set(xscale="log", xlabel=f"training steps of {style.plain(', '.join(shotless))}")
        top.spines["right"].set_visible(False)
    for label, curve in curves.items():
        line = style.line(label, ax)
        if label in shotless:
            top.plot(curve.step, curve[y], **line)
            line.update(linestyle="--", linewidth=1)
            drawn = ax.axhline(curve[y].iloc[-1], **line)
        else:
            [drawn] = ax.plot(curve[x], curve[y], **line)
        if floors and label in floors:
            ax.axhline(floors[label], color=drawn.get_color(), linestyle=":", linewidth=1)
    if floors:
        ax.plot([], [], color=style.BLACK, linestyle=":", linewidth=1, label="floor")
    ax.set(xscale="log", yscale="log" if y == "error" else "linear")
    return style.finish(ax, x, y)


def _uses_no_shots(curve: pd.DataFrame) -> bool:
    return "step" in curve and curve.shots.nunique() == 1 and (len(curve) > 1 or not curve.shots.any())


def error_against_photons(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each probe's error against the photon number, from a table of `studies.error_against_photons`.

    Examples:
        >>> X, y, normal = sl.datasets.hyperplane(n_sensors=3, n_samples=200, rng=0)
        >>> table = sl.studies.error_against_photons(sl.SensorNetwork(), [0.1, 1, 10], normal, X, y)
        >>> ax = sl.plot.error_against_photons(table)
    """
    ax = style.axes(ax)
    for probe, rows in table.groupby("probe", sort=False):
        ax.loglog(rows.photons, rows.error, **style.line(str(probe), ax))
    return style.finish(ax, "squeezed photons per shot", "error")


def decision_boundary(svm: SensorSVM, X: ArrayLike, y: ArrayLike, ax: Axes | None = None) -> Axes:
    """The samples, the boundary, and a band of one standard deviation of a shot's noise to either side.

    With two sensors the axes are theirs. With more, they are the distance from the boundary, and the
    direction within it in which the samples vary most.

    Examples:
        >>> X, y, _ = sl.datasets.hyperplane(n_sensors=2, n_samples=100, rng=0)
        >>> svm = sl.SensorSVM(trainer=sl.Tomography(), shots=500, random_state=0).fit(X, y)
        >>> ax = sl.plot.decision_boundary(svm, X, y)
    """
    if len(svm.classes_) != 2:
        raise ValueError(f"a decision boundary needs two classes, got {len(svm.classes_)}")
    ax, network, w = style.axes(ax), svm.network or SensorNetwork(), svm.coef_[0]
    signal = network.moments(np.eye(len(w)), checks.finite("X", X))[0]
    normal, offset = w / np.linalg.norm(w), svm.intercept_[0] / np.linalg.norm(w)
    points, labels = signal, ("displacement at sensor 0", "displacement at sensor 1")
    if len(w) != 2:
        within = signal - signal.mean(0)
        within -= np.outer(within @ normal, normal)
        points = np.column_stack(
            [signal @ normal + offset, within @ np.linalg.svd(within, full_matrices=False)[2][0]]
        )
        normal, offset = np.array([1.0, 0]), 0
        labels = "distance from the boundary", "displacement along it"
    for name, colour, marker in zip(svm.classes_, (style.ORANGE, style.GREEN), "o^", strict=True):
        across, along = points[np.asarray(y) == name].T
        ax.scatter(across, along, s=9, color=colour, marker=marker, linewidths=0, label=style.plain(name))
    ax.autoscale_view()
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())

    sigma, colour = np.sqrt(network.variance(w) / svm.repeats / (w @ w)), style.COLOURS[network.probe]
    ends = -offset * normal + np.outer([-2, 2], [-normal[1], normal[0]]) * np.abs(points).max()
    ax.plot(*ends.T, color=colour, label=f"boundary, {network.probe}")
    band = np.vstack([ends + sigma * normal, ends[::-1] - sigma * normal])
    ax.fill(*band.T, color=colour, alpha=0.2, linewidth=0, label=r"noise, $\pm\sigma$")
    return style.finish(ax, *labels)

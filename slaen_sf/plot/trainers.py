"""Plots of `studies.compare_trainers` and `studies.cost_to_target`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from slaen_sf import checks
from slaen_sf.plot import style

_COSTS = ("shots", "bench_shots", "settings", "step", "seconds")
_MARKERS = "osD^v<>"


def trainer_comparison(curves: pd.DataFrame, x: str = "shots", ax: Axes | None = None) -> Axes:
    """One problem from `studies.compare_trainers`: the median excess, in a band between the quartiles.

    `x` is "shots", "settings", "step" or "seconds". A trainer that uses none of it is a line where it ends.

    Examples:
        >>> curves = sl.studies.compare_trainers("svm", [2], trainers=[sl.SPSA()], seeds=2, shots=500)
        >>> sl.plot.trainer_comparison(curves, "settings").get_xlabel()
        'changes of setting'
    """
    checks.one_of("x", x, _COSTS)
    if (count := _problem_names(curves).nunique()) != 1:
        raise ValueError(f"curves must hold one task, size and loss, got {count}: select some of its rows")
    ax, within = style.axes(ax), curves.within.iloc[0]
    least = within / 10
    for trainer, rows in curves.groupby("trainer", sort=False):
        line, runs = style.line(str(trainer), ax), [run for _, run in rows.groupby("seed")]
        if not (rows[x] > 0).any():
            ax.axhline(max(np.median([run.excess.iloc[-1] for run in runs]), least), **line)
            continue
        first, last = np.median([(run[x][run[x] > 0].min(), run[x].max()) for run in runs], axis=0)
        grid = np.geomspace(first, last, 60)
        logs = [np.interp(grid, run[x].cummax(), np.log(np.maximum(run.excess, least))) for run in runs]
        low, median, high = np.exp(np.percentile(logs, [25, 50, 75], axis=0))
        [drawn] = ax.plot(grid, median, **line)
        ax.fill_between(grid, low, high, color=drawn.get_color(), alpha=0.2, linewidth=0)
    ax.axhline(within, color=style.BLACK, linestyle=":", linewidth=1, label="target")
    ax.set(xscale="log", yscale="log")
    return style.finish(ax, x, f"excess over the best (drawn down to {least:g})")


def trainer_costs(costs: pd.DataFrame, x: str = "shots", ax: Axes | None = None) -> Axes:
    """A table from `studies.cost_to_target`, with a row for each problem. Further left is better.

    A trainer that missed the target is an open mark on the right edge. One that uses no `x` is left out.

    Examples:
        >>> curves = sl.studies.compare_trainers("svm", [2], trainers=[sl.SPSA()], seeds=2, shots=500)
        >>> sl.plot.trainer_costs(sl.studies.cost_to_target(curves)).get_xlabel()
        'shots to reach the target'
    """
    checks.one_of("x", x, _COSTS)
    ax, (places, names) = style.axes(ax), pd.factorize(_problem_names(costs))
    missed = False
    for i, (trainer, rows) in enumerate(costs.assign(place=places).groupby("trainer", sort=False)):
        met, height = np.isfinite(rows[x]), rows.place + 0.12 * (i % 3 - 1)
        if not (rows[x][met] > 0).any() and (met.any() or rows[x].isna().any()):
            continue
        marks: dict[str, Any] = style.line(str(trainer), ax) | {
            "linestyle": "",
            "marker": _MARKERS[i % len(_MARKERS)],
        }
        [drawn] = ax.plot(rows[x][met], height[met], **marks)
        edge: dict[str, Any] = {
            "color": drawn.get_color(),
            "label": None,
            "fillstyle": "none",
            "clip_on": False,
            "in_layout": False,
        }
        ax.plot(np.ones((~met).sum()), height[~met], transform=ax.get_yaxis_transform(), **marks | edge)
        missed |= not met.all()
    if missed:
        ax.plot([], [], "o", color=style.GREY, fillstyle="none", label="not reached")
    ax.set(xscale="log", ylim=(len(names) - 0.5, -0.5))
    ax.set_yticks(range(len(names)), map(style.plain, names))
    ax.margins(x=0.1)
    ax.grid(axis="y", alpha=0.25)
    return style.finish(ax, f"{style.LABELS[x]} to reach the target", "")


def _problem_names(table: pd.DataFrame) -> pd.Series:
    if "sensors" not in table:
        return table.task
    sizes = [
        ""
        if np.isnan(sensors)
        else f", {sensors:g} sensors" + (f", transmissivity {eta:g}" if eta < 1 else "")
        for sensors, eta in zip(table.sensors, table.transmissivity, strict=True)
    ]
    return table.task + sizes

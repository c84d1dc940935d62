"""The error budget of a bench."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from slaen_sf.plot import style


def error_budget(budget: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Bars of the advantage that each fault costs, from the table of `sl.error_budget`.

    Faults that the bench does not have are left out. Under each name stand its size and its tolerance.

    Examples:
        >>> ax = sl.plot.error_budget(sl.error_budget(sl.SensorNetwork(2, transmissivity=0.9), [1, 1]))
        >>> ax.get_xlabel()
        'advantage (dB)'
    """
    shown, about = budget[budget["size"] > 0], budget.attrs
    ax = style.figure(figsize=(8, 1.9 + 0.55 * len(shown)))[1] if ax is None else ax
    places = np.arange(len(shown))
    for shift, column, label, colour in (
        (-0.18, "cost_db", "regained by mending it", style.BLUE),
        (0.18, "alone_db", "cost as the only fault", style.SKY),
    ):
        bars = ax.barh(places + shift, shown[column].round(2), 0.36, color=colour, label=label)
        ax.bar_label(bars, [f"{round(db, 2) + 0:.2f}" for db in shown[column]], padding=2, fontsize="small")
    ax.set_yticks(places, [_label(*row) for row in shown.iterrows()], fontsize="small")
    ax.set_title(
        f"{about['advantage_db']:.2f} dB over the {about['over']} probe\n"
        f"ideally {about['ideal_db']:.2f} dB; tolerances are for {about['target_db']:.2f} dB"
    )
    ax.set(xlabel="advantage (dB)", ylim=(max(len(shown), 1) - 0.4, -0.6))
    ax.margins(x=0.12)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(fontsize="small", frameon=False, loc="lower right")
    return ax


def _label(name: object, row: pd.Series) -> str:
    limit = "out of reach" if np.isnan(row.tolerance) else f"tolerance {row.tolerance:.2g}"
    return f"{name}\n{row['size']:.2g} {row.unit}; {limit}"

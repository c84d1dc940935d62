"""One colour per probe, trainer and estimator, from Okabe and Ito's palette for colour-blind readers."""

import os
from typing import Any

from matplotlib import pyplot as plt
from matplotlib.axes import Axes

BLUE, VERMILION, GREEN, ORANGE, SKY, PURPLE, GREY, BLACK = (
    "#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7", "#777777", "#000000",
)  # fmt: skip

COLOURS = {
    "entangled": BLUE, "separable": VERMILION, "vacuum": GREY,
    "SPSA": GREEN, "Gradient": ORANGE, "Tomography": PURPLE,
    "adaptive": GREEN, "mean": ORANGE, "median": PURPLE, "bisquare": BLUE, "gamma": VERMILION, "huber": SKY,
    "oracle": BLACK,
}  # fmt: skip

LABELS = {
    "shots": "shots",
    "bench_shots": "shots on a bench",
    "step": "training steps",
    "seconds": "wall time (s)",
    "error": "error probability",
    "overlap": "overlap $|t_1|$ with the first component",
    "epsilon": r"share of outliers $\varepsilon$",
    "replaced": "outcomes replaced",
    "phase": "estimated phase (rad)",
    "real": r"estimated Re $\alpha$",
    "imag": r"estimated Im $\alpha$",
    "phase_rmse": "RMSE of the phase (rad)",
    "phase_mse": "MSE of the phase (rad$^2$)",
    "real_mse": r"MSE of Re $\alpha$",
    "imag_mse": r"MSE of Im $\alpha$",
    "iterations": "iterations",
}


def figure(rows: int = 1, columns: int = 1, **options: Any) -> tuple[Any, Any]:
    """`plt.subplots`, at a size that suits these plots."""
    return plt.subplots(
        rows, columns, **{"figsize": (5 * columns, 3.7 * rows), "layout": "constrained"} | options
    )


def axes(ax: Axes | None) -> Axes:
    return figure()[1] if ax is None else ax


def line(label: str) -> dict[str, Any]:
    """The colour of what the label starts with. A variant, named after a comma, is dashed."""
    name, _, variant = label.partition(",")
    return {"color": COLOURS.get(name), "linestyle": "--" if variant else "-", "label": plain(label)}


def plain(label: object) -> str:
    """A user's text, kept from being read as mathematics."""
    return str(label).replace("$", r"\$")


def finish(ax: Axes, x: str, y: str) -> Axes:
    ax.set(xlabel=LABELS.get(x, x), ylabel=LABELS.get(y, y))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(fontsize="small", framealpha=0.85, edgecolor="none")
    return ax


def save(drawn: Any, path: str | os.PathLike[str]) -> None:
    """Write a figure and close it."""
    try:
        drawn.savefig(path, dpi=130)
    finally:
        plt.close(drawn)

"""One colour per probe, trainer and estimator, from Okabe and Ito's palette for colour-blind readers."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, VERMILION, GREEN, ORANGE, SKY, PURPLE, GREY, BLACK = (
    "#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7", "#777777", "#000000",
)  # fmt: skip

COLOURS = {
    "entangled": BLUE, "separable": VERMILION, "vacuum": GREY,
    "SPSA": GREEN, "Gradient": ORANGE, "Tomography": PURPLE, "MeasuredGradient": BLUE,
    "adaptive": GREEN, "mean": ORANGE, "median": PURPLE, "bisquare": BLUE, "gamma": VERMILION, "huber": SKY,
    "oracle": BLACK,
}  # fmt: skip

LABELS = {
    "shots": "shots",
    "bench_shots": "shots on a bench",
    "settings": "changes of setting",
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
    """A figure and axes from `plt.subplots`, which gets the `options`, at a size that suits these plots.

    Examples:
        >>> figure, (left, right) = sl.plot.figure(1, 2, sharey=True)
    """
    options = {"figsize": (5 * columns, 4.3 * rows), "layout": "constrained", **options}
    return plt.subplots(rows, columns, **options)


def axes(ax: Axes | None) -> Axes:
    return figure()[1] if ax is None else ax


def line(label: str, ax: Axes) -> dict[str, Any]:
    """The colour of what the label starts with, or one that `ax` lacks. After a comma comes a variant."""
    name, _, variant = label.partition(",")
    used = {drawn.get_color() for drawn in ax.lines}
    colour = COLOURS.get(name) or next(
        (c for c in (GREEN, ORANGE, PURPLE, SKY, BLACK) if c not in used), None
    )
    # The entangled line is wider, so that it still shows where a rival's lies on top of it.
    width = 2.6 if name == "entangled" else 1.5
    return {"color": colour, "linestyle": "--" if variant else "-", "linewidth": width, "label": plain(label)}


def plain(label: object) -> str:
    """A user's text, kept from being read as mathematics, or dropped from a legend for a leading "_"."""
    text = str(label).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


class _LogTicks(ticker.LogLocator):
    """Powers of ten; over a narrow range also 2 and 5 times those; and within a factor of 5, even steps."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        low, high = sorted((vmin, vmax))
        if high < 5 * low:
            return ticker.MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
        self.set_params(subs=(1, 2, 5) if high < 100 * low else (1,))
        return super().tick_values(vmin, vmax)


class _LogLabels(ticker.LogFormatterSciNotation):
    """Plain numbers, unless the axis is wide or they would be long."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        return f"{x:g}" if high < 100 * low and low > 1e-4 and high < 1e6 else super().__call__(x, pos)


def finish(ax: Axes, x: str, y: str) -> Axes:
    ax.set(xlabel=LABELS.get(x, x), ylabel=LABELS.get(y, y))
    ax.spines[["top", "right"]].set_visible(False)
    for axis in ax.xaxis, ax.yaxis:
        if axis.get_scale() == "log":
            axis.set_major_locator(_LogTicks())
            axis.set_major_formatter(_LogLabels(minor_thresholds=(np.inf, np.inf)))
            axis.set_minor_formatter(ticker.NullFormatter())
    columns = 3 if max(map(len, ax.get_legend_handles_labels()[1]), default=0) < 12 else 2
    ax.legend(fontsize="small", frameon=False, ncols=columns, loc="upper center", bbox_to_anchor=(0.5, -0.17))
    return ax


def checked_path(path: Path) -> Path:
    """The file that `save` will write, if its format can be drawn."""
    path = path if path.suffix else path.with_suffix(f".{plt.rcParams['savefig.format']}")
    try:
        (trial := Figure(figsize=(1, 1))).text(0, 0, "x")
        trial.savefig(io.BytesIO(), format=path.suffix[1:])
    except (ValueError, RuntimeError, OSError) as error:
        raise ValueError(f"cannot draw {path}: {error}") from None
    return path


def save(drawn: Any, path: str | os.PathLike[str]) -> None:
    """Write a figure in the format that the path's suffix names, and close it.

    Examples:
        >>> figure, ax = sl.plot.figure()
        >>> sl.plot.save(figure, "empty.svg")
    """
    try:
        drawn.savefig(path, dpi=130)
    finally:
        plt.close(drawn)

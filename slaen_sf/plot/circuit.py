"""A diagram of any Program, with the loss and homodyne that Strawberry Fields cannot draw."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from slaen_sf.plot import style

import strawberryfields as sf

_SYMBOLS = {
    "Sgate": ("S", "squeezer", style.SKY, "s"),
    "Rgate": ("R", "phase shift", "#DDDDDD", "s"),
    "Dgate": ("D", "displacement", style.ORANGE, "s"),
    "LossChannel": ("η", "loss", style.PURPLE, "D"),
    "ThermalLossChannel": ("η", "loss", style.PURPLE, "D"),
    "Thermal": ("T", "thermal state", "#F0E442", "s"),
    "MeasureHomodyne": ("H", "homodyne", style.GREEN, "o"),
}
_LINK_WIDTH = 0.35
"""Of a beam splitter, in units of a box, so that long chains stay compact."""


def circuit(program: sf.Program, ax: Axes | None = None) -> Axes:
    """Light runs from left to right, with one line per mode."""
    placed, modes = list(_placed(program)), len(program.reg_refs)
    length = max((x for x, _, _ in placed), default=0) + 1
    if ax is None:
        inches = min(max(0.55 * length, 6.5), 13), min(0.4 * modes, 0.22 * modes + 1, 12) + 1.2
        ax = style.figure(figsize=inches)[1]
    width, height = (pixels * 72 / ax.figure.dpi for pixels in ax.bbox.size)
    box = min(17, 0.75 * height / (modes + 0.5), 0.75 * width / (length + 0.5))
    ax.hlines(range(modes), 0, length, color=style.GREY, linewidth=0.6, zorder=1)
    legend = {}
    for x, name, wires in placed:
        letter, meaning, colour, marker = _SYMBOLS.get(name, (name[0], name, "white", "s"))
        if len(wires) > 1:
            meaning = "beam splitter" if name == "BSgate" else name
            look: dict[str, Any] = {"color": style.BLUE if name == "BSgate" else style.BLACK, "marker": "o"}
            ax.plot([x] * len(wires), wires, markersize=box / 4, linewidth=1.3, **look)
        else:
            look = {
                "marker": marker,
                "color": colour,
                "markeredgecolor": style.BLACK,
                "markeredgewidth": 0.5,
                "linestyle": "",
            }
            ax.plot(x, wires[0], markersize=box * (0.8 if marker == "D" else 1), **look)
            ax.text(x, wires[0], letter, ha="center", va="center_baseline", fontsize=0.65 * box)
        legend[meaning] = Line2D([], [], markersize=7, label=meaning, **look)
    ax.set(
        xlim=(-0.2, length),
        ylim=(modes - 0.4, -0.6),
        xticks=[],
        ylabel="mode",
        xlabel="direction of the light →",
    )
    ax.set_yticks(range(0, modes, 1 + modes // 40))
    ax.tick_params(length=0, labelsize=min(10, max(box, 6)))
    ax.spines[:].set_visible(False)
    ax.legend(
        handles=list(legend.values()),
        ncols=4,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        frameon=False,
        fontsize="small",
    )
    return ax


def _placed(program: sf.Program) -> Iterator[tuple[float, str, list[int]]]:
    """Each gate's position. A run of gates of one kind starts after all that came before it."""
    start = 0.3
    for name, commands in groupby(program.circuit, lambda command: type(command.op).__name__):
        free = dict.fromkeys(program.reg_refs, start)
        for command in commands:
            wires = [ref.ind for ref in command.reg]
            crossed, width = range(min(wires), max(wires) + 1), 1 if len(wires) == 1 else _LINK_WIDTH
            left = max(free[wire] for wire in crossed)
            free |= dict.fromkeys(crossed, left + width)
            yield left + width / 2, name, wires
        start = max(free.values())

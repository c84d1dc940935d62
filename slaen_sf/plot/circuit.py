"""A diagram of any Program, with the loss and homodyne that Strawberry Fields cannot draw."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sympy import Symbol, preorder_traversal

from slaen_sf import checks
from slaen_sf.circuit.circuit import Circuit
from slaen_sf.plot import style

import strawberryfields as sf
from strawberryfields.parameters import MeasuredParameter, par_is_symbolic

_SYMBOLS = {
    "Sgate": ("S", "squeezer", style.SKY, "s"),
    "Rgate": ("R", "phase shift", "#DDDDDD", "s"),
    "Dgate": ("D", "displacement", style.ORANGE, "s"),
    "Xgate": ("D", "displacement", style.ORANGE, "s"),
    "Zgate": ("D", "displacement", style.ORANGE, "s"),
    "LossChannel": ("η", "loss", style.PURPLE, "D"),
    "ThermalLossChannel": ("η", "loss", style.PURPLE, "D"),
    "Coherent": ("C", "coherent state", style.ORANGE, "o"),
    "Squeezed": ("S", "squeezed state", style.SKY, "o"),
    "Thermal": ("T", "thermal state", "#F0E442", "s"),
    "MeasureHomodyne": ("H", "homodyne", style.GREEN, "o"),
    "MeasureHeterodyne": ("Z", "heterodyne", style.GREEN, "o"),
    "MeasureFock": ("N", "photon counter (N)", style.GREEN, "o"),
    "MeasureThreshold": ("!", "threshold detector (!)", style.GREEN, "o"),
    "_New_modes": ("+", "new mode", "white", "o"),
    "_Delete": ("x", "deleted mode", "white", "o"),
}
_LINK_WIDTH = 0.35
"""Of a beam splitter, in units of a box, so that long chains stay compact."""
_LETTER_WIDTH = 0.16
_LONGEST_LABEL = 18


def circuit(program: sf.Program | Circuit, ax: Axes | None = None) -> Axes:
    """Draw a Program or a `Circuit`. Light runs from left to right, and parameters and selections are labels.

    Examples:
        >>> ax = sl.plot.circuit(sl.SensorNetwork().program(w=[0.6, -0.8], x=[0.3, 0.1]))
    """
    program = program.program() if isinstance(program, Circuit) else program
    if not isinstance(program, sf.Program):
        raise ValueError(f"program must be an sf.Program or a Circuit, got {checks.shown(program)}")
    placed, modes = list(_placed(program)), len(program.reg_refs)
    length = max((x for x, *_ in placed), default=0) + 1
    labelled = any(label for *_, label in placed)
    if ax is None:
        tall = min(0.4 * modes, 0.22 * modes + 1) * (1.5 if labelled else 1)
        inches = min(max(0.55 * length, 6.5), 13), min(tall, 12) + 1.2
        ax = style.figure(figsize=inches)[1]
    width, height = (pixels * 72 / ax.figure.dpi for pixels in ax.bbox.size)
    box = min(17, 0.75 * height / (modes + 0.5), 0.75 * width / (length + 0.5))
    ax.hlines(range(modes), 0, length, color=style.GREY, linewidth=0.6, zorder=1)
    legend = {}
    letter_size = min(8, 1.5 * _LETTER_WIDTH * width / (length + 0.2))
    for x, name, wires, label in placed:
        if label and letter_size >= 3:
            lift = 0, 1 + box / (2 if len(wires) == 1 else 7)
            text = style.plain(label)
            ax.annotate(
                text,
                (x, min(wires)),
                lift,
                textcoords="offset points",
                ha="center",
                va="bottom",
                size=letter_size,
            )
        letter, meaning, colour, marker = _SYMBOLS.get(name, (name[0], name, "white", "s"))
        if len(wires) > 1:
            meaning = {"BSgate": "beam splitter", "S2gate": "two-mode squeezer"}.get(name, name)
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
        ylim=(modes - 0.4, -0.8 if labelled else -0.6),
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


def _placed(program: sf.Program) -> Iterator[tuple[float, str, list[int], str]]:
    """Each gate's position, name, modes and label. A run of gates of one kind starts in one column."""
    free, measured = dict.fromkeys(program.reg_refs, 0.3), dict[str, float]()
    for name, run in groupby(program.circuit, lambda command: type(command.op).__name__):
        gates = [part for command in run for part in _parts(command.op, [ref.ind for ref in command.reg])]
        start = max(free[wire] for _, wires, _ in gates for wire in wires)
        letters = max(len(label) for *_, label in gates)
        for operation, wires, label in gates:
            crossed = range(min(wires), max(wires) + 1)
            width = max(1 if len(wires) == 1 else _LINK_WIDTH, _LETTER_WIDTH * letters)
            sources = [s.name for s in preorder_traversal(operation.p) if isinstance(s, MeasuredParameter)]
            left = max(start, *(free[wire] for wire in crossed), *(measured.get(s, 0) for s in sources))
            if isinstance(operation, sf.ops.Measurement):
                measured[f"q{wires[0]}"] = left + width
            free |= dict.fromkeys(crossed, left + width)
            yield left + width / 2, name, wires, label


def _parts(operation: Any, wires: list[int]) -> list[tuple[Any, list[int], str]]:
    """With their labels. A detector on several modes is one on each, and shows what it selects."""
    if not isinstance(operation, sf.ops.Measurement | sf.ops.MetaOperation):
        return [(operation, wires, _label(operation))]
    select = getattr(operation, "select", None)
    marks = [""] * len(wires) if select is None else [f" = {value:.3g}" for value in np.ravel(select)]
    return [
        (operation, [wire], (_label(operation) + mark).strip())
        for wire, mark in zip(wires, marks, strict=True)
    ]


def _label(operation: Any) -> str:
    """Its arguments that are not numbers. A long expression is shown as a function of its parameters."""
    arguments = [value for value in operation.p if par_is_symbolic(value)]
    text = ", ".join(map(str, arguments)).replace("{", "").replace("}", "")
    text = re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.3g}", text)
    if len(text) <= _LONGEST_LABEL:
        return text
    names = list(
        dict.fromkeys(symbol.name for symbol in preorder_traversal(arguments) if isinstance(symbol, Symbol))
    )
    return f"f({', '.join(names[:2])}{', …' * (len(names) > 2)})"

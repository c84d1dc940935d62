"""Redraws the results of both papers. Parameters that their prose does not give are ours."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from slaen_sf import checks, plot
from slaen_sf.display import progress_bar
from slaen_sf.files import write_atomically
from slaen_sf.reproduce import bench_figures, phase_figures, sensor_figures

FIGURES = {draw.__name__: draw for draw in (*sensor_figures.ALL, *bench_figures.ALL, *phase_figures.ALL)}


def files_of(folder: Path, only: Sequence[str] | None = None) -> list[Path]:
    """Those that `draw_figures` writes into its folder."""
    return [folder / f"{name}.{kind}" for name in _names(only) for kind in ("png", "csv")]


def _names(only: Sequence[str] | None) -> list[str]:
    return [checks.one_of("only", name, FIGURES) for name in dict.fromkeys(only or FIGURES)]


def draw_figures(
    folder: Path,
    only: Sequence[str] | None = None,
    seed: int = 0,
    runs: int = 500,
    overview: Path | None = None,
) -> dict[str, str]:
    """Write a .png and a .csv for each figure, and return what each one found."""
    names = _names(only)
    runs, findings = checks.count("runs", runs, least=2), {}
    folder.mkdir(parents=True, exist_ok=True)
    for name in progress_bar(names, delay=3):
        figure, table, findings[name] = FIGURES[name](np.random.default_rng(seed), runs)
        plot.save(figure, folder / f"{name}.png")
        write_atomically(folder / f"{name}.csv", table.to_csv(index=False))
    if overview:
        plot.save(FIGURES["advantage"](np.random.default_rng(seed), runs)[0], overview)
    return findings

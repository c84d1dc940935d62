from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slaen_sf.cli import common


def reproduce(
    folder: Annotated[Path, Argument(help="Where the figures and their data go.")] = Path("figures"),
    only: Annotated[
        list[str] | None, Option(help="Draw just this figure. May be given more than once.")
    ] = None,
    runs: Annotated[int, Option(help="Runs behind each point of the phase figures.")] = 500,
    as_json: common.Json = False,
    plot: Annotated[
        Path | None,
        Option(
            help="Also draw the overview of the entangled advantage into this file.",
            callback=common.plot_path,
        ),
    ] = None,
    seed: common.Seed = 0,
) -> None:
    """Redraw the results of both papers, with each figure's data beside it."""
    from slaen_sf.reproduce import draw_figures, files_of

    files = files_of(folder, only)
    folder.mkdir(parents=True, exist_ok=True)
    common.check_outputs([], *files, plot)
    findings = draw_figures(folder, only, seed, runs, overview=plot)
    if as_json:
        return common.print_json(findings)
    rows = [{"figure": name, "finding": finding} for name, finding in findings.items()]
    return common.print_table(f"Each figure is in {folder}, as a .png beside a .csv", rows)

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from slaen_sf.cli import common


def squeezing(
    file: Annotated[Path, Argument(help=f"A spectrum analyser's trace. {common.FORMATS}")],
    shot_noise: Annotated[Path, Option(help="The trace with the signal blocked: a file, or a column.")],
    column: Annotated[str | None, Option(help="The trace's own column: a name, or a number from 0.")] = None,
    antisqueezed: Annotated[Path | None, Option(help="A second locked trace, at the loud angle.")] = None,
    dark_noise: Annotated[Path | None, Option(help="The trace with all light blocked, to take off.")] = None,
    band: Annotated[str | None, Option(help="Frequencies of a spectrum to average, in Hz: 4e6,6e6.")] = None,
    unit: Annotated[str | None, Option(help="Such as dBm or W, if the header does not say.")] = None,
    skip: common.Skip = 0,
    decimal: common.Decimal = None,
    header: common.Header = None,
    record: common.Record = None,
    as_json: common.Json = False,
    plot: common.Plot = None,
) -> None:
    """Find squeezing and anti-squeezing from traces of noise power."""
    common.check_outputs([file, shot_noise, antisqueezed, dark_noise], plot)
    from slaen_sf.io.records.squeezing import read_squeezing

    found = read_squeezing(
        file,
        shot_noise,
        column,
        antisqueezed=antisqueezed,
        dark_noise=dark_noise,
        band=common.numbers("--band", band) if band else None,
        unit=unit,
        skip=skip,
        decimal=decimal,
        header=header,
        record=record,
    )
    common.draw(plot, lambda plots: plots.noise_trace(found))
    if as_json:
        fields = "squeezing_db", "squeezing_stderr", "antisqueezing_db", "antisqueezing_stderr"
        levels: dict[str, Any] = {name: getattr(found, name) for name in fields}
        return common.print_json(levels | {"reading": found.reading.as_dict()})
    lines = [f"{name:16}{text}" for name, text in found.levels().items()]
    return typer.echo("\n".join([str(found.reading), "", *lines]))

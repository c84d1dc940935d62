"""`slaen squeezing`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from slaen_sf.cli import common

_FIELDS = (
    "squeezing_db",
    "squeezing_stderr",
    "antisqueezing_db",
    "antisqueezing_stderr",
    "frequency",
    "squeezed_band",
)


def squeezing(
    file: Annotated[Path, Argument(help=f"A spectrum analyser's trace. {common.FORMATS}")],
    shot_noise: Annotated[Path, Option(help="The trace with the signal blocked: a file, or a column.")],
    column: Annotated[str | None, Option(help="The trace's own column: a name, or a number from 0.")] = None,
    antisqueezed: Annotated[Path | None, Option(help="A second locked trace, at the loud angle.")] = None,
    dark_noise: Annotated[Path | None, Option(help="The trace with all light blocked, to take off.")] = None,
    band: Annotated[
        str | None,
        Option(help="Average a spectrum over these Hz, as in 4e6,6e6. Without it, its best level."),
    ] = None,
    unit: Annotated[str | None, Option(help="Such as dBm, W or V, if the header does not say.")] = None,
    skip: common.Skip = 0,
    decimal: common.Decimal = None,
    header: common.Header = None,
    record: common.Record = None,
    as_json: common.Json = False,
    plot: common.Plot = None,
) -> None:
    """Find squeezing and anti-squeezing from traces of noise power, at zero span or against frequency."""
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
        fields: dict[str, Any] = {name: getattr(found, name) for name in _FIELDS}
        fields["spectrum"] = None if found.spectrum is None else found.spectrum.to_dict("list")
        return common.print_json(fields | {"reading": found.reading.as_dict()})
    lines = [f"{name:16}{text}" for name, text in (found.levels() | found.frequencies()).items()]
    return typer.echo("\n".join([str(found.reading), "", *lines]))

"""Options and output that the subcommands share."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from slaen_sf.files import check_writable

if TYPE_CHECKING:
    import pandas as pd


def plot_path(path: Path | None) -> Path | None:
    if path is None:
        return None
    from slaen_sf.plot.style import checked_path

    return checked_path(path)


FORMATS = "A text, .xlsx, .npy, .npz, .mat or HDF5 file, perhaps in a .gz or .zip."
NO_FILE = "Without one, a built-in example."
File = Annotated[Path | None, Argument(help=f"{FORMATS} Or a folder with one for each class. {NO_FILE}")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Plot = Annotated[Path | None, Option(help="Draw a figure into this file.", callback=plot_path)]
Seed = Annotated[int, Option(min=0, help="Seed of all random numbers.")]
Skip = Annotated[int, Option(help="Lines to ignore at the top of the file.")]
Decimal = Annotated[str | None, Option(help="The file's decimal mark, '.' or ',', if it is ambiguous.")]
Header = Annotated[
    bool | None, Option(help="Whether the first row of numbers holds names, if that is unclear.")
]
Record = Annotated[
    str | None, Option(help="Which sheet, array or zipped file to take: a name, or a number from 0.")
]

Sensors = Annotated[int | None, Option(help="Sensors in the built-in example.")]
Photons = Annotated[float | None, Option(help="Squeezed photons per shot.  [default: 10]")]
Decibels = Annotated[
    float | None,
    Option(
        "--squeezing-db", "--db", help="The source's squeezing in dB, before all loss. Instead of --photons."
    ),
]
Measured = Annotated[
    str | None,
    Option(
        help="The squeezing and anti-squeezing that you measure, as in 4,9. "
        "They set the source and loss, assuming no phase jitter."
    ),
]
Transmissivity = Annotated[float, Option(help="The share of light that survives the loss after each sensor.")]
Shots = Annotated[
    int | None, Option(help="The training budget of each probe. Its default grows with the task.")
]
Label = Annotated[str | None, Option(help="The label column: a name, or a number from 0.")]
Columns = Annotated[
    str | None, Option(help="The sensor columns: names or numbers from 0, with commas between.")
]
Rms = Annotated[float, Option(help="The rms displacement that the file's columns are scaled to.")]
Save = Annotated[Path | None, Option(help="Save the entangled model, trained by Tomography on all rows.")]
Model = Annotated[
    Path | None, Option(help="Apply this saved model to FILE, and print CSV, instead of training.")
]
Blackbird = Annotated[Path | None, Option(help="Write that model's circuit as Blackbird.")]
Settings = Annotated[Path | None, Option(help="Write that model's beam-splitter settings as CSV.")]


ON_TOMOGRAPHY = "Tomography takes a squeezer per sensor, and gives the separable probe its best allocation."


def items(text: str | None) -> list[str] | None:
    return [item.strip() for item in text.split(",")] if text else None


def numbers(option: str, text: str) -> list[float]:
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} must be numbers with commas between, got {text!r}") from None


def network(
    photons: float | None, squeezing_db: float | None, measured_db: str | None, transmissivity: float
) -> Any:
    """With a measured pair, `transmissivity` is further loss, on top of that which the pair shows."""
    import slaen_sf as sl

    found = sl.SensorNetwork(photons, squeezing_db=squeezing_db, transmissivity=transmissivity)
    if measured_db is None:
        return found
    if photons is not None or squeezing_db is not None:
        raise ValueError("--measured-db sets the source: leave out --photons and --squeezing-db")
    source = _measured_source(measured_db)
    return found.replace(photons=source.photons, transmissivity=source.transmissivity * transmissivity)


def assumptions(measured_db: str | None) -> dict[str, str]:
    """What a measured pair leaves open, as a note under its key in the JSON. Empty without a pair."""
    if measured_db is None:
        return {}
    source = _measured_source(measured_db)
    return {
        "assumed": "--measured-db assumes no phase jitter. The same levels allow up to "
        f"{1000 * source.interval('phase_noise')[1]:.0f} mrad, "
        f"with no loss and a source of {source.interval('squeezing_db')[0]:.1f} dB."
    }


def _measured_source(measured_db: str) -> Any:
    import slaen_sf as sl

    pair = numbers("--measured-db", measured_db)
    if len(pair) != 2:
        raise ValueError(
            f"--measured-db must be squeezing and anti-squeezing, as in 4,9, got {measured_db!r}"
        )
    return sl.infer_source(pair[0], pair[1])


def conditions(network: Any, shots: int) -> str:
    light = f"{network.photons:.4g} photons ({network.squeezing_db:.1f} dB at the source)"
    return f"{light}, transmissivity {network.transmissivity:g}, {shots:,} shots for each row"


def check_sources(file: Path | None, sensors: int | None, model: Path | None) -> None:
    if sensors is not None and (file or model):
        raise ValueError(f"--sensors is for the built-in example, as a file has its own: got {sensors}")


def check_no_training(
    photons: Any, squeezing_db: Any, measured_db: Any, transmissivity: float, shots: Any, plot: Path | None
) -> None:
    """A saved model brings its own network, so these would be ignored."""
    options = {"photons": photons, "squeezing-db": squeezing_db, "measured-db": measured_db, "shots": shots}
    options |= {"transmissivity": None if transmissivity == 1 else transmissivity, "plot": plot}
    if given := [f"--{name}" for name, value in options.items() if value is not None]:
        raise ValueError(f"--model applies a model as it was saved: leave out {' and '.join(given)}")


def check_outputs(inputs: list[Path | None], *outputs: Path | None) -> None:
    """Refuse, before any work, to write where it would fail or destroy something."""
    taken = [file for path in filter(None, inputs) for file in (path.iterdir() if path.is_dir() else [path])]
    for path in filter(None, outputs):
        if any(_same_file(path, other) for other in taken):
            raise ValueError(f"cannot write {path}: this command already reads or writes it")
        check_writable(path)
        taken.append(path)


def _same_file(first: Path, second: Path) -> bool:
    return (
        first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()
    )


def print_json(value: Any) -> None:
    """As strict JSON, in which a number that is not finite is null."""
    loose = json.dumps(value, default=lambda item: item.tolist())
    typer.echo(json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=2))


def print_table(heading: str, rows: list[dict[str, str]], *notes: str) -> None:
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    lines = (
        "  ".join(row[name].ljust(width) for name, width in widths.items()).rstrip()
        for row in [{n: n for n in widths}, *rows]
    )
    typer.echo("\n".join([heading, "", *lines, *([""] if notes else []), *notes]))


def print_lines(heading: str, lines: dict[str, str]) -> None:
    width = max(map(len, lines))
    typer.echo("\n".join([heading, "", *(f"{name.ljust(width)}  {text}" for name, text in lines.items())]))


def percent(value: float, stderrs: dict[str, float]) -> str:
    """With each error bar before its label, and enough digits for two of the smallest."""
    smallest = min((x for x in (value, *stderrs.values()) if x > 0), default=1)
    digits = min(max(2, 1 - math.floor(math.log10(100 * smallest))), 8)
    bars = "".join(f" +- {100 * stderr:.{digits}f}{label}" for label, stderr in stderrs.items())
    return f"{100 * value:.{digits}f}%{bars}"


def by_probe(table: pd.DataFrame) -> dict[str, Any]:
    """Each probe's row for SPSA, holding its row for Tomography under `tomography`."""
    rows = (
        table.drop(columns=["model", "curve", "errors", "held_out", "first_floor"], errors="ignore")
        .set_index(["trainer", "probe"])
        .to_dict("index")
    )
    return {
        probe: row | {"tomography": rows["Tomography", probe]}
        for (trainer, probe), row in rows.items()
        if trainer == "SPSA"
    }


def curve_label(row: Any) -> str:
    return row.probe if row.trainer == "SPSA" else f"{row.probe}, Tomography"


def draw(path: Path | None, plot: Callable[[Any], Any]) -> None:
    """Call `plot` with the plotting module, and save the figure of the axes it returns."""
    if path is not None:
        from slaen_sf import plot as module

        module.save(plot(module).figure, path)

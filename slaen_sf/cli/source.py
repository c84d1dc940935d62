"""The options that say how to read a homodyne record, for every command that takes one."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from slaen_sf.cli import common

if TYPE_CHECKING:
    from slaen_sf.io.records.record import HomodyneRecord


@dataclass(frozen=True)
class RecordSource:
    files: Annotated[
        list[Path] | None,
        Argument(help=f"{common.FORMATS} Or a folder or several files, one for each angle. {common.NO_FILE}"),
    ] = None
    outcome_column: Annotated[
        list[str] | None, Option(help="A name, or a number from 0. Repeat it for a column per angle.")
    ] = None
    angle_column: Annotated[str | None, Option(help="The angles, or with --span the piezo's ramp.")] = None
    angle: Annotated[
        str | None, Option(help="The angle of a trace, or one for each file or column, as in 0,30,60.")
    ] = None
    angle_unit: Annotated[
        str | None, Option(help="rad, deg, mrad, pi or turn, if the header does not say.")
    ] = None
    span: Annotated[
        str | None, Option(help="The angle that a piezo sweeps, such as 4pi, or 'fit' for bright light.")
    ] = None
    iq: Annotated[bool, Option("--iq", help="The two columns are both quadratures of each shot.")] = False
    iq_columns: Annotated[
        str | None, Option(help="The columns of I and Q with a comma between, or the name that they share.")
    ] = None
    polar: Annotated[str | None, Option(help="The columns of R and theta, with a comma between.")] = None
    unit: Annotated[str | None, Option(help="The outcomes' unit, if the header has no known one.")] = None
    missing: Annotated[
        list[float] | None, Option(help="A value that marks rows to leave out, or nan for cells with none.")
    ] = None
    vacuum: Annotated[
        Path | None, Option(help="A shot-noise record, as a file or a column, that sets offset and scale.")
    ] = None
    vacuum_variance: Annotated[float | None, Option(help="Or the vacuum's variance in the file's unit.")] = (
        None
    )
    skip: common.Skip = 0
    decimal: common.Decimal = None
    header: common.Header = None
    record: common.Record = None

    @property
    def inputs(self) -> list[Path | None]:
        return [*(self.files or ()), self.vacuum]

    def read(self) -> HomodyneRecord:
        from slaen_sf.io.records.homodyne import read_homodyne

        options = asdict(self)
        files, pair = options.pop("files"), common.items(options.pop("iq_columns"))
        options["polar"] = common.items(self.polar)
        if pair:
            options["iq"] = pair[0] if len(pair) == 1 else pair
        if self.angle and "," in self.angle:
            options["angle"] = common.numbers("--angle", self.angle)
        return read_homodyne(files[0] if len(files) == 1 else files, **options)


def findings(found: Any) -> dict[str, Any]:
    """What every estimate says about its record, for JSON."""
    names = (
        "outlier_fraction",
        "effective_shots",
        "railed_fraction",
        "offset",
        "drift",
        "amplitude_drift",
        "notes",
    )
    states = [
        state._asdict() | {"amplitude": [state.amplitude.real, state.amplitude.imag]}
        for state in found.outlier_states
    ]
    return {name: getattr(found, name) for name in names} | {"outlier_states": states}


def reads_record(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command each field of `RecordSource` as an option, and all as its first argument."""
    shared = inspect.signature(RecordSource).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def run(**options: Any) -> None:
        source = RecordSource(**{name: options.pop(name) for name in shared})
        given = [name for name, option in shared.items() if getattr(source, name) not in (option.default, [])]
        if given and not source.files:
            raise ValueError(f"--{given[0].replace('_', '-')} says how to read a file, so give one")
        command(source, **options)

    parameters = [*shared.values(), *own]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run

"""Saving, exporting and applying a model from the command line."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

from slaen_sf.cli import common
from slaen_sf.files import plain_cell
from slaen_sf.io.export import export_blackbird, export_settings
from slaen_sf.io.records.sensors import SensorData, read_sensors
from slaen_sf.io.storage import load, save
from slaen_sf.io.units import unit_of
from slaen_sf.sensing.models.svm import SensorSVM


def read(
    file: Path, label: str | None, columns: str | list[str] | None, record: str | None, **options: Any
) -> SensorData:
    chosen = columns if isinstance(columns, list) else common.items(columns)
    return read_sensors(file, label, chosen, record=common.items(record), **options)


def check_for_pca(data: SensorData) -> None:
    """Components compare the sensors as they stand, and no label shows which way the table lies."""
    file = data.reading.files[0]
    rows, width = data.X.shape
    units = {unit for use in file.used if use.role == "sensors" and (unit := unit_of(use.unit or ""))}
    if len({unit.base for unit in units}) < len(units):
        listed = " and ".join(sorted(unit.symbol for unit in units))
        raise ValueError(f"{file.file} has sensors in {listed}: save them in one unit, or give columns")
    if rows < 20 and width >= 10 * rows:
        raise ValueError(f"{file.file} must have a row for each sample, got {rows} rows of {width:,} columns")


def write(model: Any, path: Path | None, blackbird: Path | None, settings: Path | None) -> None:
    if path:
        save(model, path)
    if settings:
        export_settings(model, settings)
    for k, circuit in enumerate(circuit_paths(blackbird, len(getattr(model, "classes_", ())))):
        export_blackbird(model, circuit, k)


def circuit_paths(blackbird: Path | None, n_classes: int) -> list[Path]:
    """More than two classes have a circuit each, in numbered files."""
    if blackbird is None:
        return []
    return (
        [blackbird.with_stem(f"{blackbird.stem}_{k}") for k in range(n_classes)]
        if n_classes > 2
        else [blackbird]
    )


def opened(path: Path, kind: type) -> Any:
    model = load(path)
    if not (isinstance(model, kind) and model.__sklearn_is_fitted__()):  # type: ignore[attr-defined]
        raise ValueError(f"{path} must hold a fitted {kind.__name__}, got {model!r}")
    return model


def apply(
    model: Any, file: Path, label: str | None, columns: str | None, seed: int, as_json: bool, **options: Any
) -> None:
    """Print a prediction, or the components' scores, for each row of the file."""
    names = list(getattr(model, "feature_names_in_", ()))
    data: SensorData | None = None
    if names and not columns:
        with suppress(ValueError):  # a file without these names has its sensors in the model's order
            data = read(file, label, names, labelled=False, **options)
    data = data or read(file, label, columns, labelled=False, **options)
    X = data.X
    if names and isinstance(X.columns[0], str):
        own = {name.casefold(): name for name in X}
        if missing := [name for name in names if name.casefold() not in own]:
            raise ValueError(f"{file} lacks the model's columns {missing}. Its columns are: {', '.join(X)}")
        X = X[[own[name.casefold()] for name in names]]
    if X.shape[1] != model.n_features_in_:
        raise ValueError(
            f"{file} must have {model.n_features_in_} sensor columns, got {X.shape[1]}: give label or columns"
        )
    samples = X.set_axis(names, axis=1) if names else X.to_numpy()
    model.set_progress(model.get_progress()._replace(generator=np.random.PCG64(seed).state))
    if isinstance(model, SensorSVM):
        table = pd.DataFrame({"prediction": model.predict(samples)})
    else:
        table = pd.DataFrame(model.transform(samples)).add_prefix("component_")
    if as_json:
        common.print_json(table.to_dict("list") | {"reading": data.reading.as_dict()})
    else:
        typer.echo(data.reading, err=True)
        typer.echo(table.map(plain_cell).to_csv(index=False), nl=False)

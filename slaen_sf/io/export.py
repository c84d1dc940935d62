"""A trained circuit, for Strawberry Fields and for the bench."""

import math
import os

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from slaen_sf.files import plain_cell, write_atomically
from slaen_sf.sensing.models.pca import SensorPCA
from slaen_sf.sensing.models.svm import SensorSVM

import strawberryfields as sf

_ON_THE_BENCH = (
    "squeezing", "probe_phases", "inner_probe", "probe",
    "carriers", "trim", "readout", "inner_readout", "phases",
)  # fmt: skip


def export_blackbird(model: SensorSVM | SensorPCA, path: str | os.PathLike[str], hyperplane: int = 0) -> None:
    """Write the circuit around zero signal, as a file that `sf.load` runs."""
    program = model.program(hyperplane=hyperplane) if isinstance(model, SensorSVM) else model.program()
    write_atomically(path, sf.io.to_blackbird(program).serialize())


def export_settings(model: SensorSVM | SensorPCA, path: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """Every squeezer, beam splitter, carrier and phase shift as light meets them, as a table and CSV.

    Its last rows for each circuit say how outcomes in amplitude units become scores: the sum of `gain` times
    the outcome on `mode`, plus `offset`.
    """
    check_is_fitted(model)
    network = model._part("network")
    if isinstance(model, SensorSVM):
        basis = model.pca_.components_ if hasattr(model, "pca_") else None
        circuits = [
            (network.elements(w if basis is None else basis @ w, basis), w[None]) for w in model.coef_
        ]
        outputs, offsets = model.classes_[-len(model.coef_) :].tolist(), model.intercept_
    else:
        circuits = [(network.elements(model.components_), model.components_)]
        outputs, offsets = list(range(model.n_components_)), -model.score_means_
    rows: list[dict[str, object]] = []
    for number, (elements, weights) in enumerate(circuits):
        for stage, gate, modes in elements:
            if stage in _ON_THE_BENCH:
                value = abs(gate.p[0]) if stage == "carriers" else gate.p[0]
                row = {"stage": stage, "element": type(gate).__name__, "mode": modes[0], "value": value}
                if len(modes) == 2:
                    row |= {"other_mode": modes[1], "transmissivity": math.cos(value) ** 2}
                rows.append({"circuit": number} | row)
        for k, gains in enumerate(np.atleast_2d(network.setting(weights).gain), number):
            score: dict[str, object] = {"circuit": number, "stage": "score", "output": outputs[k]}
            rows += [
                score | {"element": "gain", "mode": mode, "value": gain} for mode, gain in enumerate(gains)
            ]
            rows.append(score | {"element": "offset", "value": offsets[k]})
    columns = ["circuit", "stage", "element", "mode", "other_mode", "value", "transmissivity", "output"]
    table = pd.DataFrame(rows, columns=columns, dtype=object).convert_dtypes()
    if path is not None:
        write_atomically(
            path, table.assign(output=table.output.astype(object).map(plain_cell)).to_csv(index=False)
        )
    return table

"""A trained circuit, for Strawberry Fields and for the bench."""

import math
import os

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from slaen_sf.files import plain_cell, write_atomically
from slaen_sf.sensing.models.pca import SensorPCA
from slaen_sf.sensing.models.svm import SensorSVM
from slaen_sf.sensing.network.programs import dial_gates
from slaen_sf.sensing.network.sensor_network import SensorNetwork

import strawberryfields as sf

_ON_THE_BENCH = (
    "squeezing", "probe_phases", "inner_probe", "probe",
    "carriers", "trim", "readout", "inner_readout", "phases",
)  # fmt: skip


def export_blackbird(model: SensorSVM | SensorPCA, path: str | os.PathLike[str], hyperplane: int = 0) -> None:
    """Write a trained model's circuit, around zero signal, as a Blackbird file that `sf.load` runs.

    Args:
        hyperplane: which one, for a classifier of more than two classes.

    Examples:
        >>> X, y, _ = sl.datasets.hyperplane(n_sensors=2, n_samples=100, rng=0)
        >>> svm = sl.SensorSVM(trainer=sl.Tomography(), shots=500, random_state=0).fit(X, y)
        >>> sl.export_blackbird(svm, "circuit.xbb")
        >>> sf.load("circuit.xbb").num_subsystems
        2
    """
    program = model.program(hyperplane=hyperplane) if isinstance(model, SensorSVM) else model.program()
    write_atomically(path, sf.io.to_blackbird(program).serialize())


def export_settings(model: SensorSVM | SensorPCA, path: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """Every squeezer, beam splitter, carrier and phase shift as light meets them, as a table and CSV.

    Its last rows for each circuit say how outcomes in amplitude units become scores: the sum of `gain` times
    the outcome on `mode`, plus `offset`.

    Args:
        path: where to write the table too, if given.

    Returns:
        A row for each element, with its `circuit`, `stage`, `mode` and `value`: r for a squeezer, an
        amplitude for a carrier, and else an angle in radians. A beam splitter has an `other_mode` and a
        `transmissivity`, and a score has the class or component that is its `output`.

    Examples:
        >>> X, y, _ = sl.datasets.hyperplane(n_sensors=2, n_samples=100, rng=0)
        >>> svm = sl.SensorSVM(trainer=sl.Tomography(), shots=500, random_state=0).fit(X, y)
        >>> sl.export_settings(svm).element.tolist()
        ['Sgate', 'Rgate', 'BSgate', 'BSgate', 'Rgate', 'gain', 'offset']
    """
    check_is_fitted(model)
    network = model.network or SensorNetwork()
    if isinstance(model, SensorSVM):
        basis = model.pca_.components_ if hasattr(model, "pca_") else None
        circuits = [
            (dial_gates(network, w if basis is None else basis @ w, basis), w[None]) for w in model.coef_
        ]
        outputs, offsets = model.classes_[-len(model.coef_) :].tolist(), model.intercept_
    else:
        circuits = [(dial_gates(network, model.components_), model.components_)]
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

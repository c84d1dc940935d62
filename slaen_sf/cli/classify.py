from functools import partial
from typing import Any

from slaen_sf.cli import common

_FOLDS = 5
_TRAINING_SAMPLES, _HELD_OUT_SAMPLES = 1000, 10_000


def classify(
    file: common.File = None,
    sensors: common.Sensors = None,
    photons: common.Photons = None,
    squeezing_db: common.Decibels = None,
    transmissivity: common.Transmissivity = 1.0,
    shots: common.Shots = 50_000,
    label: common.Label = None,
    columns: common.Columns = None,
    rms: common.Rms = 0.5,
    skip: common.Skip = 0,
    decimal: common.Decimal = None,
    header: common.Header = None,
    record: common.Record = None,
    save: common.Save = None,
    model: common.Model = None,
    blackbird: common.Blackbird = None,
    settings: common.Settings = None,
    as_json: common.Json = False,
    plot: common.Plot = None,
    seed: common.Seed = 0,
) -> None:
    """Train entangled, separable and vacuum probes to classify, at equal shots and photons."""
    common.check_sources(file, sensors, model)
    common.check_outputs([file, model], save, blackbird, settings, plot)
    import numpy as np
    from sklearn.model_selection import StratifiedKFold

    import slaen_sf as sl
    from slaen_sf.cli import models

    reading: dict[str, Any] = {"skip": skip, "decimal": decimal, "header": header, "record": record}

    def check_circuits(n_classes: int) -> None:
        common.check_outputs([file, model], save, settings, plot, *models.circuit_paths(blackbird, n_classes))

    if model:
        check_circuits(len((svm := models.opened(model, sl.SensorSVM)).classes_))
        models.write(svm, save, blackbird, settings)
        return models.apply(svm, file, label, columns, seed, as_json, **reading) if file else None

    network = sl.SensorNetwork(photons, squeezing_db=squeezing_db, transmissivity=transmissivity)
    X: Any
    if file is None:
        samples = _TRAINING_SAMPLES + _HELD_OUT_SAMPLES
        X, y, normal = sl.datasets.hyperplane(10 if sensors is None else sensors, samples, rng=seed)
        splits, rescale = [(np.arange(_TRAINING_SAMPLES), np.arange(_TRAINING_SAMPLES, samples))], None
        source = f"Built-in task: {_TRAINING_SAMPLES:,} samples to train on, {_HELD_OUT_SAMPLES:,} held out"
    else:
        X, labels, _ = data = models.read(file, label, columns, **reading)
        y, normal, rescale = np.asarray(labels), None, partial(sl.Rescale.to_rms, rms=rms)
        classes, numbers, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(classes) < 2 or counts.min() < 2:
            found = dict(zip(classes[:6].tolist(), counts.tolist(), strict=False))
            raise ValueError(
                f"{file}: label must give two classes or more, with two rows or more each, got {found}"
            )
        check_circuits(len(classes))
        folds = StratifiedKFold(min(_FOLDS, counts.min()), shuffle=True, random_state=seed % 2**32)
        splits = list(folds.split(X, numbers))
        source = f"{len(X):,} samples in {len(classes)} classes and {len(splits)} folds, at an rms of {rms:g}"
        source = f"{data.reading}\n\n{source}"
    table = sl.studies.compare_probes(network, X, y, splits, shots, normal, rescale, rng=seed)

    if save or blackbird or settings:
        network.transducer = rescale and rescale(X)
        final = sl.SensorSVM(network, trainer=sl.Tomography(), shots=shots, random_state=seed)
        models.write(final.fit(X, y), save, blackbird, settings)

    def draw(plots: Any) -> Any:
        test = np.asarray(X)[splits[0][1]], y[splits[0][1]]
        curves = {common.curve_label(row): row.model.training_curve(*test) for row in table.itertuples()}
        return plots.training_curves(
            curves, None if file else dict(table.query("trainer == 'SPSA'")[["probe", "floor"]].values)
        )

    common.draw(plot, draw)
    if as_json:
        return common.print_json(
            common.by_probe(table) | ({"reading": data.reading.as_dict()} if file else {})
        )
    rows = [
        {"probe": row.probe, "trainer": row.trainer, "held-out error": common.percent(row.error, row.stderr)}
        | ({} if file else {"floor": f"{100 * row.floor:.3g}%"})
        | {"settings": f"{row.settings:,}"}
        for row in table.itertuples()
    ]
    heading = f"{source}\n{X.shape[1]} sensors, {common.conditions(network, shots)}"
    return common.print_table(heading, rows, _verdict(table), common.ON_TOMOGRAPHY)


def _verdict(table: Any) -> str:
    """The best entangled row against the best unentangled one."""
    ours, rival = (
        rows.loc[rows.error.idxmin()]
        for rows in (table[table.probe == "entangled"], table[table.probe != "entangled"])
    )
    if abs(ours.error - rival.error) <= 2 * (ours.stderr**2 + rival.stderr**2) ** 0.5:
        return "The entangled probe and its best rival differ by less than two standard errors."
    if ours.error > rival.error:
        return f"The entangled probe loses here, to the {rival.probe} one."
    factor = f"{rival.error / ours.error:.3g} times" if ours.error else "far"
    return f"The entangled probe errs {factor} less often than its best rival."

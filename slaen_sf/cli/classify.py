from functools import partial
from typing import Annotated, Any

from typer import Option

from slaen_sf.cli import common

_FOLDS = 5
_TWO_BARS = (
    "(seed) is the scatter between values of --seed. (rows) is how far the error on these rows may lie from\n"
    "that on many new ones. The verdict allows for both."
)


def classify(
    file: common.File = None,
    sensors: common.Sensors = None,
    photons: common.Photons = None,
    squeezing_db: common.Decibels = None,
    measured_db: common.Measured = None,
    transmissivity: common.Transmissivity = 1.0,
    shots: common.Shots = None,
    runs: Annotated[
        int | None, Option(help="How often to repeat the training, for the error bars.  [default: 2 to 20]")
    ] = None,
    jobs: Annotated[
        int | None, Option(help="Processes to share the runs, or -1 for one on each core.")
    ] = None,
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
    from slaen_sf.cli import models, samples
    from slaen_sf.studies import probes

    reading: dict[str, Any] = {"skip": skip, "decimal": decimal, "header": header, "record": record}

    def check_circuits(n_classes: int) -> None:
        common.check_outputs([file, model], save, settings, plot, *models.circuit_paths(blackbird, n_classes))

    if model:
        common.check_no_training(photons, squeezing_db, measured_db, transmissivity, shots, plot)
        check_circuits(len((svm := models.opened(model, sl.SensorSVM)).classes_))
        models.write(svm, save, blackbird, settings)
        return models.apply(svm, file, label, columns, seed, as_json, **reading) if file else None

    network = common.network(photons, squeezing_db, measured_db, transmissivity)
    X: Any
    if file is None:
        table = probes.compare_on_hyperplanes(
            network, 10 if sensors is None else sensors, shots, seed, runs, jobs
        )
        X, y, _ = sl.datasets.hyperplane(table.model[0].n_features_in_, probes.TRAINING_SAMPLES, rng=seed)
        source = (
            f"Built-in task: {probes.TRAINING_SAMPLES:,} samples to train on and {probes.HELD_OUT_SAMPLES:,} "
            f"held out, drawn anew for each of {table.runs[0]} runs"
        )
    else:
        sound = samples.without_glitches(models.read(file, label, columns, **reading), same_units=False)
        X, y = sound.X, sound.y
        rescale = partial(samples.rescale, rms=rms, each=True)
        classes, numbers, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(classes) < 2 or counts.min() < 2:
            found = dict(zip(classes[:6].tolist(), counts.tolist(), strict=False))
            raise ValueError(
                f"{file}: label must give two classes or more, with two rows or more each, got {found}"
            )
        check_circuits(len(classes))
        # The folds stay the same, so that the seed changes only what the runs can measure.
        splits = list(
            StratifiedKFold(min(_FOLDS, counts.min()), shuffle=True, random_state=0).split(X, numbers)
        )
        table = probes.compare_probes(network, X, y, splits, shots, None, rescale, seed, runs, jobs)
        network.transducer = rescale(X)
        source = (
            f"{sound.preamble}\n\n{len(X):,} samples in {len(classes)} classes, "
            f"{table.runs[0]} runs of {len(splits)} folds, at an rms of {rms:g}"
        )

    if save or blackbird or settings:
        final = sl.SensorSVM(network, trainer=sl.Tomography(), shots=shots, random_state=seed)
        models.write(final.fit(X, y), save, blackbird, settings)

    def draw(plots: Any) -> Any:
        curves = {
            common.curve_label(row): row.model.training_curve(*row.held_out) for row in table.itertuples()
        }
        return plots.training_curves(
            curves, None if file else dict(zip(curves, table.first_floor, strict=True))
        )

    common.draw(plot, draw)
    if as_json:
        return common.print_json(
            common.by_probe(table) | (sound.json if file else {}) | common.assumptions(measured_db)
        )
    rows = [
        {"probe": row.probe, "trainer": row.trainer, "held-out error": _with_bars(row)}
        | ({} if file else {"floor": f"{100 * row.floor:.3g}%"})
        | {"settings": f"{row.settings:,}"}
        for row in table.itertuples()
    ]
    heading = f"{source}\n{X.shape[1]} sensors, {common.conditions(network, table.model[0].budget_)}"
    return common.print_table(
        heading,
        rows,
        _verdict(table),
        *([_TWO_BARS] if file else []),
        common.ON_TOMOGRAPHY,
        *common.assumptions(measured_db).values(),
    )


def _with_bars(row: Any) -> str:
    if not hasattr(row, "sample_stderr"):
        return common.percent(row.error, {"": row.stderr})
    return common.percent(row.error, {" (seed)": row.seed_stderr, " (rows)": row.sample_stderr})


def _verdict(table: Any) -> str:
    """The best entangled row against the best unentangled one."""
    from scipy import stats

    ours, rival = (
        rows.loc[rows.error.idxmin()]
        for rows in (table[table.probe == "entangled"], table[table.probe != "entangled"])
    )
    # Both met the same samples, so what these do to both drops out of the difference.
    differences = ours.errors - rival.errors
    variance = differences.var(ddof=1) / len(differences)
    variance += sum(row.get("seed_stderr", 0) ** 2 for row in (ours, rival))
    if abs(differences.mean()) <= stats.t.ppf(0.975, len(differences) - 1) * variance**0.5:
        return "The entangled probe and its best rival do not differ at 95% confidence."
    if ours.error > rival.error:
        return f"The entangled probe loses here, to the {rival.probe} one."
    factor = f"{rival.error / ours.error:.3g} times" if ours.error else "far"
    return f"The entangled probe errs {factor} less often than its best rival."

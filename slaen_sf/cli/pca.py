from typing import Annotated, Any

from typer import Option

from slaen_sf.cli import common


def pca(
    file: common.File = None,
    components: Annotated[int, Option(help="How many to find.")] = 1,
    sensors: common.Sensors = None,
    photons: common.Photons = None,
    squeezing_db: common.Decibels = None,
    measured_db: common.Measured = None,
    transmissivity: common.Transmissivity = 1.0,
    shots: common.Shots = None,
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
    """Find principal components with each probe, at equal shots and photons."""
    common.check_sources(file, sensors, model)
    common.check_outputs([file, model], save, blackbird, settings, plot)
    import slaen_sf as sl
    from slaen_sf.cli import models, samples

    reading: dict[str, Any] = {"skip": skip, "decimal": decimal, "header": header, "record": record}
    if model:
        common.check_no_training(photons, squeezing_db, measured_db, transmissivity, shots, plot)
        models.write(fitted := models.opened(model, sl.SensorPCA), save, blackbird, settings)
        return models.apply(fitted, file, label, columns, seed, as_json, **reading) if file else None

    network = common.network(photons, squeezing_db, measured_db, transmissivity)
    X: Any
    if file is None:
        X, source = sl.datasets.principal_axis(20 if sensors is None else sensors, rng=seed), "Built-in task"
    else:
        data = models.read(file, label, columns, labelled=False, **reading)
        models.check_for_pca(data)
        sound = samples.without_glitches(data, same_units=True)
        X = sound.X
        network.transducer = samples.rescale(X, rms, each=False)
        source = f"{sound.preamble}\n\nScaled together to an rms of {rms:g}"
    table = sl.studies.compare_pca(network, X, components, shots, rng=seed)

    if save or blackbird or settings:
        final = sl.SensorPCA(network, components, trainer=sl.Tomography(), shots=shots, random_state=seed)
        models.write(final.fit(X), save, blackbird, settings)
    common.draw(
        plot,
        lambda plots: plots.training_curves({common.curve_label(r): r.curve for r in table.itertuples()}),
    )
    if as_json:
        return common.print_json(
            common.by_probe(table) | (sound.json if file else {}) | common.assumptions(measured_db)
        )
    rows = [
        {
            "probe": row.probe,
            "trainer": row.trainer,
            "overlap": " ".join(f"{value:.3f}" for value in row.overlaps),
            "explained variance": " ".join(f"{value:.3g}" for value in row.explained_variance),
            "settings": f"{row.settings:,}",
        }
        for row in table.itertuples()
    ]
    conditions = common.conditions(network, table.model[0].budget_)
    heading = f"{source}: {len(X):,} samples\n{X.shape[1]} sensors, {conditions}"
    note = "The overlap is with the components of the noiseless data."
    return common.print_table(
        heading, rows, note, common.ON_TOMOGRAPHY, *common.assumptions(measured_db).values()
    )

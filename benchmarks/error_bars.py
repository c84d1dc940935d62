"""The error bars of `slaen classify` against the scatter of its errors between seeds."""

from timing import header, row  # isort: skip

import pandas as pd

import slaen_sf as sl

SETS, SEEDS = 3, 20

for shots in 5000, 50_000:
    tables = (
        sl.studies.compare_on_hyperplanes(sl.SensorNetwork(), 10, shots, seed).assign(set=seed // SEEDS)
        for seed in range(SETS * SEEDS)
    )
    header(f"{shots:,} shots", "Probe", "Bar / scatter", "in each set of seeds", "Bars within 1.5")
    for (trainer, probe), rows in pd.concat(tables).groupby(["trainer", "probe"]):
        ratios = rows.stderr / rows.error.std()
        by_set = [part.stderr.median() / part.error.std() for _, part in rows.groupby("set")]
        within = ratios.between(1 / 1.5, 1.5).mean()
        row(trainer, probe, f"{ratios.median():.2f}", ", ".join(f"{r:.2f}" for r in by_set), f"{within:.0%}")

"""The error bars of `slaen classify` against the scatter of its errors over 20 seeds."""

import pandas as pd

import slaen_sf as sl

for shots in 5000, 50_000:
    table = pd.concat(
        sl.studies.compare_on_hyperplanes(sl.SensorNetwork(), 10, shots, seed) for seed in range(20)
    )
    table = table.reset_index(drop=True)
    groups = table.groupby(["trainer", "probe"])
    ratios = (table.stderr / groups.error.transform("std")).groupby([table.trainer, table.probe])
    summary = {
        "error (%)": 100 * groups.error.mean(),
        "scatter (%)": 100 * groups.error.std(),
        "median bar / scatter": ratios.median(),
        "within 1.5": ratios.agg(lambda ratio: ratio.between(1 / 1.5, 1.5).mean()),
    }
    print(f"{shots:,} shots\n{pd.DataFrame(summary).round(3)}\n", flush=True)

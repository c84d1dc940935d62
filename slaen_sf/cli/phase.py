from dataclasses import replace
from typing import Any

from slaen_sf.cli import common
from slaen_sf.cli.source import Source, reads_record

_UNCALIBRATED = (
    "The outcomes are in the file's units, and any detector offset is still in them: see --vacuum."
)


@reads_record
def phase(
    source: Source, as_json: common.Json = False, plot: common.Plot = None, seed: common.Seed = 0
) -> None:
    """Estimate the phase of a homodyne record that may hold outliers, with every estimator."""
    common.check_outputs(source.inputs, plot)
    import numpy as np

    import slaen_sf as sl

    if not source.files:
        shots = sl.studies.SCENARIOS["single"].replace(epsilon=0.4).measure(5000, rng=seed)
        data = sl.HomodyneRecord(shots.outcomes, shots.angles, calibrated=True)
        heading = "Built-in example: 5,000 shots at a phase of 0.380506 rad, of which about 40% are outliers"
    else:
        data = source.read()
        heading = f"{data.reading}\n\n{len(data.outcomes):,} outcomes"
    names = [name for name in sl.robust.ESTIMATORS if name != "mean" or np.isfinite(data.outcomes).all()]
    single = data.angles is None or np.ptp(data.angles) == 0
    results, rows, outliers = (_locations if single else _phases)(data, names)

    common.draw(plot, lambda plots: plots.histogram(data.outcomes, outliers))
    if as_json:
        facts = {"shots": len(data.outcomes), "calibrated": data.calibrated, "estimators": results}
        facts["reading"] = data.reading.as_dict()
        return common.print_json({"phase": None} | results["adaptive"] | facts)
    if single:
        at = "" if data.angles is None else f" at {data.angles[0]:.6g} rad"
        heading += f" of one quadrature{at}, which has a location but no phase"
    notes = ["The default is adaptive.", *([] if data.calibrated else [_UNCALIBRATED])]
    return common.print_table(heading, rows, *notes)


def _phases(data: Any, names: list[str]) -> tuple[dict[str, Any], list[dict[str, str]], Any]:
    estimates = {name: data.estimate_phase(name) for name in names}
    fields = "phase", "stderr", "interval", "phase_known", "outlier_fraction", "iterations", "converged"
    results = {
        name: {field: getattr(found, field) for field in fields}
        | {"amplitude": [found.amplitude.real, found.amplitude.imag]}
        for name, found in estimates.items()
    }
    rows = [
        {"estimator": name}
        | replace(found, reading={}).summary()
        | {"outliers": f"{found.outlier_fraction:.1%}"}
        for name, found in estimates.items()
    ]
    return results, rows, estimates["adaptive"].outliers


def _locations(data: Any, names: list[str]) -> tuple[dict[str, Any], list[dict[str, str]], Any]:
    from slaen_sf.homodyne.phase import OUTLIER_SCALES
    from slaen_sf.robust import Calibration, location

    results, rows = {}, []
    for name in names:
        found = location(data.outcomes, name)
        stderr = (found.stderr**2 + (data.calibration or Calibration()).variance(found.value)) ** 0.5
        results[name] = {
            "location": found.value,
            "stderr": stderr,
            "scale": found.scale,
            "converged": found.converged,
        }
        text = f"{found.value:.7g} +- {stderr:.2g}{'' if found.converged else ', not converged'}"
        rows.append({"estimator": name, "location": text, "scale": f"{found.scale:.4g}"})
    default = results["adaptive"]
    return results, rows, abs(data.outcomes - default["location"]) > OUTLIER_SCALES * default["scale"]

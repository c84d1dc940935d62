from typing import Annotated, Any

from typer import Option

from slaen_sf.cli import common
from slaen_sf.cli.source import RecordSource, findings, reads_record

_UNCALIBRATED = (
    "The outcomes are in the file's units, and two angles cannot show a detector's offset: see --vacuum."
)
_ROWS = 25

Track = Annotated[bool, Option("--track", help="Follow the phase against time.")]
Window = Annotated[int | None, Option(help="The shots in a window of --track, which else chooses them.")]
Probe = Annotated[
    str | None,
    Option(
        help="Find the shift of this known state: its amplitude, and then any of r, squeezing angle and "
        "thermal photons, as in 2+1j,0.5."
    ),
]


@reads_record
def phase(
    source: RecordSource,
    track: Track = False,
    window: Window = None,
    probe: Probe = None,
    as_json: common.Json = False,
    plot: common.Plot = None,
    seed: common.Seed = 0,
) -> None:
    """Estimate the phase of a homodyne record that may hold outliers, with every estimator."""
    common.check_outputs(source.inputs, plot)
    if track and probe is not None:
        raise ValueError("--track follows the amplitude alone, and takes no --probe")
    if window is not None and not track:
        raise ValueError(f"--window is for --track, got {window} without it")
    import numpy as np

    import slaen_sf as sl

    state = None if probe is None else _probe(probe)
    if source.files:
        data = source.read()
        heading = f"{data.reading}\n\n{len(data.outcomes):,} outcomes"
    else:
        data, heading = _example(track, state, seed)
    facts = {"shots": len(data.outcomes), "calibrated": data.calibrated, "reading": data.reading.as_dict()}
    if track:
        return _track(data.track_phase(window), heading, facts, as_json, plot)

    names = [name for name in sl.robust.ESTIMATORS if name != "mean" or np.isfinite(data.outcomes).all()]
    single = state is None and (data.angles is None or np.ptp(data.angles) == 0)
    if single:
        results, rows, outliers, notes = _locations(data, names)
        at = "" if data.angles is None else f" at {data.angles[0]:.6g} rad"
        heading += f" of one quadrature{at}, which has a location but no phase"
    else:
        results, rows, outliers, notes = _phases(data, names if state is None else ["adaptive"], state)
    common.draw(plot, lambda plots: plots.histogram(data.outcomes, outliers))
    if as_json:
        return common.print_json({"phase": None} | results["adaptive"] | facts | {"estimators": results})
    notes = ["The default is adaptive.", *notes, *([] if data.calibrated else [_UNCALIBRATED])]
    return common.print_table(heading, rows, *notes)


def _probe(text: str) -> Any:
    from slaen_sf import GaussianState

    amplitude, *rest = text.replace(" ", "").replace("i", "j").split(",")
    try:
        squeezing, angle, photons = *map(float, rest), *[0.0] * (3 - len(rest))
        numbers = complex(amplitude), squeezing, angle, photons
    except ValueError:
        raise ValueError(f"--probe must be up to four numbers, as in 2+1j,0.5,0,0.1, got {text!r}") from None
    return GaussianState(*numbers)


def _example(track: bool, probe: Any, seed: int) -> tuple[Any, str]:
    import numpy as np

    import slaen_sf as sl

    source = sl.studies.SCENARIOS["single"].replace(epsilon=0.2 if track else 0.4)
    angles = np.arange(5000) % 2 * np.pi / 2
    turn: Any = 0
    if track:
        turn, about = (
            np.sin(np.arange(5000) / 500),
            "at 0.3805 + sin(shot / 500) rad, of which about 20% are outliers",
        )
    elif probe is not None:
        source, turn, about = sl.LightSource(probe), 0.3, "of the probe, shifted by 0.3 rad"
        angles = np.linspace(0, 2 * np.pi, 5000)
    else:
        about = "at a phase of 0.380506 rad, of which about 40% are outliers"
    outcomes = source.measure(5000, angles - turn, rng=seed).outcomes
    return sl.HomodyneRecord(outcomes, angles, calibrated=True), f"Built-in example: 5,000 shots {about}"


def _track(table: Any, heading: str, facts: dict[str, Any], as_json: bool, plot: Any) -> None:
    common.draw(plot, lambda plots: plots.phase_track(table))
    if as_json:
        return common.print_json(table.attrs | facts | table.to_dict("list"))
    every = -(-len(table) // _ROWS)
    formats = {"shot": "d", "time": ".6g", "stderr": ".2g", "modulus": ".5g"}
    rows = [
        {name: format(value, formats.get(name, ".5f")) for name, value in row.items()}
        for row in table[::every].to_dict("records")
    ]
    notes = [f"window: {table.attrs['window']:,} shots", *map(": ".join, table.attrs["summary"].items())]
    shown = [f"These are {len(rows)} of {len(table):,} rows. --json gives all."] if every > 1 else []
    return common.print_table(heading, rows, *notes, *shown)


def _phases(data: Any, names: list[str], probe: Any) -> tuple[Any, ...]:
    estimates = {name: data.estimate_phase(name, probe=probe) for name in names}
    fields = ["phase", "stderr", "interval", "phase_known", "iterations", "converged"]
    fields += [] if probe is None else ["period", "alternatives", "cramer_rao"]
    results = {
        name: {field: getattr(found, field) for field in fields}
        | {"amplitude": [found.amplitude.real, found.amplitude.imag]}
        | findings(found)
        for name, found in estimates.items()
    }
    rows = []
    for name, found in estimates.items():
        others = found.findings() | found.reading
        own = {label: text for label, text in found.summary().items() if label not in others}
        rows.append({"estimator": name} | own | {"outliers": f"{found.outlier_fraction:.1%}"})
    default = estimates["adaptive"]
    notes = [f"{label}: {text}" for label, text in default.findings().items() if label != "outliers"]
    return results, rows, default.outliers, notes


def _locations(data: Any, names: list[str]) -> tuple[Any, ...]:
    from slaen_sf.robust import Calibration, location

    estimates, results, rows = {name: location(data.outcomes, name) for name in names}, {}, []
    for name, found in estimates.items():
        stderr = (found.stderr**2 + (data.calibration or Calibration()).variance(found.value)) ** 0.5
        results[name] = {
            "location": found.value,
            "stderr": stderr,
            "scale": found.scale,
            "effective_shots": found.effective_samples,
            "converged": found.converged,
        }
        text = f"{found.value:.7g} +- {stderr:.2g}{'' if found.converged else ', not converged'}"
        shots = f"{found.effective_samples:,.0f}"
        rows.append(
            {"estimator": name, "location": text, "scale": f"{found.scale:.4g}", "effective shots": shots}
        )
    default = estimates["adaptive"]
    results["adaptive"] |= {"outlier_fraction": default.outlier_fraction, "notes": default.notes}
    clusters = [
        f"outliers: {cluster.share:.1%} at {cluster.center:.4g}" for cluster in default.outlier_clusters
    ]
    return results, rows, default.outlier_chance > 0.5, [*clusters, *default.notes]

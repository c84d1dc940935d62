from typing import Any

from slaen_sf.cli import common
from slaen_sf.cli.source import RecordSource, findings, reads_record

_MEASURED = "covariance", "squeezing_db", "antisqueezing_db", "angle", "purity"


@reads_record
def state(
    source: RecordSource, as_json: common.Json = False, plot: common.Plot = None, seed: common.Seed = 0
) -> None:
    """Estimate the amplitude, squeezing and purity of the state behind a scan."""
    common.check_outputs(source.inputs, plot)
    import numpy as np

    import slaen_sf as sl

    if source.files:
        data = source.read()
        heading = f"{data.reading}\n\n{len(data.outcomes):,} outcomes"
    else:
        light = sl.LightSource(sl.GaussianState(2 + 1j, 0.8, 1.0, 0.2), outliers=0, epsilon=0.1)
        shots = light.measure(20_000, np.linspace(0, 2 * np.pi, 20_000), rng=seed)
        data = sl.HomodyneRecord(shots.outcomes, shots.angles, calibrated=True)
        heading = (
            "Built-in example: 20,000 shots of 2+1j, with 5.49 dB of squeezing at 0.5 rad and 8.41 dB of "
            "anti-squeezing. About 10% are the vacuum instead."
        )
    found = data.estimate_state()

    def draw(plots: Any) -> Any:
        _, (left, right) = plots.figure(1, 2)
        plots.variance_against_angle(found, data.outcomes, data.angles, ax=left)
        return plots.phase_space({"state": found, "vacuum": sl.GaussianState()}, ax=right)

    common.draw(plot, draw)
    if not as_json:
        lines = {name: text for name, text in found.summary().items() if name not in found.reading}
        return common.print_lines(heading, lines)
    values = {name + end: getattr(found, name + end) for name in _MEASURED for end in ("", "_stderr")}
    for name in "amplitude", "amplitude_stderr":
        values[name] = [getattr(found, name).real, getattr(found, name).imag]
    facts = {"is_gaussian": found.is_gaussian, "shots": len(data.outcomes), "reading": data.reading.as_dict()}
    return common.print_json(values | findings(found) | facts)

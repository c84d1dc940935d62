"""The rows of a sensor file that `classify`, `pca` and `compare` work on: all those without a glitch."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slaen_sf.arrays import Floats
from slaen_sf.io.reading import few
from slaen_sf.io.records.sensors import SensorData
from slaen_sf.robust import glitches
from slaen_sf.sensing.network.rescale import Rescale


class Samples(NamedTuple):
    """The sound rows and their labels. What was read and left out is told in a `preamble`, and as `json`."""

    X: pd.DataFrame
    y: Any
    preamble: str
    json: dict[str, Any]


def without_glitches(data: SensorData, same_units: bool) -> Samples:
    """A row with a glitch can neither teach nor test. If most rows have one, the file is refused."""
    classes = None if data.y is None else np.unique(data.y, return_inverse=True)[1]
    values = data.X.to_numpy(float)
    glitched = glitches.find(values, classes, same_units)
    sound = ~glitched.any(1)
    files = np.repeat([use.file for use in data.reading.files], [use.rows for use in data.reading.files])
    lines = [{"file": str(files[row]), "line": int(data.lines[row])} for row in np.flatnonzero(~sound)]
    preamble = str(data.reading)
    if lines:
        columns = [
            f"{name} ({cells.sum():,}, such as {column[cells][0]:g})"
            for name, column, cells in zip(data.X.columns, values.T, glitched.T, strict=True)
            if cells.any()
        ]
        where = f"column{'s' * (len(columns) > 1)} {', '.join(few(columns, 8))}"
        if 2 * len(lines) > len(sound):
            raise ValueError(
                f"{lines[0]['file']} has glitches in {len(lines):,} of its {len(sound):,} rows, in {where}: "
                "mend these cells, or give the sound columns as --columns"
            )
        form = "{line} of {file}" if len(data.reading.files) > 1 else "{line}"
        places = ", ".join(few([form.format(**line) for line in lines]))
        preamble += (
            f"\nGlitches: line{'s' * (len(lines) > 1)} {places}. A value there lies far outside the rest, "
            f"in {where}. No figure below counts these rows."
        )
    labels = None if data.y is None else np.asarray(data.y)[sound]
    return Samples(data.X[sound], labels, preamble, {"reading": data.reading.as_dict(), "glitches": lines})


def rescale(X: Floats | pd.DataFrame, rms: float, each: bool) -> Rescale:
    """`Rescale.to_rms` for rows of `Samples`. A second search, without labels, could take a class out."""
    return Rescale.of_cells(np.asarray(X, float), np.ones(X.shape, bool), rms, each)

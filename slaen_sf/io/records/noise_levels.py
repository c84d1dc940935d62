"""The squeezing and anti-squeezing that an analyser's traces show."""

import math
from dataclasses import dataclass, field

import pandas as pd

from slaen_sf.arrays import Floats
from slaen_sf.display import html_summary
from slaen_sf.io.reading import Reading

_HERTZ = (1e9, "GHz"), (1e6, "MHz"), (1e3, "kHz")


@dataclass(frozen=True, eq=False, repr=False)
class NoiseLevels:
    """The noise of the quietest and the loudest quadrature, against shot noise.

    Attributes:
        squeezing_db: how far the quietest lies below shot noise, or NaN if no trace shows it. For a whole
            spectrum it is the best level, which is negative if all of it lies above shot noise.
        squeezing_stderr: its standard error, in dB.
        antisqueezing_db: how far the loudest lies above shot noise, or NaN if no trace shows it.
        antisqueezing_stderr: its standard error, in dB.
        trace_db: shape (points,), the trace against shot noise.
        reading: what was used of the files, and what was left out.
        frequency: where the levels of a spectrum hold, in Hz: at its best level, or the middle of `band`. It
            is NaN for zero span.
        spectrum: a row for each point of a spectrum, with its `frequency` in Hz, its `squeezing_db` and the
            `stderr` of that. It is None for zero span.
        squeezed_band: the lowest and highest frequency in Hz between which a whole spectrum stays below shot
            noise, around its best level. It is None unless that level is two standard errors below.
    """

    squeezing_db: float
    squeezing_stderr: float
    antisqueezing_db: float
    antisqueezing_stderr: float
    trace_db: Floats
    reading: Reading = field(default_factory=Reading)
    frequency: float = math.nan
    spectrum: pd.DataFrame | None = None
    squeezed_band: tuple[float, float] | None = None

    def summary(self) -> dict[str, str]:
        """Lines of text by their titles."""
        return self.levels() | self.frequencies() | self.reading.summary()

    def levels(self) -> dict[str, str]:
        """The two levels, as text."""
        levels = {
            "squeezing": (self.squeezing_db, self.squeezing_stderr),
            "anti-squeezing": (self.antisqueezing_db, self.antisqueezing_stderr),
        }
        return {
            name: "not measured" if math.isnan(db) else f"{db:.3f} +- {stderr:.2g} dB"
            for name, (db, stderr) in levels.items()
        }

    def frequencies(self) -> dict[str, str]:
        """The frequency of a spectrum's levels and its squeezed band, as text."""
        lines = {} if self.spectrum is None else {"frequency": in_hertz(self.frequency)}
        if self.squeezed_band:
            lines["squeezed band"] = " to ".join(map(in_hertz, self.squeezed_band))
        return lines

    def __repr__(self) -> str:
        found = "; ".join(f"{name}: {text}" for name, text in (self.levels() | self.frequencies()).items())
        return f"NoiseLevels({found})\n{self.reading}"

    def _repr_html_(self) -> str:
        return html_summary("NoiseLevels", self.summary())


def in_hertz(frequency: float) -> str:
    """A frequency as text, such as "45.06 kHz"."""
    size, symbol = next(((size, symbol) for size, symbol in _HERTZ if abs(frequency) >= size), (1, "Hz"))
    return f"{frequency / size:.7g} {symbol}"

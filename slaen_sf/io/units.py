"""The units that lab files are written in."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple


class Unit(NamedTuple):
    """A unit such as mV.

    Attributes:
        symbol: how a reading writes it.
        base: the unit without a prefix. Units with one base convert into each other.
        factor: one of this unit, in its base.
    """

    symbol: str
    base: str
    factor: float = 1.0


RADIAN = Unit("rad", "rad")
DEGREE = Unit("deg", "rad", math.pi / 180)
DECIBELS = ("dBm", "dB", "dBV", "dBuV", "dBmV", "dBc", "dBm/Hz", "dBc/Hz", "dBFS")
NOISE_LEVELS = (*DECIBELS, "V^2", "V^2/Hz", "W/Hz", "V/sqrt(Hz)")
"""The bases that only a noise power has, and no quadrature."""

# A capital M is milli too: headers get written in capitals, and no detector gives megavolts.
_PREFIXES = {
    "": ("", 1.0), "k": ("k|kilo", 1e3), "m": ("m|milli", 1e-3), "u": ("u|μ|micro", 1e-6),
    "n": ("n|nano", 1e-9), "p": ("p|pico", 1e-12), "f": ("f|femto", 1e-15),
}  # fmt: skip
_WITH_PREFIXES = {
    RADIAN: "rad rads radian radians",
    DEGREE: "deg degs degree degrees °",
    Unit("V", "V"): "v volt volts vrms vdc",
    Unit("Vpk", "Vpk"): "vpk vpeak",
    Unit("Vpp", "Vpp"): "vpp",
    Unit("A", "A"): "a amp amps ampere amperes arms",
    Unit("W", "W"): "w watt watts",
    Unit("s", "s"): "s sec secs second seconds",
    Unit("V^2", "V^2"): "v2 vrms2",
    Unit("V^2/Hz", "V^2/Hz"): "v2/hz vrms2/hz",
    Unit("W/Hz", "W/Hz"): "w/hz",
    Unit("V/sqrt(Hz)", "V/sqrt(Hz)"): "v/sqrthz v/√hz v/rthz vrms/sqrthz vrms/√hz vrms/rthz",
}
_PLAIN = {
    Unit("pi", "rad", math.pi): "pi pirad rad/pi",
    Unit("turn", "rad", math.tau): "turn turns cyc cycle cycles rev revs revolutions 2pi 2pirad rad/2pi",
    Unit("a.u.", "a.u."): "au arb arbu arbunit arbunits arbitrary arbitraryunits raw norm normalized "
    "normalised dimensionless",
    Unit("counts", "counts"): "count counts cts lsb adu adc adccounts adcunits bits",
    Unit("SNU", "SNU"): "snu shotnoiseunits vacuumunits √snu sqrtsnu",
    Unit("Hz", "Hz"): "hz",
    Unit("kHz", "Hz", 1e3): "khz",
    Unit("MHz", "Hz", 1e6): "mhz",
    Unit("GHz", "Hz", 1e9): "ghz",
    Unit("dBV", "dBV"): "dbvrms",
    Unit("dBuV", "dBuV"): "dbμv",
}


def _by_spelling() -> dict[str, Unit]:
    """Every unit by each way to write it, in lower case and without spaces or punctuation."""
    units: dict[str, Unit] = {}
    for unit, spellings in _WITH_PREFIXES.items():
        power = 2 if unit.base.startswith("V^2") else 1  # mV^2 is (mV)^2
        for prefix, (starts, size) in _PREFIXES.items():
            scaled = Unit(prefix + unit.symbol, unit.base, unit.factor * size**power)
            units |= {
                start + spelling: scaled for start in starts.split("|") for spelling in spellings.split()
            }
    units |= {spelling: unit for unit, spellings in _PLAIN.items() for spelling in spellings.split()}
    return units | {symbol.casefold(): Unit(symbol, symbol) for symbol in DECIBELS}


_UNITS = _by_spelling()


def plain(text: str) -> str:
    """The text with ordinary digits, brackets, minus and degree signs."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", text.translate(str.maketrans("º˚\N{MINUS SIGN}\N{EN DASH}", "°°--")))


@lru_cache(1000)
def unit_of(text: str) -> Unit | None:
    """The unit that a text such as "[mV]" or "units of pi" names, or None if it is not known."""
    text = plain(text).casefold().replace("π", "pi")
    text = re.sub(r"^\W*(in\b|units of|multiples of|[x\N{MULTIPLICATION SIGN}](?=\s*2?\s*pi))", "", text)
    return _UNITS.get(re.sub(r"[\s._*^·\[\]()]", "", text))


def base_of(text: str) -> str | None:
    """The base of the unit that a text names, such as "V" for "mV", or None if it is not known."""
    unit = unit_of(text)
    return unit.base if unit else None

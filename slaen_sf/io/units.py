"""The units that lab files are written in."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple


class Unit(NamedTuple):
    symbol: str
    base: str
    """Units with one base convert into each other."""
    factor: float = 1.0
    """One of this unit, in its base."""


RADIAN, DEGREE = Unit("rad", "rad"), Unit("deg", "rad", math.pi / 180)
DECIBELS = ("dBm", "dB", "dBV", "dBuV", "dBmV", "dBc", "dBm/Hz", "dBc/Hz", "dBFS")
NOISE_LEVELS = (*DECIBELS, "V^2", "V^2/Hz", "W/Hz", "V/sqrt(Hz)")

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
_UNITS = {
    start + spelling: Unit(
        prefix + unit.symbol, unit.base, unit.factor * size ** (1 + unit.base.startswith("V^2"))
    )
    for unit, spellings in _WITH_PREFIXES.items()
    for spelling in spellings.split()
    for prefix, (starts, size) in _PREFIXES.items()
    for start in starts.split("|")
}
_UNITS |= {spelling: unit for unit, spellings in _PLAIN.items() for spelling in spellings.split()}
_UNITS |= {symbol.casefold(): Unit(symbol, symbol) for symbol in DECIBELS}


def plain(text: str) -> str:
    """With ordinary digits, brackets, minus and degree signs."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", text.translate(str.maketrans("º˚\N{MINUS SIGN}\N{EN DASH}", "°°--")))


@lru_cache(1000)
def unit_of(text: str) -> Unit | None:
    """None if it is not known."""
    text = plain(text).casefold().replace("π", "pi")
    text = re.sub(r"^\W*(in\b|units of|multiples of|[x\N{MULTIPLICATION SIGN}](?=\s*2?\s*pi))", "", text)
    return _UNITS.get(re.sub(r"[\s._*^·\[\]()]", "", text))

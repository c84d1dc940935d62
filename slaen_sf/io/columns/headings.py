"""The words of a column's name, and its unit."""

import re
from typing import NamedTuple

from slaen_sf.io.units import plain, unit_of

ANGLE_WORDS = frozenset({"phase", "phases", "angle", "angles", "phi", "theta", "thetas", "phis", "φ", "θ"})
OSCILLATOR_WORDS = frozenset(
    {"lo", "local", "oscillator", "homodyne", "quadrature", "detection", "set", "setting", "setpoint"}
)
"""Beside one of `ANGLE_WORDS`, these say that the angle was set and not measured."""
RAMP_WORDS = frozenset({"piezo", "pzt", "ramp"})
_LABEL_WORDS = frozenset({"label", "labels", "class", "classes", "target", "y"})
_BESIDE_LABEL = frozenset({"id", "name", "true"})

_CAMEL_BREAK = r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
"""The gaps in loPhase and in QData, but not the one in mV."""
_NUMBERED_NAME = re.compile(r"([A-Za-z][a-z]*)(?:([0-9]+)|\[([0-9]+)\])")
"""As in s12 and X[12]. A wide table has little else, so these take a shortcut."""
_BRACKETED = re.compile(r"(.*?)[\[({<]((?:[^\[({<]|\(\w+\))*)[\])}>]([^\[({<]*)")
"""The text before, within and after the last brackets, which may hold others, as in (V/sqrt(Hz))."""
_UNIT_AFTER_MARK = re.compile(r"([^/]+?)(?:\s*/\s*|[\s_]in[\s_](?!phase))([^\s/]+)", re.IGNORECASE)
"""As in X/statV and X in statV, where even an unknown word is a unit."""
_ARGUMENT = re.compile(r"t|z|theta|phi|θ|φ")
"""As in I(t), where it stands in the place of a unit."""
_CHANNEL = re.compile(r"(ch|channel|ai|det|input|s) ?\d+", re.IGNORECASE)
_RATHER_NAMES = ("a", "s", "w", "as", "v2")
"""Channel A is not in amperes, and X_s not in seconds."""


class Heading(NamedTuple):
    """A column's name, taken apart.

    Attributes:
        name: without the unit.
        words: the name's words and numbers, in lower case.
        unit: as written, or empty.
    """

    name: str
    words: tuple[str, ...]
    unit: str

    def has(self, words: frozenset[str]) -> bool:
        """Whether one of `words` is in the name."""
        return not words.isdisjoint(self.words)

    def says(self, words: frozenset[str], beside: frozenset[str] = frozenset()) -> bool:
        """Whether the name has one of `words`, and nothing else but those in `beside`."""
        return self.has(words) and (words | beside).issuperset(self.words)

    @property
    def is_angle(self) -> bool:
        return self.says(ANGLE_WORDS, OSCILLATOR_WORDS | {"of"})

    @property
    def is_label(self) -> bool:
        return self.says(_LABEL_WORDS, _BESIDE_LABEL)


def heading(text: str, unit_below: str = "") -> Heading:
    """The heading of a column with this name, and this entry in a row of units."""
    if not unit_below and (numbered := _NUMBERED_NAME.fullmatch(text)):
        return Heading(text, (numbered[1].lower(), numbered[2] or numbered[3]), "")
    name, unit = _name_and_unit(plain(text).strip())
    below = plain(unit_below).strip("[]() -")
    if unit and below and (unit_of(unit) or unit) != (unit_of(below) or below):
        unit = f"{unit} or {below}"  # which is no known unit, so the user must choose
    spaced = re.sub(_CAMEL_BREAK, " ", name).casefold().replace("_", " ")
    spaced = re.sub(r"\blo(?=phase|angle)", "lo ", spaced)
    spaced = re.sub(r"\bin[\W_]?phase", "i", spaced)
    return Heading(name, tuple(re.findall(r"[^\W\d]+|\d+", spaced)), unit or below)


def _name_and_unit(text: str) -> tuple[str, str]:
    """The unit stands in brackets, or is a known one at the end, or follows a slash or the word "in"."""
    if bracketed := _BRACKETED.fullmatch(text):
        before, inside, after = (part.strip() for part in bracketed.groups())
        outside = f"{before} {after}".strip()
        if _ARGUMENT.fullmatch(inside):
            return _name_and_unit(outside)
        if not (inside.isdecimal() or _CHANNEL.fullmatch(inside)):
            return outside, inside.strip("-")

    gaps = r"[\s_/,:.-]+|(?=°)" if re.search(r"[\s_/]", text) else rf"[,:.-]+|(?=°)|{_CAMEL_BREAK}"
    for gap in re.finditer(gaps, text):
        name = text[: gap.start()]
        rest = text[gap.end() :].replace("_", " ")
        if name and rest.lower() not in _RATHER_NAMES and unit_of(rest):
            return name, rest

    marked = _UNIT_AFTER_MARK.fullmatch(text)
    return (marked[1], marked[2]) if marked and not _CHANNEL.fullmatch(marked[2]) else (text, "")

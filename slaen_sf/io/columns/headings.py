"""The words of a column's name, and its unit."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from slaen_sf.io.units import Unit, plain, unit_of

ANGLE_WORDS = frozenset({"phase", "phases", "angle", "angles", "phi", "theta", "thetas", "phis", "φ", "θ"})
OSCILLATOR_WORDS = frozenset(
    {"lo", "local", "oscillator", "homodyne", "quadrature", "detection", "set", "setting", "setpoint"}
)
RAMP_WORDS = frozenset({"piezo", "pzt", "ramp"})
_BREAK = r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
_SHORT_NAME = re.compile(r"([A-Za-z][a-z]*)(?:([0-9]+)|\[([0-9]+)\])")
_ARGUMENT = re.compile(r"t|z|theta|phi|θ|φ")
"""As in I(t), where it stands in the place of a unit."""


class Heading(NamedTuple):
    name: str
    """Without the unit."""
    words: tuple[str, ...]
    unit: str
    """As written, or empty."""

    def says(self, words: frozenset[str], others: frozenset[str] = frozenset()) -> bool:
        """Whether the whole name consists of one of `words`, and perhaps of `others`."""
        return bool(words.intersection(self.words)) and (words | others).issuperset(self.words)

    @property
    def is_angle(self) -> bool:
        return self.says(ANGLE_WORDS, OSCILLATOR_WORDS | {"of"})


def heading(text: str, unit_below: str = "") -> Heading:
    if not unit_below and (short := _SHORT_NAME.fullmatch(text)):  # as most are in a wide table
        return Heading(text, (short[1].lower(), short[2] or short[3]), "")
    name, unit = _split(plain(text).strip())
    below = plain(unit_below).strip("[]() -")
    if unit and below and (unit_of(unit) or unit) != (unit_of(below) or below):
        unit = f"{unit} or {below}"
    spaced = re.sub(_BREAK, " ", name).casefold()
    spaced = re.sub(r"\bin[\W_]?phase", "i", re.sub(r"\blo(?=phase|angle)", "lo ", spaced.replace("_", " ")))
    return Heading(name, tuple(re.findall(r"[^\W\d]+|\d+", spaced)), unit or below)


def _split(text: str) -> tuple[str, str]:
    if bracket := re.fullmatch(r"(.*?)[\[({<]((?:[^\[({<]|\(\w+\))*)[\])}>]([^\[({<]*)", text):
        before, inside, after = (part.strip() for part in bracket.groups())
        if _ARGUMENT.fullmatch(inside):
            return _split(f"{before} {after}".strip())
        if not (inside.isdecimal() or _is_channel(inside)):
            return f"{before} {after}".strip(), inside.strip("-")
    has_gaps = re.search(r"[\s_/]", text)
    for gap in re.finditer(r"[\s_/,:.-]+|(?=°)" if has_gaps else rf"[,:.-]+|(?=°)|{_BREAK}", text):
        name, rest = text[: gap.start()], text[gap.end() :]
        # Channel A is not in amperes, and X_s not in seconds.
        if name and rest.lower() not in ("a", "s", "w", "as", "v2") and unit_of(rest.replace("_", " ")):
            return name, rest.replace("_", " ")
    marked = re.fullmatch(r"([^/]+?)(?:\s*/\s*|[\s_]in[\s_](?!phase))([^\s/]+)", text, re.IGNORECASE)
    return (marked[1], marked[2]) if marked and not _is_channel(marked[2]) else (text, "")


def _is_channel(text: str) -> bool:
    return bool(re.fullmatch(r"(ch|channel|ai|det|input|s) ?\d+", text, re.IGNORECASE))


class Numbered(NamedTuple):
    """The one number in which some names differ, as in lo_000, lo_030 and lo_22p5."""

    numbers: list[float]
    unit: Unit | None
    """An angle's, if one follows the number."""
    is_angle: bool
    """Whether the word before the number is an angle's name."""
    is_other: bool
    """Whether it is a channel's, has another unit, or is only the start of a number, as in 22_5."""


def numbered(names: Sequence[str]) -> Numbered | None:
    number = r"((?:(?<![^\W_])-)?(?:\d+(?:[.,p]\d+)?|(?<![^\s=-])\.\d+)(?:e[+-]?\d+(?![^\W_]))?)"
    parts = [re.split(number, plain(name).casefold()) for name in names]
    if len(names) < 2 or len({tuple(part[::2]) for part in parts}) > 1:
        return None
    varying = [k for k in range(1, len(parts[0]), 2) if len({part[k] for part in parts}) > 1]
    if len(varying) != 1:
        return None
    [k] = varying
    before, after = (re.findall(r"°|[^\W\d_]+", parts[0][k + side]) for side in (-1, 1))
    units = [unit for word in after[:1] + before[-1:] if (unit := unit_of(word)) and unit.base == "rad"]
    numbers = [float(re.sub("[,p]", ".", part[k])) for part in parts]
    is_angle = bool(ANGLE_WORDS.intersection(before[-1:])) and "=" in parts[0][k - 1] and not after
    following = "".join(parts[0][k + 1 : k + 3])
    has_unit = after[:1] and following.lstrip().startswith(after[0]) and unit_of(after[0])
    is_channel = bool(re.search(r"(ch|channel)[ _]?$", parts[0][k - 1]))
    is_other = following in ("_5", "_25", "_75") or (not units and (is_channel or bool(has_unit)))
    return Numbered(numbers, units[0] if units else None, is_angle, is_other)

"""Names of files or columns that differ in one number, as lo_000, lo_030 and lo_22p5 do."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from slaen_sf.io.columns.headings import ANGLE_WORDS
from slaen_sf.io.units import Unit, base_of, plain, unit_of

_SIGNED_NUMBER = re.compile(r"([+-]*)((?:\d+(?:[.,p]\d+)?|(?<![^\s=-])\.\d+)(?:e[+-]?\d+(?![^\W_]))?)")
_IN_CODE = re.compile(
    r"(?<![^\W_])m\d|(?<![^\W_])\d{1,3}_\d+_?(deg|rad|pi|°)|\d_?(pi|π)[\W_]?(over)?\d|\d/\d", re.IGNORECASE
)
"""As in m45, 22_5deg, 3pi_4 and 3/4 pi, where the plain number is not the angle."""
_DECIMALS = ("_5", "_25", "_75")
"""What follows the 22 of 22_5."""


class NameSeries(NamedTuple):
    """The number in which some names differ, and what the words around it say.

    Attributes:
        numbers: one for each name.
        unit: an angle's unit, if one stands beside the number.
        is_named_angle: whether the names read like phi=0.5.
        is_no_angle: whether the number is a channel's, has another unit, or is only part of a code.
        may_be_negative: whether a hyphen before every number may as well be its sign, as in phi-45.
    """

    numbers: list[float]
    unit: Unit | None
    is_named_angle: bool
    is_no_angle: bool
    may_be_negative: bool


class _Name(NamedTuple):
    """A name, split at its numbers. There is one more of `texts`, which stand before, between and after."""

    texts: list[str]
    signs: list[str]
    numbers: list[str]


def name_series(names: Sequence[str]) -> NameSeries | None:
    """None unless the names differ in just one number."""
    splits = (_SIGNED_NUMBER.split(plain(name).casefold()) for name in names)
    parts = [_Name(split[::3], split[1::3], split[2::3]) for split in splits]
    if len(parts) < 2 or any(part.texts != parts[0].texts for part in parts):
        return None
    first = parts[0]
    places = range(len(first.numbers))
    varying = [k for k in places if len({part.signs[k] + part.numbers[k] for part in parts}) > 1]
    if len(varying) != 1:
        return None
    [place] = varying
    before, after = first.texts[place : place + 2]

    sizes = [float(re.sub("[,p]", ".", part.numbers[place])) for part in parts]
    signs = [part.signs[place] for part in parts]
    # A hyphen that joins every number to what precedes it is surely no sign if it also stands before a 0.
    joins = before[-1].isalnum() if before else place > 0
    has_hyphen = joins and all(sign.startswith("-") for sign in signs)
    if has_hyphen:
        signs = [sign[1:] for sign in signs]
    numbers = [-size if sign.endswith("-") else size for sign, size in zip(signs, sizes, strict=True)]

    word_before = "".join(re.findall(r"°|[^\W\d_]+", before)[-1:])
    word_after = "".join(re.findall(r"°|[^\W\d_]+", after)[:1])
    unit = next((unit_of(word) for word in (word_after, word_before) if base_of(word) == "rad"), None)
    has_other_unit = after.lstrip().startswith(word_after) and unit_of(word_after)
    is_channel = re.search(r"(ch|channel)[ _]?$", before)
    is_code = after + "".join(first.numbers[place + 1 : place + 2]) in _DECIMALS
    return NameSeries(
        numbers,
        unit,
        is_named_angle=word_before in ANGLE_WORDS and "=" in before and not word_after,
        is_no_angle=is_code
        or any(map(_IN_CODE.search, names))
        or bool(not unit and (is_channel or has_other_unit)),
        may_be_negative=has_hyphen and not any(signs) and 0 not in sizes,
    )

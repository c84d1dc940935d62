"""Which of the lines above a table give its columns' names and units. They are listed upwards from it."""

import re
from collections.abc import Sequence
from itertools import count, islice
from typing import NamedTuple

from slaen_sf.io.tables.dialect import STAMP, WHITESPACE, Dialect, Line
from slaen_sf.io.units import unit_of

_KNOWN_NAME = re.compile(
    r"([xyiqp]|time|quadrature|outcome|phase|angle|phi|theta|label|class)\W*([\[(].*)?", re.IGNORECASE
)
_UNIT_SETTING = re.compile(r"\W*([xy]|horizontal|vertical)[ _-]*(axis )?units?\b", re.IGNORECASE)
_START_MARK = re.compile(r"\W*(begin|data)\W*", re.IGNORECASE)
_NEAR = 4
"""Names stand at most so many lines above the table."""


class Header(NamedTuple):
    names: Line
    units: Line | None = None
    bad_row: int | None = None
    """A line below the names that has no numbers, and yet must be a row."""
    columns: Sequence[int] = ()
    """Those that have the names, if some before them have none."""

    def cells(self) -> tuple[list[str], list[str]]:
        names = dict(zip(self.columns or count(), self.names.cells, strict=False))
        return [names.get(i, "") for i in range(max(names) + 1)], self.units.cells if self.units else []

    def lines(self) -> list[int]:
        return [line.index + k for line in (self.names, self.units) if line for k in range(line.height)]


def header_in_words(titles: list[Line], width: int, padded_width: int) -> Header | None:
    """`padded_width` counts the empty cells at the end of a row, which may have names."""

    def fits(line: Line) -> bool:
        if line.is_comment or line.dialect.separator == WHITESPACE:  # where prose has many cells too
            return len(line.cells) in (width, padded_width)
        return len(line.cells) >= width

    titles = [line for line in titles if not _UNIT_SETTING.match(line.text)]
    if titles and width > 2 and _START_MARK.fullmatch(titles[0].text):
        del titles[0]
    resplit = (line if fits(line) else _resplit(line, width) or line for line in titles)
    near = list(islice((line for line in resplit if fits(line) or not line.is_comment), _NEAR))
    units = _row_of_units([line for line in near if fits(line) or (line is near[0] and line.cells[1:])])
    candidates = [line for line in near if fits(line) and line is not units]
    if not candidates:
        return Header(near[0]) if near and fits(near[0]) else None

    names = _names(candidates, units)
    if units or names is near[0]:
        return Header(names, units)
    if not are_plain_names(names.cells):  # it is a setting, since other lines stand below it
        return None
    is_row_below = fits(near[0]) and not near[0].is_comment
    return Header(names, bad_row=near[0].index if is_row_below else None)


def _names(candidates: list[Line], units: Line | None) -> Line:
    """They stand above their units, or else right above the table, unless another line has plainer ones."""
    usual = next((line for line in candidates if not units or line.index < units.index), candidates[0])
    if are_plain_names(usual.cells):
        return usual
    for line in candidates:
        # A setting such as Phase,auto has a plain name too, so a line that stands higher needs more of them.
        cells = line.cells[:40]
        is_favoured = line.index > usual.index or (usual.is_comment and usual.numbers)  # a row switched off
        needed = 1 if is_favoured else min(2, len(cells)) if usual.is_comment else len(cells)
        if not line.numbers and are_plain_names(cells) and sum(map(_is_plain_name, cells)) >= needed:
            return line
    return usual


def short_header(titles: list[Line], width: int, rows: list[Line]) -> Header | None:
    """Too few names: R writes none above its row names, tabs may pad the rows, and a last may be empty."""
    line = next((line for line in titles if not line.is_comment), None)
    filled = [i for i, cell in enumerate(rows[0].cells) if cell]
    if line and len(line.cells) == len(filled) < width and all(map(_is_plain_name, line.cells)):
        return Header(line, columns=filled)
    if line is None or len(line.cells) != width - 1:
        return None
    row, separator = rows[0].text.rstrip("\r\n"), line.dialect.separator
    if len(line.cells) > 1 and line.text.endswith(separator) and not row.endswith(separator):
        return Header(line)
    firsts = [row.cells[0] for row in rows]
    are_row_names = row.startswith('"') or (len(line.cells) > 1 and all(map(str.isdecimal, firsts)))
    quoted_alike = line.text.startswith('"') == row.startswith('"')
    are_unique = len(set(firsts)) == len(firsts)
    return Header(line, columns=range(1, width)) if are_row_names and quoted_alike and are_unique else None


def units_in_a_setting(titles: list[Line], width: int) -> list[str]:
    """As in LabVIEW's `Y_Unit_Label,Volts,mV`, with a cell for each column but the first."""
    for line in titles:
        key, *units = line.cells or [""]
        is_for_columns = re.fullmatch(r"(y|v|vertical)?[ _]?units?([ _]label)?:?", key, re.IGNORECASE)
        if is_for_columns and 2 < len(line.cells) == width and "unit" not in "".join(units).lower():
            return ["", *units]
    return []


def _resplit(line: Line, width: int) -> Line | None:
    """Names with other separators than their rows have, as `np.savetxt` lets one write them."""
    text = re.sub(r"^\s*columns?\s*[:=]", "", line.text, flags=re.IGNORECASE).strip()
    for separator in "\t", ";", ",", r"\s\s+", r"(?<=[\])])\s+", r"\s+(?![\[(])":
        cells = [cell.strip() for cell in re.split(separator, text)]
        if len(cells) == width and sum(map(_is_plain_name, cells)) >= 2:
            return Line(line.index, "\t".join(cells), Dialect("\t", "."), line.is_comment, line.height)
    return None


def are_plain_names(cells: list[str]) -> bool:
    """Whether some are names that prose would not have, and none is a setting's date or time."""
    return any(map(_is_plain_name, cells[:40])) and not any(map(STAMP.match, cells[:40]))


def are_units(cells: list[str]) -> bool:
    return all(_is_unit(cell) for cell in cells if cell)


def _is_plain_name(cell: str) -> bool:
    with_unit = re.fullmatch(r"[^\[(]+[\[(](.+)[\])]", cell)
    return bool(_KNOWN_NAME.fullmatch(cell) or (with_unit and unit_of(with_unit[1])))


def _row_of_units(lines: list[Line]) -> Line | None:
    """Remarks may stand below it, as Origin writes them. Right above the table, it may have unknown units."""
    for line in lines:
        if are_units(line.cells):
            return line
        # Among other words, A and W are names. Beside a number, a unit belongs to a setting.
        is_paired = line is lines[0] and len(lines) > 1 and not re.search(r"\d\.\d\W*$", lines[1].text)
        if is_paired and any(_is_unit(cell) for cell in line.cells[:40] if cell.lower() not in ("a", "w")):
            return line
    return None


def _is_unit(cell: str) -> bool:
    return bool(re.fullmatch(r"[\[(].*[\])]|-|°.|%", cell) or unit_of(cell))

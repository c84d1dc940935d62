"""Which of the lines above a table give its columns' names and units.

Those lines are its *titles*, and are always listed upwards from the table, so that the nearest comes first.
"""

import re
from collections.abc import Sequence
from itertools import count, islice
from typing import NamedTuple

from slaen_sf.io.tables.dialect import STAMP, WHITESPACE, Dialect, Line
from slaen_sf.io.tables.numerals import SAMPLE_COLUMNS
from slaen_sf.io.units import unit_of

_KNOWN_NAME = re.compile(
    r"([xyiqp]|time|quadrature|outcome|phase|angle|phi|theta|label|class)\W*([\[(].*)?", re.IGNORECASE
)
_UNIT_SETTING = re.compile(r"\W*([xy]|horizontal|vertical)[ _-]*(axis )?units?\b", re.IGNORECASE)
_UNITS_KEY = re.compile(r"(y|v|vertical)?[ _]?units?([ _]label)?:?", re.IGNORECASE)
_START_MARK = re.compile(r"\W*(begin|data)\W*", re.IGNORECASE)
_NAME_SEPARATORS = "\t", ";", ",", r"\s\s+", r"(?<=[\])])\s+", r"\s+(?![\[(])"
"""From the surest to single spaces, which may as well stand within a name."""
_NEAR = 4
"""Names stand at most so many lines above the table, which leaves room for units and two remarks."""


class Header(NamedTuple):
    """The lines that head a table.

    Attributes:
        names: the line with the names.
        units: the line with the units, if there is one.
        bad_row: the index of a line below the names that has no numbers, and yet must be a row.
        columns: those that the names belong to, if some before them have none.
    """

    names: Line
    units: Line | None = None
    bad_row: int | None = None
    columns: Sequence[int] = ()

    def column_names(self) -> list[str]:
        names = dict(zip(self.columns or count(), self.names.cells, strict=False))
        return [names.get(column, "") for column in range(max(names) + 1)]

    def indices(self) -> list[int]:
        """The lines of the file that it takes."""
        lines = filter(None, (self.names, self.units))
        return [index for line in lines for index in range(line.index, line.index + line.height)]


def full_header(titles: list[Line], width: int, padded_width: int) -> Header | None:
    """A header with a name for each of `width` columns. `padded_width` counts empty cells at a row's end."""

    def fits(line: Line) -> bool:
        if line.is_comment or line.dialect.separator == WHITESPACE:  # where prose has many cells too
            return len(line.cells) in (width, padded_width)
        return len(line.cells) >= width

    titles = [line for line in titles if not _UNIT_SETTING.match(line.text)]
    if titles and width > 2 and _START_MARK.fullmatch(titles[0].text):
        del titles[0]
    split = (line if fits(line) else _split_anew(line, width) for line in titles)
    near = list(islice((line for line in split if fits(line) or not line.is_comment), _NEAR))
    if not near:
        return None
    nearest = near[0]

    # A row of units may end early, since the last columns need have none.
    units = _row_of_units([line for line in near if fits(line) or (line is nearest and len(line.cells) > 1)])
    candidates = [line for line in near if fits(line) and line is not units]
    if not candidates:
        return Header(nearest) if fits(nearest) else None
    names = _row_of_names(candidates, units)
    if units or names is nearest:
        return Header(names, units)
    if not are_plain_names(names.cells):  # it is a setting, since other lines stand below it
        return None
    is_row_below = fits(nearest) and not nearest.is_comment
    return Header(names, bad_row=nearest.index if is_row_below else None)


def short_header(titles: list[Line], width: int, rows: list[Line]) -> Header | None:
    """A header with too few names: tabs pad the rows, the last name is empty, or R's row names have none."""
    line = next((line for line in titles if not line.is_comment), None)
    if line is None:
        return None
    first_row = rows[0]
    filled = [column for column, cell in enumerate(first_row.cells) if cell]
    if len(line.cells) == len(filled) < width and all(map(_is_plain_name, line.cells)):
        return Header(line, columns=filled)
    if len(line.cells) != width - 1:
        return None
    separator = line.dialect.separator
    if len(line.cells) > 1 and line.text.endswith(separator) and not first_row.text.endswith(separator):
        return Header(line)

    row_names = [row.cells[0] for row in rows]
    is_quoted = first_row.text.startswith('"')
    are_numbers = len(line.cells) > 1 and all(map(str.isdecimal, row_names))
    are_as_in_r = (is_quoted or are_numbers) and line.text.startswith('"') == is_quoted
    return Header(line, columns=range(1, width)) if are_as_in_r and len(set(row_names)) == len(rows) else None


def units_in_a_setting(titles: list[Line], width: int) -> list[str]:
    """Units as in LabVIEW's `Y_Unit_Label,Volts,mV`, which has a cell for each column but the first."""
    for line in titles:
        if 2 < len(line.cells) == width:
            key, *units = line.cells
            if _UNITS_KEY.fullmatch(key) and "unit" not in "".join(units).lower():
                return ["", *units]
    return []


def are_plain_names(cells: list[str]) -> bool:
    """Whether some are names that prose would not have, and none is a setting's date or time."""
    cells = cells[:SAMPLE_COLUMNS]
    return any(map(_is_plain_name, cells)) and not any(map(STAMP.match, cells))


def are_units(cells: list[str]) -> bool:
    """Whether all cells that are not empty look like units."""
    return all(_is_unit(cell) for cell in cells if cell)


def _row_of_names(candidates: list[Line], units: Line | None) -> Line:
    """Names stand above their units, or else right above the table, unless another line has plainer ones."""
    usual = next((line for line in candidates if not units or line.index < units.index), candidates[0])
    if are_plain_names(usual.cells):
        return usual
    is_switched_off_row = usual.is_comment and usual.numeric
    for line in candidates:
        cells = line.cells[:SAMPLE_COLUMNS]
        # A setting such as Phase,auto has a plain name too, so a line that stands higher needs more of them.
        if line.index > usual.index or is_switched_off_row:
            needed = 1
        else:
            needed = min(2, len(cells)) if usual.is_comment else len(cells)
        if not line.numeric and are_plain_names(cells) and sum(map(_is_plain_name, cells)) >= needed:
            return line
    return usual


def _row_of_units(lines: list[Line]) -> Line | None:
    """A line of units, which remarks may follow. Right between names and rows, one known unit is enough."""
    if len(lines) > 1:
        # Among other words, A and W are names. Below a line that ends in a number, a unit is a setting's.
        cells = [cell for cell in lines[0].cells[:SAMPLE_COLUMNS] if cell.lower() not in ("a", "w")]
        if any(map(_is_unit, cells)) and not re.search(r"\d\.\d\W*$", lines[1].text):
            return lines[0]
    return next((line for line in lines if are_units(line.cells)), None)


def _split_anew(line: Line, width: int) -> Line:
    """The line split by another separator, as `np.savetxt` allows, if that gives plain names."""
    text = re.sub(r"^\s*columns?\s*[:=]", "", line.text, flags=re.IGNORECASE).strip()
    for separator in _NAME_SEPARATORS:
        cells = [cell.strip() for cell in re.split(separator, text)]
        if len(cells) == width and sum(map(_is_plain_name, cells)) >= 2:
            return Line(line.index, "\t".join(cells), Dialect("\t"), line.is_comment, line.height)
    return line


def _is_plain_name(cell: str) -> bool:
    """Whether it is a name that the readers know, or any name with a known unit in brackets."""
    with_unit = re.fullmatch(r"[^\[(]+[\[(](.+)[\])]", cell)
    return bool(_KNOWN_NAME.fullmatch(cell) or (with_unit and unit_of(with_unit[1])))


def _is_unit(cell: str) -> bool:
    return bool(re.fullmatch(r"[\[(].*[\])]|-|°.|%", cell) or unit_of(cell))

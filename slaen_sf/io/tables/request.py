"""What the caller of a reader knows about a file, and how its option `record` picks a part of one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slaen_sf.io.reading import few

type Column = int | str
"""A name in any case, or a position counted from 0, or from -1 backwards."""

_SHOTS_PER_TRACE = 10
"""A trace has at least so many times as many shots as the file has traces."""
_LONGEST_MENU = 40


class Request(NamedTuple):
    """The options of a reader that bear on how a file becomes a table.

    Attributes:
        skip, decimal, header, record: the readers' options of those names.
        columns: those that were asked for by name, which choose among a file's arrays.
        of_shots: whether the rows are shots. These far outnumber the columns, and have no labels.
        traces: how many there are, if a list of angles tells, or else 0.
        apart: arrays such as the vacuum, which are read on their own if they do not fit beside the others.
    """

    skip: int = 0
    decimal: str | None = None
    header: bool | None = None
    record: int | str | None = None
    columns: Sequence[Column] = ()
    of_shots: bool = False
    traces: int = 0
    apart: Sequence[Column] = ()

    def lies_sideways(self, rows: int, width: int) -> bool:
        """Whether numbers of this shape have a trace in each row, and must be transposed."""
        if width <= rows or width == self.traces:
            return False
        return rows <= 2 or (self.of_shots and (width >= _SHOTS_PER_TRACE * rows or rows == self.traces))


class SeveralTables(ValueError):
    """The file holds more than one table, and nothing says which to take.

    Attributes:
        stacked: the shape of the file's only array, if the tables are its slices.
    """

    stacked: tuple[int, ...] = ()


def pick(record: int | str | None, kind: str, choices: Mapping[str, str]) -> str:
    """The one of `choices` that `record` names or numbers. Each has a remark, for the message."""
    names = list(choices)
    if not names:
        raise ValueError("it is empty")
    if record is None:
        if len(names) > 1:
            raise SeveralTables(f"it holds {len(names)} {kind}, so give record as one of: {menu(choices)}")
        return names[0]
    if record in names:
        return str(record)
    for name in names:
        if name.casefold() == str(record).casefold():
            return name
    if str(record).isdecimal() and int(record) < len(names):
        return names[int(record)]
    raise ValueError(f"record must be one of its {kind} ({menu(choices)}), got {record!r}")


def menu(choices: Mapping[str, str]) -> str:
    """The names with their remarks, for a message."""
    return ", ".join(few([f"{name!r}{remark}" for name, remark in choices.items()], _LONGEST_MENU))

"""What a reading used of its files, and what it left out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from slaen_sf.display import html_summary

_MOST_FILES = 4
_MOST_COLUMNS = 8
"""Of more files or columns than these, a summary shows only the first and the last."""


@dataclass(frozen=True)
class ColumnUse:
    """What became of one column.

    Attributes:
        column: its number, from 0.
        name: as the file gives it, or empty.
        role: what it was used as, or why it was left out.
        unit: the one that it was taken to be in.
    """

    column: int
    name: str
    role: str
    unit: str | None = None

    def __str__(self) -> str:
        return f"{self.column} {self.name!r}" if self.name else str(self.column)


@dataclass(frozen=True)
class FileUse:
    """What became of one table.

    Attributes:
        file: its path, and its sheet or record.
        rows: how many were used.
        place: where those stand, such as "lines 2 to 201".
        used, left_out: each of its columns is in one of these.
        also_left_out: lines, arrays and sheets, in words.
    """

    file: str
    rows: int
    place: str
    used: tuple[ColumnUse, ...]
    left_out: tuple[ColumnUse, ...]
    also_left_out: tuple[str, ...]

    def summary(self) -> dict[str, str]:
        """Lines of text by their titles."""
        left_out = [*_by_role(self.left_out, "{} ({})"), *self.also_left_out]
        return {
            "file": f"{self.file}, {self.rows:,} rows ({self.place})",
            "used": "; ".join(few(_by_role(self.used, "{} as {}"), _MOST_COLUMNS)),
            "left out": "; ".join(left_out) or "nothing",
        }


@dataclass(frozen=True, repr=False)
class Reading:
    """The columns, units and rows that were read, and all that was left out.

    Printing it gives a few lines, in which long lists are cut short. `as_dict()` holds everything.

    Attributes:
        files: one entry for each table that was read.
        notes: what was done to the numbers, such as a conversion or a fitted span.

    Examples:
        >>> import pathlib, tempfile, slaen_sf as sl
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = (path := pathlib.Path(folder, "run.csv")).write_text("phase (deg),x\\n0,1.5\\n90,0.5\\n")
        ...     reading = sl.read_homodyne(path).reading
        >>> reading.summary()["used"]
        "column 1 'x' as outcomes; column 0 'phase (deg)' as angles in deg"
    """

    files: tuple[FileUse, ...] = ()
    notes: tuple[str, ...] = ()

    def summary(self) -> dict[str, str]:
        """Lines of text by their titles."""
        lines: dict[str, str] = {}
        count = len(self.files)
        for number, file in enumerate(self.files, 1):
            if count <= _MOST_FILES or number in (1, count - 1, count):
                suffix = f" {number}" if count > 1 else ""
                lines |= {title + suffix: text for title, text in file.summary().items()}
            elif number == 2:
                lines[f"files 2 to {count - 2}"] = _in_brief(self.files[1:-2])
        if self.notes:
            lines["note"] = "; ".join(few(list(dict.fromkeys(self.notes))))
        return lines

    def as_dict(self) -> dict[str, Any]:
        """All of it, as JSON can hold it."""
        return asdict(self)

    def __repr__(self) -> str:
        return "\n".join(f"{title.capitalize()}: {text}" for title, text in self.summary().items())

    def _repr_html_(self) -> str:
        return html_summary("Reading", self.summary())


def few(items: Sequence[object], most: int = 20) -> list[str]:
    """The items as text, without the middle of a list that has more than `most`."""
    if len(items) <= most:
        return [str(item) for item in items]
    return [*map(str, items[: most - 2]), f"... {len(items) - most + 1:,} more ...", str(items[-1])]


def listed(noun: str, numbers: Sequence[int]) -> str:
    """Numbered things in words, as in "line 4" or "2 lines (4, 9)"."""
    if len(numbers) == 1:
        return f"{noun} {numbers[0]}"
    return f"{len(numbers):,} {noun}s ({', '.join(few(numbers))})"


def _in_brief(files: Sequence[FileUse]) -> str:
    rows = f"{sum(file.rows for file in files):,} rows"
    unused = sorted({column.name or str(column) for file in files for column in file.left_out})
    return f"{rows}, leaving out columns {', '.join(few(unused))}" if unused else rows


def _by_role(columns: Sequence[ColumnUse], form: str) -> list[str]:
    """One phrase for each role and unit. `form` takes the columns, and then their role."""
    groups: dict[str, list[ColumnUse]] = {}
    for column in columns:
        role = f"{column.role} in {column.unit}" if column.unit else column.role
        groups.setdefault(role, []).append(column)
    return [
        form.format(
            f"{'columns' if len(group) > 1 else 'column'} {', '.join(few(group, _MOST_COLUMNS))}", role
        )
        for role, group in groups.items()
    ]

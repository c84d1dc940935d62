"""What a reading used of its files, and what it left out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from slaen_sf.display import html_summary


@dataclass(frozen=True)
class ColumnUse:
    column: int
    name: str
    role: str
    """What it was used as, or why it was left out."""
    unit: str | None = None

    def __str__(self) -> str:
        return f"{self.column} {self.name!r}" if self.name else str(self.column)


@dataclass(frozen=True)
class FileUse:
    file: str
    rows: int
    place: str
    """Where those rows stand, such as "lines 2 to 201"."""
    used: tuple[ColumnUse, ...]
    left_out: tuple[ColumnUse, ...]
    also_left_out: tuple[str, ...]
    """Lines, arrays and sheets."""

    def summary(self) -> dict[str, str]:
        left_out = [*_grouped(self.left_out, "{} ({})"), *self.also_left_out]
        return {
            "file": f"{self.file}, {self.rows:,} rows ({self.place})",
            "used": "; ".join(few(_grouped(self.used, "{} as {}"), 8)),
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
        rows: dict[str, str] = {}
        count = len(self.files)
        for number, file in enumerate(self.files, 1):
            if count <= 4 or number in (1, count - 1, count):
                mark = f" {number}" if count > 1 else ""
                rows |= {title + mark: text for title, text in file.summary().items()}
            elif number == 2:
                between = self.files[1:-2]
                unused = {column.name or str(column) for file in between for column in file.left_out}
                rows[f"files 2 to {count - 2}"] = f"{sum(file.rows for file in between):,} rows" + (
                    f", leaving out columns {', '.join(few(sorted(unused)))}" if unused else ""
                )
        return rows | ({"note": "; ".join(few(list(dict.fromkeys(self.notes))))} if self.notes else {})

    def as_dict(self) -> dict[str, Any]:
        """All of it, as JSON can hold it."""
        return asdict(self)

    def __repr__(self) -> str:
        return "\n".join(f"{title.capitalize()}: {text}" for title, text in self.summary().items())

    def _repr_html_(self) -> str:
        return html_summary("Reading", self.summary())


def few(items: Sequence[object], most: int = 20) -> list[str]:
    """As text, without the middle of a long list."""
    if len(items) <= most:
        return [str(item) for item in items]
    return [*map(str, items[: most - 2]), f"... {len(items) - most + 1:,} more ...", str(items[-1])]


def _grouped(columns: Sequence[ColumnUse], form: str) -> list[str]:
    groups: dict[str, list[ColumnUse]] = {}
    for column in columns:
        groups.setdefault(column.role + (f" in {column.unit}" if column.unit else ""), []).append(column)
    return [
        form.format(f"column{'s' * (len(group) > 1)} {', '.join(few(group, 8))}", role)
        for role, group in groups.items()
    ]

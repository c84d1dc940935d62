"""Opens a file by its suffix, within the limit on its size."""

import copy
import csv
import os
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path, PurePath

import pandas as pd
from isal import igzip

from slaen_sf import checks, limits
from slaen_sf.io.reading import few
from slaen_sf.io.tables.arrays import read_arrays
from slaen_sf.io.tables.loaders import LOADERS
from slaen_sf.io.tables.request import Request, SeveralTables, pick
from slaen_sf.io.tables.table import Table
from slaen_sf.io.tables.text import read_text
from slaen_sf.io.tables.unpacking import Content, damaged, enforce_unpacked, opened

type File = str | os.PathLike[str]

_ARCHIVES = (".gz", ".zip")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_DEFLATE_RATIO = 1040
"""No byte of a gzip file unpacks to more."""


def read_table(path: File, request: Request) -> Table:
    """The table in a file of any format. Every refusal is a ValueError that starts with the path."""
    path = Path(path)
    checks.count("skip", request.skip, least=0)
    if request.decimal is not None:
        checks.one_of("decimal", request.decimal, (".", ","))
    size = path.stat().st_size
    limits.enforce(f"the size of {path} in bytes", size, limits.MAX_FILE_BYTES, "split the file")
    try:
        table = _read(path, path.name, request)
    except SeveralTables as error:
        error.args = (f"{path}: {error}",)
        raise
    except (ValueError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, csv.Error) as error:
        raise ValueError(f"{path}: {str(error).strip()}") from None
    return copy.replace(table, source=f"{path}{table.source}")


def files_in(folder: Path) -> list[Path]:
    """The files of a folder in order, without those that systems and editors leave there."""
    found = sorted(path for path in folder.iterdir() if path.is_file() and not _is_hidden(path))
    if not found:
        raise ValueError(f"{folder} holds no files")
    return found


def bare_name(path: File) -> str:
    """A file's name without its folder and suffixes, but with any decimal point, as in lo_22.5."""
    name = PurePath(path)
    if name.suffix.lower() in _ARCHIVES:
        name = name.with_suffix("")
    return name.name if name.suffix[1:2].isdigit() else name.stem


def _read(content: Content, name: str, request: Request) -> Table:
    suffix = PurePath(name).suffix.lower()
    if suffix in _ARCHIVES:
        if isinstance(content, bytes):
            raise ValueError(f"it holds another archive, {name!r}: unpack it first")
        if suffix == ".gz":
            return _read(_gunzipped(content), PurePath(name).stem, request)
        return _read_member(content, request)
    if suffix in _WORKBOOKS:
        _enforce_unzipped(content)
        return _read_sheet(content, request)
    if suffix in LOADERS:
        _enforce_unzipped(content)
        return read_arrays(content, suffix, request)
    if request.record is not None:
        raise ValueError("a text file holds one table, so give no record")
    return read_text(content, request)


def _enforce_unzipped(content: Content) -> None:
    """Applies the limit to what a zip file holds. Most workbooks and all .npz files are zip files too."""
    with opened(content) as file, suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        enforce_unpacked(sum(member.file_size for member in archive.infolist()))


def _gunzipped(path: Path) -> bytes:
    """A gzip file does not state its size, so a large one is measured first, keeping nothing."""
    with damaged("gzip file"), igzip.open(path) as file:
        if path.stat().st_size * _DEFLATE_RATIO > limits.MAX_FILE_BYTES:
            enforce_unpacked(file.seek(limits.MAX_FILE_BYTES + 1))
            file.seek(0)
        return file.read()


def _read_member(path: Path, request: Request) -> Table:
    """The table in one file of a zip archive. If there is only one, `record` is for what that holds."""
    _enforce_unzipped(path)
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name[-1] != "/" and not _is_hidden(PurePath(name))]
        if len(names) == 1 and request.record not in names:
            [name] = names
        else:
            name = pick(request.record, "files", dict.fromkeys(names, ""))
            request = request._replace(record=None)
        with damaged("zip file"):
            content = archive.read(name)
    return _as_part(_read(content, name, request), "file", name, names)


def _read_sheet(content: Content, request: Request) -> Table:
    """The table in one sheet of a workbook. It is read as text, so that the same rules find its header."""
    # The warning is for pandas, about how it calls calamine.
    quietly = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
    with damaged("workbook"), opened(content) as file, quietly:
        sheets = pd.read_excel(file, None, engine="calamine", header=None, dtype=object, na_filter=False)
    filled = {name: f" ({len(sheet):,} rows)" for name, sheet in sheets.items() if sheet.size}
    name = pick(request.record, "sheets", filled)
    text = sheets[name].replace(r"[\r\n]+", " ", regex=True).to_csv(sep="\t", header=False, index=False)
    table = read_text(text.encode(), request, separator="\t")
    if table.counted_in == "line":
        table = copy.replace(table, counted_in="row")
    return _as_part(table, "sheet", name, list(filled))


def _as_part(table: Table, kind: str, name: str, names: list[str]) -> Table:
    """The table of one sheet or zipped file, with the others listed as left out."""
    others = [f"{kind} {other!r}" for other in names if other != name]
    return copy.replace(table, source=f", {kind} {name!r}{table.source}").noting(*few(others))


def _is_hidden(path: PurePath) -> bool:
    return path.name.startswith((".", "~$")) or path.name.lower() in ("thumbs.db", "desktop.ini")

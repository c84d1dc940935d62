"""Writing files so that nothing is lost, and nothing in them runs."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
"""A spreadsheet evaluates a cell that starts with one of these."""


def check_writable(path: str | os.PathLike[str]) -> None:
    if _is_stream(Path(path)):
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"cannot write {path}: it is read-only")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: its folder is read-only")


def _is_stream(path: Path) -> bool:
    """A pipe or a device, which must not be replaced by a file."""
    return path.is_fifo() or path.is_char_device()


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    """After a crash the file holds either its old text or the new one. It keeps its permissions."""
    if _is_stream(Path(path)):
        Path(path).write_text(text, encoding="utf-8", newline="")
        return
    check_writable(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            if target.exists():
                _copy_access(target, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(source: Path, target: Path) -> None:
    with suppress(OSError, AttributeError):  # only for a member of that group, and not on Windows
        os.chown(target, -1, source.stat().st_gid)
    with suppress(OSError):  # some network drives have no permissions to set
        shutil.copystat(source, target)  # its mode, and any access control list


def plain_cell(value: object) -> object:
    """`value`, with an apostrophe in front if it is text that a spreadsheet would evaluate."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value

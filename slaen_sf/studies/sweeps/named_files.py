"""The files that a grid's value names. A row depends on their contents, as it does on the value itself."""

import glob
import hashlib
import os
from collections.abc import Mapping
from functools import partial
from numbers import Number
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_MOST_BYTES_READ = 2**30
"""Of one value's files. Past this, reading takes seconds, so they go by their sizes and times of change."""


def contents(value: Any, sweep_file: Path) -> list[Any]:
    """A description that changes whenever a file that `value` names does. Empty if it names none.

    A name is a path or a string anywhere inside the value: of a file, of a folder, or with wildcards. The
    sweep's own file and hidden files in a folder are left out.
    """
    files = [file for name in sorted(_names(value)) for file in _files(name)]
    files = [file for file in files if file.resolve() != sweep_file.resolve()]
    sizes = [file.stat().st_size for file in files]
    if sum(sizes) > _MOST_BYTES_READ:
        return [(file.name, size, file.stat().st_mtime_ns) for file, size in zip(files, sizes, strict=True)]
    return [(file.name, _sha256(file)) for file in files]


def _names(value: Any) -> set[str]:
    """The paths in a value, and the strings that could be paths."""
    names = set()
    visited: dict[int, Any] = {}  # it keeps each object alive, so that no id comes again
    waiting = [value]
    while waiting:
        match part := waiting.pop():
            case os.PathLike():
                names.add(os.fsdecode(part))
            case str() if any(map(str.isalnum, part)):  # "." and "/" are likelier marks than folders
                names.add(part)
            case str() | Number() | type() | ModuleType():
                pass
            case _ if id(part) not in visited:
                visited[id(part)] = part
                waiting += _parts(part)
    return names


def _parts(value: Any) -> list[Any]:
    """What a container or an object holds."""
    match value:
        case Mapping():
            return [*value.keys(), *value.values()]
        case list() | tuple() | set() | frozenset():
            return list(value)
        case np.ndarray():
            return value.ravel().tolist() if value.dtype.kind in "OUT" else []
        case partial():
            return [value.args, value.keywords]
        case FunctionType():
            return [value.__defaults__, value.__kwdefaults__]
    slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
    return [*getattr(value, "__dict__", {}).values(), *slots]


def _files(name: str) -> list[Path]:
    """The readable files behind a name, in a fixed order."""
    name = os.path.expanduser(name)
    if os.path.isdir(name):
        paths = glob.glob(os.path.join(glob.escape(name), "**"), recursive=True)
    elif os.path.exists(name) or "\0" in name:
        paths = [name]
    else:
        paths = glob.glob(name, recursive=True)
    return [Path(path) for path in sorted(paths) if os.path.isfile(path) and os.access(path, os.R_OK)]


def _sha256(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()

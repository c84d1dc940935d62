"""A hash of what a trial computes, equal from one process to the next."""

import dataclasses
import dis
import hashlib
import inspect
import pickle
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import numpy as np

_MUTATORS = {"append", "extend", "add", "insert", "update", "setdefault", "write", "put"}


def fingerprint(value: Any) -> str:
    home = getattr(value.func if isinstance(value, partial) else value, "__module__", None)
    return hashlib.sha256(repr(_describe(value, home, ())).encode()).hexdigest()[:16]


def _describe(value: Any, home: str | None, seen: tuple[int, ...]) -> Any:
    """Functions from the module `home` count by their code and by what they refer to, and others by name."""
    if id(value) in seen:
        return "..."
    describe = partial(_describe, home=home, seen=(*seen, id(value)))
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, int | float | complex | str | bytes):
        return int(value) if isinstance(value, float) and value.is_integer() else value
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(describe(item)) for item in value)
    if isinstance(value, Mapping):
        return [(describe(key), describe(item)) for key, item in value.items()]
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, describe(value.co_consts)
    if isinstance(value, partial):
        return describe([value.func, value.args, value.keywords])
    if isinstance(value, MethodType):
        return describe([value.__func__, value.__self__])
    if isinstance(value, FunctionType) and value.__module__ == home:
        return describe([value.__code__, value.__defaults__, value.__kwdefaults__, _inputs(value)])
    if isinstance(value, type) and value.__module__ == home:
        return describe({name: item for name, item in vars(value).items() if isinstance(item, FunctionType)})
    if isinstance(value, type | FunctionType | ModuleType):
        return value.__name__
    if hasattr(value, "get_params"):
        learnt = getattr(value, "coef_", getattr(value, "components_", None))
        return describe([type(value), value.get_params(deep=False), learnt])
    if dataclasses.is_dataclass(value):
        return describe(
            [type(value), {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}]
        )
    if type(value).__module__ == home and hasattr(value, "__dict__"):
        return describe([type(value), vars(value)])
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()
    try:
        return joblib.hash(value)
    except (TypeError, pickle.PicklingError):  # an open file, a lock or a connection
        return type(value).__name__


def _inputs(function: FunctionType) -> dict[str, Any]:
    """The outer variables that a function reads. One that it also changes is a log or a counter."""
    outer = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    steps = list(_instructions(function.__code__))
    read, changed = set(), set()
    for i, step in enumerate(steps):
        after = steps[i + 1 : i + 3]
        if step.opname == "LOAD_GLOBAL" or (
            step.opname == "LOAD_DEREF" and step.argval in function.__code__.co_freevars
        ):
            read.add(step.argval)
            mutates = after[0].opname in ("LOAD_ATTR", "LOAD_METHOD") and after[0].argval in _MUTATORS
            indexes = after[0].opname.startswith(("LOAD_CONST", "LOAD_FAST"))
            if mutates or (indexes and after[-1].opname in ("STORE_SUBSCR", "COPY")):
                changed.add(step.argval)
        elif step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            changed.add(step.argval)
    return {name: outer[name] for name in sorted(read - changed) if name in outer}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)

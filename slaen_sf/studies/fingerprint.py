"""Short hashes that are equal from one process to the next: of a grid's values, and of a trial's text."""

import ast
import dataclasses
import hashlib
import inspect
import pickle
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import numpy as np


def fingerprint(value: Any) -> str:
    """Seeds and saved rows follow from it, so it must stay the same for plain values and arrays."""
    return hashlib.sha256(repr(_describe(value, ())).encode()).hexdigest()[:16]


def trial_text(trial: Any, seen: tuple[Any, ...] = ()) -> list[Any]:
    """A trial's source, with that of the helpers in its module, and the constants that they name.

    Equal text does not show that two trials compute the same. Only running them can.
    """
    function = inspect.unwrap(trial)
    if isinstance(function, partial | MethodType):
        return trial_text(function.func if isinstance(function, partial) else function.__func__, seen)
    if not isinstance(function, FunctionType):
        call = inspect.getattr_static(type(function), "__call__", None)
        return trial_text(call, seen) if isinstance(call, FunctionType) else [type(function).__name__]
    if (tree := _syntax_tree(function)) is None:
        return []
    nodes, seen = list(ast.walk(tree)), (*seen, function)
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    names -= {node.arg for node in nodes if isinstance(node, ast.arg)}
    names -= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    outer, text = function.__globals__ | _closure(function), list[Any]([ast.unparse(tree)])
    for name in sorted(names & outer.keys()):
        if _is_constant(value := outer[name]):
            text.append((name, value))
        elif (
            inspect.isroutine(value)
            and value.__module__ == function.__module__
            and inspect.unwrap(value) not in seen
        ):
            text.append(trial_text(value, seen))
    return text


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if isinstance(value, tuple) else np.isscalar(value)


def _syntax_tree(function: FunctionType) -> ast.AST | None:
    """Without comments or layout. None if Python kept no source, as for `python -c`."""
    code = function.__code__
    try:
        module = ast.parse("".join(inspect.findsource(code)[0]))
    except OSError, SyntaxError:
        return None
    # Lambdas may share a line. The innermost one that holds the last instruction is this one.
    position = [(line, column) for line, _, column, end in code.co_positions() if end][-1:]
    found: list[ast.AST] = []
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if (node.decorator_list[0] if node.decorator_list else node).lineno == code.co_firstlineno:
                found.append(node)
        elif isinstance(node, ast.Lambda) and (node.lineno, "<lambda>") == (
            code.co_firstlineno,
            code.co_name,
        ):
            first, last = (node.body.lineno, node.body.col_offset), (node.end_lineno, node.end_col_offset)
            if all(first <= start <= last for start in position):
                found.append(node)
    return found[-1] if found else None


def _closure(function: FunctionType) -> dict[str, Any]:
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            variables[name] = cell.cell_contents
    return variables


def _describe(value: Any, seen: tuple[int, ...]) -> Any:
    if id(value) in seen:
        return "..."
    describe = partial(_describe, seen=(*seen, id(value)))
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, int | float | complex | str | bytes):
        return int(value) if isinstance(value, float) and value.is_integer() else value
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(describe(item)) for item in value)
    if isinstance(value, Mapping):
        return [(describe(key), describe(item)) for key, item in value.items()]
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, partial):
        return describe([value.func, value.args, value.keywords])
    if isinstance(value, MethodType):
        return describe([value.__func__, value.__self__])
    if isinstance(value, FunctionType):
        name = value.__module__, value.__qualname__
        tree = value.__name__ == "<lambda>" and _syntax_tree(value)
        text = ast.unparse(tree) if tree else value.__code__ if tree is None else None
        return describe([name, text, value.__defaults__, value.__kwdefaults__, _closure(value)])
    if isinstance(value, CodeType):  # of a lambda without source, which has nothing else to be told by
        return value.co_code, value.co_names, describe(value.co_consts)
    if isinstance(value, type | ModuleType):
        return value.__name__
    if (sf := sys.modules.get("strawberryfields")) and isinstance(value, sf.RemoteEngine):
        return value.target, value._connection and value._connection.url()
    if sf and isinstance(value, sf.LocalEngine):
        return describe([value.backend_name, value.backend_options])
    if dataclasses.is_dataclass(value):
        # Without the fields at their defaults, so that a new field leaves the hash as it is.
        fields = [(field, describe(getattr(value, field.name))) for field in dataclasses.fields(value)]
        return type(value).__name__, [(field.name, item) for field, item in fields if _is_set(field, item)]
    if hasattr(value, "get_params"):
        learnt = {name: item for name, item in vars(value).items() if name.endswith("_") and name[0] != "_"}
        return describe([type(value), value.get_params(deep=False), learnt])
    try:
        return joblib.hash(value)
    except TypeError, AttributeError, pickle.PicklingError:  # it holds a lambda, a file or a lock
        return describe([type(value), getattr(value, "__dict__", None)])


def _is_set(field: dataclasses.Field[Any], description: Any) -> bool:
    return field.default is dataclasses.MISSING or description != _describe(field.default, ())

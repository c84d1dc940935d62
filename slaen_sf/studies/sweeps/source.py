"""The source text of a user's functions, without comments or layout, and alike in each version of Python."""

import ast
import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

type Unparse = Callable[[ast.AST], str]


def unparse(tree: ast.AST) -> str:
    """As `ast.unparse`, but an f-string's quotes do not depend on those in its expressions.

    That choice is the one thing in which the versions of Python differ.
    """
    expressions: dict[str, str] = {}

    class HideExpressions(ast.NodeTransformer):
        def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
            placeholder = f"__expression_{len(expressions)}__"
            expression = unparse(node.value)
            if isinstance(node.value, ast.Lambda | ast.IfExp):
                expression = f"({expression})"
            elif expression.startswith("{"):  # two braces in a row would stand for one
                expression = f" {expression}"
            expressions[placeholder] = expression
            node.value = ast.Name(placeholder)
            return self.generic_visit(node)

    text = ast.unparse(HideExpressions().visit(copy.deepcopy(tree)))
    for placeholder, expression in expressions.items():
        text = text.replace(placeholder, expression)
    return text


def trial_text(trial: Any, unparse: Unparse = unparse, callers: tuple[Any, ...] = ()) -> list[Any]:
    """A trial's source, with that of the helpers in its module, and the constants that they name.

    Equal text does not show that two trials compute the same. Only running them can.
    """
    function = inspect.unwrap(trial)
    if isinstance(function, partial):
        return trial_text(function.func, unparse, callers)
    if isinstance(function, MethodType):
        return trial_text(function.__func__, unparse, callers)
    if not isinstance(function, FunctionType):
        call = inspect.getattr_static(type(function), "__call__", None)
        if isinstance(call, FunctionType):
            return trial_text(call, unparse, callers)
        return [type(function).__name__]
    tree = syntax_tree(function)
    if tree is None:
        return []

    callers = (*callers, function)
    visible = function.__globals__ | closure(function)
    text: list[Any] = [unparse(tree)]
    for name in sorted(_outside_names(tree) & visible.keys()):
        value = visible[name]
        is_helper = inspect.isroutine(value) and value.__module__ == function.__module__
        if _is_constant(value):
            text.append((name, value))
        elif is_helper and inspect.unwrap(value) not in callers:
            text.append(trial_text(value, unparse, callers))
    return text


def syntax_tree(function: FunctionType) -> ast.AST | None:
    """The function's definition. None if Python kept no source, as for code that `exec` was given."""
    code = function.__code__
    try:
        lines, _ = inspect.findsource(code)
        module = ast.parse("".join(lines))
    except OSError, SyntaxError:
        return None
    instructions = [(line, column) for line, _, column, end in code.co_positions() if end]

    def is_it(node: ast.AST) -> bool:
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            return (node.name, first.lineno) == (code.co_name, code.co_firstlineno)
        if isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
            start = node.body.lineno, node.body.col_offset
            end = node.end_lineno, node.end_col_offset
            holds_last_instruction = all(start <= position <= end for position in instructions[-1:])
            return node.lineno == code.co_firstlineno and holds_last_instruction
        return False

    # Lambdas may be nested in one line, and the walk comes to the innermost last.
    matches = [node for node in ast.walk(module) if is_it(node)]
    return matches[-1] if matches else None


def closure(function: FunctionType) -> dict[str, Any]:
    """The variables that a function takes from the functions around it."""
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            variables[name] = cell.cell_contents
    return variables


def _outside_names(tree: ast.AST) -> set[str]:
    """The names that a function reads, and neither takes as arguments nor assigns."""
    nodes = list(ast.walk(tree))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    arguments = {node.arg for node in nodes if isinstance(node, ast.arg)}
    assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return {name.id for name in names} - arguments - assigned


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if isinstance(value, tuple) else np.isscalar(value)

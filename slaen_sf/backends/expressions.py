"""Arguments that are more than `offset + factor * parameter`. They are computed before a walk."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from slaen_sf.arrays import Array, Floats, Indices, as_tensor, is_tensor, join, take, tensorflow
from slaen_sf.backends.errors import BackendError

_STAIRS = {sympy.floor, sympy.ceiling, sympy.sign}


class Slots:
    """A slot for each free parameter, and then for each expression that needs one.

    Parameters are read by name and never bound, as Strawberry Fields shares them between Programs.
    """

    def __init__(self, parameters: Iterable[str]) -> None:
        self.parameters = {name: slot for slot, name in enumerate(parameters)}
        self.expressions: dict[sympy.Expr, int] = {}

    def affine(self, expression: sympy.Expr) -> tuple[int, float, float]:
        """Its slot, factor and offset."""
        offset, factor, rest = 0, 1, expression
        if not rest.is_Symbol:
            offset, rest = rest.as_coeff_Add()
            factor, rest = rest.as_coeff_Mul()
        for symbol in (rest,) if rest.is_Symbol else rest.free_symbols:
            if symbol.name not in self.parameters:
                raise BackendError(
                    f"{symbol.name} is no free parameter of this Program: make it by program.params"
                )
        if rest.is_Symbol:
            slot = self.parameters[rest.name]
        else:
            slot = self.expressions.setdefault(rest, len(self.parameters) + len(self.expressions))
        return slot, float(factor), float(offset)


class _Family(NamedTuple):
    """Expressions of one form, which are computed at once."""

    form: tuple[Any, ...]
    members: Indices
    parameters: Indices
    """(symbols of the form, members)."""
    constants: Floats
    """(numbers of the form, members)."""


class Expressions:
    """Values are (parameters, samples), arrays or tensors.

    Attributes:
        of, by: for each row of `slopes`, the expression and the parameter.
    """

    def __init__(self, slots: Slots) -> None:
        found = defaultdict(list)
        for number, expression in enumerate(slots.expressions):
            names: dict[str, int] = {}
            constants: list[float] = []
            form = _form(expression, names, constants)
            found[form].append((number, [slots.parameters[name] for name in names], constants))
        self._families = []
        for form, members in found.items():
            numbers, parameters, values = map(np.array, zip(*members, strict=True))
            self._families.append(_Family(form, numbers, parameters.T, values.T))
        none = [np.zeros(0, np.intp)]
        self._order = np.argsort(np.concatenate(none + [family.members for family in self._families]))
        self.of = np.concatenate(none + [np.tile(f.members, len(f.parameters)) for f in self._families])
        self.by = np.concatenate(none + [family.parameters.ravel() for family in self._families])

    def __len__(self) -> int:
        return len(self._order)

    def __call__(self, values: Array) -> Array:
        """(expressions, samples)."""
        return take(self._evaluate(values, derivatives=False), self._order)

    def slopes(self, values: Array) -> Array:
        return self._evaluate(values, derivatives=True)

    def _evaluate(self, values: Array, derivatives: bool) -> Array:
        tensors, parts = is_tensor(values), []
        for form, _, parameters, constants in self._families:
            inputs = [take(values, slots) for slots in parameters]
            numbers = [as_tensor(row[:, None]) if tensors else row[:, None] for row in constants]
            function = _function(form, len(inputs), len(numbers), derivatives, tensors)
            if tensors:
                zero = tensorflow().zeros_like(inputs[0])
                parts += [as_tensor(part) + zero for part in function(zero, *inputs, *numbers)]
                continue
            with np.errstate(all="ignore"):  # callers report what is not finite
                results = map(np.real_if_close, function(*inputs, *numbers))
                parts += [np.where(part.imag == 0, part.real, np.nan) + 0 * inputs[0] for part in results]
        return join(parts)


@lru_cache(maxsize=256)
def lambdified(expression: sympy.Expr) -> tuple[list[str], Callable[..., Any]]:
    """The names of its symbols, and a function of arrays for them."""
    plain = {symbol: sympy.Dummy(real=True) for symbol in expression.free_symbols}
    function = sympy.lambdify(list(plain.values()), expression.xreplace(plain), ["scipy", "numpy"])
    return [symbol.name for symbol in plain], function


def _form(expression: Any, names: dict[str, int], constants: list[float]) -> tuple[Any, ...]:
    """The expression's tree, with its parameters and real numbers taken out."""
    if expression.is_Symbol:
        return "parameter", names.setdefault(expression.name, len(names))
    if isinstance(expression, sympy.Expr) and expression.is_number and expression.is_real:
        constants.append(float(expression))
        return "constant", len(constants) - 1
    if not expression.args:
        return "as it is", expression
    if expression.is_Pow and expression.exp.is_Rational:
        return sympy.Pow, _form(expression.base, names, constants), ("as it is", expression.exp)
    return expression.func, *(_form(part, names, constants) for part in expression.args)


@cache
def _function(
    form: tuple[Any, ...], parameters: int, constants: int, derivatives: bool, tensors: bool
) -> Callable[..., list[Array]]:
    symbols = {
        "parameter": sympy.symbols(f"p:{parameters}", real=True),
        "constant": sympy.symbols(f"c:{constants}", real=True),
    }

    def built(kind: Any, *parts: Any) -> Any:
        if isinstance(kind, str):
            return symbols[kind][parts[0]] if kind in symbols else parts[0]
        return kind(*(built(*part) for part in parts))

    expression = built(*form).rewrite([sympy.Mod, sympy.frac], sympy.floor)
    results = [_slope(expression, symbol) for symbol in symbols["parameter"]] if derivatives else [expression]
    inputs = [*symbols["parameter"], *symbols["constant"]]
    if not tensors:
        return sympy.lambdify(inputs, results, ["scipy", "numpy"])
    try:
        zero = sympy.Symbol("zero", real=True)
        return sympy.lambdify(
            [zero, *inputs], [_for_tensors(result, zero) for result in results], "tensorflow"
        )
    except NotImplementedError as error:
        raise BackendError(f"an expression cannot run on tensors: {str(error).splitlines()[0]}") from None


def _slope(expression: Any, symbol: sympy.Symbol) -> Any:
    """The derivative, without the spikes at a function's jumps."""
    slope = expression.diff(symbol)
    unknown = slope.atoms(sympy.Derivative)
    for function in {derivative.expr.func for derivative in unknown} - _STAIRS:
        raise BackendError(f"no derivative is known for this use of {function} in an expression")
    spikes = slope.atoms(sympy.DiracDelta, sympy.Subs) | unknown
    return sympy.powsimp(slope.xreplace(dict.fromkeys(spikes, sympy.S.Zero)))  # x**c / x is NaN at 0


def _for_tensors(expression: Any, zero: Any) -> Any:
    """TensorFlow has no step function, and takes a plain number in float32 unless it meets a tensor."""
    steps = {step: (1 + sympy.sign(step.args[0])) / 2 for step in expression.atoms(sympy.Heaviside)}
    numbers = {part: part.evalf(17) for part in expression.atoms(sympy.Pow, sympy.Function) if part.is_number}
    return expression.xreplace(numbers | steps).replace(
        sympy.Piecewise, lambda *pieces: sympy.Piecewise(*((zero + value, where) for value, where in pieces))
    )

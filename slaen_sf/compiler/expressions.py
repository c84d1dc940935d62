"""Gives each argument the form `offset + factor * value`, where the value stands in a numbered *slot*.

The free parameters have the first slots. Any other expression, such as `sin(a) * b`, gets a further slot,
whose value and derivatives are computed from the parameters before a simulator runs.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from slaen_sf.arrays import Array, Floats, Indices, as_tensor, is_tensor, join, take, tensorflow
from slaen_sf.errors import BackendError

type ExpressionForm = tuple[Any, ...]
"""An expression's tree with its parameters and real numbers taken out, so that `2 * a * b` and `3 * c * d`
have the same form. A node is a SymPy function and its operands, or one of the three leaves below."""
_PARAMETER, _CONSTANT, _LITERAL = "parameter", "constant", "literal"

_PIECEWISE_CONSTANT = {sympy.floor, sympy.ceiling, sympy.sign}
_NO_INDICES = np.zeros(0, np.intp)


class _Quantity(Enum):
    """What is computed of an expression."""

    VALUE = auto()
    SLOPES = auto()
    """Its derivative by each parameter."""
    NEAR_ROOT = auto()
    """Its second derivative by each pair of parameters, and last the size of the terms that cancel in it."""


class Slots:
    """Hands out the slots: one for each free parameter, and then one for each expression that needs it.

    Parameters are read by name and never bound, as Strawberry Fields shares them between Programs.
    """

    def __init__(self, parameters: Iterable[str]) -> None:
        self.parameters = {name: slot for slot, name in enumerate(parameters)}
        self.expressions: dict[sympy.Expr, int] = {}

    def affine(self, expression: sympy.Expr) -> tuple[int, float, float]:
        """The slot, factor and offset for which the expression is `offset + factor * values[slot]`."""
        if expression.is_Symbol:
            return self.of_parameter(expression), 1.0, 0.0
        offset, rest = expression.as_coeff_Add()
        factor, rest = rest.as_coeff_Mul()
        if rest.is_Symbol:
            return self.of_parameter(rest), float(factor), float(offset)
        for symbol in rest.free_symbols:
            self.of_parameter(symbol)
        slot = self.expressions.setdefault(rest, len(self.parameters) + len(self.expressions))
        return slot, float(factor), float(offset)

    def of_parameter(self, symbol: sympy.Symbol) -> int:
        """A free parameter's slot. Any other symbol is refused."""
        if symbol.name not in self.parameters:
            raise BackendError(
                f"{symbol.name} is no free parameter of this Program: make it by program.params"
            )
        return self.parameters[symbol.name]


class _Family(NamedTuple):
    """Expressions of one form. They are computed at once, so a large circuit needs few operations."""

    form: ExpressionForm
    members: Indices
    """The numbers of those expressions."""
    parameters: Indices
    """(symbols of the form, members): the slot of the parameter that each symbol stands for."""
    constants: Floats
    """(numbers of the form, members)."""

    def evaluate(self, values: Array, quantity: _Quantity) -> list[Array]:
        """One array (members, samples) for each part of that quantity."""
        inputs = [take(values, slots) for slots in self.parameters]
        constants = self.constants[..., None]
        on_tensors = is_tensor(values)
        function = _function(self.form, len(inputs), len(constants), quantity, on_tensors)
        if on_tensors:
            zero = tensorflow().zeros_like(inputs[0])
            return [as_tensor(part) + zero for part in function(zero, *inputs, *map(as_tensor, constants))]
        with np.errstate(all="ignore"):  # callers report what is not finite
            return [_real(part, inputs[0].shape) for part in function(*inputs, *constants)]


class Expressions:
    """Computes the expressions' slots from `values` (parameters, samples), on arrays or tensors.

    A *link* is an expression together with one parameter that it holds.

    Attributes:
        of: for each link, the number of its expression.
        by: for each link, the slot of its parameter.
    """

    def __init__(self, slots: Slots) -> None:
        by_form = defaultdict(list)
        for number, expression in enumerate(slots.expressions):
            names: dict[str, int] = {}
            constants: list[float] = []
            form = _form(expression, names, constants)
            by_form[form].append((number, [slots.parameters[name] for name in names], constants))
        families = []
        for form, members in by_form.items():
            numbers, parameters, values = map(np.array, zip(*members, strict=True))
            families.append(_Family(form, numbers, parameters.T, values.T))
        self._families = families
        self._order = np.argsort(_joined(family.members for family in families))
        self.of = _joined(np.tile(family.members, len(family.parameters)) for family in families)
        self.by = _joined(family.parameters.ravel() for family in families)

    def __len__(self) -> int:
        return len(self._order)

    def __call__(self, values: Array) -> Array:
        """The expressions' values, as (expressions, samples)."""
        return take(self._evaluate(values, _Quantity.VALUE), self._order)

    def slopes(self, values: Array) -> Array:
        """For each link, the derivative of its expression by its parameter: (links, samples)."""
        return self._evaluate(values, _Quantity.SLOPES)

    def near_roots(self, values: Array, numbers: Indices, about: Indices) -> tuple[Array, Array]:
        """What tells of the expressions of these `numbers` where they and their slopes vanish.

        Returns:
            Their second derivatives (numbers, about, about, samples) by the parameters in the slots `about`,
            and the sizes (numbers, samples) of which their rounding error is a few parts in 1e16.
        """
        pool = [0 * values[:1]]
        curvatures = np.zeros((len(numbers), len(about), len(about)), np.intp)  # as rows of the pool
        sizes = np.zeros(len(numbers), np.intp)
        direction = {slot: i for i, slot in enumerate(about.tolist())}
        start = 1
        for family in self._families:
            wanted, members = np.nonzero(numbers[:, None] == family.members)
            if not len(wanted):
                continue
            parts = family.evaluate(values, _Quantity.NEAR_ROOT)
            rows = start + np.arange(len(parts) * len(family.members)).reshape(len(parts), -1)
            for place, member in zip(wanted, members, strict=True):
                pairs = itertools.product(family.parameters[:, member].tolist(), repeat=2)
                for (first, second), row in zip(pairs, rows[:-1, member], strict=True):
                    if first in direction and second in direction:
                        curvatures[place, direction[first], direction[second]] = row
                sizes[place] = rows[-1, member]
            pool += parts
            start += rows.size
        return take(join(pool), curvatures), take(join(pool), sizes)

    def _evaluate(self, values: Array, quantity: _Quantity) -> Array:
        return join([part for family in self._families for part in family.evaluate(values, quantity)])


@lru_cache(maxsize=256)
def lambdified(expression: sympy.Expr) -> tuple[list[str], Callable[..., Any]]:
    """The names of an expression's symbols, and a function of an array for each.

    SymPy takes a millisecond to write the function, and it cannot be pickled with its owner. So it is cached.
    """
    plain = {symbol: sympy.Dummy(real=True) for symbol in expression.free_symbols}
    function = sympy.lambdify(list(plain.values()), expression.xreplace(plain), ["scipy", "numpy"])
    return [symbol.name for symbol in plain], function


def _joined(parts: Iterable[Indices]) -> Indices:
    return np.concatenate([_NO_INDICES, *parts])


def _real(result: Any, shape: tuple[int, ...]) -> Floats:
    """A function's result as a real array of that shape, with NaN where it is complex."""
    if np.iscomplexobj(result):
        result = np.real_if_close(result)
        result = np.where(result.imag == 0, result.real, np.nan)
    return result + np.zeros(shape)


def _form(expression: Any, names: dict[str, int], constants: list[float]) -> ExpressionForm:
    """The expression's form. The parameters and numbers that are taken out go to `names` and `constants`."""
    if expression.is_Symbol:
        return _PARAMETER, names.setdefault(expression.name, len(names))
    if isinstance(expression, sympy.Expr) and expression.is_number and expression.is_real:
        constants.append(float(expression))
        return _CONSTANT, len(constants) - 1
    if not expression.args:
        return _LITERAL, expression
    if expression.is_Pow and expression.exp.is_Rational:  # so that a square stays a product
        return sympy.Pow, _form(expression.base, names, constants), (_LITERAL, expression.exp)
    return expression.func, *(_form(part, names, constants) for part in expression.args)


@cache
def _function(
    form: ExpressionForm, n_parameters: int, n_constants: int, quantity: _Quantity, on_tensors: bool
) -> Callable[..., list[Array]]:
    """From a form's parameters and constants to the parts of that quantity. It is cached as `lambdified` is.

    On tensors, the function takes a tensor of zeros first.
    """
    parameters = sympy.symbols(f"p:{n_parameters}", real=True)
    constants = sympy.symbols(f"c:{n_constants}", real=True)

    def built(node: Any, *operands: Any) -> Any:
        if not isinstance(node, str):
            return node(*(built(*operand) for operand in operands))
        [leaf] = operands
        return leaf if node == _LITERAL else (parameters if node == _PARAMETER else constants)[leaf]

    expression = built(*form).rewrite([sympy.Mod, sympy.frac], sympy.floor)
    results = [expression]
    if quantity is not _Quantity.VALUE:
        results = [_slope(expression, symbol) for symbol in parameters]
    if quantity is _Quantity.NEAR_ROOT:
        results = [*(_slope(slope, symbol) for slope in results for symbol in parameters), _size(expression)]
    if not on_tensors:
        return sympy.lambdify([*parameters, *constants], results, ["scipy", "numpy"])
    zero = sympy.Symbol("zero", real=True)
    try:
        results = [_for_tensors(result, zero) for result in results]
        return sympy.lambdify([zero, *parameters, *constants], results, "tensorflow")
    except NotImplementedError as error:
        raise BackendError(f"an expression cannot run on tensors: {str(error).splitlines()[0]}") from None


def _slope(expression: Any, symbol: sympy.Symbol) -> Any:
    """The derivative, without the spikes at a function's jumps."""
    slope = expression.diff(symbol)
    unevaluated = slope.atoms(sympy.Derivative)
    for function in {derivative.expr.func for derivative in unevaluated} - _PIECEWISE_CONSTANT:
        raise BackendError(f"no derivative is known for this use of {function} in an expression")
    spikes = slope.atoms(sympy.DiracDelta, sympy.Subs) | unevaluated
    return sympy.powsimp(slope.xreplace(dict.fromkeys(spikes, sympy.S.Zero)))  # x**c / x is NaN at 0


def _size(expression: Any) -> Any:
    """The expression's size, plus how far it would move if a term of any sum in it changed by its own."""
    change = sympy.Dummy(real=True)
    terms = {term for sum_ in expression.atoms(sympy.Add) for term in sum_.args if not term.is_Atom}
    moves = [_slope(expression.xreplace({term: term * change}), change).subs(change, 1) for term in terms]
    return sympy.Add(*(sympy.Abs(part, evaluate=False) for part in (expression, *moves)))


def _for_tensors(expression: Any, zero: Any) -> Any:
    """TensorFlow has no step function, and takes a plain number in float32 unless it meets a tensor."""
    steps = {step: (1 + sympy.sign(step.args[0])) / 2 for step in expression.atoms(sympy.Heaviside)}
    numbers = {part: part.evalf(17) for part in expression.atoms(sympy.Pow, sympy.Function) if part.is_number}
    return expression.xreplace(numbers | steps).replace(
        sympy.Piecewise, lambda *pieces: sympy.Piecewise(*((zero + value, where) for value, where in pieces))
    )

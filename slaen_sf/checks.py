"""Argument checks. Each message names the argument, the requirement and the value."""

import math
import reprlib
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from slaen_sf.arrays import Floats, as_tensor, is_tensor, numeric, tensorflow

type Check = Callable[[str, Any], Any]
"""Takes an argument's name and value, and returns the value in its plain form."""


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def or_tensor(check: Check) -> Check:
    """Lets a tensor through as it is, once the value that it has now, if any, has passed."""

    def checked(name: str, value: Any) -> Any:
        if not is_tensor(value):
            return check(name, value)
        if tensorflow().executing_eagerly() and hasattr(as_tensor(value), "numpy"):
            check(name, numeric(value))
        return value

    return checked


def such_that(requirement: str, holds: Callable[[Any], bool]) -> Check:
    """For an optional argument that is an object, not its class."""

    def check(name: str, value: Any) -> Any:
        if isinstance(value, type) or not holds(value):
            raise ValueError(f"{name} must be None or {requirement}, got {shown(value)}")
        return value

    return optional(check)


def number(
    name: str, value: Any, requirement: str = "", holds: Callable[[float], bool] | None = None
) -> float:
    is_number = isinstance(value, Real) or (isinstance(value, np.ndarray) and value.shape == ())
    if not (is_number and math.isfinite(value) and (holds is None or holds(value))):
        raise ValueError(
            f"{name} must be a finite number{requirement and ' '}{requirement}, got {shown(value)}"
        )
    return float(value)


def positive(name: str, value: Any) -> float:
    return number(name, value, "above 0", lambda x: x > 0)


def non_negative(name: str, value: Any) -> float:
    return number(name, value, "of 0 or more", lambda x: x >= 0)


def probability(name: str, value: Any) -> float:
    return number(name, value, "in [0, 1]", lambda x: 0 <= x <= 1)


def count(name: str, value: Any, least: int = 1) -> int:
    """A whole number, which may be written as a float such as 1e5."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {shown(value)}")
    return int(value)


def one_of(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {shown(value)}")
    return value


def floats(name: str, value: Any) -> Floats:
    """`value` as a float64 array, not copied if it is one. Masked entries become NaN."""
    if type(value) is np.ndarray and value.dtype == np.float64:
        return value
    try:
        if not np.iscomplexobj(value):
            return np.ma.filled(np.asanyarray(value, dtype=np.float64), np.nan).view(np.ndarray)
    except TypeError, ValueError:
        pass
    raise ValueError(f"{name} must be an array of real numbers, got {shown(value)}")


def finite(name: str, value: Any) -> Floats:
    array = floats(name, value)
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]
        found = np.atleast_1d(array)[tuple(where)]
        raise ValueError(
            f"{name} must be finite, got {'NaN' if np.isnan(found) else found} at {where.tolist()}"
        )
    return array


def shown(value: Any) -> str:
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)

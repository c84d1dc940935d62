"""Short hashes of a grid's values, which are equal in each process and in each version of Python.

A point's seeds and its stored rows follow from its hash. So a change here needs a step in `migration`.
"""

import dataclasses
import hashlib
import pickle
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher

from slaen_sf.studies.sweeps import source

_HEX_DIGITS = 16
_PICKLE_PROTOCOL = 4


class ObjectHasher(NumpyHasher):
    """joblib's hash of an object's pickle, without the two things in it that depend on Python's version."""

    def save(self, obj: Any) -> None:
        if isinstance(obj, np.dtype):  # joblib pickles these with the default protocol
            self._hash.update(b"_HASHED_DTYPE" + pickle.dumps(obj, _PICKLE_PROTOCOL))
        else:
            super().save(obj)

    def reducer_override(self, obj: Any) -> Any:
        """A path is its parts, however it was put together."""
        return (type(obj), obj.parts) if isinstance(obj, PurePath) else NotImplemented


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """Hashes any value by what it holds. Only `migration` has a use for other fields than the defaults."""

    unparse: source.Unparse = source.unparse
    object_hasher: type[ObjectHasher] = ObjectHasher

    def __call__(self, value: Any) -> str:
        description = repr(self._describe(value, ()))
        return hashlib.sha256(description.encode()).hexdigest()[:_HEX_DIGITS]

    def of_trial(self, trial: Any) -> str:
        """What marks a trial's rows if the user gives no `trial_id`."""
        return f"text-{self(source.trial_text(trial, self.unparse))}"

    def of_point(self, hashes: Mapping[str, str]) -> str:
        """The hash of a point, from the hash of its value on each axis."""
        return self(sorted(hashes.items()))

    def _describe(self, value: Any, containers: tuple[int, ...]) -> Any:
        """Nested lists of numbers and text. `containers` has the ids of the objects that `value` lies in."""
        if id(value) in containers:
            return "..."
        describe = partial(self._describe, containers=(*containers, id(value)))
        match value.item() if isinstance(value, np.generic) else value:
            case float(number) if number.is_integer():
                return int(number)
            case None | int() | float() | complex() | str() | bytes() as plain:
                return plain
            case list() | tuple() as items:
                return [describe(item) for item in items]
            case set() | frozenset():
                return sorted(repr(describe(item)) for item in value)
            case Mapping():
                return [(describe(key), describe(item)) for key, item in value.items()]
            case np.ndarray() if value.dtype != object:
                return value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()
            case partial():
                return describe([value.func, value.args, value.keywords])
            case MethodType():
                return describe([value.__func__, value.__self__])
            case FunctionType():
                return describe(self._function(value))
            case CodeType():
                return value.co_code, value.co_names, describe(value.co_consts)
            case type() | ModuleType():
                return value.__name__
            case other:
                return self._describe_object(other, describe)

    def _function(self, function: FunctionType) -> list[Any]:
        """A function goes by its name, and a lambda by its text or, failing that, by its bytecode."""
        body = None
        if function.__name__ == "<lambda>":
            tree = source.syntax_tree(function)
            body = function.__code__ if tree is None else self.unparse(tree)
        name = function.__module__, function.__qualname__
        return [name, body, function.__defaults__, function.__kwdefaults__, source.closure(function)]

    def _describe_object(self, value: Any, describe: Any) -> Any:
        if sf := sys.modules.get("strawberryfields"):  # or else the value cannot be one of these
            from slaen_sf.circuit.circuit import Circuit

            match value:
                case sf.RemoteEngine():
                    return value.target, value._connection and value._connection.url()
                case sf.LocalEngine():
                    return describe([value.backend_name, value.backend_options])
                case Circuit():
                    return describe(["Circuit", value.program(), value.backend])
                case sf.Program():
                    return describe(_program(value))
        if dataclasses.is_dataclass(value):
            # Without the fields at their defaults, so that a new field leaves the hash as it is.
            changed = []
            for field in dataclasses.fields(value):
                item = describe(getattr(value, field.name))
                if field.default is dataclasses.MISSING or item != describe(field.default):
                    changed.append((field.name, item))
            return type(value).__name__, changed
        if hasattr(value, "get_params"):  # scikit-learn's, which end what they have learnt in an underscore
            learnt = {
                name: item for name, item in vars(value).items() if name.endswith("_") and name[0] != "_"
            }
            return describe([type(value), value.get_params(deep=False), learnt])
        try:
            return self.object_hasher().hash(value)
        except TypeError, AttributeError, pickle.PicklingError:  # it holds a lambda, a file or a lock
            return describe([type(value), getattr(value, "__dict__", None)])


fingerprint = Fingerprint()


def _program(program: Any) -> list[Any]:
    """An `sf.Program` as its commands. Its pickle would change as it is used."""
    import sympy

    def argument(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype == object:
            return [argument(item) for item in value]
        return str(value) if isinstance(value, sympy.Basic) else value

    commands = []
    for command in program.circuit:
        options = {name: item for name, item in vars(command.op).items() if name != "p" and name[0] != "_"}
        arguments = [argument(value) for value in command.op.p]
        modes = [register.ind for register in command.reg]
        commands.append([type(command.op), arguments, options, modes])
    time_bins = getattr(program, "N", None), getattr(program, "tdm_params", None)
    return [program.init_num_subsystems, list(program.free_params), commands, time_bins]
